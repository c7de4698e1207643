"""Which solver to use, from the shapes and the memory limit."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..._checks import one_of
from ...backends import Backend
from ...model.chunking import ELEMENT_COST
from .cholesky import cholesky
from .conjugate_gradients import dense, matrix_free
from .preconditioner import landmarks
from .primal import primal
from .sizes import Sizes
from .system import Inverse, System

SOLVERS: dict[str, Callable[[System, int], Inverse]] = {
    "cholesky": cholesky,
    "cg": dense,
    "matrix_free": matrix_free,
    "primal": primal,
}
#: An iterative solver that has nothing to give way to fails after this many iterations.
MOST_ITERATIONS = 5000


class Plan(NamedTuple):
    """How to solve a step.

    Attributes:
        attempts: Solvers to try in turn, each with its most iterations.
        group: How many copies are solved together.
        lanes: How many groups may be in progress at once.
        cost: The work in a typical library call, for `Backend.map`.
        spare_bytes: What is left of the memory limit.
        float64_fits: Whether the limit allows a second try in float64.
    """

    attempts: tuple[tuple[str, int], ...]
    group: int
    lanes: int
    cost: float
    spare_bytes: int
    float64_fits: bool

    @property
    def iterates(self) -> bool:
        """Whether the first solver is iterative."""
        return self.attempts[0][1] > 0


class _Estimate(NamedTuple):
    """For one copy: operations to set up, operations in an iteration, and numbers held."""

    setup: float
    iteration: float
    held: int


def _estimates(sizes: Sizes, backend: Backend, group: int) -> dict[str, _Estimate]:
    r, parameters, packages = sizes.rows, sizes.parameters, len(sizes.shapes)
    call, read, tile = backend.call_cost / group, backend.read_cost, min(r, backend.tile_rows)
    # The copies share the first basis.
    depth = sum(n + k for n, k in sizes.shapes) - sizes.shapes[0][1] * (1 - 1 / sizes.copies)
    gram = r * (r + tile) * (depth + ELEMENT_COST * packages)
    loop = 14 * call
    product = 4 * r * parameters + 4 * read * r * depth + 10 * packages * sizes.blocks * call + loop
    rank = landmarks(r)
    written_out = 2 * parameters * min(r, 4 * backend.tile_rows)
    return {
        "cholesky": _Estimate(gram + r**3 / 3 + 10 * read * r * r, 0, 3 * r * r),
        "cg": _Estimate(gram, read * r * r + loop, r * r + 3 * tile * tile),
        # The preconditioner leaves about 0.4 of the iterations. Checking the answer takes half a product more.
        "matrix_free": _Estimate(
            2 * r * rank * (depth + ELEMENT_COST * packages + 3 * rank) + product / 2 + (60 + 4 * packages) * call,
            0.4 * (product + loop),
            (8 + 4 * rank) * r + 2 * parameters,
        ),
        "primal": _Estimate(
            r * parameters * (parameters + 4 * read) + parameters**3 / 3 + 3 * product,
            0,
            4 * parameters**2 + 2 * written_out,
        ),
    }


@lru_cache(maxsize=256)
def make_plan(sizes: Sizes, backend: Backend, solver: str, iterations: int, limit: int, sharded: bool) -> Plan:
    """The cheapest plan that fits, or the one for a named solver.

    Args:
        iterations: How many an iterative solver is expected to need.
        sharded: Whether other processes hold rows too. Then only sums over rows can be formed.
    """
    group = max(1, min(sizes.copies, backend.chunk_elements // sizes.rows**2))
    estimates = _estimates(sizes, backend, group)
    if sharded:
        estimates = {name: estimates[name] for name in ("matrix_free", "primal")}
        one_of("With several processes, solver", solver, ("auto", *estimates))

    def shared_bytes(name: str) -> int:
        shares_gram = name in ("cholesky", "cg") and sizes.copies > 1
        return sizes.pass_bytes + shares_gram * sizes.rows**2 * sizes.itemsize

    def needed(name: str, copies: int = 1) -> int:
        return shared_bytes(name) + copies * estimates[name].held * sizes.itemsize

    def cost(name: str) -> float:
        return estimates[name].setup + iterations * estimates[name].iteration

    fitting = sorted((name for name in estimates if needed(name) <= limit), key=cost)
    if solver != "auto" and solver not in fitting:
        raise sizes.refusal(needed(solver), limit, "use solver='auto', " if fitting else "")
    if not fitting:
        raise sizes.refusal(min(map(needed, estimates)), limit)

    # An iterative solver gives way to a direct one once it has spent what that would cost.
    first = fitting[0] if solver == "auto" else solver
    direct = [name for name in fitting if not estimates[name].iteration]
    attempts = [(first, 0 if first in direct else MOST_ITERATIONS)]
    if first == "cg" and "cholesky" in direct:
        budget = (estimates["cholesky"].setup - estimates["cg"].setup) / estimates["cg"].iteration
        attempts = [("cg", max(2 * iterations, round(budget))), ("cholesky", 0)]
    elif first == "matrix_free" and solver == "auto" and direct:
        budget = cost(direct[0]) / (2.5 * estimates[first].iteration)
        attempts = [(first, min(MOST_ITERATIONS, max(2 * iterations, round(budget)))), (direct[0], 0)]

    hungriest = max((name for name, _ in attempts), key=needed)
    at_once = min(sizes.copies, (limit - shared_bytes(hungriest)) // (needed(hungriest) - shared_bytes(hungriest)))
    if first == "matrix_free":
        group = sizes.copies  # no matrix to keep in cache, and the first basis is then read once
    group = min(group, at_once)
    # Processes must exchange their sums in one order.
    lanes = 1 if sharded else -(-sizes.copies // group) + 1 if at_once == sizes.copies else at_once // group
    used = needed(hungriest, at_once)
    typical_call = group * cost(first) / (8 * len(sizes.shapes) + 14 * iterations * bool(estimates[first].iteration))
    return Plan(tuple(attempts), group, lanes, typical_call, limit - used, 3 * needed(hungriest, group) <= limit)
