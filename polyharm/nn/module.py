"""A cascade or a fitted estimator as a torch module."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from ..backends import home_of
from ..model import Cascade
from ..model.input_rows import dtype_name
from .cascade_function import CascadeFunction


class CascadeModule(torch.nn.Module):
    """Maps X (..., n) to a cascade's outputs, a regressor's predictions or a classifier's decision function.

    Gradients by X and by the values are analytic. There are no second derivatives.

    Args:
        model: A `Cascade` or a fitted estimator. It is copied, and left as it is.

    Attributes:
        values: Each package's Y, as parameters. Freeze them with ``requires_grad_(False)``.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        cascade = getattr(model, "cascade_", model)
        if not isinstance(cascade, Cascade):
            raise TypeError(
                f"CascadeModule takes a Cascade or a fitted estimator, and this {type(model).__name__} is neither."
            )
        self._function, self._n_inputs = CascadeFunction(cascade), cascade.widths[0]
        self._scaling = getattr(model, "scaling_", None)
        self._output_map = self._scaling and tuple(model.predictor_.output_map.record().values())[:3]
        self.values = torch.nn.ParameterList(
            torch.from_dlpack(values).contiguous() if cascade.backend.name.startswith(("torch", "cupy"))
            else torch.tensor(cascade.backend.to_host(values)).contiguous()
            for values in cascade.values
        )  # fmt: skip

    def to_cascade(self) -> Cascade:
        """A cascade with a copy of the module's present values."""
        return self._function.checked_cascade(self.values)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        n, first = len(self._scaling.gain) if self._scaling else self._n_inputs, self.values[0]
        if X.shape[-1:] != (n,) or X.device != first.device:
            raise ValueError(
                f"X has shape {tuple(X.shape)} on {X.device}, but the module takes (..., {n}) on {first.device}."
            )
        rows = X.reshape(-1, n)
        if self._scaling:
            rows = _Scale.apply(self._scaling, rows, dtype_name(first.dtype))
        out = self._function(rows, tuple(self.values)).to(torch.result_type(X, first))
        out = out.reshape(*X.shape[:-1], out.shape[-1])
        if not self._output_map:
            return out
        scale, offset, flat = self._output_map
        out = out * out.new_tensor(scale) + out.new_tensor(offset)
        return out[..., 0] if flat else out


class _Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scaling: Any, X: torch.Tensor, dtype: str) -> torch.Tensor:
        ctx.scaling, ctx.dtype = scaling, dtype
        ctx.save_for_backward(X)
        return scaling.apply(X, home_of(X), dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_rows: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return (
            None,
            ctx.scaling.pull_back(ctx.saved_tensors[0], by_rows[:, None, :], home_of(by_rows), ctx.dtype)[:, 0],
            None,
        )
