"""A cascade or an estimator as a torch module."""

import copy
import pickle
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad

import polyharm as ph
from polyharm.backends.torch import TorchBackend
from polyharm.features.columns import Columns
from polyharm.features.scaling import Scaling
from polyharm.predictor.predictor import Predictor
from polyharm.splines import fit_exact
from polyharm.terms.affine import Affine
from polyharm.terms.output_map import OutputMap
from polyharm.terms.terms import CascadeTerm, LinearTerm, SplineTerm
from polyharm.testing import TOLERANCE, assert_close

from ..cases import cases, flat, regression
from ..paths import SAVED

X, Y = regression(120, 3, 2)
SMALL = {"n_points": 6, "hidden_widths": (3,), "max_epochs": 3, "random_state": 0}


def random_cascade(widths=(3, 4, 2), **options):
    cascade, rng = ph.Cascade.from_widths(widths, dtype="float64", **options), np.random.default_rng(0)
    return cascade.with_values([rng.uniform(-1, 1, values.shape) for values in cascade.values])


def as_function(module, rows):
    """The module as a function of its rows and values, and those arguments."""
    parameters = dict(module.named_parameters())

    def call(rows, *values):
        return torch.func.functional_call(module, dict(zip(parameters, values, strict=True)), rows)

    return call, (torch.tensor(rows, requires_grad=True), *parameters.values())


def gradcheck(module, rows):
    return torch.autograd.gradcheck(*as_function(module, rows), atol=1e-4)


def gradgradcheck(module, rows):
    torch.manual_seed(0)
    return torch.autograd.gradgradcheck(*as_function(module, rows), atol=1e-4, fast_mode=True)


@settings(max_examples=10)
@given(data=st.data())
def test_gradcheck_passes_for_cascades(data):
    cascade, rows, _ = data.draw(cases("torch", dtype=st.just("float64"), most_rows=3))
    module = ph.nn.CascadeModule(cascade)
    assert_close(module(torch.tensor(rows)), cascade(rows), 1e-8, floor=1)
    assert gradcheck(module, rows)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (ph.CascadeRegressor(**SMALL, scaling="ramps"), 9 * Y),
        (ph.CascadeClassifier(**SMALL), Y[:, 0] > 0),
        (ph.PolyharmonicSpline(0.1), Y[:, 0]),
    ],
)
def test_gradcheck_passes_for_estimators_in_their_units(model, targets):
    model.fit(5 * X[:60], targets[:60])
    module, rows = ph.nn.CascadeModule(model).double(), 5 * X[-3:]
    assert_close(module(torch.tensor(rows)), getattr(model, "decision_function", model.predict)(rows), 1e-4)
    assert gradcheck(module, rows)
    assert gradgradcheck(module, rows)


def test_a_module_trains_inside_a_network(backend_for_torch):
    cascade = ph.Cascade.from_widths([4, 5, 2], backend=backend_for_torch)
    before, module = flat(cascade), ph.nn.CascadeModule(cascade)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(3, 4), module).to(module.values[0].device)
    rows, targets = (
        torch.tensor(array, dtype=torch.float32, device=module.values[0].device).reshape(2, 60, -1) for array in (X, Y)
    )
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        loss = (network(rows) - targets).square().mean()
        loss.backward()
        optimizer.step()
    assert loss < 0.2 * Y.var()
    assert_close(
        copy.deepcopy(network)(rows),
        module.to_cascade()(network[0](rows).detach().flatten(0, 1)).reshape(2, 60, 2),
        1e-5,
    )
    np.testing.assert_array_equal(flat(cascade), before)


def test_the_module_gives_the_same_gradients_in_chunks(rng):
    cascade = ph.Cascade.from_widths([300, 4, 2], dtype="float64")
    module = ph.nn.CascadeModule(cascade.with_values([rng.uniform(-1, 1, y.shape) / 9 for y in cascade.values]))
    rows = torch.tensor(rng.standard_normal((8000, 300)) / 17, requires_grad=True)
    assert len(module.to_cascade().chunking.chunks(len(rows))) > 1

    def gradients(pieces):
        return torch.autograd.grad(sum(module(piece).square().sum() for piece in pieces), [rows, *module.values])

    for whole, pieced in zip(gradients([rows]), gradients(rows.split(500)), strict=True):
        assert_close(whole, pieced, 1e-10)


@settings(max_examples=10)
@given(data=st.data())
def test_gradgradcheck_passes_for_cascades(data):
    cascade, rows, _ = data.draw(cases("torch", dtype=st.just("float64"), most_rows=4))
    distances = np.linalg.norm(rows[:, None] - cascade.packages[0].constellation.points, axis=-1)
    apart = distances.min(axis=1) > 1e-3
    assume(apart.any())
    assert gradgradcheck(ph.nn.CascadeModule(cascade), rows[apart])


