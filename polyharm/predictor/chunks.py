"""How a prediction for many rows is cut into chunks, which stay in cache and within a memory limit."""

from collections.abc import Callable, Sequence

from ..backends import Array, Backend, spans
from ..backends.placement import first_nonfinite
from ..model.chunking import rows_within
from ..splines import PatchSpline, in_compact_order
from ..terms.term import Term

_FEWEST_CHUNK_ROWS = 64
# Beyond this many rows, a model with patches takes them in an order in which each chunk meets few.
_SCATTERED_ROWS = 4096


class Chunks:
    """The cut for work on some terms.

    Args:
        summands: The terms that are summed, or stacks of them.
        others: Further terms that the work may use, as a deviation's.
        memory_limit: In bytes.
    """

    def __init__(self, summands: Sequence, others: Sequence[Term], backend: Backend, memory_limit: float) -> None:
        self._backend, self._memory_limit = backend, memory_limit
        widest_scaling = max(summand.scaling.n_features for summand in summands)
        self._rows = min(4 * backend.chunk_elements // widest_scaling, *(summand.chunk_rows for summand in summands))
        self._row_cost = max(summand.row_cost for summand in summands)
        self._row_bytes = max(summand.row_bytes for summand in [*summands, *others])
        self._has_patches = any(isinstance(summand.function, PatchSpline) for summand in [*summands, *others])

    def join(self, function: Callable[[Array], Array], rows: Array, width: int) -> Array:
        """Join a `function` over chunks of the rows. It holds `width` times as much as a forward pass does."""
        backend, n_rows = self._backend, rows.shape[0]
        backend.make_room(n_rows * width * self._row_bytes)
        most_rows = self._most_rows(n_rows, width)
        if n_rows <= most_rows:
            return function(rows)
        pieces = spans(n_rows, most_rows)
        cost = width * self._row_cost * pieces[0].stop

        def join(ordered: Array) -> Array:
            return backend.join_rows(lambda span: function(ordered[span, :]), pieces, cost=cost)

        if n_rows > _SCATTERED_ROWS and self._has_patches and first_nonfinite(rows) is None:
            return in_compact_order(join, rows, backend)
        return join(rows)

    def _most_rows(self, n_rows: int, width: int) -> int:
        most_rows = max(min(_FEWEST_CHUNK_ROWS, self._rows), self._rows // width, 1)
        if n_rows >= 32 and n_rows * self._row_cost >= 2 * self._backend.least_parallel_cost:
            most_rows = min(most_rows, (n_rows + 1) // 2)  # two halves on two threads beat one chunk
        return min(most_rows, rows_within(self._memory_limit, width * self._row_bytes))
