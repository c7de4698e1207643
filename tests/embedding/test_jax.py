"""Models under JAX's transformations."""

import jax
import numpy as np
import pytest

import polyharm as ph

from ..scripts import python
from .models import RECIPES, Recipe, assert_answers, case_of


@pytest.fixture(autouse=True)
def _in_float64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.kind)
def test_differentiating_each_row_gives_the_jacobian_even_at_training_points(recipe):
    case = case_of(recipe)
    found = jax.jit(jax.vmap(jax.jacrev(case.model.to("jax").as_function())))(case.rows)
    assert np.isfinite(found).all()
    assert_answers(case, "jacobian", np.where(np.isnan(case.answers["jacobian"]), np.nan, found))


def test_a_deviation_has_a_finite_gradient_at_training_points():
    case = case_of(Recipe("spline", is_warped=True))
    gradients = jax.jit(jax.vmap(jax.grad(case.model.to("jax").as_function("deviation"))))(case.rows)
    assert np.isfinite(gradients).all()
    assert np.abs(gradients).max() > 0


def test_predict_can_be_traced_and_leaves_no_tracer_behind():
    case = case_of(Recipe("spline", is_warped=True))
    model = case.model.to("jax")
    with jax.checking_leaks():
        assert_answers(case, "prediction", jax.jit(model.predict)(case.rows))
    assert_answers(case, "prediction", model.predict(jax.numpy.asarray(case.rows)))


def test_without_float64_the_error_says_how_to_turn_it_on():
    with jax.enable_x64(False), pytest.raises(ph.BackendError, match="jax_enable_x64"):
        case_of(Recipe("exact", n_outputs=2)).model.to("jax").as_function()


def test_choosing_jax_does_not_start_its_devices():
    finished = python("import polyharm as ph; print(ph.get_backend('jax').name)", JAX_PLATFORMS="missing")
    assert finished.stdout == "jax\n", finished.stderr
