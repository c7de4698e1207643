"""A spline's polynomial tail. Monomials are in order of degree: 1, x, y, x², xy, y², ...

Degree -1 means no tail. It has one monomial that is always 0, so that no array is ever empty.
"""

import math
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from ..backends import Array, Backend


def tail_size(n_inputs: int, degree: int) -> int:
    """The number of monomials, q."""
    return math.comb(n_inputs + max(degree, 0), n_inputs)


@cache
def _monomials(n_inputs: int, degree: int) -> list[tuple[int, ...]]:
    """Each monomial as the columns that it multiplies: x²y is (0, 0, 1)."""
    return [factors for order in range(degree + 1) for factors in combinations_with_replacement(range(n_inputs), order)]


@cache
def _factor_table(n_inputs: int, degree: int) -> np.ndarray:
    """(degree, q): each monomial's factors, as columns of (1, x)."""
    padded = [[*factors, *[-1] * (degree - len(factors))] for factors in _monomials(n_inputs, degree)]
    return np.array(padded).T + 1


@cache
def _derivative_table(n_inputs: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """For each lower monomial and each column: which monomial has it as its derivative, and with what factor."""
    position = {factors: i for i, factors in enumerate(_monomials(n_inputs, degree))}
    pairs = [(lower, column) for lower in _monomials(n_inputs, degree - 1) for column in range(n_inputs)]
    sources = [position[tuple(sorted((*lower, column)))] for lower, column in pairs]
    powers = [lower.count(column) + 1 for lower, column in pairs]
    return np.array(sources), np.array(powers)


def tail_matrix(rows: Array, degree: int, backend: Backend) -> Array:
    """The monomials (c, r, q) of rows (c, r, n)."""
    xp = backend.xp
    if degree < 0:
        return xp.zeros_like(rows[..., :1])
    ones = xp.ones_like(rows[..., :1])
    if degree == 0:
        return ones
    linear = xp.concat([ones, rows], axis=-1)
    if degree == 1:
        return linear
    first, *others = _factor_table(rows.shape[-1], degree)
    monomials = backend.take_columns(linear, first)
    for columns in others:
        monomials = monomials * backend.take_columns(linear, columns)
    return monomials


def differentiate(coefficients: Array, n_inputs: int, degree: int, backend: Backend) -> Array:
    """Polynomials (c, q, s) -> their gradients (c, q', s n), which have one degree less."""
    xp = backend.xp
    copies, _, outputs = coefficients.shape
    if degree <= 0:
        return xp.zeros((copies, 1, outputs * n_inputs), dtype=xp.float64, device=backend.device)
    sources, powers = _derivative_table(n_inputs, degree)
    gradients = backend.take_columns(coefficients.mT, sources) * backend.asarray(powers, "float64")
    gradients = xp.permute_dims(xp.reshape(gradients, (copies, outputs, -1, n_inputs)), (0, 2, 1, 3))
    return xp.reshape(gradients, (copies, -1, outputs * n_inputs))
