"""Where a tree may split, and sums over the rows that pass each such cut."""

from dataclasses import dataclass

import numpy as np

from ...backends import Array, Backend

_MOST_LEVELS, _FEWEST_LEVELS, _MOST_CUTS = 128, 4, 2048
# Values are told apart to this many decimals, in a scaled column's units.
_DECIMALS = 4
# The argument of a gate's tanh changes by this much from one level to the next. Exact values need a sharp gate.
_SOFT, _SHARP = 2.0, 8.0


@dataclass(frozen=True, eq=False)
class Cuts:
    """c cuts, on the host. A row passes one if it lies on the side away from the column's median.

    So few rows pass most cuts, and sums over them are quick. The cuts on one side of a median form a run, from the
    outermost inwards. A row that passes one passes the rest of its run too.

    Attributes:
        columns: (c,), in rising order.
        centres: (c,).
        slopes: (c,): a row passes where slope (x − centre) > 0.
    """

    columns: np.ndarray
    centres: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, quantiles: np.ndarray) -> "Cuts":
        """Cuts between the levels of scaled columns, from their sorted `quantiles` (m, n)."""
        quantiles = quantiles.round(_DECIMALS)
        counts = np.count_nonzero(np.diff(quantiles, axis=0), axis=0)
        most_levels = _MOST_LEVELS
        while most_levels > _FEWEST_LEVELS and np.minimum(counts, most_levels).sum() > _MOST_CUTS:
            most_levels = most_levels * 3 // 4
        centres, slopes = zip(*(_cuts_along(column, most_levels) for column in quantiles.T), strict=True)
        columns = np.repeat(np.arange(len(centres)), [len(own) for own in centres])
        return cls(columns, np.concat(centres), np.concat(slopes))

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def run_starts(self) -> np.ndarray:
        """(c,): the first cut of each one's run."""
        runs = 2 * self.columns + (self.slopes > 0)
        return np.searchsorted(runs, runs)


def _cuts_along(values: np.ndarray, most_levels: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres and slopes for one sorted column: first the run below its median, and then the run above."""
    levels, counts = np.unique(values, return_counts=True)
    is_exact = np.ones(len(levels), dtype=bool)
    if len(levels) > most_levels:
        # Counting at most a bin's worth of each value leaves the other bins to the rarer values.
        counted = np.minimum(counts, len(values) / most_levels)
        bin_size = counted.sum() / most_levels
        is_kept = np.diff(np.cumsum(counted) // bin_size, prepend=-1) > 0
        levels, is_exact = levels[is_kept], counts[is_kept] > len(values) / most_levels
    centres = (levels[1:] + levels[:-1]) / 2
    slopes = np.where(is_exact[1:] | is_exact[:-1], _SHARP, _SOFT) / np.diff(levels)
    is_low = centres < values[len(values) // 2]
    return np.r_[centres[is_low], centres[~is_low][::-1]], np.r_[-slopes[is_low], slopes[~is_low][::-1]]


class CutRows:
    """Scaled rows (r, n) on a backend, each listed under the outermost cut that it passes in each column."""

    def __init__(self, rows: Array, cuts: Cuts, backend: Backend) -> None:
        xp, (n_rows, n_columns) = backend.xp, rows.shape
        self.cuts, self.backend, self.n_rows = cuts, backend, n_rows
        self._values = xp.reshape(rows, (-1,))
        self._row_starts = xp.arange(n_rows, dtype=xp.int64, device=backend.device) * n_columns
        self._run_starts = backend.asarray(cuts.run_starts, "int64")
        # Sorting brings a row's cuts to its front, so a table of indicators becomes narrow.
        outermost = xp.sort(_outermost_cuts(rows, cuts, backend), axis=1, stable=False)
        self._width = max(1, int(xp.count_nonzero(xp.min(outermost, axis=0) < len(cuts))))
        self._outermost = xp.astype(outermost[:, : self._width], xp.int64)

    def are_above(self, columns: Array, centres: Array) -> Array:
        """(r,): whether each row's value, in its own one of the `columns` (r,), is above its centre."""
        return self.backend.xp.take(self._values, self._row_starts + columns) > centres

    def sums(self, values: Array, groups: Array, n_groups: int) -> Array:
        """Sums (m, groups, c + 1) of `values` (m, r) over a group's rows that pass each cut, and last over all of them.

        A row whose entry in `groups` (r,) is negative is left out.
        """
        xp, size = self.backend.xp, len(self.cuts) + 1
        (rows,) = xp.nonzero(groups >= 0)
        bins = xp.take(self._outermost, rows, axis=0)
        bins += (xp.take(groups, rows) * size)[:, None]
        by_bin = self.backend.sums_by_bin(xp.take(values, rows, axis=1), bins, n_groups * size)
        running = xp.cumulative_sum(xp.reshape(by_bin, (-1, n_groups, size)), axis=2, include_initial=True)
        passing = running[..., 1:-1] - xp.take(running, self._run_starts, axis=2)
        return xp.concat([passing, running[..., -1:] / self._width], axis=2)


def _outermost_cuts(rows: Array, cuts: Cuts, backend: Backend) -> Array:
    """(r, the columns that have cuts), with c where a row passes none."""
    xp = backend.xp
    rising = np.lexsort((cuts.centres, cuts.columns))
    columns, starts = np.unique(cuts.columns, return_index=True)
    bounds = np.r_[starts, len(cuts)].tolist()
    # Between a column's k cuts lie k + 1 bins, and the one that holds the median passes none.
    median_bins = starts + np.add.reduceat(cuts.slopes < 0, starts, dtype=np.int64)
    cut_of_bin = backend.asarray(np.insert(rising, median_bins, len(cuts)), "int32")
    centres = backend.asarray(cuts.centres[rising], "float32")
    found = []
    for position, column in enumerate(columns.tolist()):
        start, stop = bounds[position : position + 2]
        bins = xp.searchsorted(centres[start:stop], backend.asarray(rows[:, column], "float32", copy=True))
        found.append(xp.take(cut_of_bin[start + position : stop + position + 1], bins))
    return xp.stack(found, axis=1)