@given(data=st.data())
def test_torch_func_gives_the_cascades_own_derivatives_even_on_its_points(data):
    cascade, rows, _ = data.draw(cases("torch"))
    module, tensor = ph.nn.CascadeModule(cascade), torch.tensor(rows)
    tolerance = TOLERANCE[cascade.dtype]
    assert_close(torch.vmap(module)(tensor), cascade(rows), tolerance, floor=1)
    assert_close(torch.vmap(torch.func.jacrev(module))(tensor), cascade.jacobian(rows), tolerance, floor=1)
    hessians = torch.vmap(torch.func.hessian(module))(tensor)
    assert_close(hessians, cascade.hessian(rows), max(tolerance, 1e-4), floor=1)


def test_a_distance_that_rounds_below_zero_keeps_its_curvature(rng):
    C = 300 * rng.standard_normal((30, 3))
    rows = C + 1e-9 * rng.standard_normal(C.shape)
    cascade = ph.Cascade([ph.Package(ph.Points(C), rng.standard_normal((30, 1)))])
    hessians = torch.vmap(torch.func.hessian(ph.nn.CascadeModule(cascade)))(torch.tensor(rows))
    # At this scale, rounding is larger than the softening, and blurs the spike on each point.
    assert_close(hessians, cascade.hessian(rows), 0.2)


def summed_model(*kinds):
    """A model with terms of these kinds, each with a scaling and a mix."""
    rng, numpy = np.random.default_rng(0), ph.get_backend("numpy")
    squashed = Scaling.of_columns(rng.random(3), 1 + rng.random(3), rng.random(3), squash=True)
    ramps = {"ramp_columns": np.array([2, 0]), "ramp_centres": rng.random(2), "ramp_slopes": rng.random(2)}
    scaling = replace(squashed, **ramps, mean=rng.random(5), mix=rng.random((5, 3)))
    functions = {
        CascadeTerm: random_cascade(),
        LinearTerm: Affine(rng.random((3, 2)), rng.random(2), numpy),
        SplineTerm: fit_exact(X[60:], Y[60:], kernel="cubic", backend=numpy),
    }
    terms = tuple(kind(scaling, functions[kind], rng.random((2, 2))) for kind in kinds)
    output_map = OutputMap(rng.random(4), rng.random(4), flat=False, dtype="float64", basis=rng.random((2, 4)))
    return SimpleNamespace(predictor_=Predictor(Columns.of(X, numpy)[0], terms, output_map))


@pytest.mark.parametrize("kinds", [(), (SplineTerm,), (LinearTerm, CascadeTerm, SplineTerm, CascadeTerm)])
def test_every_way_to_a_hessian_agrees(kinds):
    model = summed_model(*kinds) if kinds else random_cascade()
    module, row = ph.nn.CascadeModule(model), torch.tensor(X[0])
    expected = getattr(model, "predictor_", model).hessian(X[:3])

    def scalar(x):
        return module(x).sum()

    for hessian in (
        torch.func.jacfwd(torch.func.jacfwd(scalar))(row),  # first, so that it makes what the others use
        torch.func.jacrev(torch.func.jacrev(scalar))(row),
        torch.func.jacrev(torch.func.jacfwd(scalar))(row),
        torch.autograd.functional.hessian(scalar, row),
        torch.autograd.functional.hessian(scalar, row, vectorize=True),
    ):
        assert_close(hessian, expected[0].sum(axis=0), 1e-8)
    assert_close(torch.vmap(torch.func.hessian(module), in_dims=1)(torch.tensor(X[:3].T)), expected, 1e-8)


def test_a_sum_of_terms_trains_each_cascade_and_uploads_only_once():
    model = summed_model(LinearTerm, CascadeTerm, SplineTerm, CascadeTerm)
    module, rows = ph.nn.CascadeModule(model), torch.tensor(X[:3])
    assert len(module.values) == 4
    assert gradcheck(module, X[:3])
    assert gradgradcheck(module, X[:3])
    with mock.patch.object(TorchBackend, "_upload", side_effect=AssertionError("an upload")):
        assert_close(module(rows), model.predictor_.outputs(X[:3]), 1e-10)
    assert_close(pickle.loads(pickle.dumps(module))(rows), module(rows), 1e-12)
    assert module(rows[:0]).shape == (0, 4)
    module.values[0].data *= 2
    assert_close(module.to_cascade().values[0], 2 * random_cascade().values[0], 1e-12)


