"""The lecture's questions, measured: python -m tests.benchmarks.questions --help"""

import time

import numpy as np
from sklearn.decomposition import PCA

import polyharm as ph
from examples.image_data import load_images, paper_inputs
from examples.table_data import load_table, split
from polyharm.training import cluster_labels, suggest_batch_size, warm_start
from polyharm.training.callbacks import WithinEpsilon, accuracy
from polyharm.training.losses import KL
from polyharm.training.samplers import Stratified

from .folders import parser_for
from .timing import print_header, print_row

SEEDS = (0, 1, 2)


def unit_rows(X, *others):
    mean = X.mean(axis=0)
    length = np.sqrt(np.sum(X.var(axis=0)))
    return [((rows - mean) / length).astype(np.float32) for rows in (X, *others)]


def components(pixels, *others):
    pca = PCA(50, svd_solver="covariance_eigh").fit(pixels.astype(np.float32))
    return unit_rows(*(pca.transform(rows.astype(np.float32)) for rows in (pixels, *others)))


def image_problem(folder):
    """20,000 training and 5,000 validation rows, both from the training file."""
    pixels, labels, *_ = load_images(folder)
    X, X_held = components(pixels[:20_000], pixels[-5000:])
    return X, np.eye(10)[labels[:20_000]], X_held, np.eye(10)[labels[-5000:]]


def table_problem(folder, name):
    X, y, X_held, y_held = split(*split(*load_table(folder, name), 0)[:2], 1)
    X, X_held = unit_rows(X / X.std(axis=0), X_held / X.std(axis=0))
    return X, ((y - y.mean()) / y.std())[:, None], X_held, ((y_held - y.mean()) / y.std())[:, None]


def error(outputs, targets):
    return 1 - accuracy(outputs, targets) if outputs.shape[1] > 1 else float(np.sqrt(np.mean((outputs - targets) ** 2)))


def curve(problem, method, variant, seed, goal=0.0, **budget):
    """Seconds and validation errors after each epoch. The seconds include what the variant prepares."""
    X, T, X_held, T_held = problem
    classes, options = T.shape[1] > 1, dict(variant)
    if method == "SGD":
        options.pop("tol", None)
        optimizer = ph.SGD(0.02, loss="kl" if classes else "squared", adam=True, sample=options.pop("sample", 1.0))
    else:
        T = 2 * T - 1 if classes else T
        optimizer = ph.GaussNewton(
            ph.RelativeAlpha(0.2), tol=options.pop("tol", None), sample=options.pop("sample", 1.0)
        )
    cascade = ph.Cascade.from_widths([X.shape[1], 32, 32, T.shape[1]], seed=seed)
    start = time.perf_counter()
    if options.get("batch_size") == "suggested":
        cascade = ph.train(cascade, X, T, optimizer=optimizer, steps=30, seed=seed).cascade
        options["batch_size"] = suggest_batch_size(
            cascade, X, T, optimizer=optimizer, candidates=(64, 128, 256, 512)
        ).batch_size
    if options.pop("stratified", False):
        options["sampler"] = Stratified(cluster_labels(X, 200, seed=seed))
    if options.pop("warm", False):
        cascade = warm_start(cascade, X, T, n_clusters=1000, seed=seed, optimizer=optimizer)
    prepared = time.perf_counter() - start
    history = ph.train(
        cascade, X, T, optimizer=optimizer, seed=seed, average=True,
        validation=(X_held, T_held), metrics={"error": error},
        callbacks=[lambda run: run.history[-1]["validation_error"] <= goal], progress=False, **options, **budget,
    ).history  # fmt: skip
    return np.array([(prepared + record["seconds"], record["validation_error"]) for record in history])


def seconds_to(goal, points):
    """When the error crossed `goal`, interpolated between epochs."""
    if points[-1, 1] > goal:
        return np.inf
    return points[-1, 0] if len(points) == 1 else np.interp(goal, points[:-3:-1, 1], points[:-3:-1, 0])


