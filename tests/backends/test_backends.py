import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import polyharm as ph
from polyharm.backends.torch import TorchBackend
from polyharm.testing import assert_close
from polyharm.training.step.batch import Batch, Pass

from ..cases import flat, regression
from ..conftest import GPUS, strict_backend
from ..scripts import python


def trained(backend, widths=(4, 5, 2), rows=200):
    X, T = regression(rows, widths[0], widths[-1])
    return ph.train(ph.Cascade.from_widths(widths, backend=backend), X, T, epochs=2).cascade


def test_import_is_light_and_the_environment_chooses():
    code = "import sys, polyharm as ph; print(ph.get_backend().name, {'torch', 'cupy', 'sklearn'} & set(sys.modules))"
    assert python(code).stdout == "numpy set()\n"
    assert python(code, POLYHARM_BACKEND="torch").stdout == "torch {'torch'}\n"
    assert "There is no backend 'numpi'" in python(code, POLYHARM_BACKEND="numpi").stderr


def test_use_backend_holds_in_this_thread_and_block_only():
    with ph.use_backend("torch"), ThreadPoolExecutor(1) as pool:
        assert ph.Cascade.from_widths([2, 1]).backend == "torch"
        assert pool.submit(ph.get_backend).result() == "numpy"
    assert ph.get_backend() == "numpy"


def test_set_backend_holds_in_every_thread():
    ph.set_backend("torch")
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(ph.get_backend).result() == "torch"
    finally:
        ph.set_backend("numpy")


@pytest.mark.parametrize("name", ["cupy:99", "torch:cuda:99", "torch:nowhere", "numpy:1", "abacus"])
def test_a_missing_backend_is_an_error(name):
    with pytest.raises(ph.BackendError):
        ph.set_backend(name)
    assert ph.get_backend() == "numpy"


def test_auto_takes_a_gpu_if_there_is_one():
    assert ph.get_backend("auto") is ph.get_backend([*GPUS, "numpy"][0])


def test_results_are_of_the_inputs_kind(backend):
    cascade, (X, T) = trained(backend), regression(7)
    expected = trained("numpy")(X)
    for host in (X, X.tolist(), pd.DataFrame(X), np.asfortranarray(X), X[::-1].copy()[::-1]):
        assert type(cascade(host)) is np.ndarray
        assert_close(cascade(host), expected, 1e-3)
    assert_close(cascade(torch.tensor(X)).numpy(), expected, 1e-3)
    X, T = backend.asarray(X, "float64"), backend.asarray(T, "float64")
    out, pullback = cascade.vjp(X)
    report = ph.GaussNewton().step(cascade, X, T)[1]
    for result in (cascade(X), cascade.jacobian(X), out, pullback(T), report.multipliers, *cascade.values):
        assert backend.owns(result)
        assert result.dtype == backend.xp.float32


def test_arrays_choose_a_packages_backend(backend):
    assert ph.Package(ph.Octahedron(1), backend.asarray(np.ones((3, 1)), "float32")).backend == backend


def test_input_on_another_device_is_an_error():
    X = strict_backend("device2").asarray(np.ones((1, 4)), "float32")
    for backend in ("numpy", "strict"):
        with pytest.raises(ph.BackendError, match=r"device2.*Move the model"):
            trained(backend)(X)


def test_a_gradient_is_never_dropped_silently():
    cascade, X = trained("torch"), torch.ones(2, 4, requires_grad=True)
    with pytest.raises(ValueError, match=r"polyharm\.nn"):
        cascade(X)
    with torch.no_grad():
        assert_close(cascade(X), cascade(X.detach()), 0)
    assert not ph.GaussNewton().step(cascade, X, X[:, :2])[0].values[0].requires_grad


def test_autocast_and_default_dtype_change_nothing():
    expected = flat(trained("torch"))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            np.testing.assert_array_equal(flat(trained("torch")), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_threads_change_no_result_and_their_limits_are_restored():
    def fit(_=None):
        return flat(ph.train(ph.Cascade.from_widths([60, 40, 6]), X, T, epochs=2).cascade)

    X, T = regression(1500, 60, 6)
    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = threadpoolctl.threadpool_info()
        concurrent = list(pool.map(fit, range(3)))
        assert threadpoolctl.threadpool_info() == before
    with threadpoolctl.threadpool_limits(1):
        alone = fit()
    for values in concurrent:
        np.testing.assert_array_equal(values, alone)


def test_a_pickle_opens_where_its_backend_is_missing():
    cascade, X = trained("torch"), regression(5)[0]
    foreign = pickle.dumps(cascade).replace(b"torch", b"other")
    with pytest.warns(UserWarning, match="opens on 'numpy'"):
        assert_close(pickle.loads(foreign)(X), cascade(X), 1e-5)


def test_passes_read_no_data_on_the_host():
    """Meta tensors hold no data, so any synchronisation or stray CPU tensor raises."""
    cascade, X = trained("numpy").to("torch:meta"), torch.empty(600, 4, device="meta")
    out, pullback = cascade.vjp(X, check_finite=False)
    problem = Pass(cascade, Batch(X, out)).linearise(out)
    results = [cascade(X, check_finite=False), cascade.jacobian(X, check_finite=False), pullback(out)]
    results += [problem.dual_gram(), problem.primal_gram(), problem.apply(problem.apply_transposed(problem.diagonal()))]
    assert all(result.is_meta for result in results)


@pytest.mark.parametrize("solver", ["cholesky", "cg", "matrix_free", "primal"])
@pytest.mark.parametrize("depth", [1, 12])
def test_synchronisations_are_few_and_none_is_per_package(solver, depth):
    class CountReads(TorchDispatchMode):
        reads = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.reads += function is torch.ops.aten._local_scalar_dense.default
            return function(*args, **(kwargs or {}))

    backend = TorchBackend(torch.device("cpu"))
    backend.name, backend.check_every = "torch, checked as seldom as on a GPU", 8
    cascade = trained("numpy", [4] * (depth + 1) + [2]).to(backend)
    X, T = (backend.asarray(array, "float32") for array in regression(100))
    with CountReads() as counter:
        report = ph.GaussNewton(5.0, solver=solver).step(cascade, X, T)[1]
    iterations = report.solver.iterations
    # The losses come to the host as one small array besides.
    assert counter.reads == (2 + iterations // 8 if iterations else 1)


def test_a_library_that_quietly_narrows_float64_is_refused():
    narrowing = SimpleNamespace(**vars(np) | {"asarray": lambda x, device: x.astype(np.float32)})
    with pytest.raises(ph.BackendError, match="needs float64"):
        ph.Backend(narrowing).asarray([1.0], "float64")
