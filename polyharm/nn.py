"""A cascade or a fitted estimator as a torch module."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from .backends import home_of
from .model import Cascade, Package
from .model.rows import dtype_name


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
        self._cascade, self._scaling = cascade, getattr(model, "scaling_", None)
        self._output_map = self._scaling and (model.output_scale_, model.output_offset_, model._flat)
        self.values = torch.nn.ParameterList(
            torch.from_dlpack(values).contiguous() if cascade.backend.name.startswith(("torch", "cupy"))
            else torch.tensor(cascade.backend.to_host(values)).contiguous()
            for values in cascade.values
        )  # fmt: skip

    def to_cascade(self) -> Cascade:
        """A cascade with a copy of the module's present values."""
        pairs = zip(self._cascade.packages, self.values, strict=True)
        return Cascade(Package(package.constellation, values.detach()) for package, values in pairs)

    def _with_values(self, values: tuple[torch.Tensor, ...]) -> Cascade:
        """`to_cascade`, without its checks and their synchronisations."""
        if home_of(values[0]) != self._cascade.backend or dtype_name(values[0].dtype) != self._cascade.dtype:
            self._cascade = self.to_cascade()  # the module has been moved or cast
        pairs = zip(self._cascade.packages, values, strict=True)
        return self._cascade.with_weights(package.expansion.from_paper(y.detach().mT) for package, y in pairs)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        n, first = len(self._scaling.gain) if self._scaling else self._cascade.widths[0], self.values[0]
        if X.shape[-1:] != (n,) or X.device != first.device:
            raise ValueError(
                f"X has shape {tuple(X.shape)} on {X.device}, but the module takes (..., {n}) on {first.device}."
            )
        out = _CascadeFunction.apply(self, X.reshape(-1, n), *self.values).to(torch.result_type(X, first))
        out = out.reshape(*X.shape[:-1], out.shape[-1])
        if not self._output_map:
            return out
        scale, offset, flat = self._output_map
        out = out * out.new_tensor(scale) + out.new_tensor(offset)
        return out[..., 0] if flat else out


class _CascadeFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, module: CascadeModule, X: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
        cascade, scaling = module._with_values(values), module._scaling
        backend = cascade.backend
        ctx.cascade, ctx.scaling, ctx.trace = cascade, scaling, []
        ctx.save_for_backward(X, *values)  # so that torch notices if they change before the backward pass
        with backend.scope():
            x = (scaling.apply(X, backend, cascade.dtype) if scaling else backend.asarray(X, cascade.dtype)).mT
            for package, trained in zip(cascade.packages, ctx.needs_input_grad[2:], strict=True):
                if trained:
                    x, basis, memo = package.forward_with_basis(x)
                else:
                    (x, memo), basis = package.forward(x), None
                ctx.trace.append((package, basis, memo))
        return cascade.by_row(x).clone(memory_format=torch.contiguous_format)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        cascade, X = ctx.cascade, ctx.saved_tensors[0]
        backend, by_values = cascade.backend, []
        with backend.scope():
            g = by_outputs.mT.reshape(cascade.copies, cascade.packages[-1].n_outputs, len(X))
            for position, (package, basis, memo) in reversed(list(enumerate(ctx.trace))):
                by_weights = None if basis is None else backend.product(g, basis.mT)  # (19)
                by_values.append(None if by_weights is None else package.expansion.to_paper(by_weights).mT)
                if position == 0 and not ctx.needs_input_grad[1]:
                    return None, None, *by_values[::-1]
                g = package.backward(memo, g, summed=position == 0)
            by_X = ctx.scaling.pull_back(X, g.mT[:, None, :], cascade.dtype)[:, 0, :] if ctx.scaling else g.mT
        return None, by_X.to(X.dtype), *by_values[::-1]
