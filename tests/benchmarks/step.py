"""A step and prediction, beside the paper's equations in plain torch: python -m tests.benchmarks.step"""

import argparse
from typing import NamedTuple

import numpy as np
import torch

import polyharm as ph
from examples.image_data import load_images, paper_inputs, signs
from tests.oracle import Oracle

from .timing import duration, print_header, print_row, side_by_side


class Shape(NamedTuple):
    label: str
    widths: list[int]
    batch: int
    alpha: float
    warm_steps: int


SHAPES = {
    "mnist": Shape("784-100-20-20-10", [784, 100, 20, 20, 10], 2000, 200.0, 30),
    "higgs": Shape("28-200…200-1, 20 packages", [28, *[200] * 19, 1], 4000, 1000.0, 5),
    "deep": Shape("784-100-25…25-1, 100 packages", [784, 100, *[25] * 98, 1], 2000, 2000.0, 10),
    "epsilon": Shape("2000-3-20-20-1", [2000, 3, 20, 20, 1], 2000, 10.0, 10),
    "wide": Shape("784-1000-1000-10", [784, 1000, 1000, 10], 1000, 10000.0, 3),
    "mnist250": Shape("784-100-20-20-10", [784, 100, 20, 20, 10], 250, 200.0, 240),
    "small100": Shape("8-32-32-1", [8, 32, 32, 1], 100, 10.0, 30),
    "small500": Shape("8-32-32-1", [8, 32, 32, 1], 500, 10.0, 30),
}


def data_for(shape, images):
    """The images where the widths take them, and otherwise random rows labelled by a random network."""
    n, s = shape.widths[0], shape.widths[-1]
    if images is not None and n == 784:
        return images[0], images[1][:, :s]
    rng = np.random.default_rng(0)
    X = rng.standard_normal((max(10_000, (shape.warm_steps + 1) * shape.batch), n), dtype=np.float32) / n**0.5
    T = np.sign(np.tanh(2 * X @ rng.standard_normal((n, 8))) @ rng.standard_normal((8, s)))
    return X, T.astype(np.float32)


def warmed(shape, X, T, backend):
    """A cascade some steps into training, since an untrained one has a trivial system."""
    cascade = ph.Cascade.from_widths(shape.widths, backend=backend)
    optimizer, state = ph.GaussNewton(shape.alpha), None
    for step in range(shape.warm_steps):
        rows = slice(step * shape.batch, (step + 1) * shape.batch)
        cascade, report = optimizer.step(cascade, X[rows], T[rows], state)
        state = report.state
    return cascade


def product_operations(cascade, r, report):
    """Floating-point operations in the matrix products that the step's solver needs."""
    (n, k), *later = cascade.chunking.shapes
    c, solver, parameters = cascade.copies, report.solver, cascade.n_parameters
    passes = 2 * r * (3 * parameters - c * n * k)
    if solver.name == "matrix_free":
        return passes + 4 * r * parameters * (solver.iterations + 0.5)
    gram = r * r * (k + c * (n + sum(map(sum, later))))
    return passes + gram + c * (r**3 / 3 if solver.name == "cholesky" else 2 * r * r * solver.iterations)


def measure(shape, backends, images=None, device="cpu", wait=lambda: None):
    """Times of the baseline and then of each backend: for a step, for 10,000 rows and for one row."""
    X, T = data_for(shape, images)
    cascade = warmed(shape, X, T, backends[0])
    optimizer, r = ph.GaussNewton(shape.alpha), shape.batch
    baseline = Oracle(cascade, torch.float32, device)
    tensor_X = torch.tensor(X[:10_000], device=device)
    batch_X, batch_T = (torch.tensor(array[-r:], device=device) for array in (X, T))
    first_H = baseline.first_basis(batch_X)
    steps = [lambda: baseline.step(first_H, batch_T, shape.alpha)]
    many, one = [lambda: baseline(tensor_X)], [lambda row=tensor_X[:1]: baseline(row)]
    for backend in map(ph.get_backend, backends):
        model = cascade.to(backend)
        x, t, rows = (backend.asarray(array, "float32") for array in (X[-r:], T[-r:], X[:10_000]))
        steps.append(lambda model=model, x=x, t=t: optimizer.step(model, x, t))
        many.append(lambda model=model, rows=rows: model(rows))
        one.append(lambda model=model, row=rows[:1]: model(row))
    report = steps[1]()[1]
    times = [side_by_side(*steps, wait=wait), side_by_side(*many, seconds=0.5, wait=wait)]
    return ([*times, side_by_side(*one, seconds=0.2, wait=wait)], report, product_operations(cascade, r, report))


def ratios(times):
    return [duration(times[0]), *(f"{duration(ours)}, {times[0] / ours:.1f}x" for ours in times[1:])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--mnist", help="MNIST's folder; without it, all rows are synthetic")
    parser.add_argument("--backends", nargs="+", default=["numpy", "torch"])
    options = parser.parse_args()
    images = None
    if options.mnist:
        pixels, labels, *_ = load_images(options.mnist)
        images = paper_inputs(pixels)[0], signs(labels)

    square = np.ones((2000, 2000), dtype=np.float32)
    other = square.copy()
    rate = 2 * 2000**3 / side_by_side(lambda: square @ other)[0]
    print(f"NumPy's float32 matrix product: {rate / 1e9:.0f} GFLOP/s")
    print_header("Widths", "Batch", "Solver", "Baseline", *options.backends, "Share of that rate")
    predictions = {}
    for shape in map(SHAPES.get, options.shapes):
        (step, many, one), report, operations = measure(shape, options.backends, images)
        solver = (
            f"{report.solver.name} ({report.solver.iterations})" if report.solver.iterations else report.solver.name
        )
        print_row(shape.label, shape.batch, solver, *ratios(step), f"{operations / step[1] / rate:.0%}")
        predictions[shape.label] = ratios(many) + ratios(one)
    print_header("Widths", "10,000 rows: baseline", *options.backends, "One row: baseline", *options.backends)
    for label, cells in predictions.items():
        print_row(label, *cells)


if __name__ == "__main__":
    main()
