from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

import polyharm as ph
from polyharm.backends.gpu import GpuSizes
from polyharm.backends.numpy import NumPyBackend
from polyharm.model.closed_form import ClosedForm
from polyharm.model.stage import Stage
from polyharm.testing import TOLERANCE, assert_close, check_input_derivatives, check_value_derivatives

from ..cases import PATHS, cases, dtypes, flat, octahedron_path, seeds
from ..memory import peak_bytes
from ..oracle import Layer, Oracle


@given(data=st.data())
def test_outputs_equal_the_papers_equations(backend, data):
    cascade, X, _ = data.draw(cases(backend))
    assert_close(cascade(X), Oracle(cascade)(torch.tensor(X).double()), TOLERANCE[cascade.dtype] / 10, floor=1)


@given(data=st.data())
def test_derivatives_by_inputs_match_finite_differences(backend, data):
    cascade, X, _ = data.draw(cases(backend))
    check_input_derivatives(cascade, X)


@pytest.mark.parametrize("distance", [1e-7, 1e-6, 3e-6, 1e-4])
def test_the_check_allows_for_the_softening_beside_a_point(rng, distance):
    cascade = ph.Cascade([ph.Package(ph.Octahedron(1), rng.standard_normal((3, 1)))])
    check_input_derivatives(cascade, np.array([[-1 - distance]]))


@given(data=st.data())
def test_derivatives_by_values_match_finite_differences(backend, data):
    cascade, X, _ = data.draw(cases(backend))
    check_value_derivatives(cascade, X)


@pytest.mark.parametrize("check", [check_input_derivatives, check_value_derivatives])
def test_the_checks_catch_the_misprint_in_equation_8(check, monkeypatch, rng):
    pull_back = Stage.pull_back
    monkeypatch.setattr(Stage, "pull_back", lambda *args, **options: 0.5 * pull_back(*args, **options))
    cascade = ph.Cascade.from_widths([3, 2, 1])
    cascade = cascade.with_values([rng.standard_normal(values.shape) for values in cascade.values])
    with pytest.raises(AssertionError, match="finite differences"):
        check(cascade, rng.standard_normal((5, 3)))


@given(data=st.data())
def test_a_package_interpolates_its_values_and_coefficients_follow_equation_11(backend, data):
    package = data.draw(cases(backend)).cascade.packages[0]
    constellation, values = package.constellation, backend.to_host(package.values)
    parts = getattr(constellation, "parts", [constellation])
    K = block_diag(*(kernel_matrix(part) for part in parts))
    assert_close(K @ backend.to_host(package.coefficients), values, TOLERANCE[package.dtype] / 100)
    if constellation.sigma2 == 0 and len(parts) == 1:
        assert_close(package(constellation.points), values, TOLERANCE[package.dtype] / 100)


def kernel_matrix(constellation):
    C = constellation.points
    return constellation.kernel(((C[:, None] - C) ** 2).sum(-1)) + constellation.sigma2 * np.eye(len(C))


@pytest.mark.parametrize("path", PATHS)
def test_the_properties_can_reach_each_path_of_the_octahedron(backend, path):
    package = ph.Package(ph.Octahedron(2), np.ones((5, 1)), backend=backend)
    with (
        octahedron_path(path),
        mock.patch.object(ClosedForm, "basis", autospec=True, side_effect=ClosedForm.basis) as closed_form,
    ):
        package(np.ones((3, 2)))
    assert closed_form.called == (path == "closed form")


