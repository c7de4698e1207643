"""What CuPy's paths launch, transfer and allocate, counted on the pretend GPUs. docs/backends.md promises these."""

import os
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

import polyharm as ph
from polyharm.testing import assert_close

from ..cases import regression
from ..conftest import needs_cupy_on_cpu
from ..cupy_on_cpu import counting
from ..paths import ROOT

pytestmark = needs_cupy_on_cpu


@pytest.fixture
def gpu():
    return ph.get_backend("cupy:1")


def cascade_and_data(gpu, depth):
    X, T = regression(60)
    cascade = ph.train(ph.Cascade.from_widths([4] * (depth + 1) + [2]), X, T, epochs=2).cascade.to(gpu)
    return cascade, gpu.asarray(X, "float32"), gpu.asarray(T, "float32")


def counts_when_repeated(function):
    """The first call may also upload constants."""
    function()
    with counting() as counts:
        function()
    return counts


@pytest.mark.parametrize("depth", [1, 8])
def test_evaluation_synchronises_only_to_check_its_input(gpu, depth):
    cascade, X, T = cascade_and_data(gpu, depth)

    def evaluate_unchecked():
        cascade(X, check_finite=False)
        cascade.jacobian(X, check_finite=False)
        _, pull_back = cascade.vjp(X, check_finite=False)
        pull_back(T)

    assert counts_when_repeated(evaluate_unchecked).downloads == 0
    checked = counts_when_repeated(lambda: cascade(X))
    assert (checked.downloads, checked.downloaded_bytes, checked.uploads) == (1, 1, 0)


@pytest.mark.parametrize("solver", ["cholesky", "primal", "cg", "matrix_free"])
@pytest.mark.parametrize("depth", [1, 8])
def test_a_step_synchronises_a_few_times_at_any_depth(gpu, solver, depth):
    cascade, X, T = cascade_and_data(gpu, depth)
    optimizer = ph.GaussNewton(5.0, solver=solver)
    iterations = optimizer.step(cascade, X, T)[1].solver.iterations
    counts = counts_when_repeated(lambda: optimizer.step(cascade, X, T))
    assert counts.downloads == (3 + iterations // 8 if iterations else 2)
    assert counts.largest_download <= 64


@pytest.mark.parametrize("matrices", [1, 3])
def test_a_solve_launches_as_much_for_many_columns_as_for_a_few(gpu, matrices):
    with gpu.scope():
        ones = gpu.xp.ones((matrices, 5, 5))
        solve = gpu.cholesky(ones, ones[:, :1, :1])
        few, many = gpu.xp.ones((matrices, 5, 2)), gpu.xp.ones((matrices, 5, 200))
        launches = [counts_when_repeated(lambda right=right: solve(right)).launches for right in (few, many)]
    assert launches[0] == launches[1] <= 8


@pytest.mark.parametrize("shape", [(1, 200, 200), (4, 100, 100)])
def test_a_factorisation_that_may_overwrite_copies_nothing_and_never_synchronises(gpu, shape):
    cupy = import_module("cupy")
    pool = cupy.cuda.MemoryPool()
    with gpu.scope():
        matrices, shift = gpu.xp.ones(shape), gpu.xp.ones((shape[0], 1, 1))
        with cupy.cuda.using_allocator(pool.malloc), counting() as counts:
            gpu.cholesky(matrices, shift, overwrite=True)
        assert pool.total_bytes() < matrices.nbytes / 20
    assert counts.downloads == 0


def test_a_mini_batch_fit_brings_no_rows_to_the_host(gpu, rng):
    def bytes_downloaded(rows):
        X = rng.standard_normal((rows, 24))
        features, labels = gpu.asarray(X, "float32"), gpu.asarray(X[:, 0] > 0, "int64")
        model = ph.CascadeClassifier(n_points=8, hidden_widths=(3,), max_epochs=1, batch_size=300, random_state=0)
        with counting() as counts:
            predicted = model.fit(features, labels).predict(features)
        assert np.mean(gpu.to_host(predicted) == (X[:, 0] > 0)) > 0.9
        return counts.downloaded_bytes

    # Column quantiles take the same bytes at both sizes. A row's number may go too, but not its 96 bytes.
    bytes_for_a_row = (bytes_downloaded(4000) - bytes_downloaded(2000)) / 2000
    assert bytes_for_a_row < 16


def test_tf32_changes_no_result_and_stays_on(gpu):
    core = import_module("cupy._core")
    cascade, X, _ = cascade_and_data(gpu, 2)
    tf32, default = 7, core.get_compute_type(np.float32)  # what CUPY_TF32=1 chooses
    expected = cascade(X)
    core.set_compute_type(np.float32, tf32)
    try:
        assert_close(cascade(X), expected, 0)
        with X.device:
            rounded = (X @ X.T).get()
    finally:
        core.set_compute_type(np.float32, default)
    assert np.abs(rounded - X.get() @ X.get().T).max() > 1e-5


def test_auto_passes_over_a_cupy_that_cannot_multiply(tmp_path):
    script = """
import polyharm as ph
from cupy_backends.cuda.libs import cublas

def not_initialised():
    raise RuntimeError("CUBLAS_STATUS_NOT_INITIALIZED")

cublas.create = not_initialised
print(ph.get_backend("auto").name)
ph.get_backend("cupy")
"""
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-m", "tests.cupy_on_cpu", tmp_path / "script.py"]
    no_real_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    finished = subprocess.run(command, cwd=ROOT, env=no_real_gpu, capture_output=True, text=True)
    assert finished.stdout == "numpy\n"
    assert "BackendError: The backend 'cupy:0' can't compute (CUBLAS_STATUS_NOT_INITIALIZED)" in finished.stderr


def test_a_default_fit_to_noisy_rows_takes_few_large_steps(gpu, rng):
    X = rng.standard_normal((7200, 10)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + 0.5 * rng.standard_normal(7200)
    model = ph.CascadeRegressor(random_state=0)
    with counting() as counts:
        model.fit(gpu.asarray(X[:5200], "float32"), gpu.asarray(y[:5200], "float32"))
    assert counts.launches < 32_000
    assert counts.uploads < 1200
    assert np.std(model.to("numpy").predict(X[5200:]) - y[5200:]) < 0.54
