"""Each solver's work and memory, estimated from a step's sizes."""

from typing import NamedTuple

from ...backends import Backend
from ...model.chunking import ELEMENT_COST
from ..step.primal_gram import WRITTEN_OUT_TILES, passes_over_values
from .preconditioner import landmarks
from .sizes import Sizes

#: The library calls in an iteration of conjugate gradients, besides its product.
CALLS_IN_AN_ITERATION = 14
#: The preconditioner leaves about this share of the iterations, unless a run has measured its own.
PRECONDITIONED_SHARE = 0.4


class Estimate(NamedTuple):
    """What a solver takes, for one copy.

    Attributes:
        setup: Operations before the first iteration: all of them, for a direct solver.
        iteration: Operations for each iteration that plain conjugate gradients would need.
        held: Numbers in memory.
    """

    setup: float
    iteration: float
    held: int

    @property
    def is_direct(self) -> bool:
        """Whether the solver has no iterations."""
        return self.iteration == 0

    def work(self, iterations: int) -> float:
        """All its operations."""
        return self.setup + iterations * self.iteration


def estimates(sizes: Sizes, backend: Backend, group: int, preconditioned_share: float) -> dict[str, Estimate]:
    """An estimate for each solver, when `group` copies share every library call."""
    equations, parameters, packages = sizes.equations, sizes.parameters, len(sizes.shapes)
    call, read = backend.call_cost / group, backend.read_cost
    tile = min(equations, backend.tile_rows)
    rank = landmarks(equations)

    # The numbers in one equation's factors. The copies share the first basis, and a row's equations every basis.
    sensitivities = sum(n for n, _ in sizes.shapes)
    bases = sum(k for _, k in sizes.shapes) - sizes.shapes[0][1] * (1 - 1 / sizes.copies)
    depth = sensitivities + bases / sizes.equations_per_row
    mean_terms = sizes.terms / (sizes.rows + sizes.slope_rows)

    gram_entry = depth + ELEMENT_COST * packages
    dual_gram = equations * (equations + tile) * gram_entry * mean_terms**2
    primal_passes = sizes.rows + sizes.slope_rows * passes_over_values(2, sizes.equations_per_row)
    primal_gram = primal_passes * parameters * (parameters + 4 * read)
    written_out = 2 * parameters * min(equations, WRITTEN_OUT_TILES * backend.tile_rows)
    nystrom = 2 * equations * rank * (gram_entry * mean_terms + 3 * rank) + (60 + 4 * packages) * call

    bookkeeping = CALLS_IN_AN_ITERATION * call
    # One iteration's J Jᵀ v, through the factors.
    product = 4 * sizes.terms * parameters + 4 * read * equations * mean_terms * depth
    product += 10 * packages * sizes.blocks * call + bookkeeping

    return {
        "cholesky": Estimate(
            setup=dual_gram + equations**3 / 3 + 10 * read * equations**2, iteration=0, held=3 * equations**2
        ),
        "cg": Estimate(setup=dual_gram, iteration=read * equations**2 + bookkeeping, held=equations**2 + 3 * tile**2),
        "matrix_free": Estimate(
            setup=nystrom + product / 2,  # checking the answer takes half a product more
            iteration=preconditioned_share * (product + bookkeeping),
            held=(8 + 4 * rank) * equations + 2 * parameters,
        ),
        "primal": Estimate(
            setup=primal_gram + parameters**3 / 3 + 3 * product, iteration=0, held=4 * parameters**2 + 2 * written_out
        ),
    }
