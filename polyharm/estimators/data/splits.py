"""Which rows are held out for validation."""

import numpy as np

from ...backends import home_of
from ...backends.placement import on_host
from ...training.clustering import sample_rows
from .dataset import Dataset

_MOST_CANDIDATES = 40_000


def hold_out(data: Dataset, n_held: int, generator: np.random.Generator) -> tuple[Dataset, Dataset | None]:
    """The training rows, and about `n_held` others, or None if any process has none to spare."""
    held = _spread_over_targets(data, n_held, generator)
    if not all(data.processes.counts(bool(held.any()))):
        return data, None
    return data.subset(~held), data.subset(held)


def _spread_over_targets(data: Dataset, n_held: int, generator: np.random.Generator) -> np.ndarray:
    """A mask of rows that are evenly spaced in the order of the targets. Every class keeps a row out of it."""
    held = np.zeros(len(data), dtype=bool)
    if not n_held:
        return held
    candidates = generator.permutation(sample_rows(len(data), _MOST_CANDIDATES, generator))
    keys = data.subset(candidates).take(data.y)
    home, has_classes = home_of(keys), keys.ndim == 1
    if not has_classes:
        keys = home.asarray(keys[:, 0], "float64")
    order = home.xp.argsort(keys, stable=True)
    picks = ((np.arange(n_held) + generator.random()) * len(candidates) / n_held).astype(np.int64)
    if has_classes:
        ordered = home.xp.take(keys, order)
        follows_its_class = np.r_[False, on_host(ordered[1:] == ordered[:-1])]
        picks = picks[follows_its_class[picks]]
    held[candidates[on_host(order)[picks]]] = True
    return held
