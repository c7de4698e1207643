"""Conjugate gradients, with the system's matrix or without it."""

import math
from collections.abc import Callable

from ...backends import Array
from ...model.kernel import TINY
from ..step.problem import LinearProblem
from .preconditioner import nystrom
from .refinement import Inverse, refined
from .system import Solve, System


def stiffness(problem: LinearProblem, alpha: Array) -> float:
    """The mean diagonal of J Jᵀ over α, for the worst copy, estimated on a few rows."""
    xp, processes = problem.backend.xp, problem.processes
    diagonal = processes.sum(xp.mean(problem.head(32).diagonal(), axis=-1, keepdims=True))
    return float(xp.max(diagonal / alpha)) / processes.size


def expected_iterations(trace_over_alpha: float, tol: float) -> int:
    """A guess at the iterations needed without a preconditioner."""
    # A fit to cascades of 3 to 100 packages, with ratios from 2 to 20,000. NaN and overflow give the cap.
    for_four_digits = min(1e4, 1.8 * trace_over_alpha**0.4 + 1)
    return round(for_four_digits * math.log(tol) / math.log(1e-4)) + 1


def dense(system: System, budget: int) -> Solve:
    """Form J Jᵀ, then iterate on it."""
    system.matrices.dual()
    return refined("cg", system, _iterate(system, budget, None))


def matrix_free(system: System, budget: int) -> Solve:
    """Iterate on products with J and Jᵀ."""
    return refined("matrix_free", system, _iterate(system, budget, nystrom(system)))


def _iterate(system: System, budget: int, precondition: Callable[[Array], Array] | None) -> Inverse:
    """All copies move in step, for at most `budget` iterations over all calls."""
    dot, backend = system.problem.dot, system.problem.backend
    xp = backend.xp

    def inverse(right: Array, goal: Array) -> tuple[Array, int]:
        nonlocal budget
        solution, residual = xp.zeros_like(right), right
        squared_residual = dot(right, right)
        direction = previous_energy = None
        spent = 0
        while spent < budget:
            spent += 1
            if precondition is None:
                descent, energy = residual, squared_residual
            else:
                descent = precondition(residual)
                energy = dot(residual, descent)
            # TINY lets a copy whose residual is zero idle while the others finish.
            energy = energy + TINY
            direction = descent if direction is None else descent + energy / previous_energy * direction
            previous_energy = energy

            product = system.times(direction)
            length = energy / (dot(direction, product) + TINY)
            solution += length * direction
            residual = residual - length * product
            squared_residual = dot(residual, residual)
            if spent % backend.check_every == 0 and not xp.any(squared_residual > goal):
                break
        budget -= spent
        return solution, spent

    return inverse
