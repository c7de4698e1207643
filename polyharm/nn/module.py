"""The module itself: its parameters, and its checks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import torch
from torch.autograd import forward_ad

from ..backends import Array, Backend, get_backend, home_of
from ..backends.tracing import Program, Runner
from ..model import Cascade
from ..model.input_rows import dtype_name
from .constants import Constants
from .programs import cascade_program, estimator_program
from .recording_backend import recording_backend
from .summands import FixedSummand, TrainedSummand

if TYPE_CHECKING:
    from ..features.columns.encoding import Encoding
    from ..terms.output_map import OutputMap
    from ..terms.term import Term


class CascadeModule(torch.nn.Module):
    """Maps X (..., n) to a cascade's outputs, a regressor's predictions or a classifier's decision function.

    Double backward, forward mode, `torch.func`, `torch.export` and `torch.compile` work. All but the last two run in
    float64, and are slower than a plain gradient. The gradient through an estimator's linear maps follows your TF32
    switch, and so does an exported or compiled module.

    Args:
        model: A `Cascade` or a fitted estimator. It is copied, and left as it is. X holds the numbers that an
            estimator's `as_rows` gives. NaN is a gap, as in its `predict`, and has a gradient of 0.
        return_std: Whether to give a regressor's deviation too. It is that of the model as it was fitted.

    Attributes:
        values: Each package's Y, as parameters, cascade after cascade. Freeze them with
            ``requires_grad_(False)``. A model's splines and linear trends are fixed, and have none.
    """

    _deviation: Program | None = None
    _encoding: "Encoding | None"

    def __init__(self, model: Any, *, return_std: bool = False) -> None:
        super().__init__()
        if isinstance(model, Cascade):
            if return_std:
                raise ValueError("A bare Cascade has no deviation: give a fitted regressor or spline.")
            cascades = [model]
            self._take_cascade(model)
        elif hasattr(model, "predictor_"):
            predictor = model.predictor_
            cascades = [term.function for term in predictor.cascade_terms]
            self._take_terms(predictor.terms, predictor.output_map)
            predictor.columns.refuse_dates("a tensor")
            self._n_inputs, self._encoding = predictor.columns.count, predictor.columns.encoding
            if return_std:
                self._deviation = predictor.program(["deviation"], "float64", get_backend("torch"))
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
        self._trace()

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
        self._encoding = None
        self._constants = Constants()

    def _trace(self) -> None:
        """The programs are made beforehand, since whatever is made while torch traces holds no numbers."""
        sources: list[Any] = [summand.source for summand in self._summands]
        self._programs = {}
        for dtype in ("float32", "float64"):
            if self._output_map is None:
                self._programs[dtype] = cascade_program(sources[0], dtype)
            else:
                parts = self._n_inputs, self._encoding, sources, self._output_map
                self._programs[dtype] = estimator_program(*parts, dtype)
        if self._deviation is not None:
            self._programs["deviation"] = self._deviation
        self._place_programs()

    def _place_programs(self) -> None:
        backend = home_of(self._some_tensor)
        with torch.inference_mode(False):
            self._runners = {name: Runner(program, backend) for name, program in self._programs.items()}

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Every move and cast comes here. The programs' constants are no buffers, since a cast would round them."""
        device = self._some_tensor.device
        super()._apply(fn, recurse)
        if self._some_tensor.device != device:
            self._place_programs()
        return self

    @property
    def _some_tensor(self) -> torch.Tensor:
        """One with the module's device and dtype."""
        return self.values[0] if len(self.values) else self._placement

    def to_cascade(self) -> Cascade:
        """The model's first cascade, with a copy of the module's present values."""
        for summand in self._summands:
            if isinstance(summand, TrainedSummand):
                return summand.to_cascade(tuple(self.values))
        raise ValueError("This model has no cascade among its terms.")

    def forward(self, X: torch.Tensor) -> Any:
        placement, n = self._some_tensor, self._n_inputs
        if X.shape[-1:] != (n,) or X.device != placement.device:
            raise ValueError(
                f"X has shape {tuple(X.shape)} on {X.device}, but the module takes (..., {n}) on {placement.device}."
            )
        rows, dtype = X.reshape(-1, n), torch.promote_types(X.dtype, placement.dtype)
        outputs = self._outputs(rows, tuple(self.values), dtype)
        shape = (*X.shape[:-1], *outputs.shape[1:])
        if self._deviation is None:
            return outputs.reshape(shape)
        return outputs.reshape(shape), self._run("deviation", [rows], torch.float64).to(dtype).reshape(shape)

    def _outputs(self, rows: torch.Tensor, values: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
        """Plain passes and gradients take the model's own derivatives, in chunks. The rest takes a program."""
        if torch.compiler.is_compiling():
            return self._run("float32" if dtype == torch.float32 else "float64", [rows, *values], dtype)
        if _is_transformed([rows, *values]):
            return self._run("float64", [rows, *values], torch.float64).to(dtype)
        if self._output_map is None:
            return self._summands[0](rows, values, dtype)
        return self._predict(rows, values, dtype, self._output_map)

    def _run(self, name: str, arguments: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
        return self._runners[name](*(tensor.to(dtype) for tensor in arguments))[0]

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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_programs", "_runners")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_summands" in state:
            super().__setstate__(state)
        else:
            self._set_state_of_0_2_0(state)
        self._trace()

    def _set_state_of_0_2_0(self, state: dict[str, Any]) -> None:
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


def _is_transformed(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether torch.func or forward-mode differentiation is at work. torch has no public way to ask the first."""
    if torch._C._are_functorch_transforms_active():
        return True
    return any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)


def _as_tensor(array: Array, backend: Backend) -> torch.Tensor:
    """An array as a contiguous tensor, on its own device if torch can reach it. They may share memory."""
    if backend.name.startswith(("torch", "cupy")):
        return torch.from_dlpack(array).contiguous()
    return torch.tensor(backend.to_host(array)).contiguous()
