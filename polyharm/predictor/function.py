"""A predictor as a pure function of its rows, which other libraries can trace."""

from ..backends import Array, Backend
from ..backends.tracing import Program, Runner


class PureFunction:
    """rows (..., n) on one backend -> results there. A call has no chunks or caches, and reads no array's values.

    Args:
        programs: One for "float64" rows, and one for "float32" if the model can work in that.
        dtype: The results' dtype for float32 rows.
    """

    def __init__(self, programs: dict[str, Program], n_columns: int, dtype: str, backend: Backend) -> None:
        self._runners = {name: Runner(program, backend) for name, program in programs.items()}
        self._n_columns, self._dtype, self._backend = n_columns, dtype, backend

    def __call__(self, rows: Array) -> Array:
        xp, n = self._backend.xp, self._n_columns
        if rows.ndim == 0 or rows.shape[-1] != n:
            raise ValueError(f"The rows have shape {tuple(rows.shape)}, and this function takes (rows, {n}).")
        with self._backend.scope():
            if rows.ndim == 2:
                return self._of_matrix(rows)
            results = self._of_matrix(xp.reshape(rows, (-1, n)))
            return xp.reshape(results, (*rows.shape[:-1], *results.shape[1:]))

    def _of_matrix(self, rows: Array) -> Array:
        xp = self._backend.xp
        if rows.dtype == xp.float64:
            return self._runners["float64"](rows)[0]
        if rows.dtype == xp.float32 and "float32" in self._runners:
            return self._runners["float32"](rows)[0]
        (results,) = self._runners["float64"](xp.astype(rows, xp.float64))
        return xp.astype(results, getattr(xp, self._dtype)) if rows.dtype == xp.float32 else results
