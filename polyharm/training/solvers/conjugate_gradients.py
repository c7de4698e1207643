"""Conjugate gradients, with the system's matrix or without it."""

from ...backends import Array
from ...model.kernel import TINY
from .system import Inverse, System


def matrix_free(system: System, budget: int) -> Inverse:
    """Iterate on products with J and Jᵀ, all copies in step, for at most `budget` iterations in all."""
    dot, backend = system.problem.dot, system.problem.backend
    xp = backend.xp

    def inverse(right: Array, goal: Array) -> tuple[Array, int]:
        nonlocal budget
        solution, residual, direction = xp.zeros_like(right), right, right
        squared = dot(residual, residual)
        spent = 0
        while spent < budget:
            spent += 1
            product = system.times(direction)
            # TINY lets a copy whose residual is zero idle while the others finish.
            length = squared / (dot(direction, product) + TINY)
            solution += length * direction
            residual = residual - length * product
            previous, squared = squared, dot(residual, residual)
            if spent % backend.check_every == 0 and not xp.any(squared > goal):
                break
            direction = residual + squared / (previous + TINY) * direction
        budget -= spent
        return solution, spent

    return inverse


def dense(system: System, budget: int) -> Inverse:
    """Form J Jᵀ, then iterate on it."""
    system.gram()
    return matrix_free(system, budget)