VARIANTS = {
    "Batch 256 (the reference)": {},
    "1. Batch 64": {"batch_size": 64},
    "1. Batch 1024": {"batch_size": 1024},
    "1. Suggested batch": {"batch_size": "suggested"},
    "2. Stratified by 200 clusters": {"stratified": True},
    "3. Warm start on 1000 representatives": {"warm": True},
    "4. Half of 512 rows sampled": {"sample": 0.5, "batch_size": 512},
    "4. Solved to 1e-2": {"tol": 1e-2},
}


def times_to_accuracy(problems):
    for method, epochs in {"Gauss–Newton": 4, "SGD": 10}.items():
        references = {
            name: [curve(p, method, {}, seed, epochs=epochs)[-1] for seed in SEEDS] for name, p in problems.items()
        }
        limits = {name: np.max(ends, axis=0) for name, ends in references.items()}
        print_header(method, *problems)
        print_row("Error to reach", *(f"{goal:.4f}" for _, goal in limits.values()))
        for title, variant in VARIANTS.items():
            if method == "SGD" and "tol" in variant:
                continue
            cells = []
            for name, (seconds, goal) in limits.items():
                curves = [curve(problems[name], method, variant, seed, goal, seconds=3 * seconds) for seed in SEEDS]
                median = np.median([seconds_to(goal, points) for points in curves])
                cells.append(f"{median:.2f} s" if median < np.inf else f"over {3 * seconds:.1f} s")
            print_row(title, *cells)


def three_problems(folder):
    pixels, labels, test_pixels, test_labels = load_images(folder)
    (X, X_test), T, T_test = components(pixels, test_pixels), np.eye(10)[labels], np.eye(10)[test_labels]
    print_header("Training rows", "KL (4): training", "test", "ε = 0.1, (3): training", "(2): test", "Test accuracy")
    for n_rows in (500, 2000, 8000, 32_000):
        figures = []
        for seed in SEEDS:
            rows = np.random.default_rng(seed).permutation(len(X))[:n_rows]
            start = ph.Cascade.from_widths([50, 32, 32, 10], seed=seed)
            optimizer = ph.GaussNewton(ph.RelativeAlpha(0.05), loss="kl")
            cascade = ph.train(
                start, X[rows], T[rows], optimizer=optimizer, batch_size=125, epochs=12, seed=seed, average=True
            ).cascade
            pairs = (cascade(X[rows]), T[rows]), (cascade(X_test), T_test)
            divergences = [KL().evaluate(np, *pair).value.sum(axis=1).mean() for pair in pairs]
            shares = WithinEpsilon(0.1)(*pairs[0]), WithinEpsilon(0.1, exclusive=True)(*pairs[1]), accuracy(*pairs[1])
            figures.append([*divergences, *shares])
        means = np.mean(figures, axis=0)
        print_row(n_rows, *(f"{value:.3f}" for value in means[:2]), *(f"{value:.1%}" for value in means[2:]))


def sgd_on_mnist(folder):
    pixels, labels, test_pixels, test_labels = load_images(folder)
    (X, X_test), optimizer = paper_inputs(pixels, test_pixels), ph.SGD(0.007, loss="kl", adam=True)
    print()
    for seed in SEEDS:
        start = ph.Cascade.from_widths([784, 100, 100, 100, 10], outputs="shared", seed=seed)
        result = ph.train(
            start, X, np.eye(10)[labels], optimizer=optimizer, epochs=20, dropout=0.1, seed=seed, average=True
        )
        print(
            f"SGD on MNIST: {accuracy(result.cascade(X_test), np.eye(10)[test_labels]):.2%} in {result.seconds:.1f} s",
            flush=True,
        )


def main():
    options = parser_for(__doc__, ["times", "problems", "sgd"]).parse_args()
    if "times" in options.parts:
        problems = {"MNIST": image_problem(options.mnist)}
        if options.fashion:
            problems["Fashion-MNIST"] = image_problem(options.fashion)
        if options.tables:
            problems |= {name: table_problem(options.tables, name) for name in ("california", "protein")}
        times_to_accuracy(problems)
    if "problems" in options.parts:
        three_problems(options.mnist)
    if "sgd" in options.parts:
        sgd_on_mnist(options.mnist)


if __name__ == "__main__":
    main()