def test_a_model_without_a_cascade_has_no_values_and_still_follows_a_cast():
    module, rows = ph.nn.CascadeModule(summed_model(SplineTerm)), torch.tensor(X[:3]).float()
    assert not list(module.parameters())
    assert module(rows).dtype == torch.float64
    assert module.float()(rows).dtype == torch.float32
    with pytest.raises(ValueError, match="no cascade"):
        module.to_cascade()


def test_modules_pickled_by_0_2_0_open_with_their_values():
    saved = pickle.loads((SAVED / "format-1" / "torch-modules.pickle").read_bytes())
    for name in ("cascade", "regressor"):
        module, expected = saved[name]
        assert_close(module(torch.tensor(X[:4])), expected, 1e-5)


def test_forward_mode_and_batched_gradients_give_the_jacobian():
    cascade = random_cascade()
    module, row = ph.nn.CascadeModule(cascade), torch.tensor(X[0])
    expected = cascade.jacobian(X[:1])[0]
    assert_close(torch.autograd.functional.jacobian(module, row, vectorize=True), expected, 1e-9)
    with forward_ad.dual_level():
        outputs = module(forward_ad.make_dual(row, torch.ones_like(row)))
        assert_close(forward_ad.unpack_dual(outputs).tangent, expected.sum(axis=1), 1e-9)


def laplacian_loss(module, rows):
    rows = torch.tensor(rows, requires_grad=True)
    (slopes,) = torch.autograd.grad(module(rows).sum(), rows, create_graph=True)
    columns = range(rows.shape[1])
    laplacian = sum(torch.autograd.grad(slopes[:, i].sum(), rows, create_graph=True)[0][:, i] for i in columns)
    return laplacian.square().mean()


def assert_a_laplacian_trains_the_values(module, rows, **options):
    """It takes third derivatives: twice by the rows, and then by the values."""
    laplacian_loss(module, rows).backward(**options)
    values, step = module.values[0], 1e-6
    change = torch.tensor(np.random.default_rng(0).standard_normal(values.shape))
    losses = []
    for shift in (step, -2 * step):
        values.data += shift * change
        losses.append(laplacian_loss(module, rows).item())
    assert (values.grad * change).sum().item() == pytest.approx((losses[0] - losses[1]) / (2 * step), rel=1e-4)


def test_a_physics_loss_trains_the_values():
    for model in (random_cascade(), summed_model(CascadeTerm, LinearTerm)):
        assert_a_laplacian_trains_the_values(ph.nn.CascadeModule(model), X[:5])


def test_a_spline_refuses_a_third_derivative_and_its_advice_works():
    module = ph.nn.CascadeModule(summed_model(CascadeTerm, SplineTerm))
    with pytest.raises(NotImplementedError, match=r"backward\(inputs="):
        laplacian_loss(module, X[:5]).backward()
    module.zero_grad()
    assert_a_laplacian_trains_the_values(module, X[:5], inputs=list(module.values))


def test_a_module_that_is_applied_twice_counts_each_use_once():
    module = ph.nn.CascadeModule(random_cascade((3, 3)))
    loss = module(module(torch.tensor(X[:5]))).square().sum()
    (walked,) = torch.autograd.grad(loss, module.values[0], retain_graph=True)
    (recorded,) = torch.autograd.grad(loss, module.values[0], create_graph=True)
    assert_close(recorded, walked, 1e-8)


def test_vmap_runs_an_ensemble_of_values():
    cascade = random_cascade()
    call, (rows, *values) = as_function(ph.nn.CascadeModule(cascade), X[:5])
    ensemble = [torch.stack([own, 2 * own]) for own in values]
    outputs = torch.vmap(call, in_dims=(None, 0, 0))(rows, *ensemble)
    assert_close(outputs[1], cascade.with_values([2 * own for own in cascade.values])(X[:5]), 1e-9)


def test_a_module_first_used_in_inference_mode_still_differentiates_and_copies():
    cascade = random_cascade()
    module, rows = ph.nn.CascadeModule(cascade), torch.tensor(X[:5])
    with torch.inference_mode():
        assert_close(module(rows), cascade(X[:5]), 1e-12)
        torch.vmap(module)(rows)
    for each in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_close(torch.func.hessian(each)(rows[0]), cascade.hessian(X[:1])[0], 1e-8)


def test_a_module_takes_no_rows_and_names_a_wrong_shape():
    module = ph.nn.CascadeModule(random_cascade())
    rows = torch.zeros((0, 3), dtype=torch.float64, requires_grad=True)
    module(rows).sum().backward()
    assert rows.grad.shape == (0, 3)
    with pytest.raises(ValueError, match=r"takes \(\.\.\., 3\)"):
        module(torch.zeros(2, 4))
