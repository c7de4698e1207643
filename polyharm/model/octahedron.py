"""The octahedral constellation."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .._checks import count
from ..backends import Array, Backend
from .closed_form import ClosedForm
from .constellation import Constellation
from .expansion import Expansion
from .kernel import Kernel
from .kernel_sums import KernelSums, Terms, transposed_product

_ROOT_HALF = math.sqrt(0.5)
# Multiplications that take as long as the elementwise work on one entry of K.
_PLAIN_ELEMENT_COST = 20


@dataclass(frozen=True)
class Octahedron(Constellation):
    """The 2n + 1 points 0, −e_1..−e_n, +e_1..+e_n, with σ² = 0.

    Args:
        n_inputs: The dimension n.
        kernel: The kernel.
    """

    n_inputs: int
    kernel: Kernel = field(default=Kernel(), kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_inputs", count("The number of inputs", self.n_inputs))
        object.__setattr__(self, "n_points", 2 * self.n_inputs + 1)
        object.__setattr__(self, "sigma2", 0.0)

    @property
    def points(self) -> np.ndarray:
        eye = np.eye(self.n_inputs)
        return np.concat([np.zeros((1, self.n_inputs)), 0 - eye, eye])

    def on(self, backend: Backend, dtype: str) -> Expansion:
        return _expansion(self, backend, dtype)


class _OctahedronExpansion(Expansion):
    """The closed form, or for a few rows K U in float64, which is more arithmetic in fewer library calls."""

    def __init__(self, octahedron: Octahedron, backend: Backend, dtype: str) -> None:
        super().__init__(octahedron.n_inputs, backend, dtype)
        self._octahedron, self._n = octahedron, octahedron.n_inputs
        n, k = octahedron.n_inputs, octahedron.n_points
        self.width, self.memo_bytes = n, 3 * (n + 1) * np.dtype(dtype).itemsize
        self._closed = ClosedForm(n, octahedron.kernel, backend, dtype)
        self._plain_row_cost = k * (n + k + _PLAIN_ELEMENT_COST)

    @cached_property
    def _plain(self) -> tuple[KernelSums, Terms]:
        """The points' splines, and the terms that give H."""
        octahedron = self._octahedron
        splines = KernelSums(octahedron.points, octahedron.kernel, self.backend, "float64")
        inverse = self.paper_coefficients(self.backend.asarray(np.eye(octahedron.n_points), "float64"))
        return splines, splines.prepare(inverse)

    def basis(self, x: Array) -> tuple[Array, Any]:
        if math.prod(x.shape) // self._n >= self.backend.small_work // self._plain_row_cost:
            basis, memo = self._closed.basis(x)
            return basis, (memo, None)
        splines, terms = self._plain
        basis, memo = splines.evaluate(terms, x)
        return self.backend.asarray(basis, self.dtype), (None, memo)

    def pull_back(self, terms: Array, memo: Any, sensitivity: Array, summed: bool) -> Array:
        by_basis, (closed, plain) = transposed_product(self.backend, terms, sensitivity, summed), memo
        if plain is None:
            return self._closed.pull_back(closed, by_basis)
        splines, basis_terms = self._plain
        return self.backend.asarray(splines.pull_back(basis_terms, plain, by_basis), self.dtype)

    def paper_coefficients(self, coefficients: Array) -> Array:
        return self.to_paper(self._closed.solve(coefficients))

    def from_paper(self, x: Array) -> Array:
        minus, plus = x[..., 1 : self._n + 1], x[..., self._n + 1 :]
        return self.backend.xp.concat([x[..., :1], (plus - minus) * _ROOT_HALF, (plus + minus) * _ROOT_HALF], axis=-1)

    def to_paper(self, x: Array) -> Array:
        return self.from_paper(x)  # the rotation is a reflection, and its own inverse


_expansion = lru_cache(maxsize=256)(_OctahedronExpansion)
