"""The backend for any Array API library. Tuned backends override parts of it."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar, TypeVar

import array_api_compat
import array_api_extra as xpx
import numpy as np

from ..errors import BackendError
from .cholesky import Cholesky
from .pieces import spans

type Array = Any
Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_PIECES_TO_CONCATENATE = 8


class Backend:
    """An Array API namespace on one device.

    The methods are provisional: they may change in a minor release.

    Args:
        xp: The namespace. It needs the ``linalg`` extension.
        device: One of its devices; its default if None.
        name: What messages call this backend.
    """

    #: Elements in an array that elementwise work should handle at once.
    chunk_elements = 2**20
    #: Side of the tiles that a symmetric product is formed in.
    tile_rows = 1024
    #: Iterations between looks at an iterative solver's residual. On a GPU, a look is a synchronisation.
    check_every = 1
    #: What one library call costs, in floating-point operations.
    call_cost = 2e5
    #: What reading one element from main memory costs, in floating-point operations.
    read_cost = 10.0
    #: Calls cheaper than this, in floating-point operations, gain nothing from `map`'s threads.
    least_parallel_cost = math.inf
    #: Multiplications in float64 that are worth doing to save some twenty library calls.
    small_work = 0
    #: The default ``memory_limit``, in bytes.
    memory_limit = 4 * 2**30
    #: Whether the library may take derivatives of a pure function.
    is_differentiated = False
    #: Whether `fuse` is quick enough to be given all of a pure function's elementwise work.
    fuses_programs = False
    #: What the library raises when it runs out of memory.
    memory_errors: tuple[type[Exception], ...] = (MemoryError,)

    # A pickle holds a backend's name. The registry, which knows the names, sets the function that looks one up.
    _from_pickled_name: ClassVar[Callable[[str], "Backend"]]

    def __init__(self, xp: Any, device: Any = None, name: str | None = None) -> None:
        self.xp = xp
        self.device = array_api_compat.device(xp.empty(0, device=device))
        self.name = name or xp.__name__

    def __repr__(self) -> str:
        return f"<polyharm backend {self.name!r}>"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self.name == other
        return isinstance(other, Backend) and (self.name, self.device) == (other.name, other.device)

    def __hash__(self) -> int:
        return hash(self.name)

    def __deepcopy__(self, memo: object) -> "Backend":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Backend._from_pickled_name, (self.name,)

    def owns(self, x: Any) -> bool:
        """Whether `x` is an array of this library on this device."""
        return (
            array_api_compat.is_array_api_obj(x)
            and array_api_compat.array_namespace(x) is array_api_compat.array_namespace(self.xp.empty(0))
            and array_api_compat.device(x) == self.device
        )

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        """Host data, or one of this backend's arrays, as an array here of the named dtype."""
        if self.owns(x):
            array = self.xp.astype(x, getattr(self.xp, dtype), copy=copy)
        else:
            array = self.xp.asarray(np.array(x, dtype=dtype), device=self.device)
        if dtype == "float64" and array.dtype != self.xp.float64:
            raise BackendError(
                f"This needs float64, and {self.name!r} gave {array.dtype} instead. "
                "Turn float64 on: in JAX, with jax.config.update('jax_enable_x64', True)."
            )
        return array

    def to_host(self, x: Array) -> np.ndarray:
        """`x` in NumPy. The two may share memory."""
        return np.from_dlpack(x, device="cpu")

    def wants_gradient(self, x: Array) -> bool:
        """Whether the library's automatic differentiation is following `x`."""
        return False

    def is_traced(self, x: Array) -> bool:
        """Whether `x` stands for an array whose values are not known yet."""
        return False

    def held(self, x: Array) -> Array:
        """`x` as a constant, which automatic differentiation doesn't follow."""
        return x

    def off_zero(self, squared_distances: Array, least: Any) -> Array:
        """Squared distances for a kernel. In a function that a library will differentiate, they are raised by `least`.

        A kernel is smooth at its own point only as a whole. The roots and logarithms in it have infinite slopes there.
        """
        return squared_distances

    def scope(self, *, own_threads: bool = False) -> AbstractContextManager[Any]:
        """The context that all work runs in. With `own_threads`, only `map` may run in parallel."""
        return nullcontext()

    def make_room(self, n_bytes: float) -> None:
        """Prepare this thread for work whose temporaries take about so much memory."""

    def foreign_stream(self) -> int | None:
        """The address of the CUDA stream that work is queued on, or None if there is none or it is torch's own."""
        return None

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], *, cost: float) -> list[Result]:
        """Apply `function` to each item, in parallel if that pays.

        `cost` is the work in a typical library call that it makes, in floating-point operations.
        """
        return [function(item) for item in items]

    def join_rows(self, function: Callable[[slice], Array], pieces: Sequence[slice], *, cost: float) -> Array:
        """`map` a function from a slice of rows to their results, and join those along the first axis."""
        if len(pieces) <= _MOST_PIECES_TO_CONCATENATE:
            parts = self.map(function, pieces, cost=cost)
            return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=0)

        # A long result is filled in place, so that it is never held twice. The first pieces give its shape.
        # They are two, because one alone would wake BLAS's own threads, which then spin against ours.
        head = self.xp.concat(self.map(function, pieces[:2], cost=cost), axis=0)
        result = self.xp.empty((pieces[-1].stop, *head.shape[1:]), dtype=head.dtype, device=self.device)
        result = self.assign(result, (slice(0, head.shape[0]), ...), head)

        def fill(span: slice) -> None:
            nonlocal result
            result = self.assign(result, (span, ...), function(span))

        self.map(fill, pieces[2:], cost=cost)
        return result

    def in_chunks(self, function: Callable[[Array], Array], rows: Array, most: int, row_cost: float = 0.0) -> Array:
        """Join a function of rows (r, n) over chunks of at most `most` of them."""
        if rows.shape[0] <= most:
            return function(rows)
        pieces = spans(rows.shape[0], max(most, 1))
        return self.join_rows(lambda span: function(rows[span, :]), pieces, cost=row_cost * pieces[0].stop)

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Bind an elementwise ``function(xp, *arrays)``, whose results share one shape, as one kernel."""
        return partial(function, self.xp)

    def assign(self, target: Array, index: Any, value: Array) -> Array:
        """``target[index] = value``, in place where arrays are mutable. Returns the target."""
        return xpx.at(target, index).set(value)

    def take_rows(self, x: Array, rows: np.ndarray) -> Array:
        """The rows of `x` at host indices."""
        return self.xp.take(x, self.asarray(rows, "int64"), axis=0)

    def take_columns(self, x: Array, columns: np.ndarray) -> Array:
        """The entries of the last axis of `x` at host indices."""
        return self.xp.take(x, self.asarray(columns, "int64"), axis=x.ndim - 1)

    def transposed(self, x: Array) -> Array:
        """The transpose of a matrix, laid out for elementwise work."""
        return x.mT

    def bits(self, x: Array) -> Array:
        """The int64 that has the bits of each finite float64. Zero must not be negative."""
        xp, sizes = self.xp, self.xp.abs(x)
        normal = xp.maximum(sizes, xp.full_like(x, 2.0**-1022))
        exponents = xp.minimum(xp.floor(xp.log2(normal)), xp.full_like(x, 1023.0))
        exponents -= xp.astype(2.0**exponents > normal, x.dtype)  # log2 rounds up just below a power of 2
        fractions = xp.astype(sizes / 2.0**exponents * 2.0**52, xp.int64)
        unsigned = (xp.astype(exponents, xp.int64) + 1022) * 2**52 + fractions
        return xp.where(x < 0, unsigned | -(2**63), unsigned)

    def all_finite(self, x: Array) -> bool:
        """Whether `x` holds no NaN or infinity. It synchronises a GPU."""
        return bool(self.xp.all(self.xp.isfinite(x)))

    def column_sums(self, x: Array) -> Array:
        """(..., n, r) -> (..., 1, r)."""
        return self.xp.sum(x, axis=-2, keepdims=True)

    def column_dots(self, a: Array, b: Array) -> Array:
        """The `column_sums` of a * b."""
        return self.column_sums(a * b)

    def sums_by_bin(self, values: Array, bins: Array, n_bins: int) -> Array:
        """Sums (m, n_bins) of float64 `values` (m, r). Each row counts once in each of its int64 `bins` (r, w)."""
        # Sorting gives the same sums in every run, which a GPU's atomic additions would not.
        xp, listed = self.xp, self.xp.reshape(bins, (-1,))
        order = xp.argsort(listed)
        running = xp.cumulative_sum(xp.take(values, order // bins.shape[1], axis=1), axis=1, include_initial=True)
        bounds = xp.searchsorted(xp.take(listed, order), xp.arange(n_bins + 1, dtype=xp.int64, device=self.device))
        at_bounds = xp.take(running, bounds, axis=1)
        return at_bounds[:, 1:] - at_bounds[:, :-1]

    def product(self, matrices: Array, x: Array) -> Array:
        """`matrices` @ `x`, with (c, m, k) @ (k, r) as one product."""
        if x.ndim == 3 or matrices.ndim == 2 or matrices.shape[0] == 1:
            return matrices @ x
        copies, m, k = matrices.shape
        stacked = self.xp.reshape(matrices, (copies * m, k))
        return self.xp.reshape(stacked @ x, (copies, m, x.shape[-1]))

    def inner(self, a: Array, b: Array) -> Array:
        """aᵀb for stacks of matrices, where `a` may be `b`."""
        return a.mT @ b

    def add_product(self, total: Array, a: Array, b: Array) -> Array:
        """``total + a * b``. It may overwrite `total` and `a`."""
        a *= b
        total += a
        return total

    def cholesky(self, matrices: Array, shift: Array, *, overwrite: bool = False) -> Cholesky:
        """Factorise symmetric matrices (c, n, n) + shift (c, 1, 1) I. Call the result to solve for arrays (c, n, m).

        If a matrix is not positive definite its solution may be anything: check the residual.
        With `overwrite`, the matrices may be destroyed.
        """
        identity = self.xp.eye(matrices.shape[-1], dtype=matrices.dtype, device=self.device)
        return Cholesky(self.xp, matrices + shift * identity)
