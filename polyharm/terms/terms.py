"""The kinds of term. A new one is a subclass of `Term`, listed in `TERMS`."""

from collections.abc import Callable
from typing import Any

from ..backends import Array, Backend, spans
from ..model import Cascade
from ..model.jacobian import jacobian_of_chunk
from ..records.cascades import cascade_from, cascade_record
from ..splines import Spline, spline_from
from .affine import Affine
from .soft_trees import SoftTrees
from .term import Term


class CascadeTerm(Term):
    """A term whose function is a `Cascade`."""

    kind = "cascade"
    function: Cascade

    @property
    def dtype(self) -> str:
        return self.function.dtype

    @property
    def is_zero(self) -> bool:
        return not self.backend.xp.any(self.function.packages[-1].weights != 0)

    @property
    def chunk_rows(self) -> int:
        return self.function.chunking.chunk_rows

    @property
    def row_cost(self) -> float:
        return self.function.chunking.row_cost

    @property
    def row_bytes(self) -> int:
        return max(super().row_bytes, self.function.chunking.row_bytes)

    @property
    def _function_shape(self) -> tuple[int, int]:
        return self.function.widths[0], self.function.widths[-1]

    def _outputs(self, inputs: Array, dtype: str) -> Array:
        return self.function.astype(dtype).forward(self.backend.transposed(inputs))

    def _jacobian(self, inputs: Array, dtype: str) -> Array:
        cascade, backend = self.function.astype(dtype), self.backend

        def of_chunk(chunk: Array) -> Array:
            return jacobian_of_chunk(cascade.stages, backend.transposed(chunk))

        chunking = cascade.jacobian_chunking
        return backend.in_chunks(of_chunk, inputs, chunking.chunk_rows, chunking.row_cost)

    def _hessian(self, inputs: Array, dtype: str, directions: Array | None) -> Array:
        hessians, backend = self.function.astype(dtype).hessians, self.backend

        def of_chunk(span: slice) -> Array:
            own_directions = None if directions is None else directions[span, ...]
            return hessians.of_chunk(backend.transposed(inputs[span, :]), own_directions)

        pieces = hessians.chunking.chunks(inputs.shape[0])
        return backend.join_rows(of_chunk, pieces, cost=hessians.chunking.row_cost * pieces[0].stop)

    def _vjp(self, inputs: Array, dtype: str) -> tuple[Array, Callable[[Array], Array]]:
        return self.function.astype(dtype).vjp(inputs, check_finite=False)

    def _function_record(self) -> Any:
        return cascade_record(self.function)

    @staticmethod
    def _function_from(record: Any, backend: Backend) -> Cascade:
        return cascade_from(record, backend)


class SplineTerm(Term):
    """A term whose function is a `Spline`."""

    kind = "spline"
    function: Spline

    @property
    def chunk_rows(self) -> int:
        return 2**62 if self.function.kind != "exact" else max(256, self.backend.chunk_elements // self._n_points)

    @property
    def row_cost(self) -> float:
        return 10.0 * self._n_points if self.function.kind == "exact" else 0.0  # patches share out their own work

    @property
    def _width(self) -> int:
        return self._n_points // 3 if self.function.kind == "exact" else 1  # it holds few arrays at once

    @property
    def _n_points(self) -> int:
        return len(self.function.samples.points)

    @property
    def _function_shape(self) -> tuple[int, int]:
        return self.function.n_inputs, self.function.n_outputs

    def _hessian(self, inputs: Array, dtype: str, directions: Array | None) -> Array:
        if directions is None:
            return self.function.hessian(inputs)

        def of_chunk(span: slice) -> Array:
            along = directions[span, None, ...]
            return along @ self.function.hessian(inputs[span, :]) @ along.mT

        n_inputs, n_outputs = self._function_shape
        most_rows = max(1, self.backend.chunk_elements // (n_outputs * n_inputs**2))
        return self.backend.join_rows(of_chunk, spans(inputs.shape[0], most_rows), cost=0.0)

    def _function_record(self) -> Any:
        return self.function.record()

    @staticmethod
    def _function_from(record: Any, backend: Backend) -> Spline:
        return spline_from(record, backend)


class LinearTerm(Term):
    """A term whose function is `Affine`. With a linear scaling, it is a trend that carries on beyond the data."""

    kind = "linear"
    function: Affine

    @property
    def dtype(self) -> str:
        return "float32"

    @property
    def chunk_rows(self) -> int:
        return max(256, self.backend.chunk_elements // max(self._function_shape))

    @property
    def row_cost(self) -> float:
        return 10.0 * max(self._function_shape)

    @property
    def _function_shape(self) -> tuple[int, int]:
        n_inputs, n_outputs = self.function.slopes.shape
        return n_inputs, n_outputs

    def _function_record(self) -> Any:
        return {"slopes": self.function.slopes, "intercepts": self.function.intercepts}

    @staticmethod
    def _function_from(record: Any, backend: Backend) -> Affine:
        return Affine(record["slopes"], record["intercepts"], backend)


class TreesTerm(Term):
    """A term whose function is `SoftTrees`."""

    kind = "trees"
    function: SoftTrees

    @property
    def dtype(self) -> str:
        return "float32"

    @property
    def chunk_rows(self) -> int:
        return 2**62  # it cuts its own chunks, which are smaller than a cascade's

    @property
    def row_cost(self) -> float:
        return float(len(self.function.columns))

    @property
    def _width(self) -> int:
        return self.function.width

    @property
    def _function_shape(self) -> tuple[int, int]:
        return self.function.n_inputs, len(self.function.offset)

    def _function_record(self) -> Any:
        return self.function.record()

    @staticmethod
    def _function_from(record: Any, backend: Backend) -> SoftTrees:
        return SoftTrees(**record, backend=backend)


#: Each kind of term, by the name in its records.
TERMS: dict[str, type[Term]] = {cls.kind: cls for cls in (CascadeTerm, SplineTerm, LinearTerm, TreesTerm)}
