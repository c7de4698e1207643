"""The arithmetic that every constellation provides."""

from abc import ABC, abstractmethod
from typing import Any

from ..backends import Array, Backend


class Expansion(ABC):
    """A constellation's arithmetic on one backend, in one dtype.

    A package computes ``weights @ basis``. The *weights* (copies, n_out, k) are the values Y, transposed,
    in orthonormal coordinates that suit the constellation, so the training step is the same in them.

    A *memo* is what the backward pass needs from the forward one: nested tuples of None and of arrays
    whose last axis is the rows. It is read by position, so training may rebuild it with fewer rows.
    """

    #: Elements for a row in the arrays that `basis` works on.
    width: int
    #: Bytes for a row in a memo.
    memo_bytes: int

    def __init__(self, n_inputs: int, backend: Backend, dtype: str) -> None:
        self.n_inputs = n_inputs
        self.backend = backend
        self.dtype = dtype

    @abstractmethod
    def basis(self, x: Array) -> tuple[Array, Any]:
        """Inputs (..., n, r) -> Hᵀ (13) as (..., k, r), in the weights' coordinates, and a memo for `pull_back`."""

    @abstractmethod
    def evaluate(self, terms: Any, x: Array) -> tuple[Array, Any]:
        """Inputs -> outputs (copies, n_out, r), without H where that is cheaper, and a memo as from `basis`."""

    @abstractmethod
    def pull_back(self, terms: Any, memo: Any, sensitivity: Array, summed: bool) -> Array:
        """G of the outputs -> G of the inputs (7), (8), for each copy or `summed` over them."""

    def coefficients(self, weights: Array) -> Array:
        """What a file holds besides the weights; the weights themselves if they need no solve."""
        return weights

    @abstractmethod
    def terms(self, coefficients: Array) -> Any:
        """The `coefficients`, made ready for `evaluate` and `pull_back`."""

    @abstractmethod
    def paper_coefficients(self, coefficients: Array) -> Array:
        """Λᵀ (11) in the paper's coordinates and in float64."""

    def from_paper(self, x: Array) -> Array:
        """Rotate the last axis from the paper's coordinates to the weights'."""
        return x

    def to_paper(self, x: Array) -> Array:
        """Rotate the last axis from the weights' coordinates to the paper's."""
        return x
