"""What the GPU backends share."""

import numpy as np

from ..errors import BackendError
from .generic import Backend


class GpuSizes:
    """Few, large launches and few synchronisations. The fields are explained on `Backend`."""

    chunk_elements = 2**26
    tile_rows = 2048
    check_every = 8
    call_cost = 3e8
    read_cost = 60.0
    small_work = 0  # fusing saves the calls, and most GPUs are slow in float64
    memory_limit = 16 * 2**30

    def fit_into(self, device_bytes: int) -> None:
        """Shrink the sizes for a small device. They follow its capacity and not what is free, so that runs repeat."""
        share = min(1.0, 0.5 * device_bytes / GpuSizes.memory_limit)
        self.memory_limit = int(share * GpuSizes.memory_limit)
        self.chunk_elements = int(share * GpuSizes.chunk_elements)


def require_working(backend: Backend, cure: str) -> None:
    """Run a kernel, a product and a solve. A library can see a GPU and still lack the CUDA libraries for these."""
    try:
        with backend.scope():
            one = backend.asarray(np.ones((1, 1, 1)), "float32")
            backend.cholesky(one @ one, one + one)(one)
    except backend.memory_errors:
        raise
    except Exception as error:  # each missing library has an error of its own
        raise BackendError(f"The backend {backend.name!r} can't compute ({error}). {cure}") from error
