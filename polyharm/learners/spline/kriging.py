"""A Gaussian process on some rows of a training set, for outputs that share a setting."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...backends import Array
from ...features.scaling import Scaling
from ...splines.process import GaussianProcess
from ...splines.selection import first_setting
from ...splines.tuning import Free, Observations, Setting, tune
from ...terms.term import Term
from ...terms.terms import SplineTerm
from ...uncertainty.process import Posterior
from ..candidate import Candidate, on_top_of
from ..training_set import TrainingSet
from ..unit_columns import UnitColumns
from .trend import fit_trend

# With fewer points than this for each learned number, a setting has partly memorised them.
_POINTS_PER_NUMBER, _MOST_RETUNED_POINTS, _RETUNING_EVALUATIONS = 20, 900, 5
# With more numbers or columns than this for each point, a setting can take noise for a function.
_MOST_NUMBERS_PER_POINT, _MOST_COLUMNS_PER_POINT = 0.6, 0.45
# A trend makes extrapolation better, so it stays unless it raises the held-out error by more than this factor.
_TREND_MARGIN, _NEGLIGIBLE_ERROR = 1.05, 1e-6
# Each doubling of the points gains less than the last did.
_DWINDLING = 0.8
_DOUBLINGS_OF_A_KERNEL = 2
_NEGLIGIBLE_NOISE, _POOR_FIT = 0.3, 0.25
_MEDIAN_OF_A_NORMAL_SIZE, _CHANCE_OF_A_MEDIAN = 0.6745, 1.1
# How many learned numbers the discrete choices count for. Unlike the setting, they aren't made again for each fold.
_CHOICES = 4


def observations(rows: TrainingSet, columns: UnitColumns, chosen: np.ndarray) -> Observations:
    """The `chosen` rows, as a setting is learned from them."""
    backend = rows.backend
    points = columns.apply(backend.take_rows(rows.X, chosen), backend)
    looseness = backend.asarray(1 / rows.weights[None, chosen, None], "float64")
    return Observations(points[None, ...], backend.take_rows(rows.Y, chosen)[None, ...], looseness, backend)


@dataclass(frozen=True, eq=False)
class Kriging:
    """A setting, and the rows that are its process's points.

    Attributes:
        points: Their numbers, in random order but for held-out rows coming last.
            A group is among them whole or not at all, but for wild rows.
        teachers: The rows that the setting was learned from.
        wild: The rows that are kept out of the points: no smooth function comes near them, or their value is unknown.
        is_final: Whether it is more than a quick look, so that its held-out errors must not be flattering.
    """

    rows: TrainingSet
    columns: UnitColumns
    setting: Setting
    points: np.ndarray
    teachers: np.ndarray
    wild: tuple[int, ...] = ()
    is_final: bool = False
    effort: float = 1.0

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without the factorised system

    @cached_property
    def process(self) -> GaussianProcess:
        """The factorised system."""
        data = observations(self.rows, self.columns, self.points)
        return GaussianProcess(data, self.setting, self.rows.groups[self.points])

    @cached_property
    def _processes_of_folds(self) -> list[GaussianProcess]:
        """For each fold, a process whose setting owes little to the fold's rows."""
        rows, geometry = self.rows, self.setting.geometry
        may_have_memorised = self._numbers_per_point * _POINTS_PER_NUMBER >= 1
        may_have_memorised &= not self.setting.kernel.pointed  # the reference's setting has learned no geometry
        if not self.is_final or not may_have_memorised or len(self.points) > _MOST_RETUNED_POINTS:
            return [self.process] * rows.n_folds
        free, processes = Free(sheared=np.asarray(geometry.shear.any(axis=0))), []
        # With a poor fit, or few rows or clusters, much of the setting may be chance, and a start from it keeps that.
        residuals = self.process.left_out_residuals(self.process.data.values[0, ...])
        # The more columns there are for each point, the smaller the residuals that a setting can reach by chance.
        most_error = _POOR_FIT * (1 - self._columns_per_point / _MOST_COLUMNS_PER_POINT)
        is_poor = np.sqrt(np.mean(np.sum(residuals**2, axis=1))) > most_error * rows.spread
        starts_afresh = is_poor or self._can_fit_anything or 2 * self._n_independent < len(self.points)
        for fold in range(rows.n_folds):
            data = observations(rows, self.columns, self.teachers[rows.folds[self.teachers] != fold])
            if starts_afresh:
                setting = first_setting(data, self.columns.plain_geometry, self.effort, self.setting.kernel)
            else:
                setting = tune(data, self.setting, free, _RETUNING_EVALUATIONS)
            processes.append(GaussianProcess(self.process.data, setting, rows.groups[self.points]))
        return processes

    @cached_property
    def _n_independent(self) -> int:
        return len(np.unique(self.rows.clusters[self.points]))

    @property
    def _numbers_per_point(self) -> float:
        """How freely the setting was bent to the points. Picking a few columns out of many counts too."""
        relevant = self.setting.geometry.relevant
        return (self.setting.n_numbers - relevant.sum() * np.log(relevant.mean())) / self._n_independent

    @property
    def _can_fit_anything(self) -> bool:
        return self._numbers_per_point > _MOST_NUMBERS_PER_POINT or self._columns_per_point > _MOST_COLUMNS_PER_POINT

    @property
    def _columns_per_point(self) -> float:
        return len(self.columns.live) / self._n_independent

    @property
    def has_all_rows(self) -> bool:
        """Whether every row that could be a point is one."""
        return len(self.points) + len(self.wild) == self.rows.n_learnable

    @cached_property
    def _point_of_row(self) -> np.ndarray:
        """(k,): each row's place among the points, or −1."""
        places = np.full(len(self.rows.folds), -1)
        places[self.points] = np.arange(len(self.points))
        return places

    @cached_property
    def _scaling(self) -> Scaling:
        return self.columns.scaling(self.setting.geometry, self.setting.geometry.matrix)

    def term_of(self, values: Array) -> SplineTerm:
        """The spline of some values at the points."""
        return SplineTerm(self._scaling, self.process.spline(values))

    def _queries(self, chosen: np.ndarray) -> Array:
        return self.columns.apply(self.rows.backend.take_rows(self.rows.X, chosen), self.rows.backend)

    def _held_out(self, process: GaussianProcess, values: Array, chosen: np.ndarray) -> np.ndarray:
        """What the spline of `values` predicts at the `chosen` rows, without them and their groups."""
        places, predictions = self._point_of_row[chosen], np.empty((len(chosen), values.shape[1]))
        is_point = places >= 0
        if is_point.any():
            left_out = self.rows.backend.to_host(values) - process.left_out_residuals(values)
            predictions[is_point] = left_out[places[is_point]]
        if not is_point.all():
            predictions[~is_point] = process.predict(values, self._queries(chosen[~is_point]))
        return predictions

    def of_residuals(self, base: Array, versions: Sequence[Array]) -> Candidate:
        """The spline of what a model leaves, given its values at the points, and those of each fold's version."""
        targets = self.process.data.values[0, ...]
        return self._candidate_of(targets - base, self._of_folds([targets - version for version in versions]))

    def _of_folds(self, values_of_folds: Sequence[Array]) -> np.ndarray:
        """The held-out predictions (v, any), for each fold's own values at the points."""
        rows = self.rows
        predictions = np.zeros((len(rows.folds), values_of_folds[0].shape[1]))
        for fold, values in enumerate(values_of_folds):
            held = np.flatnonzero(rows.folds == fold)
            predictions[held] = self._held_out(self._processes_of_folds[fold], values, held)
        return predictions[rows.held]

    def _candidate_of(self, values: Array, held_out: np.ndarray) -> Candidate:
        settings = {"kernel": self.setting.kernel.name, "smoothing": self.setting.smoothing}
        optimism = self.columns.optimism + (self._numbers_per_point if self._can_fit_anything else 0.0)
        return Candidate("spline", (self.term_of(values),), held_out, settings=settings, optimism=optimism)

    @cached_property
    def candidate(self) -> Candidate:
        """The spline, on a linear trend unless that clearly does harm."""
        rows, trend, targets = self.rows, self._trend(), self.process.data.values[0, ...]
        left, *left_by_folds = (targets - rows.values_of(one, self.points) for one in (trend.terms, *trend.versions))
        # The kernels at the held-out rows cost most, and serve both splines.
        both = self._of_folds([rows.backend.xp.concat([targets, values], axis=1) for values in left_by_folds])
        of_targets, of_left = np.hsplit(both, 2)
        plain, on_trend = self._candidate_of(targets, of_targets), on_top_of(trend, self._candidate_of(left, of_left))
        most_error = max(_TREND_MARGIN * self._error_of(plain), _NEGLIGIBLE_ERROR)
        return on_trend if self._error_of(on_trend) <= most_error else plain

    def _trend(self) -> Candidate:
        rows = self.rows

        def fitted_to(chosen: np.ndarray, setting: Setting) -> tuple[Term, ...]:
            return (fit_trend(rows, self.columns, setting.geometry.relevant, chosen),)

        versions, predictions = [], np.zeros((len(rows.folds), rows.n_outputs))
        for fold, process in enumerate(self._processes_of_folds):  # whose choice of columns owes nothing to the fold
            held = np.flatnonzero(rows.folds == fold)
            versions.append(fitted_to(self.points[rows.folds[self.points] != fold], process.setting))
            predictions[held] = rows.backend.to_host(rows.values_of(versions[-1], held))
        return Candidate("trend", fitted_to(self.points, self.setting), predictions[rows.held], versions)

    def _error_of(self, candidate: Candidate) -> float:
        rows = self.rows
        targets = rows.backend.to_host(rows.backend.take_rows(rows.Y, rows.held))
        squares = np.sum((candidate.held_out - targets) ** 2, axis=1) * ~np.isin(rows.held, self.wild)
        return float(np.average(squares, weights=rows.weights[rows.held])) ** 0.5 / rows.spread

    @cached_property
    def error(self) -> float:
        """The candidate's held-out error, over the targets' spread."""
        return self._error_of(self.candidate)

    @cached_property
    def noise(self) -> float:
        """The likeliest noise, over the targets' spread."""
        if self._can_fit_anything:
            return self.error
        if self.has_all_rows:
            return self._noise_at_points
        # A sample that fits poorly can't tell noise from detail.
        return max(self._noise_at_points, self.error * min(2 * self.error, 1.0))

    @cached_property
    def _noise_at_points(self) -> float:
        likeliest = (self.rows.n_outputs * self.process.amplitude * self.setting.smoothing) ** 0.5
        # Under a very flat kernel, the little smoothing that float64 needs is enough to pass noise by.
        return max(likeliest, self.process.misfit) / self.rows.spread

    @cached_property
    def floor(self) -> float:
        """The noise, if that is all that the rows leave unexplained. A step that passes for noise shows in few rows."""
        if self._can_fit_anything or not self.has_all_rows:
            return 0.0
        residuals = self.process.left_out_residuals(self.process.data.values[0, ...])
        usual = np.linalg.norm(np.median(np.abs(residuals), axis=0)) / _MEDIAN_OF_A_NORMAL_SIZE
        return min(self.noise, _CHANCE_OF_A_MEDIAN * float(usual) / self.rows.spread)

    @property
    def is_exact(self) -> bool:
        """Whether the targets show no noise. A smoothing far below the error only steadies the system."""
        return self.noise <= _NEGLIGIBLE_NOISE * self.error

    def reach_of(self, n_points: int) -> float:
        """The share of `error` that more points would leave, going by what the second half of these gained."""
        if n_points <= len(self.points):
            return 1.0
        return self._share_left_by_doubling ** (_DWINDLING * np.log2(n_points / len(self.points)))

    @property
    def reach_of_kernels(self) -> float:
        """The share of `error` that the best kernel might leave. Without noise it gains like many more points."""
        if self._noise_at_points > _NEGLIGIBLE_NOISE * self.error:
            return 1.0
        return self._share_left_by_doubling**_DOUBLINGS_OF_A_KERNEL

    @cached_property
    def _share_left_by_doubling(self) -> float:
        half = replace(self, points=self.points[: (len(self.points) + 1) // 2], is_final=False)
        return min(1.0, (self.error + 1e-300) / (half.error + 1e-300))

    def posterior(self) -> Posterior:
        """The spline's variance, as the source of a deviation."""
        term, held = self.candidate.terms[-1], self.rows.held
        noise = 0.0 if self.is_exact else self.setting.smoothing
        assert isinstance(term, SplineTerm)
        places, variances = self._point_of_row[held], np.full(len(held), np.nan)
        is_point = places >= 0
        if is_point.any():
            variances[is_point] = self.process.left_out_variances[places[is_point]]
        # The kernel, the shear and the blend were chosen with the held-out rows' help, which flatters their errors.
        # So does a start from all rows' setting, where there are enough columns to have picked some by chance.
        optimism = 1 + _CHOICES / self.rows.n_whole_clusters + self._columns_per_point**2
        return Posterior(term, variances, noise, self.process.amplitude, min(optimism, 2.0))
