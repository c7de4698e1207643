"""Solves a stack of splines as closely as float64 allows."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..backends import Array
from .basis import Basis, Coefficients, Frame
from .system import System, steadier_smoothings

#: A solution is good if it misses no equation by more than this, in units of the values' spread.
_ACCEPTABLE_MISS = 1e-6
#: Larger misses are refined, which is cheap.
_REFINED_MISS = 1e-8
_MOST_REFINEMENTS, _MOST_RAISES = 3, 3


class Solution(NamedTuple):
    """Coefficients, and the residuals (c, k, s) that they leave in the equations, over the values' spread."""

    radial: Array
    tail: Array
    residuals: Array


def spread_of(values: np.ndarray) -> np.ndarray:
    """(s,): the size that misses are measured by, for host values (k, s). It is above their own rounding error."""
    largest = np.abs(values).max(axis=0)
    largest = np.where(largest > 0, largest, 1.0)
    return largest * np.maximum((values / largest).std(axis=0), 1e-6)


def standardised(values: np.ndarray) -> np.ndarray:
    """Host values (k, s) with a mean of 0 and a spread of 1."""
    return (values - values.mean(axis=0)) / spread_of(values)


def solve_closely(basis: Basis, smoothing: Array, values: Array, spread: Array) -> Solution:
    """The best solution found for each spline, given smoothing (c, k, 1), values (c, k, s) and their `spread` (s,).

    Nearly all are solved at the first attempt. Only the others are tried again.
    """
    backend = basis.backend
    indefinite = basis.degree < basis.kernel.least_degree
    first = _refined(System(basis, smoothing, pivoting=indefinite), smoothing, values, spread)
    failed = np.flatnonzero(~(_misses(first, basis) <= _ACCEPTABLE_MISS))
    if len(failed) == 0:
        return first

    parts = list(first)
    for copy in failed.tolist():
        one = (slice(copy, copy + 1), ...)
        frame = Frame(basis.frame.centre[one], basis.frame.unit[one])
        single = Basis(basis.points[one], basis.kernel, basis.degree, backend, frame)
        best = Solution(*(part[one] for part in first))
        for attempt in _further_attempts(single, smoothing[one], values[one], spread):
            # Later attempts are smoother, so they win a near tie: points that almost coincide then give their mean.
            if _badness(attempt, single) < 1.02 * _badness(best, single):
                best = attempt
            if _misses(best, single)[0] <= _ACCEPTABLE_MISS:
                break
        parts = [backend.assign(part, one, better) for part, better in zip(parts, best, strict=True)]
    return Solution(*parts)


def _further_attempts(basis: Basis, smoothing: Array, values: Array, spread: Array) -> Iterator[Solution]:
    """LU, which rounding can't stop, and then more and more smoothing."""
    indefinite = basis.degree < basis.kernel.least_degree
    if not indefinite:
        yield _refined(System(basis, smoothing, pivoting=True), smoothing, values, spread)
    for raised in islice(steadier_smoothings(basis, smoothing), _MOST_RAISES):
        yield _refined(System(basis, raised, pivoting=indefinite), smoothing, values, spread)


def _refined(system: System, smoothing: Array, values: Array, spread: Array) -> Solution:
    """Solve, and solve again for the residuals while that halves them. The system's smoothing may be the larger."""

    def checked(radial: Array, tail: Array) -> Solution:
        residuals = values - system.fitted(Coefficients(radial, tail)) - smoothing * radial
        return Solution(radial, tail, residuals / spread)

    solution = checked(*system.solve(values))
    miss = _misses(solution, system.basis).max()
    for _ in range(_MOST_REFINEMENTS):
        if not miss > _REFINED_MISS:
            break
        step = system.solve(solution.residuals * spread)
        candidate = checked(solution.radial + step.radial, solution.tail + step.tail)
        candidate_miss = _misses(candidate, system.basis).max()
        if not candidate_miss < 0.5 * miss:
            break
        solution, miss = candidate, candidate_miss
    return solution


def _misses(solution: Solution, basis: Basis) -> np.ndarray:
    """(c,): each spline's largest residual, on the host."""
    xp = basis.backend.xp
    return basis.backend.to_host(xp.max(xp.abs(solution.residuals), axis=(1, 2)))


def _badness(solution: Solution, basis: Basis) -> float:
    """The size of the residuals, capped so that one hopeless point can't outvote all the others."""
    residuals = basis.backend.to_host(solution.residuals)
    if not np.isfinite(residuals).all():
        return np.inf
    return float(np.linalg.norm(np.clip(residuals, -10, 10)))
