"""What every constellation is."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..backends import Array, Backend, backend_of, get_backend
from .chunking import Chunking
from .expansion import Expansion
from .input_rows import InputRows, float_dtype
from .kernel import Kernel


class Constellation(ABC):
    """The fixed points at which a package holds its values.

    Attributes:
        n_inputs: The dimension n.
        n_points: The number of points k.
        sigma2: The smoothing σ² of equation (10).
        kernel: The kernel.
    """

    n_inputs: int
    n_points: int
    sigma2: float
    kernel: Kernel

    @property
    @abstractmethod
    def points(self) -> np.ndarray:
        """C, of shape (k, n), on the host."""

    @abstractmethod
    def on(self, backend: Backend, dtype: str) -> Expansion:
        """This constellation's arithmetic on a backend."""

    def basis(self, X: Any) -> Array:
        """H (13), of shape (r, k), for rows X (r, n). It is float32 if X is, and otherwise float64."""
        backend = backend_of(X) or get_backend()
        rows = InputRows(X, self.n_inputs, backend, float_dtype(X))
        with backend.scope():
            expansion = self.on(backend, rows.dtype)

        def of_chunk(x: Array) -> Array:
            basis, _ = expansion.basis(x)
            return expansion.to_paper(basis.mT)

        return rows.apply(of_chunk, Chunking.plain(self.n_points, backend))
