"""How the errors of a curve's components are shared out among its points."""

from types import SimpleNamespace

import numpy as np

from polyharm.terms.output_map import OutputMap
from polyharm.uncertainty.components import with_variance_map


def test_a_few_curves_that_are_wild_at_their_end_do_not_narrow_the_rest(rng):
    basis = np.linalg.qr(rng.standard_normal((6, 6))).Q
    errors = rng.standard_normal((300, 6))
    errors[:3, -1] = 1000
    folds, output_map = (
        SimpleNamespace(targets=errors @ basis.T),
        OutputMap(np.ones(6), np.zeros(6), False, "float64", basis),
    )
    variance_map = with_variance_map(output_map, folds, np.zeros((300, 6)), errors).variance_map
    np.testing.assert_allclose(variance_map.sum(axis=0), 1, atol=0.3)
