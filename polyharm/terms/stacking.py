"""Evaluates the members of an ensemble as one batch, which takes the library calls of one of them."""

from collections.abc import Sequence

import numpy as np

from ..backends import Array, cached_method
from ..features.scaling import Scaling
from ..model.side_by_side import SideBySide, shape_of
from .term import Term
from .terms import CascadeTerm


class Stack:
    """The sum of cascade terms of one shape, whose scalings differ only by a factor. It gives outputs only.

    Its attributes mean what a term's do.
    """

    def __init__(self, members: Sequence[Term]) -> None:
        first = members[0]
        self.scaling, self.backend = first.scaling, first.backend
        self.function = SideBySide([member.function for member in members])
        chunking = first.function.chunking
        self.chunk_rows = max(1, chunking.chunk_rows // len(members))
        self.row_cost, self.row_bytes = len(members) * first.row_cost, len(members) * first.row_bytes
        self._first = first
        self._factors = np.array([_factor_between(first.scaling, member.scaling) for member in members])
        self._mix = np.concat([member.full_mix for member in members])

    @cached_method
    def _on(self, dtype: str) -> tuple[Array, Array]:
        return self.backend.asarray(self._factors[:, None, None], dtype), self.backend.asarray(self._mix, dtype)

    def outputs(self, rows: Array, dtype: str) -> Array:
        """(r, m)."""
        inputs, inner = self._first.inputs(rows, dtype)
        factors, mix = self._on(inner)
        outputs = self.function.forward(factors * self.backend.transposed(inputs), inner)
        return self.backend.asarray(outputs @ mix, dtype)


def stacked(terms: Sequence[Term]) -> list[Term | Stack]:
    """Things with the same sum as the terms, in which those that can be are one `Stack`."""
    groups: list[list[Term]] = []
    for term in terms:
        group = next((group for group in groups if _can_stack(group[0], term)), None)
        if group is None:
            groups.append([term])
        else:
            group.append(term)
    return [group[0] if len(group) == 1 else Stack(group) for group in groups]


def _can_stack(first: Term, second: Term) -> bool:
    if not isinstance(first, CascadeTerm) or not isinstance(second, CascadeTerm):
        return False
    same_shape = shape_of(first.function) == shape_of(second.function)
    return same_shape and _factor_between(first.scaling, second.scaling) is not None


def _factor_between(first: Scaling, second: Scaling) -> float | None:
    """What the first scaling's outputs must be multiplied by to give the second's, or None if no number does that."""
    one, other = first.record(), second.record()
    if not all(np.array_equal(one[name], other[name]) for name in one if name != "mix"):
        return None
    if first.mix.shape != second.mix.shape or not first.mix.any():
        return None
    factor = float(np.linalg.norm(second.mix) / np.linalg.norm(first.mix))
    return factor if np.allclose(factor * first.mix, second.mix, rtol=1e-12, atol=0) else None
