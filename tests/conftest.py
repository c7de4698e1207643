"""The matrix of backends. POLYHARM_TEST_BACKENDS=cupy,torch:cuda narrows it; one that is missing fails.

The name cupy_on_cpu stands for CuPy on the second of two pretend GPUs, while the first is current.
"""

import os
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import polyharm as ph

from . import cupy_on_cpu

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=500, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def strict_backend(device="device1"):
    import array_api_strict

    return ph.Backend(array_api_strict, array_api_strict.Device(device))


if find_spec("array_api_strict"):
    ph.register_backend("strict", strict_backend)

ASKED_FOR = [name for name in os.environ.get("POLYHARM_TEST_BACKENDS", "").split(",") if name]
CUPY_ON_CPU = "cupy_on_cpu" in ASKED_FOR
if CUPY_ON_CPU:
    cupy_on_cpu.install()
    ASKED_FOR[ASKED_FOR.index("cupy_on_cpu")] = "cupy:1"
needs_cupy_on_cpu = pytest.mark.skipif(not CUPY_ON_CPU, reason="Needs POLYHARM_TEST_BACKENDS=cupy_on_cpu")

GPUS = [name for name in ph.available_backends() if name in ("cupy", "torch:cuda")]
BACKENDS = ASKED_FOR or ["numpy", "torch", "strict", *GPUS]


def pytest_xdist_setupnodes():
    """The workers of `pytest -n` share the cores, so each keeps to one thread."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(params=BACKENDS, scope="session")
def backend(request):
    return ph.get_backend(request.param)


@pytest.fixture
def backend_for_torch(backend):
    """`backend`, for a test that hands its arrays to torch."""
    if CUPY_ON_CPU and backend.name.startswith("cupy"):
        pytest.skip("torch can't reach a pretend GPU")
    return backend


@pytest.fixture
def rng():
    return np.random.default_rng(0)
