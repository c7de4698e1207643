"""A package's numbers, as the arithmetic wants them."""

from functools import cached_property
from typing import Any

from ..backends import Array
from .expansion import Expansion


class Stage:
    """The inside of a `Package`. It takes over its arrays, unchecked and uncopied, and works features-major.

    Args:
        expansion: The constellation's arithmetic.
        weights: (copies, n_out, k), on the expansion's backend and in its dtype.
        coefficients: What the expansion would solve the weights for, if that is known already.
        stacked: Whether the user gave the values with an axis for the copies.
    """

    def __init__(
        self, expansion: Expansion, weights: Array, coefficients: Array | None = None, *, stacked: bool = True
    ) -> None:
        self.expansion = expansion
        self.weights = weights
        self.stacked = stacked
        if coefficients is not None:
            self.coefficients = coefficients

    @cached_property
    def coefficients(self) -> Array:
        """(copies, n_out, k) in float64, or the weights themselves if they need no solve."""
        return self.expansion.coefficients(self.weights)

    @property
    def solved_coefficients(self) -> Array | None:
        """The `coefficients` if they differ from the weights. Solving for them again would round anew."""
        return None if self.coefficients is self.weights else self.coefficients

    @cached_property
    def paper_coefficients(self) -> Array:
        """Λᵀ (11), of shape (copies, n_out, k), in the paper's coordinates and in float64."""
        return self.expansion.paper_coefficients(self.coefficients)

    @cached_property
    def _terms(self) -> Any:
        return self.expansion.terms(self.coefficients)

    def evaluate(self, x: Array) -> tuple[Array, Any]:
        """Inputs (..., n, r) -> outputs (5) as (copies, n_out, r), and the memo for `pull_back`."""
        return self.expansion.evaluate(self._terms, x)

    def combine(self, basis: Array) -> Array:
        """Hᵀ (..., k, r) -> outputs (14) as (copies, n_out, r)."""
        return self.expansion.backend.product(self.weights, basis)

    def pull_back(self, memo: Any, sensitivity: Array, summed: bool = False) -> Array:
        """G of the outputs -> G of the inputs (7), (8), for each copy or `summed` over them."""
        return self.expansion.pull_back(self._terms, memo, sensitivity, summed)
