"""The matrix of backends. POLYHARM_TEST_BACKENDS=cupy,torch:cuda narrows it; one that is missing fails."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import polyharm as ph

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

GPUS = [name for name in ("cupy", "torch:cuda") if name in ph.available_backends()]
BACKENDS = os.environ.get("POLYHARM_TEST_BACKENDS", ",".join(["numpy", "torch", "strict", *GPUS])).split(",")


@pytest.fixture(params=BACKENDS, scope="session")
def backend(request):
    return ph.get_backend(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