def closed_form_rows(n):
    """Enough rows for every backend to use the octahedron's closed form."""
    return max(64, 6000 // n)


@given(n=st.integers(1, 40), scale=st.sampled_from([1e-6, 0.1, 1, 30]), dtype=dtypes, seed=seeds)
def test_the_closed_form_equals_the_dense_one(backend, n, scale, dtype, seed):
    X = backend.asarray(np.random.default_rng(seed).standard_normal((closed_form_rows(n), n)) * scale / n**0.5, dtype)
    octahedron = ph.Octahedron(n)
    assert_close(octahedron.basis(X), ph.Points(octahedron.points).basis(X), TOLERANCE[dtype] / 100)


@pytest.mark.parametrize("n", [1, 2, 3, 20, 200, 784, 2000])
@pytest.mark.parametrize("norm", [0.1, 1, 7])
def test_float32_octahedron_is_within_a_few_roundings(backend, n, norm, rng):
    X = (rng.standard_normal((closed_form_rows(n), n)) * norm / n**0.5).astype(np.float32)
    values = rng.standard_normal((2 * n + 1, 8)).astype(np.float32)
    single, double = (ph.Package(ph.Octahedron(n), values, dtype=d, backend=backend) for d in ("float32", "float64"))
    assert_close(single(X), double(X), 2e-6)  # the order of a product's sums depends on the BLAS


@given(n=st.integers(1, 12), dtype=dtypes, seed=seeds)
def test_a_few_rows_get_what_many_do(backend, n, dtype, seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([np.eye(n)[:1], np.zeros(n), rng.standard_normal((closed_form_rows(n), n)) / n**0.5])
    package = ph.Package(ph.Octahedron(n), rng.standard_normal((2 * n + 1, 2)), dtype=dtype, backend=backend)
    for call in (package, ph.Cascade([package]).jacobian):
        assert_close(call(X[:5]), call(X)[:5], TOLERANCE[dtype] / 1000)


@pytest.mark.parametrize(("n", "sigma2"), [(3, 1e-4), (1, 0.15), (3, 0.15), (3, 0.85), (8, 0.13), (50, 0.014)])
def test_float32_points_are_within_1e_4(backend, n, sigma2, rng):
    """The last three are just within what is worked on in float32."""
    C, X, values = (rng.standard_normal(size).astype(np.float32) / n**0.5 for size in [(1000, n), (300, n), (1000, 4)])
    exact = Layer(torch.tensor(C), torch.tensor(values).double(), sigma2=sigma2)
    H = exact.expand(torch.tensor(X).double())[0] @ exact.U
    points = ph.Points(C, sigma2)
    assert_close(points.basis(backend.asarray(X, "float32")), H, 1e-4)
    assert_close(ph.Package(points, values, backend=backend)(X), H @ exact.Y, 1e-4)


@pytest.mark.parametrize("n", [1, 2, 3, 20])
def test_a_float32_joined_package_is_within_1e_4(backend, n, rng):
    C, X = (rng.standard_normal((size, n)).astype(np.float32) / n**0.5 for size in (1000, 300))
    joined, values = ph.Joined(ph.Points(C, 0.15)), rng.standard_normal((2 * n + 1001, 4))
    single, double = (ph.Package(joined, values, dtype=dtype, backend=backend) for dtype in ("float32", "float64"))
    parts = [ph.Package(*pair)(X) for pair in zip(joined.parts, np.split(values, [2 * n + 1]), strict=True)]
    assert_close(double(X), sum(parts), 1e-9)
    assert_close(single(X), double(X), 1e-4)
    assert_close(joined.basis(X), joined.basis(X.astype(np.float64)), 1e-4)


def test_one_hot_rows_survive_500_packages():
    cascade = ph.Cascade.from_widths([4] * 500 + [1])
    cascade = cascade.with_values([*cascade.values[:-1], np.ones((1, 9, 1))])
    X = np.vstack([np.eye(4), -np.eye(4), np.zeros((1, 4))])
    assert_close(cascade(X), np.ones((9, 1)), 1e-3)
    assert np.isfinite(cascade.jacobian(X)).all()


def test_starting_values_are_the_papers(backend):
    cascade = ph.Cascade.from_widths([784, 100, 20, 20, 10], backend=backend)
    first, _, square, last = map(backend.to_host, cascade.values)
    assert cascade.n_parameters == 1_617_810
    assert first.shape == (10, 1569, 100)
    assert (first.min(), first.max()) == pytest.approx((-1 / 28, 1 / 28), rel=1e-3)
    assert_close(square[3], np.vstack([np.zeros(20), -np.eye(20), np.eye(20)]), 1e-6)
    assert not last.any()
    assert_close(flat(cascade), flat(ph.Cascade.from_widths([784, 100, 20, 20, 10], backend="numpy")), 1e-7)


@pytest.mark.parametrize("outputs", ["independent", "shared"])
def test_chunks_give_what_single_rows_do(outputs, rng):
    cascade = ph.Cascade.from_widths([300, 40, 5, 3], outputs=outputs)
    cascade = cascade.with_values([*cascade.values[:-1], rng.standard_normal(cascade.values[-1].shape)])
    X, cotangent = rng.standard_normal((3001, 300)) / 17, rng.standard_normal((3001, 3))
    assert len(cascade.chunking.chunks(len(X))) > 1
    rows = [0, 1500, 3000]
    assert_close(cascade(X)[rows], cascade(X[rows]), 1e-5)
    assert_close(cascade.jacobian(X)[rows], cascade.jacobian(X[rows]), 1e-5)
    assert_close(cascade.vjp(X)[1](cotangent)[rows], cascade.vjp(X[rows])[1](cotangent[rows]), 1e-5)


@pytest.mark.parametrize("method", ["__call__", "jacobian", "hessian"])
@pytest.mark.parametrize(
    ("widths", "outputs"), [([3] * 30 + [2], "independent"), ([2, 60, 3, 4], "shared"), ([20, 2], "independent")]
)
def test_chunks_keep_to_the_memory_limit_at_a_gpus_sizes(method, widths, outputs, monkeypatch, rng):
    numpy, limit = ph.get_backend("numpy"), 2**21
    X = rng.standard_normal((400 if method == "hessian" else 6000, widths[0])) / 4
    monkeypatch.setattr(numpy, "chunk_elements", GpuSizes.chunk_elements)
    monkeypatch.setattr(numpy, "least_parallel_cost", np.inf)
    monkeypatch.setattr(numpy, "memory_limit", limit)
    call = getattr(ph.Cascade.from_widths(widths, outputs=outputs, dtype="float64", backend=numpy), method)
    assert peak_bytes(lambda: call(X)) - call(X).nbytes < limit


def test_a_kernel_works_in_its_arguments_scope(backend):
    distances = backend.asarray(np.array([0.0, 1.0, np.e]), "float64")
    with mock.patch.object(backend, "scope", wraps=backend.scope) as scope:
        assert_close(ph.Kernel(2, 5)(distances), [5, 3, 5 - np.e], 1e-12)
    assert scope.called


@pytest.mark.parametrize("constellation", [ph.Octahedron(1), ph.Points([[0], [1], [2]])])
def test_a_subclass_of_a_backend_is_not_mistaken_for_it(constellation):
    class Own(NumPyBackend):
        pass

    for backend in (ph.get_backend("numpy"), Own()):
        assert type(ph.Package(constellation, np.ones((3, 1)), backend=backend).backend) is type(backend)


def test_no_user_buffer_aliases_a_model(rng):
    C, values, X = rng.standard_normal((5, 2)), rng.standard_normal((5, 1)), rng.standard_normal((1, 2))
    cascade = ph.Cascade([ph.Package(ph.Points(C), values)])
    kept, (before, pullback) = X.copy(), cascade.vjp(X)
    for buffer in (C, values, X, cascade.values[0], cascade.packages[0].constellation.points):
        buffer[...] = 0
    assert_close(cascade(kept), before, 1e-12)
    assert_close(pullback(np.ones(1)), cascade.jacobian(kept)[:, 0], 1e-12)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), r"shape \(3,\).*X\[None, :\]"),
        (np.ones((2, 4)), r"takes \(rows, 3\)"),
        (np.ones((0, 3)), "no rows"),
        ([[0, 0, 0], [0, np.nan, 0]], "row 1, column 1"),
        ([[np.inf, 0, 0]], "row 0, column 0"),
        ([[0, 0, 0], [1e25, 0, 0]], "Row 1 of X overflows float32"),
        ([[1e300, 0, 0]], "Row 0 of X overflows float32"),
        ([["a", "b", "c"]], "real numbers"),
        ([[1, 2, 3], [1, 2]], "rectangular"),
        (np.ones((1, 3), complex), "real numbers"),
        (np.ma.masked_equal([[1.0, 2, 3]], 2), "masked"),
    ],
)
def test_bad_rows_are_named(X, message):
    cascade = ph.Cascade.from_widths([3, 2, 1])
    for call in (cascade, cascade.jacobian, cascade.hessian, cascade.vjp):
        with pytest.raises(ValueError, match=message):
            call(X)


