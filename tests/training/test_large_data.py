"""Memory-mapped data, and several processes on loopback."""

import socket

import numpy as np

import polyharm as ph
from polyharm.testing import assert_close
from polyharm.training.samplers import BlockShuffled

from .. import ranks
from ..cases import flat, regression
from ..memory import peak_bytes
from ..scripts import FORKS


def test_a_file_sorted_by_class_gives_mixed_batches_from_long_reads():
    n_rows, rng = 2**21, np.random.default_rng(0)
    batches = [rows for rows, _ in BlockShuffled().epoch([1024] * 2048, rng)]
    assert all(0.38 < np.mean(rows < n_rows / 2) < 0.62 for rows in batches)
    assert len(np.unique(np.concat(batches[:256]) // 256)) == 1024


def test_mapped_arrays_are_never_loaded_whole(tmp_path):
    X, T = regression(400_000, 60, 1)
    order = np.argsort(T[:, 0])
    np.save(tmp_path / "X.npy", X[order])
    X, T = np.load(tmp_path / "X.npy", mmap_mode="r"), T[order]
    model = ph.CascadeClassifier(max_epochs=1, n_points=20, hidden_widths=(8,), scaling="robust", random_state=0)
    # Gradient steps on large batches, since the solver's work has nothing to do with reading.
    cascade, options = ph.Cascade.from_widths([60, 4, 1]), {"optimizer": ph.SGD(), "batch_size": 2000}
    assert peak_bytes(lambda: ph.train(cascade, X, T, **options, steps=225)) < X.nbytes / 4
    assert peak_bytes(lambda: model.fit(X, T[:, 0] > 0).predict(X)) < X.nbytes / 2
    assert model.score(X, T[:, 0] > 0) > 0.9


def test_narrow_rows_get_no_cache_that_fills_the_memory_limit(rng):
    X, T = regression(20_000, 2, 1)
    first = ph.Package(ph.Points(rng.standard_normal((200, 2))), np.zeros((1, 200, 1)))
    cache_bytes = 20_000 * 200 * 4
    optimizer = ph.GaussNewton(memory_limit=4 * cache_bytes)
    assert peak_bytes(lambda: ph.train(ph.Cascade([first]), X, T, optimizer=optimizer, epochs=2)) < cache_bytes / 2


def launch(job, size, folder):
    """Run `ranks.job` on `size` processes, and return their exit codes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(size),
        "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],
    }
    environments = [shared | {"RANK": str(rank)} for rank in range(size)]
    children = [FORKS.Process(target=ranks.main, args=(job, folder, environment)) for environment in environments]
    for child in children:
        child.start()
    try:
        for child in children:
            child.join(timeout=120)
        return [child.exitcode for child in children]
    finally:
        for child in children:
            child.kill()


def agreed_results(job, size, folder):
    """What the processes found, which must be the same on all."""
    assert launch(job, size, folder) == [0] * size
    first, *others = (dict(np.load(folder / f"{rank}.npz")) for rank in range(size))
    for other in others:
        np.testing.assert_equal(other, first)
    return first


def test_processes_take_the_step_of_the_joined_batch(tmp_path):
    results = agreed_results("steps", 3, tmp_path)
    for name, values in ranks.full_batch_runs(ranks.X, ranks.T, ranks.WEIGHTS).items():
        assert_close(results[name], values, 1e-8, name)
    assert results["iterations"] <= 1.5 * ranks.iterations(ranks.X, ranks.T) + 2, "the preconditioner is shared"


def test_processes_fit_one_estimator_to_all_their_rows(tmp_path):
    results = agreed_results("estimators", 2, tmp_path)
    assert results["classes"].tolist() == [0, 1, 2]
    assert np.mean(results["labels"] == ranks.LABELS) > 0.85
    assert np.mean(results["blended"].argmax(axis=1) == ranks.LABELS) > 0.85
    assert results["tree_splits"] > 0
    assert np.std(results["charge errors"]) < 0.2
    low, high = results["quantiles"].T
    assert np.mean((low < ranks.T[:, 0]) & (ranks.T[:, 0] < high)) > 0.8
    assert_close(results["predictions"][0], ranks.T, 0.3)


def test_a_killed_rank_ends_the_others_and_the_run_resumes(tmp_path):
    assert launch("die", 2, tmp_path) == [1, -9]
    assert launch("resume", 2, tmp_path) == [0, 0]
    np.testing.assert_array_equal(*(flat(ph.load(tmp_path / name)) for name in ("resumed", "unbroken")))
