"""What each process runs in the distributed tests."""

import os
import signal

import numpy as np

import polyharm as ph
from polyharm.training.processes import ALONE
from polyharm.training.step.batch import Batch

from .cases import flat, regression, tariff

X, T = regression(600)
X, T = X[np.argsort(T[:, 0])], T[np.argsort(T[:, 0])]  # so that no shard holds every class
LABELS, WEIGHTS = np.digitize(T[:, 0], [-0.5, 0.5]), np.random.default_rng(0).random(600)


def full_batch_runs(X, T, weights, **options):
    runs = {
        "matrix_free": ("independent", ph.GaussNewton(5.0, solver="matrix_free")),
        "primal": ("independent", ph.GaussNewton(solver="primal", loss="huber")),
        "random output": ("shared", ph.GaussNewton(5.0)),
        "sgd": ("independent", ph.SGD()),
    }
    options |= {"batch_size": 600, "epochs": 3, "sample_weight": weights, "sampler": ph.training.samplers.InOrder()}
    return {
        name: flat(
            ph.train(
                ph.Cascade.from_widths([4, 5, 2], outputs=outputs, dtype="float64"),
                X,
                T,
                optimizer=optimizer,
                **options,
            ).cascade
        )
        for name, (outputs, optimizer) in runs.items()
    }


def iterations(X, T, processes=ALONE):
    """Those of one badly conditioned step on all the rows."""
    cascade = ph.Cascade.from_widths([4, 5, 2], dtype="float64")
    batch = Batch.of(cascade, X, T, None, processes=processes)
    optimizer = ph.GaussNewton(0.001, solver="matrix_free")
    return optimizer.advance(cascade, batch, ph.training.State())[1].solver.iterations


def main(job, folder, environment):
    os.environ.update(environment)
    processes = ph.distributed.Processes(timeout=60)
    edges = {2: [0, 130, 600], 3: [0, 70, 220, 600]}[processes.size]
    mine = slice(edges[processes.rank], edges[processes.rank + 1])
    start = ph.Cascade.from_widths([4, 5, 2])
    if job == "steps":
        results = full_batch_runs(X[mine], T[mine], WEIGHTS[mine], processes=processes)
        results["iterations"] = iterations(X[mine], T[mine], processes)
        few = slice(0, 2 if processes.rank else 90)  # fewer rows than steps
        results["tiny shard"] = flat(
            ph.train(start, X[few], T[few], batch_size=10, epochs=1, processes=processes).cascade
        )
        np.savez(folder / f"{processes.rank}.npz", **results)
        return
    if job == "estimators":
        small = {"max_epochs": 4, "n_points": 20, "hidden_widths": (6,), "scaling": "robust"}
        model = ph.CascadeClassifier(**small, class_weight="balanced", random_state=processes.rank).fit(
            X[mine], LABELS[mine], processes=processes
        )
        results = {"classes": model.classes_, "labels": model.predict(X), "probabilities": model.predict_proba(X)}
        model = ph.CascadeClassifier(effort=0.01, random_state=0)
        model.fit(X[mine], LABELS[mine], WEIGHTS[mine], groups=np.arange(600)[mine] % 40, processes=processes)
        results["blended"] = model.predict_proba(X)
        model = ph.CascadeRegressor(effort=0.01, random_state=0).fit(X[mine], T[mine, 0], processes=processes)
        results["quantiles"] = model.predict_quantiles(X, [0.05, 0.95])
        rows, charges = tariff(np.random.default_rng(0), 3000)
        own = slice(processes.rank, None, processes.size)
        model = ph.CascadeRegressor(effort=0.1, random_state=0).fit(rows[own], charges[own], processes=processes)
        results |= {"tree_splits": model.settings_["tree_splits"], "charge errors": model.predict(rows) - charges}
        model = ph.CascadeRegressor(**small, random_state=0).fit(X[mine], T[mine], processes=processes)
        np.savez(folder / f"{processes.rank}.npz", **results, predictions=model.predict(X, return_std=True))
        return

    def die(result):
        if job == "die" and processes.rank == 1 and len(result.history) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    for name, checkpoint in [("resumed", ph.Checkpoint(folder / "run", seconds=0)), ("unbroken", None)]:
        result = ph.train(
            start, X[mine], T[mine], epochs=4, checkpoint=checkpoint, callbacks=[die], processes=processes
        )
        if processes.rank == 0:
            ph.save(result.cascade, folder / name)
