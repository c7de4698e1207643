"""How work on many rows is cut into chunks, which stay in cache and within the backend's memory limit."""

from collections.abc import Sequence
from typing import NamedTuple

from ..backends import Backend, spans
from .stage import Stage

#: An elementwise operation on one element takes as long as this many operations in a matrix product.
ELEMENT_COST = 12
# Deep matrix products lose speed on fewer rows than this. Shallow ones gain more from staying in cache.
_LEAST_CHUNK_ROWS = 256
_LEAST_SPLIT_ROWS = 32
# About how many library calls a package's forward pass makes, and how many of them span its width.
_CALLS, _WIDE_CALLS = 45, 22
# The most arrays of a package's width that are alive at once, forward or backward.
_WIDE_ARRAYS = 12
# A chunk that is walked back holds its trace too, so it is this many times shorter. Shorter still won't suit threads.
_TRACED_SHRINK = 4
# A chunk leaves the rest of a memory limit to the data, the result and other threads' chunks.
_CHUNKS_IN_MEMORY = 4


class Chunking(NamedTuple):
    """The cut of some work into chunks of rows, and the sizes that it follows from.

    Attributes:
        chunk_rows: The most rows to work on at once.
        row_cost: Operations for a row in a typical library call.
        split_rows: From this many rows on, two halves on two threads beat one chunk.
        row_bytes: The most memory that a row takes while it is worked on.
        shapes: (n_out, k) of each package.
        itemsize: Bytes in a number.
        trace_bytes: What a training pass keeps for a row.
    """

    chunk_rows: int
    row_cost: float
    split_rows: float
    row_bytes: int
    shapes: tuple[tuple[int, int], ...] = ()
    itemsize: int = 0
    trace_bytes: int = 0

    @classmethod
    def plain(cls, width: int, backend: Backend, row_cost: float = 0, depth: int = _LEAST_CHUNK_ROWS) -> "Chunking":
        """For arrays with `width` elements to a row, each of which takes about `depth` multiplications."""
        row_cost = row_cost or ELEMENT_COST * width
        least_rows = min(_LEAST_CHUNK_ROWS, 8 * depth)
        chunk_rows = max(least_rows, backend.chunk_elements // width)
        split_rows = max(_LEAST_SPLIT_ROWS, 2 * backend.least_parallel_cost / row_cost)
        return cls(chunk_rows, row_cost, split_rows, working_bytes(width)).within(backend.memory_limit)

    @classmethod
    def of(cls, stages: Sequence[Stage], *, walks_back: int = 0) -> "Chunking":
        """For a forward walk along a chain of packages, and then so many backward walks at once."""
        backend = stages[0].expansion.backend
        copies = max(walks_back, stages[0].weights.shape[0])
        itemsize = 4 if stages[0].expansion.dtype == "float32" else 8
        shapes = tuple((stage.weights.shape[1], stage.weights.shape[2]) for stage in stages)

        # The copies share the first package's inputs, and so the work on them.
        widths = [stages[0].expansion.width, *(copies * stage.expansion.width for stage in stages[1:])]
        work = ELEMENT_COST * _WIDE_CALLS * sum(widths) + 2 * copies * sum(n_out * k for n_out, k in shapes)
        # A long chain is cut for its typical package, not its widest.
        width = max(sum(widths) // len(widths), max(widths) // 8, copies * shapes[-1][0])
        depth = max(stage.expansion.n_inputs + copies * stage.weights.shape[1] for stage in stages)
        for_speed = cls.plain(width, backend, work / (_CALLS * len(stages)), depth)

        trace_bytes = _trace_bytes(stages, copies, itemsize)
        widest = max(*widths, copies * max(n_out for n_out, _ in shapes), stages[0].expansion.n_inputs)
        if walks_back:
            row_bytes = working_bytes(max(widest, copies * widths[0])) + trace_bytes
            shorter = max(_LEAST_CHUNK_ROWS, for_speed.chunk_rows // _TRACED_SHRINK)
            for_speed = for_speed._replace(chunk_rows=min(for_speed.chunk_rows, shorter))
        else:
            row_bytes = working_bytes(widest)
        sized = for_speed._replace(row_bytes=row_bytes, shapes=shapes, itemsize=itemsize, trace_bytes=trace_bytes)
        return sized.within(backend.memory_limit)

    def within(self, memory_limit: float) -> "Chunking":
        """This cut, with chunks small enough for `memory_limit` bytes. A chunk has at least one row."""
        return self._replace(chunk_rows=min(self.chunk_rows, rows_within(memory_limit, self.row_bytes)))

    def chunks(self, n_rows: int) -> list[slice]:
        """The slices that `n_rows` rows are worked on in."""
        if n_rows < self.split_rows:
            return spans(n_rows, self.chunk_rows)
        half = (n_rows + 1) // 2
        return spans(n_rows, min(self.chunk_rows, half))


def rows_within(memory_limit: float, row_bytes: int) -> int:
    """The most rows in a chunk, if each takes so many bytes while it is worked on. It is at least one."""
    return int(max(1, min(2**62, memory_limit / (_CHUNKS_IN_MEMORY * row_bytes))))


def working_bytes(width: int) -> int:
    """A row's temporaries. They are counted in float64, which a float32 model may use inside."""
    return _WIDE_ARRAYS * 8 * width


def _trace_bytes(stages: Sequence[Stage], copies: int, itemsize: int) -> int:
    """A row's inputs, bases and memos, the first package's sensitivity, and a few numbers for the loss."""
    _, n_out, k = stages[0].weights.shape
    total = itemsize * (stages[0].expansion.n_inputs + k + copies * (n_out + 8))
    for stage in stages[1:]:
        total += copies * (itemsize * stage.weights.shape[2] + stage.expansion.memo_bytes)
    return total
