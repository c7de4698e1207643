"""A cascade or a fitted estimator as a torch module."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from .backends import home_of
from .model import Cascade, Package, walk
from .model.input_rows import dtype_name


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
    """Works in chunks of rows that stay in cache, and keeps a trace of each."""

    @staticmethod
    def forward(ctx: Any, module: CascadeModule, X: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
        cascade, scaling = module._with_values(values), module._scaling
        backend, outputs = cascade.backend, []
        trained = {i for i, wanted in enumerate(ctx.needs_input_grad[2:]) if wanted}
        ctx.cascade, ctx.scaling, ctx.traces = cascade, scaling, []
        ctx.save_for_backward(X, *values)  # so that torch notices if they change before the backward pass
        with backend.scope():
            for span in cascade.chunking.chunks(len(X)):
                rows = scaling.apply(X[span], backend, cascade.dtype) if scaling else X[span]
                trace: walk.Trace = []
                x = walk.forward(cascade.stages, backend.asarray(rows, cascade.dtype).mT, trace, trained=trained)
                ctx.traces.append((span, trace))
                outputs.append(cascade.by_row(x))
        return torch.cat(outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        cascade, scaling, X, wants_X = ctx.cascade, ctx.scaling, ctx.saved_tensors[0], ctx.needs_input_grad[1]
        backend, packages, by_X = cascade.backend, cascade.packages, []
        by_weights: list[torch.Tensor | None] = [None] * len(packages)
        with backend.scope():
            for span, trace in ctx.traces:
                g = by_outputs[span].mT.reshape(cascade.copies, packages[-1].n_outputs, span.stop - span.start)
                factors, g = walk.backward(cascade.stages, list(trace), g, to_inputs="summed" if wants_X else None)
                for i, (basis, sensitivity) in enumerate(factors):
                    if basis is not None:
                        part = backend.product(sensitivity, basis.mT)  # (19)
                        by_weights[i] = part if by_weights[i] is None else by_weights[i] + part
                if wants_X:
                    by_X.append(scaling.pull_back(X[span], g.mT[:, None, :], cascade.dtype)[:, 0] if scaling else g.mT)
            by_values = [
                None if total is None else package.expansion.to_paper(total).mT
                for package, total in zip(packages, by_weights, strict=True)
            ]
        return None, torch.cat(by_X).to(X.dtype) if wants_X else None, *by_values
