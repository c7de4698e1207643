"""The faster forms of NumPy's log1p and tanh."""

import numpy as np

from polyharm.backends.elementary import _log1p, _tanh


def test_log1p_keeps_the_precision_of_small_values_and_near_its_pole():
    sizes = np.geomspace(1e-30, 1 - 2e-7, 2000)
    x = np.r_[sizes, -sizes, sizes - 1, 1 / sizes].astype(np.float32)
    x = x[x > -1]
    np.testing.assert_allclose(_log1p(x), np.log1p(x.astype(np.float64)), rtol=5e-7)


def test_tanh_is_right_to_rounding_and_passes_nan_on():
    x = np.r_[np.linspace(-30, 30, 2001), -np.inf, np.inf, np.nan, 1e300]
    np.testing.assert_allclose(_tanh(x), np.tanh(x), rtol=0, atol=5e-16)
