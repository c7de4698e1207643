"""A predictor's term as a function that torch can differentiate twice, through the term's own derivatives."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.autograd import forward_ad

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
        ctx.save_for_forward(rows)

    @staticmethod
    def backward(ctx: Any, by_result: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (rows,) = ctx.saved_tensors
        higher = FixedTerm.apply(rows, ctx.term, ctx.dtype, ctx.order + 1)
        axes_of_a_row = tuple(range(1, by_result.ndim))
        return (by_result[..., None] * higher).sum(dim=axes_of_a_row), None, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: None) -> torch.Tensor:
        # torch turns forward mode off here, and an outer jvp would then get zeros.
        with forward_ad._set_fwd_grad_enabled(True):
            rows = forward_ad.unpack_dual(ctx.saved_tensors[0]).primal
            higher = FixedTerm.apply(rows, ctx.term, ctx.dtype, ctx.order + 1)
            n_rows, n = tangent.shape
            along = tangent.reshape(n_rows, *[1] * (ctx.order + 1), n)
            return (higher * along.to(higher.dtype)).sum(dim=-1)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], rows: torch.Tensor, *others: Any) -> tuple[torch.Tensor, int]:
        stacked = rows.movedim(in_dims[0], 0)
        result = FixedTerm.apply(stacked.flatten(0, 1), *others)
        return result.unflatten(0, stacked.shape[:2]), 0
