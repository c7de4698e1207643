"""Evaluates the members of an ensemble as one batch, which takes the library calls of one of them."""

from collections.abc import Sequence

import numpy as np

from ..backends import Array, cached_method
from ..model.side_by_side import SideBySide, shape_of
from .term import Term
from .terms import CascadeTerm


class Stack:
    """The sum of cascade terms that differ only in their values and mixes. It gives outputs only.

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
        self._mix = np.concat([member.full_mix for member in members])

    @cached_method
    def _mix_in(self, dtype: str) -> Array:
        return self.backend.asarray(self._mix, dtype)

    def outputs(self, rows: Array, dtype: str) -> Array:
        """(r, m)."""
        inputs, inner = self._first.inputs(rows, dtype)
        outputs = self.function.forward(self.backend.transposed(inputs), inner)
        return self.backend.asarray(outputs @ self._mix_in(inner), dtype)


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
    one, other = first.scaling.record(), second.scaling.record()
    same_scaling = all(np.array_equal(one[name], other[name]) for name in one)
    return same_scaling and shape_of(first.function) == shape_of(second.function)
