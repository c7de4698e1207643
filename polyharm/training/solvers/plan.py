"""Which solver to use, from the shapes and the memory limit."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..._checks import one_of
from ...backends import Backend, spans
from .cholesky import cholesky
from .conjugate_gradients import dense, matrix_free
from .costs import CALLS_IN_AN_ITERATION, PRECONDITIONED_SHARE, Estimate, estimates
from .primal import primal
from .sizes import Sizes
from .system import Solve, System

#: Each takes a system, and the most iterations that it may spend.
SOLVERS: dict[str, Callable[[System, int], Solve]] = {
    "cholesky": cholesky,
    "cg": dense,
    "matrix_free": matrix_free,
    "primal": primal,
}
#: An iterative solver that has nothing to give way to fails after this many iterations.
MOST_ITERATIONS = 5000
# With several processes, only sums over rows can be formed.
_SHARDED_SOLVERS = ("matrix_free", "primal")


class Attempt(NamedTuple):
    """A solver's name, and its most iterations: 0 for a direct one."""

    solver: str
    budget: int


class Plan(NamedTuple):
    """How to solve a step.

    Attributes:
        attempts: Solvers to try in turn.
        group: How many copies are solved together.
        concurrent_groups: How many groups may be in progress at once.
        holds_all_copies: Whether every copy's matrices fit in memory together.
        call_cost: The work in a typical library call, for `Backend.map`.
        spare_bytes: What is left of the memory limit.
        float64_fits: Whether the limit allows a second try in float64.
    """

    attempts: tuple[Attempt, ...]
    group: int
    concurrent_groups: int
    holds_all_copies: bool
    call_cost: float
    spare_bytes: int
    float64_fits: bool

    @property
    def iterates(self) -> bool:
        """Whether the first solver is iterative."""
        return self.attempts[0].budget > 0


class _Memory(NamedTuple):
    """A solver's bytes: those that all copies share, and those of each copy in progress."""

    shared: int
    per_copy: int

    @classmethod
    def of(cls, solver: str, estimate: Estimate, sizes: Sizes) -> "_Memory":
        shared = sizes.pass_bytes
        if solver in ("cholesky", "cg") and sizes.copies > 1:
            shared += sizes.equations**2 * sizes.itemsize  # the first package's H Hᵀ
        return cls(shared, estimate.held * sizes.itemsize)

    def needed(self, copies: int = 1) -> int:
        return self.shared + copies * self.per_copy


@lru_cache(maxsize=256)
def make_plan(
    sizes: Sizes,
    backend: Backend,
    solver: str,
    iterations: int,
    limit: int,
    sharded: bool,
    measured_share: float | None,
) -> Plan:
    """The cheapest plan that fits in `limit` bytes, or the one for a named solver.

    Args:
        iterations: How many conjugate gradients are expected to need without a preconditioner.
        sharded: Whether other processes hold rows too.
        measured_share: The share of those that "matrix_free" has been seen to need, if it has.
    """
    # Small systems are solved together, as many as stay in cache.
    group = max(1, min(sizes.copies, backend.chunk_elements // sizes.equations**2))
    costs = estimates(sizes, backend, group, measured_share or PRECONDITIONED_SHARE)
    if sharded:
        one_of("With several processes, solver", solver, ("auto", *_SHARDED_SOLVERS))
        costs = {name: costs[name] for name in _SHARDED_SOLVERS}
    memories = {name: _Memory.of(name, estimate, sizes) for name, estimate in costs.items()}

    fitting = {name: costs[name] for name in costs if memories[name].needed() <= limit}
    if solver != "auto" and solver not in fitting:
        raise sizes.refusal(memories[solver].needed(), limit, "use solver='auto', " if fitting else "")
    if not fitting:
        raise sizes.refusal(min(memory.needed() for memory in memories.values()), limit)
    attempts = _attempts(solver, fitting, iterations, measured_share)
    first = attempts[0].solver

    memory = max((memories[attempt.solver] for attempt in attempts), key=_Memory.needed)
    copies_that_fit = min(sizes.copies, (limit - memory.shared) // memory.per_copy)
    if first == "matrix_free":
        group = sizes.copies  # there is no matrix to keep in cache, and the first basis is then read once
    group = min(group, copies_that_fit)
    if sharded:
        concurrent_groups = 1  # all processes must exchange their sums in one order
    elif copies_that_fit == sizes.copies:
        concurrent_groups = len(spans(sizes.copies, group))
    else:
        concurrent_groups = copies_that_fit // group

    calls = 8 * len(sizes.shapes)
    if not costs[first].is_direct:
        calls += CALLS_IN_AN_ITERATION * iterations
    return Plan(
        attempts=attempts,
        group=group,
        concurrent_groups=concurrent_groups,
        holds_all_copies=copies_that_fit == sizes.copies,
        call_cost=group * costs[first].work(iterations) / calls,
        spare_bytes=limit - memory.needed(copies_that_fit),
        float64_fits=3 * memory.needed(group) <= limit,
    )


def _attempts(
    solver: str, fitting: dict[str, Estimate], iterations: int, measured_share: float | None
) -> tuple[Attempt, ...]:
    """The solvers to try. An iterative one gives way to a direct one once it has spent what that would cost."""
    by_work = sorted(fitting, key=lambda name: fitting[name].work(iterations))
    direct = [name for name in by_work if fitting[name].is_direct]
    first = by_work[0] if solver == "auto" else solver
    if first in direct:
        return (Attempt(first, 0),)
    if first == "cg" and "cholesky" in direct:
        affordable = (fitting["cholesky"].setup - fitting["cg"].setup) / fitting["cg"].iteration
        return Attempt("cg", max(2 * iterations, round(affordable))), Attempt("cholesky", 0)
    if first == "matrix_free" and solver == "auto" and direct:
        affordable = fitting[direct[0]].setup * (measured_share or PRECONDITIONED_SHARE) / fitting[first].iteration
        least = 1 if measured_share else 2 * iterations  # a mere guess is given more room
        budget = min(MOST_ITERATIONS, max(least, round(affordable)))
        return Attempt(first, budget), Attempt(direct[0], 0)
    return (Attempt(first, MOST_ITERATIONS),)
