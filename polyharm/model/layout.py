"""How a chain of packages' work is cut into chunks of rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..backends import Backend, spans

if TYPE_CHECKING:
    from .package import Package

#: An elementwise operation on one element takes as long as this many operations in a matrix product.
ELEMENT_COST = 12
# Deep matrix products lose speed on fewer rows than this. Shallow ones gain more from staying in cache.
_LEAST_CHUNK_ROWS = 256
# About how many library calls a package's forward pass makes, and how many of them span its width.
_CALLS, _WIDE_CALLS = 45, 22


class Layout(NamedTuple):
    """Sizes that follow from shapes alone.

    Attributes:
        chunk_rows: The most rows to work on at once.
        row_cost: Operations for a row in a typical library call.
        split_rows: From this many rows on, two halves on two threads beat one chunk.
        shapes: (n_out, k) of each package.
        itemsize: Bytes in a number.
        trace_bytes: What a training pass keeps for a row.
    """

    chunk_rows: int
    row_cost: float
    split_rows: float
    shapes: tuple[tuple[int, int], ...] = ()
    itemsize: int = 0
    trace_bytes: int = 0

    @classmethod
    def plain(cls, width: int, backend: Backend, row_cost: float = 0, depth: int = _LEAST_CHUNK_ROWS) -> "Layout":
        """For arrays with `width` elements to a row, each of which takes about `depth` multiplications."""
        row_cost = row_cost or ELEMENT_COST * width
        chunk_rows = max(min(_LEAST_CHUNK_ROWS, 8 * depth), backend.chunk_elements // width)
        return cls(chunk_rows, row_cost, max(32, 2 * backend.least_parallel_cost / row_cost))

    @classmethod
    def of(cls, packages: Sequence["Package"], copies: int = 1) -> "Layout":
        """For a chain of packages, run as at least so many `copies`."""
        first, copies = packages[0], max(copies, packages[0].copies)
        itemsize = 4 if first.dtype == "float32" else 8
        shapes = tuple((package.n_outputs, package.constellation.n_points) for package in packages)
        widths = [first.expansion.width, *(copies * package.expansion.width for package in packages[1:])]
        work = ELEMENT_COST * _WIDE_CALLS * sum(widths) + 2 * copies * sum(n * k for n, k in shapes)
        trace = itemsize * (first.n_inputs + shapes[0][1] + copies * (shapes[0][0] + 8))
        trace += copies * sum(
            itemsize * k + p.expansion.memo_bytes for p, (_, k) in zip(packages[1:], shapes[1:], strict=True)
        )
        # A long chain is cut for its typical package, not its widest.
        width = max(sum(widths) // len(widths), max(widths) // 8, copies * shapes[-1][0])
        depth = max(package.n_inputs + copies * package.n_outputs for package in packages)
        plain = cls.plain(width, first.backend, work / (_CALLS * len(packages)), depth)
        return plain._replace(shapes=shapes, itemsize=itemsize, trace_bytes=trace)

    def chunks(self, n_rows: int) -> list[slice]:
        """The slices that `n_rows` rows are worked on in."""
        return spans(n_rows, self.chunk_rows if n_rows < self.split_rows else min(self.chunk_rows, (n_rows + 1) // 2))
