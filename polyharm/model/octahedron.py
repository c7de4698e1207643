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
from .dense_form import DenseForm
from .expansion import Expansion
from .kernel import Kernel
from .kernel_sums import transposed_product

_ROOT_HALF = math.sqrt(0.5)
# Multiplications that take as long as the elementwise work on one entry of K.
_DENSE_ELEMENT_COST = 20
# Up to this many inputs, a product with the matrix U is quicker than its closed form.
_MOST_NARROW_INPUTS = 40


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


class _Terms:
    """A package's weights, and what the dense form makes of them if it is ever used."""

    def __init__(self, weights: Array, expansion: "_OctahedronExpansion") -> None:
        self.weights, self._expansion = weights, expansion

    @cached_property
    def coefficients(self) -> Array:
        """Λᵀ (11), of shape (copies, n_out, k)."""
        if self._expansion.is_narrow:
            return self._expansion.backend.asarray(self.weights, "float64") @ self._expansion.inverse
        return self._expansion.paper_coefficients(self.weights)

    @cached_property
    def constant(self) -> Array:
        """What the kernel's c adds to the outputs, (copies, n_out, 1)."""
        return self._expansion.constant_of(self.coefficients)


class _OctahedronExpansion(Expansion):
    """The dense form in float64 and for a few rows, and otherwise the closed one."""

    def __init__(self, octahedron: Octahedron, backend: Backend, dtype: str) -> None:
        n, k = octahedron.n_inputs, octahedron.n_points
        super().__init__(n, backend, dtype)
        self.width = n
        self.memo_bytes = 3 * (n + 1) * np.dtype(dtype).itemsize
        self._octahedron, self.is_narrow = octahedron, n <= _MOST_NARROW_INPUTS
        self._dense = DenseForm(n, octahedron.kernel, backend)
        self._closed = ClosedForm(n, octahedron.kernel, backend, dtype)
        self._dense_row_cost = k * (n + k + _DENSE_ELEMENT_COST)

    @cached_property
    def inverse(self) -> Array:
        """U (10), with its rows in the weights' coordinates and its columns in the paper's."""
        return self.paper_coefficients(self.backend.asarray(np.eye(self._octahedron.n_points), "float64"))

    @cached_property
    def _basis_constant(self) -> Array:
        return self.constant_of(self.inverse)

    def constant_of(self, coefficients: Array) -> Array:
        """What the kernel's c adds to the sums with these coefficients (..., k), as (..., 1)."""
        return self._octahedron.kernel.c * self.backend.xp.sum(coefficients, axis=-1, keepdims=True)

    def _prefers_dense(self, x: Array) -> bool:
        if self.dtype == "float64":
            return True
        if x.shape[-1] is None:  # it is being traced, for any number of rows
            return False
        rows_of_all_copies = math.prod(x.shape) // self.n_inputs
        return rows_of_all_copies < self.backend.small_work // self._dense_row_cost

    def _dense_sums(self, coefficients: Array, constant: Array, x: Array) -> tuple[Array, Any]:
        backend = self.backend
        kernels, memo = self._dense.kernels(backend.asarray(x, "float64"))
        sums = backend.product(coefficients, kernels)  # (5)
        sums += constant
        return backend.asarray(sums, self.dtype), (None, memo)

    # A memo is a pair, for the closed form and for the dense one, of which one is None.

    def basis(self, x: Array) -> tuple[Array, Any]:
        if self.is_narrow and self._prefers_dense(x):
            return self._dense_sums(self.inverse, self._basis_constant, x)
        basis, memo = self._closed.basis(x)
        return basis, (memo, None)

    def evaluate(self, terms: _Terms, x: Array) -> tuple[Array, Any]:
        if self._prefers_dense(x):
            return self._dense_sums(terms.coefficients, terms.constant, x)
        basis, memo = self._closed.basis(x)
        return self.backend.product(terms.weights, basis), (memo, None)

    def pull_back(self, terms: _Terms, memo: Any, sensitivity: Array, summed: bool) -> Array:
        backend = self.backend
        closed_memo, dense_memo = memo
        if dense_memo is None:
            by_basis = transposed_product(backend, terms.weights, sensitivity, summed)
            return self._closed.pull_back(closed_memo, by_basis)
        sensitivity = backend.asarray(sensitivity, "float64")
        return backend.asarray(self._dense.pull_back(terms.coefficients, dense_memo, sensitivity, summed), self.dtype)

    def terms(self, coefficients: Array) -> _Terms:
        return _Terms(coefficients, self)

    def paper_coefficients(self, coefficients: Array) -> Array:
        return self.to_paper(self._closed.solve(coefficients))

    def from_paper(self, x: Array) -> Array:
        n = self.n_inputs
        centre, minus, plus = x[..., :1], x[..., 1 : n + 1], x[..., n + 1 :]
        return self.backend.xp.concat([centre, (plus - minus) * _ROOT_HALF, (plus + minus) * _ROOT_HALF], axis=-1)

    def to_paper(self, x: Array) -> Array:
        return self.from_paper(x)  # the rotation is a reflection, and its own inverse


# Typed, because a backend equals one of its subclass that has the same name.
_expansion = lru_cache(maxsize=256, typed=True)(_OctahedronExpansion)
