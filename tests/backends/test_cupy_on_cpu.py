"""That CuPy on a CPU can be trusted: it computes what NumPy does, counts truly, and refuses the wrong device."""

from importlib import import_module

import numpy as np
import pytest

from ..conftest import needs_cupy_on_cpu
from ..cupy_on_cpu import counting

pytestmark = needs_cupy_on_cpu


@pytest.fixture
def cupy():
    return import_module("cupy")


def recomposed_svd(xp, a):
    left, values, right = xp.linalg.svd(a, full_matrices=False)
    return (left * values[..., None, :]) @ right


def recomposed_eigh(xp, a):
    values, vectors = xp.linalg.eigh(a @ a.mT)
    return (vectors * values[..., None, :]) @ vectors.mT


OPERATIONS = {
    "reductions": lambda xp, a: a.sum(axis=-1) + a.max(axis=-1) + a.argmin(axis=-1) + a.mean(),
    "cumsum": lambda xp, a: xp.cumsum(a, axis=-1) + xp.cumsum(a).reshape(a.shape),
    "sorting": lambda xp, a: xp.sort(a, axis=-2) + xp.argsort(a, axis=-1),
    "searchsorted": lambda xp, a: xp.searchsorted(xp.sort(a.ravel()), 2 * a),
    "unique": lambda xp, a: xp.stack(xp.unique(xp.round(a), return_counts=True)),
    "selection": lambda xp, a: xp.where(a > 0, a, 0).take(xp.arange(0, 40, 3), axis=-1),
    "cholesky": lambda xp, a: xp.linalg.cholesky(a @ a.mT),
    "solve": lambda xp, a: xp.linalg.solve(a[..., :7], a),
    "inv": lambda xp, a: xp.linalg.inv(a[..., :7]),
    "qr": lambda xp, a: xp.matmul(*xp.linalg.qr(a.mT)),
    "svd": recomposed_svd,
    "eigh": recomposed_eigh,
}


@pytest.mark.parametrize("shape", [(7, 40), (3, 7, 40)], ids=["one", "stack"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_results_are_numpys(cupy, name, shape, rng):
    a = rng.standard_normal(shape)
    with cupy.cuda.Device(1):
        result = OPERATIONS[name](cupy, cupy.asarray(a))
    np.testing.assert_allclose(result.get(), OPERATIONS[name](np, a), atol=1e-10)


@pytest.mark.parametrize("operation", [lambda a: a + 1, lambda a: a.sum(), lambda a: a @ a])
def test_work_on_a_device_that_is_not_current_fails(cupy, operation):
    with cupy.cuda.Device(1):
        a = cupy.ones((3, 3))
        operation(a)
    with pytest.raises(ValueError, match="device"):
        operation(a)


def test_counts(cupy):
    with counting() as counts:
        a = cupy.asarray(np.ones((10, 10)))
        doubled = a + a
        float(doubled.sum())
        doubled[0].get()
    assert (counts.launches, counts.by_name["cupy_add__float64_float64_float64"]) == (2, 1)
    assert (counts.uploads, counts.uploaded_bytes) == (1, 800)
    assert (counts.downloads, counts.downloaded_bytes, counts.largest_download) == (2, 88, 80)
