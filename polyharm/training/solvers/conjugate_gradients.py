"""Conjugate gradients, with the system's matrix or without it."""

import math
from collections.abc import Callable

from ...backends import Array
from ...model.kernel import TINY
from ..step.problem import LinearProblem
from .preconditioner import nystrom
from .system import Inverse, System


def stiffness(problem: LinearProblem, alpha: Array) -> float:
    """The mean diagonal of J Jᵀ over α, for the worst copy, estimated on a few rows."""
    xp, processes = problem.backend.xp, problem.processes
    diagonal = processes.sum(xp.mean(problem.head(32).diagonal(), axis=-1, keepdims=True))
    return float(xp.max(diagonal / alpha)) / processes.size


def expected_iterations(trace_over_alpha: float, tol: float) -> int:
    """A guess at the iterations needed without a preconditioner."""
    # A fit to cascades of 3 to 100 packages, with ratios from 2 to 20,000. NaN and overflow give the cap.
    return round(min(1e4, 1.8 * trace_over_alpha**0.4 + 1) * math.log(tol) / math.log(1e-4)) + 1


def dense(system: System, budget: int) -> Inverse:
    """Form J Jᵀ, then iterate on it."""
    system.gram()
    return _iterate(system, budget, None)


def matrix_free(system: System, budget: int) -> Inverse:
    """Iterate on products with J and Jᵀ."""
    return _iterate(system, budget, nystrom(system))


def _iterate(system: System, budget: int, precondition: Callable[[Array], Array] | None) -> Inverse:
    """All copies move in step, for at most `budget` iterations over all calls."""
    dot, backend = system.problem.dot, system.problem.backend
    xp = backend.xp

    def inverse(right: Array, goal: Array) -> tuple[Array, int]:
        nonlocal budget
        solution, residual = xp.zeros_like(right), right
        squared, direction, previous, spent = dot(right, right), None, None, 0
        while spent < budget:
            spent += 1
            descent = residual if precondition is None else precondition(residual)
            # TINY lets a copy whose residual is zero idle while the others finish.
            energy = (squared if precondition is None else dot(residual, descent)) + TINY
            direction = descent if direction is None else descent + energy / previous * direction
            product = system.times(direction)
            length = energy / (dot(direction, product) + TINY)
            solution += length * direction
            residual = residual - length * product
            previous, squared = energy, dot(residual, residual)
            if spent % backend.check_every == 0 and not xp.any(squared > goal):
                break
        budget -= spent
        return solution, spent

    return inverse
