"""The surrogate's candidates for all of a task's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....data.splits import Folds
from ....splines.grids import MOST_COLUMNS
from ....uncertainty.process import Posterior
from ..candidate import Candidate
from ..task import Task
from .agreement import warn_of_disagreements
from .converged import MOST_SHARED_OUTPUTS, converged_candidates
from .gaps import has_gaps
from .neighbours import with_neighbours
from .patched import patched_spline
from .runs import Runs
from .study import Study
from .unit_columns import UnitColumns

# Up to this many outputs each get a setting and cascades of their own, unless they are components of one curve.
_MOST_SEPARATE_OUTPUTS = 12
# Below this held-out error, in the targets' spreads, cascades have nothing to gain.
_SETTLED = 6e-5
# The rows that are held whole, besides the held-out ones: for cascades, and for patches.
_MOST_RUNS, _MOST_PATCHED_RUNS = 40_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Surrogate:
    """One study of all outputs, or one of each.

    Attributes:
        task: With the effort that each study may have.
        enhanced: For each study, the one whose spline is used: with gradients, it may have learned from them too.
    """

    task: Task
    folds: Folds
    studies: list[Study]
    enhanced: list[Study]

    @classmethod
    def of(cls, task: Task, folds: Folds, most_points: int, *, probes: bool = False) -> "Surrogate":
        """Learn the splines' settings. One that only `probes` the data is quicker about it."""
        runs = _runs(task, folds, round(_MOST_RUNS * task.config.effort**0.5))
        columns, parts = UnitColumns.of(runs, task.data.extremes(), task.data.ranges()), _parts(task, runs)
        # Several outputs share the work, though each still gets more than its part.
        task = task.with_config(effort=task.config.effort / len(parts) ** 0.5)
        studies = [Study.of(part, columns, most_points, task.config.effort, probes=probes) for part in parts]
        if probes or task.gradients is None:
            return cls(task, folds, studies, studies)
        warn_of_disagreements(studies, task.columns.names)
        return cls(task, folds, studies, [_enhanced(study, most_points, task.config.effort) for study in studies])

    def on(self, folds: Folds) -> "Surrogate":
        """The same settings, for the same rows in other folds, and without gradients."""
        parts = _parts(self.task, _runs(self.task, folds, _MOST_RUNS))
        studies = [study.on(part) for study, part in zip(self.studies, parts, strict=True)]
        return replace(self, folds=folds, studies=studies, enhanced=studies)

    @property
    def n_columns(self) -> int:
        """The number of columns that vary."""
        return len(self.studies[0].columns.live)

    @property
    def is_exact(self) -> bool:
        """Whether no output shows noise."""
        return all(study.is_exact for study in self.enhanced)

    @property
    def error(self) -> float:
        """The spline's held-out error over the targets' spread, for the worst output."""
        return max(study.error for study in self.enhanced)

    @property
    def least_noise(self) -> float:
        """The noise over the targets' spread, for the cleanest output."""
        return min(study.noise for study in self.enhanced)

    @property
    def most_noise(self) -> float:
        """Likewise for the noisiest."""
        return max(study.noise for study in self.enhanced)

    @property
    def has_gaps(self) -> bool:
        """Whether the rows are scattered measurements with gaps between them, which a user will ask about."""
        return self.n_columns <= MOST_COLUMNS and any(has_gaps(study.runs, study.posterior) for study in self.studies)

    def spline(self) -> Candidate:
        """The exact splines alone."""
        return _joined([study.spline for study in self.enhanced])

    def posteriors(self) -> list[Posterior]:
        """Each exact spline as a source of a deviation."""
        return [study.posterior for study in self.enhanced]

    def patches(self) -> tuple[Candidate, list[Posterior]]:
        """Splines of all the rows, and each as a source of a deviation."""
        parts = _parts(self.task, _runs(self.task, self.folds, _MOST_PATCHED_RUNS))
        candidates, posteriors = zip(*map(patched_spline, self.studies, parts), strict=True)
        return _joined(candidates), list(posteriors)

    def cascades(self, error_so_far: float) -> list[Candidate]:
        """Converged cascades with a spline on top, and for noisy targets also without. Empty if they can't help."""
        if error_so_far < _SETTLED or self.studies[0].error_after(MOST_SHARED_OUTPUTS) > error_so_far:
            return []
        alone, with_spline = [], []
        for number, study in enumerate(self.enhanced):
            pair = study.spline, study.spline
            if study.error >= _SETTLED:
                rival_error = error_so_far if len(self.studies) == 1 else study.error
                task = self.task.with_own_checkpoint(f"output{number}") if number else self.task
                pair = converged_candidates(self.studies[number], study, task, rival_error)
            passes_through_runs = study.is_exact and study.n_points == study.runs.n_learnable
            alone.append(pair[1] if passes_through_runs else pair[0])
            with_spline.append(pair[1])
        return [_joined(with_spline)] if alone == with_spline else [_joined(with_spline), _joined(alone)]


def _enhanced(study: Study, most_points: int, effort: float) -> Study:
    """The study with its gradients, if they make the spline better. Wrong ones, or noisy values, don't."""
    enhanced = with_neighbours(study, most_points, effort)
    return enhanced if enhanced is not None and enhanced.error < study.error else study


def _runs(task: Task, folds: Folds, most: int) -> Runs:
    return Runs.of(folds, task.gradients, most, np.random.default_rng(task.config.seed))


def _parts(task: Task, runs: Runs) -> list[Runs]:
    """The runs of each study."""
    if task.targets.output_map.basis is not None or runs.n_outputs > _MOST_SEPARATE_OUTPUTS:
        return [runs]
    return [runs.of_output(output) for output in range(runs.n_outputs)]


def _joined(parts: Sequence[Candidate]) -> Candidate:
    """One candidate from one for each output, or the one for all."""
    if len(parts) == 1:
        return parts[0]
    places = np.eye(len(parts))
    terms = tuple(term.remixed(places[[output]]) for output, part in enumerate(parts) for term in part.terms)
    fullest = max(parts, key=lambda part: len(part.history))
    return replace(fullest, terms=terms, held_out=np.hstack([part.held_out for part in parts]))
