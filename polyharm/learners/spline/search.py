"""Finds a kriging's setting in two stages, and guards against the two ways in which a likelihood misleads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...data.hashes import scrambled
from ...splines.selection import ROUGH_KERNEL, best_setting, first_setting
from ...splines.soundness import Reference, wild_points
from ...splines.tuning import Observations, Setting
from ..training_set import TrainingSet
from ..unit_columns import UnitColumns
from .kriging import Kriging, observations

# Rows are wild if the others are predicted this many times better without them. A real peak gains less.
_GAIN_WITHOUT_WILD_ROWS = 4.0
# With more columns than this, a spline that weighs them all alike is no reference for one that has found which matter.
_MOST_COLUMNS_PER_POINT = 0.2


@dataclass(frozen=True, eq=False)
class Search:
    """The search for one part's setting.

    Attributes:
        thins: Whether the setting is learned from one row of each cluster, to suit the places between them.
    """

    rows: TrainingSet
    columns: UnitColumns
    effort: float
    thins: bool = False

    def first(self, most_points: int) -> Kriging:
        """A quick look, with one kernel."""
        filled = np.flatnonzero(~self.rows.known[: self.rows.n_learnable].all(axis=1))
        return self._without_wild_rows(self._first_setting, most_points, tuple(filled.tolist()), is_final=False)

    def refined(self, first: Kriging, most_points: int) -> Kriging:
        """The whole search, from the quick look's setting."""
        learn = partial(self._best_setting, start=first.setting)
        return self._without_wild_rows(learn, most_points, first.wild, is_final=True)

    def _first_setting(self, data: Observations) -> Setting:
        return first_setting(data, self.columns.plain_geometry, self.effort)

    def _best_setting(self, data: Observations, start: Setting) -> Setting:
        """The likeliest setting, unless it swings between the rows, as it can on a grid. Then a tamer one."""
        setting = best_setting(data, start, self.effort)
        if len(self.columns.live) > _MOST_COLUMNS_PER_POINT * data.size:
            return setting
        reference, plain = Reference(data, self.columns.discrete[self.columns.live]), self.columns.plain_geometry
        if reference.agrees_with(setting):
            return setting
        rough = first_setting(data, plain, self.effort, ROUGH_KERNEL)
        setting = best_setting(data, rough, self.effort, keeps_kernel=True)
        return setting if reference.agrees_with(setting) else reference.setting

    def _without_wild_rows(
        self, learn: Callable[[Observations], Setting], most_points: int, known: tuple[int, ...], is_final: bool
    ) -> Kriging:
        kriging = self._kriging(learn, most_points, known, is_final)
        suspects = kriging.points[wild_points(kriging.process)]
        if not len(suspects):
            return kriging
        cleaned = self._kriging(learn, most_points, (*known, *suspects.tolist()), is_final)
        is_other = ~np.isin(kriging.points, suspects)
        gain = _left_out_size(kriging, is_other) / _left_out_size(cleaned, slice(None))
        return cleaned if gain > _GAIN_WITHOUT_WILD_ROWS else kriging

    def _kriging(
        self, learn: Callable[[Observations], Setting], most_points: int, wild: tuple[int, ...], is_final: bool
    ) -> Kriging:
        points = np.setdiff1d(_leading_groups(self.rows, most_points, wild), wild)
        # The setting is learned from the leading points, so those that are never held out go first.
        points = points[np.lexsort([scrambled(points), self.rows.folds[points] >= 0])]
        sample = points
        if self.thins:
            sample = np.setdiff1d(np.unique(self.rows.clusters[: self.rows.n_learnable], return_index=True)[1], wild)
            sample = sample[np.argsort(scrambled(sample))][:most_points]
        teachers = self.rows.teachers(sample)
        setting = learn(observations(self.rows, self.columns, teachers))
        return Kriging(self.rows, self.columns, setting, points, teachers, wild, is_final, self.effort)


def _leading_groups(rows: TrainingSet, most: int, skipped: tuple[int, ...]) -> np.ndarray:
    """Leading rows: at most so many besides those `skipped`. A held-out group that would be cut in two is left out."""
    most += int(np.sum(np.sort(skipped) - np.arange(len(skipped)) < most))
    leading = np.arange(min(most, rows.n_learnable))
    if most >= rows.n_learnable or rows.folds[most] < 0:
        return leading
    whole = leading[rows.groups[leading] != rows.groups[most]]
    return whole if len(whole) else leading


def _left_out_size(kriging: Kriging, chosen: Any) -> float:
    process = kriging.process
    return float(np.linalg.norm(process.left_out_residuals(process.data.values[0, ...])[chosen])) + 1e-300
