"""The module itself: its parameters, and its checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from ..backends import Array, Backend
from ..model import Cascade
from ..model.input_rows import dtype_name
from .constants import Constants
from .recording_backend import recording_backend
from .summands import FixedSummand, TrainedSummand

if TYPE_CHECKING:
    from ..features.columns import Columns
    from ..features.columns.encoding import Encoding
    from ..terms.output_map import OutputMap
    from ..terms.term import Term


class CascadeModule(torch.nn.Module):
    """Maps X (..., n) to a cascade's outputs, a regressor's predictions or a classifier's decision function.

    Double backward, forward mode and the transforms of `torch.func` work. Those run in float64, and are slower
    than a plain gradient. Derivatives by X and by the values go to any order, except that a model with a spline
    in it has only two by X. The gradient through an estimator's linear maps follows your TF32 switch.

    Args:
        model: A `Cascade` or a fitted estimator. It is copied, and left as it is. An estimator's columns must be
            numbers or booleans. NaN is a gap, as in its `predict`, and has a gradient of 0.

    Attributes:
        values: Each package's Y, as parameters, cascade after cascade. Freeze them with
            ``requires_grad_(False)``. A model's splines and linear trends are fixed, and have none.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        if isinstance(model, Cascade):
            cascades = [model]
            self._take_cascade(model)
        elif hasattr(model, "predictor_"):
            predictor = model.predictor_
            cascades = [term.function for term in predictor.cascade_terms]
            self._take_terms(predictor.terms, predictor.output_map)
            self._take_columns(predictor.columns)
        else:
            raise TypeError(
                f"CascadeModule takes a Cascade or a fitted estimator, and this {type(model).__name__} is neither."
            )
        self.values = torch.nn.ParameterList(
            _as_tensor(values, cascade.backend) for cascade in cascades for values in cascade.values
        )
        if not cascades:
            # With no parameters, this follows .to(device) and .float() in their place.
            backend = predictor.backend
            placement = _as_tensor(backend.asarray([0.0], "float64"), backend)
            self.register_buffer("_placement", placement, persistent=False)

    def _take_cascade(self, cascade: Cascade) -> None:
        self._summands: list[TrainedSummand | FixedSummand] = [TrainedSummand(cascade, 0)]
        self._n_inputs = cascade.widths[0]
        self._output_map: OutputMap | None = None

    def _take_terms(self, terms: Sequence["Term"], output_map: "OutputMap") -> None:
        self._summands = []
        n_values = 0
        for term in terms:
            if isinstance(term.function, Cascade):
                self._summands.append(TrainedSummand(term.function, n_values, term))
                n_values += len(term.function.packages)
            else:
                self._summands.append(FixedSummand(term))
        self._n_inputs = terms[0].scaling.n_inputs
        self._output_map = output_map
        self._encoding: Encoding | None = None
        self._constants = Constants()

    def _take_columns(self, columns: "Columns") -> None:
        for position, column in columns.kinds.items():
            if column.kind not in ("code", "boolean"):
                raise ValueError(
                    f"Column {columns.name_of(position)!r} of this model is of the kind {column.kind!r}, which a "
                    "tensor can't hold. Fit a model to columns of numbers for CascadeModule."
                )
        self._n_inputs, self._encoding = columns.count, columns.encoding

    def to_cascade(self) -> Cascade:
        """The model's first cascade, with a copy of the module's present values."""
        for summand in self._summands:
            if isinstance(summand, TrainedSummand):
                return summand.to_cascade(tuple(self.values))
        raise ValueError("This model has no cascade among its terms.")

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        values, n = tuple(self.values), self._n_inputs
        placement = values[0] if values else self._placement
        if X.shape[-1:] != (n,) or X.device != placement.device:
            raise ValueError(
                f"X has shape {tuple(X.shape)} on {X.device}, but the module takes (..., {n}) on {placement.device}."
            )
        rows, dtype = X.reshape(-1, n), torch.result_type(X, placement)
        if self._output_map is None:
            outputs = self._summands[0](rows, values, dtype)
        else:
            outputs = self._predict(rows, values, dtype, self._output_map)
        return outputs.reshape((*X.shape[:-1], *outputs.shape[1:]))

    def _predict(
        self, rows: torch.Tensor, values: Sequence[torch.Tensor], dtype: torch.dtype, output_map: "OutputMap"
    ) -> torch.Tensor:
        """Rows (r, n) -> an estimator's outputs, (r, s) or (r,)."""
        backend = recording_backend(rows.device)
        # A map keeps its uploads, and ours must stay out of the estimator's pickles.
        own_map = self._constants.get("output map", lambda: replace(output_map))
        encoding = self._encoding
        with backend.scope():
            if encoding is not None:
                rows = self._constants.get("encoding", lambda: replace(encoding)).apply(rows, backend)
            first, *others = (summand(rows, values, dtype) for summand in self._summands)
            return own_map.shaped(own_map.apply(sum(others, first), backend, dtype_name(dtype)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_summands" in state:
            super().__setstate__(state)
            return
        # A pickle from 0.2.0.
        cascade, scaling, old_map = state.pop("_cascade"), state.pop("_scaling"), state.pop("_output_map")
        super().__setstate__(state)
        if scaling is None:
            self._take_cascade(cascade)
            return
        # Imported here, because they load scikit-learn.
        from ..features.scaling import Scaling
        from ..terms.output_map import OutputMap
        from ..terms.terms import CascadeTerm

        scale, offset, flat = old_map
        term = CascadeTerm(Scaling(**vars(scaling)), cascade)
        self._take_terms([term], OutputMap(scale=scale, offset=offset, flat=flat, dtype=cascade.dtype))


def _as_tensor(array: Array, backend: Backend) -> torch.Tensor:
    """An array as a contiguous tensor, on its own device if torch can reach it. They may share memory."""
    if backend.name.startswith(("torch", "cupy")):
        return torch.from_dlpack(array).contiguous()
    return torch.tensor(backend.to_host(array)).contiguous()
