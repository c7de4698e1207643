"""The shapes of a step, from which its cost and memory are estimated."""

from typing import NamedTuple

from ...errors import MemoryLimitError
from ...model import Cascade
from ..step.problem import MOST_PARTIAL_SUMS


class Sizes(NamedTuple):
    """A step's shapes.

    Attributes:
        rows: r.
        copies: c.
        shapes: (n_out, k) of each package.
        itemsize: Bytes in a number.
        row_bytes: What the forward and backward passes hold for a row.
        block_rows: Rows that those passes take at once.
    """

    rows: int
    copies: int
    shapes: tuple[tuple[int, int], ...]
    itemsize: int
    row_bytes: int
    block_rows: int

    @classmethod
    def of(cls, cascade: Cascade, rows: int) -> "Sizes":
        """The sizes of a step of `cascade` on so many rows."""
        layout = cascade.chunking
        return cls(rows, cascade.copies, layout.shapes, layout.itemsize, layout.trace_bytes, layout.chunk_rows)

    @property
    def parameters(self) -> int:
        """The number of values in one copy."""
        return sum(n * k for n, k in self.shapes)

    @property
    def blocks(self) -> int:
        """About how many pieces the rows are in."""
        return -(-self.rows // self.block_rows)

    @property
    def pass_bytes(self) -> int:
        """What any step holds: the passes' arrays, their temporaries, and the changes to the values."""
        widest = max(k * (self.copies if position else 1) for position, (_, k) in enumerate(self.shapes))
        temporaries = 2 * 5 * widest * min(self.rows, self.block_rows)
        changes = self.parameters * (2 * self.copies + min(self.blocks, MOST_PARTIAL_SUMS) + 2)
        return self.rows * self.row_bytes + (temporaries + changes) * self.itemsize

    def refusal(self, needed: int, limit: int, cure: str = "") -> MemoryLimitError:
        """The error for a step that doesn't fit."""
        return MemoryLimitError(
            f"A step on {self.rows} rows, with {self.copies} copies of {self.parameters} values, needs about "
            f"{needed / 2**20:,.1f} MiB, and memory_limit is {limit / 2**20:,.1f} MiB. "
            f"Lower the batch size or the widths, {cure}or raise memory_limit."
        )
