"""`check_input_derivatives` passes sound estimators of every kind, and catches each wrong derivative."""

import numpy as np
import pytest

import polyharm as ph
from polyharm.testing import check_input_derivatives

from .paths import SAVED
from .storage.saved import FRAME, ROWS, X, Y


def saved(name, backend=None):
    return ph.load(SAVED / f"format-2/{name}.safetensors", backend)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("converged", ROWS["array"]),
        ("converged", ROWS["array"][:1]),
        ("curves", ROWS["array"]),
        ("poisson", ROWS["array"].astype(np.float32)),
        ("incomplete", ROWS["incomplete"]),
        ("trees", ROWS["plane"]),
        ("patches", ROWS["plane"]),
        ("complex-spline", ROWS["array"]),
        ("table", ROWS["table"]),
        ("classifier", ROWS["frame"]),
        ("table-classifier", ROWS["short table"]),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_sound_estimator_passes(name, rows):
    check_input_derivatives(saved(name), rows)


def test_rows_may_lie_on_the_models_backend(backend):
    check_input_derivatives(saved("converged", backend), backend.asarray(ROWS["array"][:2], "float64"))


@pytest.mark.parametrize("kernel", ["linear", "thin_plate_spline", "cubic"])
def test_a_splines_own_points_raise_no_false_alarm(kernel):
    check_input_derivatives(ph.PolyharmonicSpline(0, kernel).fit(X[:20], Y[:20]), X[15:25])


def test_one_row_far_from_the_origin_raises_no_false_alarm():
    model = ph.CascadeRegressor(max_epochs=2, scaling="ramps", random_state=0).fit(13 + X / 1000, Y)
    check_input_derivatives(model, 13 + ROWS["array"][:1] / 1000)


def scaled_in_first_column(method, factor):
    def wrong(rows):
        result = method(rows).copy()
        result[..., 0] *= factor
        return result

    return wrong


@pytest.mark.parametrize("factor", [1.01, 0, np.nan])
@pytest.mark.parametrize("method", ["jacobian", "hessian"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_wrong_derivative_is_caught_whatever_the_units(method, factor, unit):
    units = np.array([unit, 1, 1])
    rows = (X + 1000) * units
    model = ph.PolyharmonicSpline(0, metric=1 / units).fit(rows[:20], Y[:20, 0] + 1e5)
    check_input_derivatives(model, rows[20:25])
    setattr(model, method, scaled_in_first_column(getattr(model, method), factor))
    with pytest.raises(AssertionError, match=f"^{method}"):
        check_input_derivatives(model, rows[20:25])


def test_a_wrong_vjp_is_caught():
    model = saved("spline")
    outputs, pullback = model.vjp(ROWS["frame"])
    model.vjp = lambda _: (outputs, scaled_in_first_column(pullback, 1.01))
    with pytest.raises(AssertionError, match=r"^vjp"):
        check_input_derivatives(model, ROWS["frame"])


def test_a_derivative_by_a_category_must_be_nan():
    model = saved("table")
    hessian = model.hessian
    model.hessian = lambda rows: np.nan_to_num(hessian(rows))
    with pytest.raises(AssertionError, match="NaN by all else"):
        check_input_derivatives(model, ROWS["table"])


def test_an_estimator_that_is_not_fitted_is_named():
    with pytest.raises(TypeError, match="CascadeRegressor is neither"):
        check_input_derivatives(ph.CascadeRegressor(), FRAME)
