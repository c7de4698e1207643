"""The shapes of a step, from which its cost and memory are estimated."""

from typing import NamedTuple

from ...backends import ceil_div
from ...errors import MemoryLimitError
from ...model import Cascade
from ..step.problem import MOST_PARTIAL_SUMS


class Sizes(NamedTuple):
    """A step's shapes.

    Attributes:
        rows: The batch's rows.
        slope_rows: Its slope rows, whose J has two terms.
        equations_per_row: For rows of both kinds.
        copies: c.
        shapes: (n_out, k) of each package.
        itemsize: Bytes in a number.
        row_bytes: What the forward and backward passes hold for a row with one equation.
        block_rows: Rows that those passes take at once.
    """

    rows: int
    slope_rows: int
    equations_per_row: int
    copies: int
    shapes: tuple[tuple[int, int], ...]
    itemsize: int
    row_bytes: int
    block_rows: int

    @classmethod
    def of(cls, cascade: Cascade, rows: int, slope_rows: int = 0, equations_per_row: int = 1) -> "Sizes":
        """The sizes of a step of `cascade` on so many rows."""
        layout = cascade.chunking
        return cls(
            rows,
            slope_rows,
            equations_per_row,
            cascade.copies,
            layout.shapes,
            layout.itemsize,
            layout.trace_bytes,
            layout.chunk_rows,
        )

    @property
    def equations(self) -> int:
        """N, for one copy."""
        return (self.rows + self.slope_rows) * self.equations_per_row

    @property
    def terms(self) -> int:
        """The rows, each counted once for every term of its J."""
        return self.rows + 2 * self.slope_rows

    @property
    def parameters(self) -> int:
        """P, the number of values in one copy."""
        return sum(n * k for n, k in self.shapes)

    @property
    def blocks(self) -> int:
        """About how many pieces the rows are in."""
        return ceil_div(self.terms, self.block_rows)

    @property
    def pass_bytes(self) -> int:
        """What any step holds: the passes' arrays, their temporaries, and the changes to the values."""
        further_sensitivities = (self.equations_per_row - 1) * sum(n for n, _ in self.shapes)
        per_row = self.row_bytes + further_sensitivities * self.itemsize
        # A slope row has two passes in float64, and then its two terms.
        per_slope_row = per_row * (2 * 8 // self.itemsize + 2)

        (_, first_basis), *later = self.shapes
        walks = self.copies * self.equations_per_row
        widest = max([first_basis, walks * self.shapes[-1][0], *(walks * k for _, k in later)])
        temporaries = 2 * 5 * widest * min(self.terms, self.block_rows)
        changes = self.parameters * (2 * self.copies + min(self.blocks, MOST_PARTIAL_SUMS) + 2)
        return self.rows * per_row + self.slope_rows * per_slope_row + (temporaries + changes) * self.itemsize

    def refusal(self, needed: int, limit: int, cure: str = "") -> MemoryLimitError:
        """The error for a step that doesn't fit."""
        slopes = f" and {self.slope_rows} rows of slopes" if self.slope_rows else ""
        return MemoryLimitError(
            f"A step on {self.rows} rows{slopes}, with {self.copies} copies of {self.parameters} values, needs about "
            f"{needed / 2**20:,.1f} MiB, and memory_limit is {limit / 2**20:,.1f} MiB. "
            f"Lower the batch size or the widths, {cure}or raise memory_limit."
        )
