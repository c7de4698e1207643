"""The forward and backward walk along a cascade, for one chunk of rows.

Prediction, derivatives, training and the torch module all take this one.
"""

from collections.abc import Container, Sequence
from typing import Any, Literal, NamedTuple

from ..backends import Array
from .stage import Stage


class Visit(NamedTuple):
    """What the forward walk leaves at a package.

    Attributes:
        basis: Hᵀ (copies, k, r), or (k, r) in the first package. None unless the package is being trained.
        memo: What the package needs to pull a sensitivity back.
    """

    basis: Array | None
    memo: Any


class Factors(NamedTuple):
    """A package's part of the Jacobian by the weights, whose entries are their products (19).

    Attributes:
        basis: As in `Visit`.
        sensitivity: Gᵀ (copies, n_out, r).
    """

    basis: Array
    sensitivity: Array


Trace = list[Visit]


def forward(stages: Sequence[Stage], x: Array, trace: Trace | None = None, *, trained: Container[int] = ()) -> Array:
    """Inputs (n, r) -> outputs (copies, n_out, r).

    Args:
        stages: The packages to walk through.
        x: The inputs of the first.
        trace: A list to add each package's `Visit` to, for `backward`.
        trained: The positions of the packages whose basis is wanted. The others may have a shorter way.
    """
    for position, stage in enumerate(stages):
        if position in trained:
            basis, memo = stage.expansion.basis(x)
            x = stage.combine(basis)
        else:
            basis = None
            x, memo = stage.evaluate(x)
        if trace is not None:
            trace.append(Visit(basis, memo))
    return x


def forward_from_basis(stages: Sequence[Stage], first_basis: Array, trace: Trace) -> Array:
    """`forward` with every package trained, from the first one's Hᵀ (k, r). It can't be walked back to the inputs."""
    trace.append(Visit(first_basis, None))
    return forward(stages[1:], stages[0].combine(first_basis), trace, trained=range(len(stages)))


def backward(
    stages: Sequence[Stage],
    trace: Trace,
    sensitivity: Array,
    *,
    to_inputs: Literal["each", "summed"] | None = None,
    keep_factors: bool = True,
) -> tuple[list[Factors], Array]:
    """Walk back from the `sensitivity` of the last package, (copies, n_out, r).

    It empties `trace`, to free each memo as soon as it has been used: pass a copy to walk back again.
    One copy can be walked back from m sensitivities at once, given as (m, n_out, r).

    Returns:
        Each package's factors, from first to last, or none without `keep_factors`. Then G of the inputs:
        (copies, n, r) if `to_inputs` is "each", (n, r) if it is "summed", and otherwise None.
    """
    factors = []
    for position in reversed(range(len(stages))):
        basis, memo = trace.pop()
        if keep_factors:
            factors.append(Factors(basis, sensitivity))
        if position > 0:
            sensitivity = stages[position].pull_back(memo, sensitivity)
    factors.reverse()
    if to_inputs is None:
        return factors, None
    return factors, stages[0].pull_back(memo, sensitivity, summed=to_inputs == "summed")