def package(n_in, n_out, copies=1, **options):
    return ph.Package(ph.Octahedron(n_in), np.zeros((copies, 2 * n_in + 1, n_out)), **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ph.Points([[0, 1], [2, 3], [0, 1]]), "Points 0 and 2 are repeated.*sigma2 > 0"),
        (lambda: ph.Points([[0], [1e-13], [1]]).inverse, "nearly coincide"),
        (lambda: ph.Points([[np.nan]]), "NaN"),
        (lambda: ph.Points([[1]], -1), "sigma2"),
        (lambda: ph.Cascade.from_widths([3, 1], kernel=ph.Kernel(1e308)), "change b or c"),
        (lambda: ph.Package(ph.Octahedron(2), np.zeros((4, 1))), "has 5 points"),
        (lambda: ph.Package(ph.Octahedron(1), np.full((3, 1), np.inf)), "infinity"),
        (lambda: ph.Cascade([package(2, 3), package(4, 1)]), "differ in width"),
        (lambda: ph.Cascade([package(2, 3), package(3, 1, dtype="float32")]), "differ in dtype"),
        (lambda: ph.Cascade([package(2, 3, copies=2)]), "one output"),
        (lambda: ph.Cascade.from_widths([3]), "at least"),
        (lambda: ph.Cascade.from_widths([3, 0, 1]), "width is 0"),
        (lambda: ph.Cascade.from_widths([3, 1], dtype="float16"), "float32"),
        (lambda: ph.Cascade.from_widths([3, 2]).with_values([np.zeros((7, 1))]), r"give \(2, 7, 1\)"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_row_gets_the_same_float64_outputs_alone_and_among_many(backend, rng):
    cascade = ph.Cascade.from_widths([50, 6, 2], dtype="float64", backend=backend)
    X = np.r_[np.eye(50)[:1], np.zeros((1, 50)), rng.standard_normal((400, 50)) / 7]
    for method in cascade, cascade.jacobian:
        assert_close(np.concat([method(row[None]) for row in X[:4]]), method(X)[:4], 1e-10)
