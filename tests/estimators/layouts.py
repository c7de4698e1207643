"""Where a task's rows lie, in about the box from −1 to 1.

A table's new rows are like its old ones. Those of a design or a survey fall anywhere between them.
"""

from typing import NamedTuple

import numpy as np


class Design(NamedTuple):
    """Rows to fit and new rows.

    Attributes:
        groups: For each row to fit, the label that a careful user would give it.
        copies: How many rows in a run are one reading.
    """

    rows: np.ndarray
    new_rows: np.ndarray
    groups: np.ndarray
    copies: int = 1


def _table(points, n_rows):
    return Design(points[:n_rows], points[n_rows:], np.arange(n_rows) // 3)


def _anywhere(rng, n_rows, n_columns):
    return rng.uniform(-1, 1, (n_rows, n_columns))


def uniform(rng, n_rows, n_new, n_columns):
    return _table(_anywhere(rng, n_rows + n_new, n_columns), n_rows)


def normal(rng, n_rows, n_new, n_columns):
    return _table(rng.normal(0, 0.5, (n_rows + n_new, n_columns)), n_rows)


def clusters(rng, n_rows, n_new, n_columns):
    centres = _anywhere(rng, 15, n_columns)[np.arange(n_rows + n_new) % 15]
    return _table(centres + rng.normal(0, 0.03, centres.shape), n_rows)


def rounded(rng, n_rows, n_new, n_columns):
    """Each column takes nine values, so in few columns the rows repeat."""
    return _table(np.round(4 * _anywhere(rng, n_rows + n_new, n_columns)) / 4, n_rows)


def grid(rng, n_rows, n_new, n_columns):
    """A full factorial design of at most `n_rows` runs."""
    values = np.linspace(-1, 1, int(n_rows ** (1 / n_columns) + 1e-9))
    rows = np.stack(np.meshgrid(*[values] * n_columns), axis=-1).reshape(-1, n_columns)
    return Design(rows, _anywhere(rng, n_new, n_columns), np.arange(len(rows)))


def _tracks(n_rows):
    """For each row, its track, and its place along it from 0 to 1."""
    n_tracks = max(12, int(n_rows**0.5))
    length = -(-n_rows // n_tracks)
    tracks, steps = np.divmod(np.arange(n_rows), length)
    return tracks, steps / (length - 1)


def crossed(rng, n_rows, n_new, n_columns):
    """A few settings of the other columns, each swept along the first."""
    tracks, along = _tracks(n_rows)
    rows = _anywhere(rng, tracks.max() + 1, n_columns)[tracks]
    rows[:, 0] = 2 * along - 1
    return Design(rows, _anywhere(rng, n_new, n_columns), tracks)


def lines(rng, n_rows, n_new, n_columns):
    """Straight tracks across the box, read at short intervals. New rows lie on other such tracks."""
    tracks, along = _tracks(n_rows)
    all_tracks = np.concat([tracks, tracks.max() + 1 + np.arange(n_new)])
    starts, ends = rng.uniform(-1, 1, (2, all_tracks.max() + 1, n_columns))[:, all_tracks]
    points = starts + np.concat([along, rng.random(n_new)])[:, None] * (ends - starts)
    return Design(points[:n_rows], points[n_rows:], tracks)


def twins(rng, n_rows, n_new, n_columns):
    """Each reading is listed three times, at coordinates that differ in their last digits."""
    stations = np.arange(n_rows) // 3
    rows = _anywhere(rng, n_rows, n_columns)[stations] + rng.normal(0, 1e-7, (n_rows, n_columns))
    return Design(rows, _anywhere(rng, n_new, n_columns), stations, copies=3)


LAYOUTS = {layout.__name__: layout for layout in (uniform, normal, clusters, rounded, grid, crossed, lines, twins)}
