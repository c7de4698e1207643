"""A predictor's term as a function that torch can differentiate twice, through the term's own derivatives."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..backends import spans

if TYPE_CHECKING:
    from ..terms.term import Term


class FixedTerm(torch.autograd.Function):
    """``apply(rows, term, dtype, order)`` gives the derivatives of that order, (r, m, n, ..., n), for rows (r, n).

    The term lies on the rows' device. The derivative of each order is the same function, one order higher.
    """

    @staticmethod
    def forward(rows: torch.Tensor, term: "Term", dtype: str, order: int) -> torch.Tensor:
        if order > 2:
            raise NotImplementedError(
                f"This model has a {term.kind} term, which has no third derivatives by X. If the loss holds second "
                "derivatives and you want only its gradient by the values, use backward(inputs=list(module.values))."
            )
        n_rows, n = rows.shape
        if n_rows == 0:
            return rows.new_zeros((0, term.n_outputs, *[n] * order), dtype=getattr(torch, dtype))
        derivative = (term.outputs, term.jacobian, partial(term.hessian, wanted=np.arange(n)))[order]
        pieces = spans(n_rows, max(1, term.chunk_rows // n**order))
        with term.backend.scope():
            return torch.cat([derivative(rows[span], dtype) for span in pieces])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        rows, ctx.term, ctx.dtype, ctx.order = inputs
        ctx.save_for_backward(rows)

    @staticmethod
    def backward(ctx: Any, by_result: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (rows,) = ctx.saved_tensors
        higher = FixedTerm.apply(rows, ctx.term, ctx.dtype, ctx.order + 1)
        axes_of_a_row = tuple(range(1, by_result.ndim))
        return (by_result[..., None] * higher).sum(dim=axes_of_a_row), None, None, None
