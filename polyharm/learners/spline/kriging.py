"""The candidates for one group of outputs that share a spline's setting."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...backends import Array, cached_property
from ...features.scaling import Scaling
from ...splines import KERNELS
from ...splines.kernels import RadialKernel
from ...splines.selection import choose_setting
from ...splines.tuning import Free, Setting, tune
from ...terms.term import Term
from ...terms.terms import SplineTerm
from ...uncertainty.process import Posterior
from ..candidate import Candidate
from ...estimators.fitting.surrogate.gaps import clearly_better_between_levels, is_grid, level_between_levels
from ...estimators.fitting.surrogate.kriging import Kriging, observations
from ..training_set import Runs
from .trend import fit_trend
from ..unit_columns import UnitColumns

# Near 0 Matérn's kernels are r⁵, r⁷ and r³, and their tails are penalised. The Gaussian is their limit.
_KERNELS = [KERNELS[name] for name in ("matern52", "matern72", "gaussian", "matern32")]
_MATERN_KERNELS = [kernel for kernel in _KERNELS if kernel.name != "gaussian"]
# With fewer points than this for each learned number, a setting has partly memorised them.
_POINTS_PER_NUMBER, _MOST_RETUNED_POINTS, _RETUNING_EVALUATIONS = 20, 900, 15
# A trend makes extrapolation better, so it stays unless it raises the held-out error by more than this factor.
_TREND_MARGIN = 1.05
_NEGLIGIBLE_NOISE, _POOR_FIT = 0.3, 0.25
# What the discrete choices count for, beside the learned numbers.
_CHOICES = 4
_PROBE_POINTS = 350


@dataclass(frozen=True)
class Base:
    """What a spline is put on top of.

    Attributes:
        terms: Their sum is the base.
        of_fold: The terms of a version that has not seen a fold's rows.
    """

    terms: list[Term]
    of_fold: Callable[[int], list[Term]]


_NOTHING = Base([], lambda fold: [])


@dataclass(frozen=True, eq=False)
class Study:
    """Some runs, and the spline's setting that suits them.

    Attributes:
        n_points: The number of leading runs that are the spline's points.
        is_probe: Whether it is a quick look, whose held-out errors may be a little flattering.
    """

    runs: Runs
    columns: UnitColumns
    setting: Setting
    n_points: int
    is_probe: bool

    @classmethod
    def of(cls, runs: Runs, columns: UnitColumns, most_points: int, effort: float, *, probes: bool) -> "Study":
        """Learn the setting. A study that only `probes` the data tries fewer kernels, on fewer points."""
        n_points = _count_points(runs, most_points)
        data = observations(runs, columns.apply(runs.X, runs.backend), np.arange(n_points))
        if probes:
            data = data.first(round(_PROBE_POINTS * min(effort, 1) ** (1 / 3)))

        def study_of(kernels: list[RadialKernel]) -> "Study":
            setting = choose_setting(data, kernels, columns.plain_geometry, shears=not probes, effort=effort)
            return cls(runs, columns, setting, n_points, probes)

        study = study_of(_KERNELS[:1] if probes else _KERNELS)
        if study.setting.kernel in _MATERN_KERNELS or not study._is_on_grid:
            return study
        # The Gaussian is a product over the columns. On a grid that wins it the likelihood, even if it swings wildly.
        tamer = study_of(_MATERN_KERNELS)
        return study if clearly_better_between_levels(study.kriging, tamer.kriging, study._host_points) else tamer

    def on(self, runs: Runs) -> "Study":
        """The same setting, for the same rows in other folds."""
        most = runs.n_learnable if self.n_points == self.runs.n_learnable else self.n_points
        return replace(self, runs=runs, n_points=_count_points(runs, most))

    @property
    def is_exact(self) -> bool:
        """Whether the targets show no noise. A smoothing far below the error only steadies the system."""
        return self.noise <= _NEGLIGIBLE_NOISE * self.error

    @cached_property
    def _unit_points(self) -> Array:
        return self.columns.apply(self.runs.X, self.runs.backend)

    @property
    def _host_points(self) -> np.ndarray:
        return self.runs.backend.to_host(self._unit_points[: self.n_points, :])

    @property
    def _is_on_grid(self) -> bool:
        return is_grid(self._host_points)

    @cached_property
    def kriging(self) -> Kriging:
        """The spline's system."""
        return Kriging(self.runs, self._unit_points, self.setting, self.n_points)

    @cached_property
    def _krigings_of_folds(self) -> list[Kriging]:
        """For each fold, a system whose setting owes little to the fold's rows."""
        runs, geometry = self.runs, self.setting.geometry
        if self.is_probe or self.n_points > min(_POINTS_PER_NUMBER * self.setting.n_numbers, _MOST_RETUNED_POINTS):
            return [self.kriging] * runs.n_folds
        free, krigings = Free(sheared=np.asarray(geometry.shear.any(axis=0))), []
        # Where the fit is poor, much of the setting may be chance, which a start from it would keep.
        residuals = self.kriging.held_out(runs.Y, runs.held) - self._held_targets
        starts_afresh = np.sqrt(np.mean(np.sum(residuals**2, axis=1))) > _POOR_FIT * self.spread
        for fold in range(runs.n_folds):
            data = observations(runs, self._unit_points, runs.training(fold)[: self.n_points])
            if starts_afresh:
                setting = choose_setting(data, [self.setting.kernel], self.columns.plain_geometry)
            else:
                setting = tune(data, self.setting, free, _RETUNING_EVALUATIONS)
            krigings.append(Kriging(runs, self._unit_points, setting, self.n_points))
        return krigings

    def values_of(self, terms: list[Term]) -> Array:
        """The sum (k, m) of some terms at every run."""
        total = self.runs.backend.xp.zeros_like(self.runs.Y)
        for term in terms:
            total = total + term.outputs(self.runs.X, "float64")
        return total

    def _held_out(self, base: Base, *, with_spline: bool) -> np.ndarray:
        runs, backend = self.runs, self.runs.backend
        predictions = np.zeros((len(runs.folds), runs.n_outputs))
        for fold in range(runs.n_folds):
            rows, values = runs.validation(fold), self.values_of(base.of_fold(fold))
            predictions[rows] = backend.to_host(backend.take_rows(values, rows))
            if with_spline:
                predictions[rows] += self._krigings_of_folds[fold].held_out(runs.Y - values, rows)
        return predictions[runs.held]

    def alone(self, base: Base, name: str) -> Candidate:
        """The base as it is."""
        return Candidate(tuple(base.terms), self._held_out(base, with_spline=False), name=name)

    def with_spline(self, base: Base, name: str) -> Candidate:
        """The base, and a spline of what it leaves."""
        spline = self.spline_of(self.runs.Y - self.values_of(base.terms))
        settings = {"kernel": self.setting.kernel.name, "smoothing": self.setting.smoothing}
        return Candidate((*base.terms, spline), self._held_out(base, with_spline=True), settings, name=name)

    def spline_of(self, values: Array) -> SplineTerm:
        """The spline of values (k, m)."""
        return self.kriging.term(self._spline_scaling, values)

    @cached_property
    def _spline_scaling(self) -> Scaling:
        return self.columns.scaling(self.setting.geometry, self.setting.geometry.matrix)

    @cached_property
    def spline(self) -> Candidate:
        """The spline, on a linear trend unless that clearly does harm."""
        runs, relevant = self.runs, self.setting.geometry.relevant

        def trend_of(fold: int | None) -> list[Term]:
            return [fit_trend(runs, self.columns, relevant, runs.training(fold))]

        plain, on_trend = (self.with_spline(base, "spline") for base in (_NOTHING, Base(trend_of(None), trend_of)))
        return on_trend if self.loss(on_trend) <= _TREND_MARGIN**2 * self.loss(plain) else plain

    @cached_property
    def _held_targets(self) -> np.ndarray:
        return self.runs.backend.to_host(self.runs.backend.take_rows(self.runs.Y, self.runs.held))

    def loss(self, candidate: Candidate) -> float:
        """The mean held-out squared error of a row."""
        squares = np.sum((candidate.held_out - self._held_targets) ** 2, axis=1)
        return float(np.average(squares, weights=self.runs.weights[self.runs.held]))

    @cached_property
    def spread(self) -> float:
        """The root of the targets' variances' sum."""
        xp = self.runs.backend.xp
        return float(xp.sum(xp.var(self.runs.Y, axis=0))) ** 0.5 or 1.0

    @cached_property
    def error(self) -> float:
        """The spline's held-out error, over the targets' spread. A probe leaves out its own points, which is quick."""
        if not self.is_probe:
            return self.loss(self.spline) ** 0.5 / self.spread
        runs, own = self.runs, np.arange(self.n_points)
        errors = self.kriging.held_out(runs.Y, own) - runs.backend.to_host(runs.Y[: self.n_points, :])
        return float(np.average(np.sum(errors**2, axis=1), weights=runs.weights[own])) ** 0.5 / self.spread

    def error_after(self, n_outputs: int) -> float:
        """The part of `error` that is in the outputs after the first so many."""
        errors = (self.spline.held_out - self._held_targets)[:, n_outputs:]
        return float(np.sqrt(np.sum(errors**2) / len(errors))) / self.spread

    @property
    def noise(self) -> float:
        """The likeliest noise, over the targets' spread."""
        return (self.runs.n_outputs * self.kriging.amplitude * self.setting.smoothing) ** 0.5 / self.spread

    @cached_property
    def posterior(self) -> Posterior:
        """The spline's variance, as the source of a deviation."""
        term = self.spline.terms[-1]
        assert isinstance(term, SplineTerm)
        variances, noise = self.kriging.held_out_variances(self.runs.held), self.setting.smoothing
        least_level = 0.0
        if self.is_exact:
            variances, noise = variances + noise, 0.0
            if self._is_on_grid:
                least_level = level_between_levels(self.kriging, self._host_points)
        # The kernel, the shear and the blend were chosen with the held-out rows' help, which flatters their errors.
        optimism = 1 + (self.setting.n_numbers + _CHOICES) / self.n_points
        return Posterior(term, variances, noise, self.kriging.amplitude, min(optimism, 2.0), least_level)


def _count_points(runs: Runs, most: int) -> int:
    """All learnable runs if they are few enough. Otherwise only runs whose groups are never held out."""
    if runs.n_learnable <= most:
        return runs.n_learnable
    never_held = int(np.sum(runs.folds[: runs.n_learnable] < 0))
    return min(most, never_held) if never_held > most // 2 else most
