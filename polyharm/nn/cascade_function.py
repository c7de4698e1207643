"""A cascade as a function of its rows and its values, which torch can differentiate."""

from collections.abc import Sequence
from typing import Any

import torch

from ..backends import home_of
from ..backends.tracing import Runner
from ..model import Cascade, Package, walk
from ..model.input_rows import dtype_name
from .constants import Constants
from .programs import cascade_program, with_values


class CascadeFunction:
    """Maps rows (r, n), and each package's Y (copies, k, n_out), to outputs (r, s) in the values' dtype.

    Outputs and plain gradients take the cascade's own walk. Gradients that torch will differentiate again take its
    slower program.

    Args:
        cascade: It gives the constellations. Its values, backend and dtype don't matter.
    """

    def __init__(self, cascade: Cascade) -> None:
        self._cascade = cascade
        self._constants = Constants()

    @property
    def cascade(self) -> Cascade:
        """The one that it was made from."""
        return self._cascade

    def __call__(self, X: torch.Tensor, values: Sequence[torch.Tensor]) -> torch.Tensor:
        tensors = (X, *values)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            return _Walk.apply(self, *tensors)
        cascade = self.unchecked_cascade(values)
        cascade.backend.make_room(len(X) * cascade.chunking.row_bytes)
        with cascade.backend.scope():
            chunks = cascade.chunking.chunks(len(X))
            return torch.cat([cascade.forward(_features_major(cascade, X[span])) for span in chunks])

    def recorded(self, X: torch.Tensor, values: Sequence[torch.Tensor]) -> torch.Tensor:
        """The outputs, with a record of every operation. Higher derivatives would cancel in float32."""
        runner = self._constants.get(X.device, lambda: Runner(cascade_program(self._cascade, "float64"), home_of(X)))
        (outputs,) = runner(*(tensor.double() for tensor in (X, *values)))
        return outputs.to(values[0].dtype)

    def checked_cascade(self, values: Sequence[torch.Tensor]) -> Cascade:
        """A cascade with a copy of `values`, where they lie."""
        pairs = zip(self._cascade.packages, values, strict=True)
        return Cascade(Package(package.constellation, own_values.detach()) for package, own_values in pairs)

    def unchecked_cascade(self, values: Sequence[torch.Tensor]) -> Cascade:
        """`checked_cascade`, without its checks and their synchronisations."""
        return with_values(self._placed_like(values[0]), [own_values.detach() for own_values in values])

    def _placed_like(self, tensor: torch.Tensor) -> Cascade:
        def place() -> Cascade:
            return self._cascade.to(home_of(tensor)).astype(dtype_name(tensor.dtype))

        return self._constants.get((tensor.device, tensor.dtype), place)


def _features_major(cascade: Cascade, rows: torch.Tensor) -> torch.Tensor:
    return cascade.backend.asarray(rows, cascade.dtype).mT


class _Walk(torch.autograd.Function):
    """Works in chunks of rows that stay in cache, and keeps a trace of each."""

    @staticmethod
    def forward(ctx: Any, function: CascadeFunction, X: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
        cascade = function.unchecked_cascade(values)
        ctx.function, ctx.cascade, ctx.traces = function, cascade, []
        ctx.trained = {position for position, wanted in enumerate(ctx.needs_input_grad[2:]) if wanted}
        ctx.save_for_backward(X, *values)
        outputs = []
        cascade.backend.make_room(len(X) * cascade.chunking.row_bytes)
        with cascade.backend.scope():
            for span in cascade.chunking.chunks(len(X)):
                trace: walk.Trace = []
                by_copy = walk.forward(cascade.stages, _features_major(cascade, X[span]), trace, trained=ctx.trained)
                outputs.append(cascade.by_row(by_copy))
                ctx.traces.append((span, trace))
        return torch.cat(outputs)

    @staticmethod
    def backward(ctx: Any, by_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tensors = ctx.saved_tensors  # raises if one has changed since the forward pass
        # Gradients are on if the caller gave create_graph=True, and batched if vectorize=True.
        if torch.is_grad_enabled() or torch._C._functorch.is_legacy_batchedtensor(by_outputs):
            return None, *_recorded_gradients(ctx.function, tensors, ctx.needs_input_grad[1:], by_outputs)
        with ctx.cascade.backend.scope():
            return None, *_walked_gradients(ctx, by_outputs)


def _walked_gradients(ctx: Any, by_outputs: torch.Tensor) -> list[torch.Tensor | None]:
    """The gradients by X and by each package's values, or None where one isn't wanted."""
    cascade, wants_X = ctx.cascade, ctx.needs_input_grad[1]
    by_X = []
    by_weights: dict[int, torch.Tensor] = {}
    for span, trace in ctx.traces:
        seed = cascade.by_copy(by_outputs[span])
        factors, by_inputs = walk.backward(cascade.stages, list(trace), seed, to_inputs="summed" if wants_X else None)
        if wants_X:
            by_X.append(by_inputs.mT)
        for position in ctx.trained:
            basis, sensitivity = factors[position]
            part = cascade.backend.product(sensitivity, basis.mT)  # (19)
            by_weights[position] = by_weights[position] + part if position in by_weights else part

    gradients = [torch.cat(by_X) if wants_X else None]
    for position, stage in enumerate(cascade.stages):
        gradients.append(stage.expansion.to_paper(by_weights[position]).mT if position in by_weights else None)
    return gradients


def _recorded_gradients(
    function: CascadeFunction, tensors: Sequence[torch.Tensor], wanted: Sequence[bool], by_outputs: torch.Tensor
) -> list[torch.Tensor | None]:
    """The same gradients, in a form that torch can differentiate again."""
    # X may itself have come from the values. Fresh views keep that path out of the gradients by them.
    with torch.enable_grad():
        views = [tensor.view_as(tensor) for tensor in tensors]
        outputs = function.recorded(views[0], views[1:])
    sources = [view for view, is_wanted in zip(views, wanted, strict=True) if is_wanted]
    gradients = iter(torch.autograd.grad(outputs, sources, by_outputs, create_graph=torch.is_grad_enabled()))
    return [next(gradients) if is_wanted else None for is_wanted in wanted]
