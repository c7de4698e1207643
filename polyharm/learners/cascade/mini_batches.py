"""The mini-batch learner: the mean of one cascade for each fold. Each of those is a member."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, cycle
from typing import NamedTuple

import numpy as np

from ...data.splits import Folds
from ...data.targets import usual_scale
from ...training import SGD
from ...uncertainty.errors import effective_rows
from ..candidate import Candidate
from ..jobs import run_jobs, with_share_of_memory
from ..learner import NEVER, Brief, Learner, Outcome
from ..scores import relative_errors
from ..task import Task
from . import defaults
from .member import Member
from .pilots import explore
from .trained import Start, Trained

# Below this noise, over the targets' spread, mini-batches stall far above what convergence reaches.
_LEAST_NOISE = 0.05
_PROMISE = 0.5
# On fewer independent held-out rows, a member's best epoch is a fluke that would flatter it, so its last one is used.
_LEAST_ROWS_TO_PICK = 40
# One fold's pilots learn which inputs matter from rows that the others hold out. On few rows, or few for each column,
# that would flatter the others, so each runs its own.
_FEW_ROWS, _ROWS_PER_COLUMN = 600, 5


@dataclass(frozen=True)
class MiniBatches(Learner):
    """Cascades of the columns, or of their principal axes if those keep what matters of very many."""

    def promise(self, brief: Brief) -> float:
        if brief.findings is not None and brief.findings.noise.max() < _LEAST_NOISE:
            return NEVER
        return _PROMISE

    def learn(self, brief: Brief) -> Outcome:
        task, folds = brief.task, brief.folds
        teams = [_team("mini_batches", task, folds)]
        if not teams[0].starts[0].scaling.projects:
            return Outcome(_means(teams, folds))
        if defaults.tries_leading_axes(task.config):
            leading = task.with_config(projection=defaults.LEADING_AXES, seed=task.config.seed + folds.n_folds)
            teams.append(_team("mini_batches_on_leading_axes", leading.with_own_checkpoint("leading"), folds))
        # Axes have no thresholds for another learner to find, and may have lost a column that acts alone.
        return Outcome([replace(mean, versions=()) for mean in _means(teams, folds)], [_OnColumns()])


@dataclass(frozen=True)
class _OnColumns(Learner):
    """Cascades of very many columns are costly, so one pilot goes first, and must beat the best so far."""

    pilot_errors: np.ndarray | None = None

    def promise(self, brief: Brief) -> float:
        if self.pilot_errors is None:
            return _PROMISE
        return float(np.min(self.pilot_errors / brief.least_errors))

    def learn(self, brief: Brief) -> Outcome:
        task = brief.task.with_own_checkpoint("columns").with_config(may_project=False)
        if self.pilot_errors is not None:
            return Outcome(_means([_team("mini_batches_on_columns", task, brief.folds)], brief.folds))
        folds = brief.folds.only(0)
        member = _member(task.with_config(effort=task.config.effort / 4), folds, 0)
        pilot = member.pilot(member.first_guess())
        errors = relative_errors(task, folds, _held_out([pilot], task, folds))
        return Outcome(sequels=[_OnColumns(errors)])


# Wide octahedra are nearly quadratic until their values have grown, which takes depth and very many cheap steps.
_WIDTHS, _RATE, _BATCH_SIZE, _STEPS = (64, 64, 64, 64), 0.03, 128, 13_000
_LEAST_COMPONENTS, _LEAST_ROWS = 6, 2000
# Where the noise is this share of the error, they have little to gain.
_MOSTLY_NOISE, _MOST_CREDIBLE_NOISE = 0.8, 1.2


@dataclass(frozen=True)
class SharedFeatures(Learner):
    """For many correlated targets on many rows: deep cascades whose outputs share all their features, by Adam."""

    def promise(self, brief: Brief) -> float:
        task = brief.task
        has_components = task.targets.output_map.basis is not None and task.n_outputs >= _LEAST_COMPONENTS
        if not has_components or task.data.total_rows() < _LEAST_ROWS or "mini_batches" not in brief.errors:
            return NEVER
        # A noise far above the least error is no measure: the spline took what it couldn't fit for noise.
        shares = brief.findings.noise / brief.least_errors if brief.findings else np.zeros(1)
        if np.all((shares > _MOSTLY_NOISE) & (shares <= _MOST_CREDIBLE_NOISE)):
            return NEVER
        return _PROMISE * brief.lag_of("mini_batches")

    def learn(self, brief: Brief) -> Outcome:
        task, folds = brief.task, brief.folds
        steps = _STEPS * task.config.effort * min(1, 2 / folds.n_folds)
        epochs = max(1, round(steps * _BATCH_SIZE / task.data.total_rows()))
        task = task.with_own_checkpoint("shared").with_config(
            outputs="shared",
            hidden_widths=_WIDTHS,
            n_points=0,
            scaling="robust",
            optimizer=SGD(_RATE, adam=True, memory_limit=task.config.memory_limit),
            batch_size=_BATCH_SIZE,
            max_epochs=epochs,
            least_patience=epochs // 6,
        )
        return Outcome(_means([_team("shared", task, folds)], folds))


class _Team(NamedTuple):
    """A member for each fold, and where each starts. Their mean is the candidate of this name."""

    name: str
    members: list[Member]
    starts: list[Start]


def _team(name: str, task: Task, folds: Folds) -> _Team:
    task = task.with_config(members=folds.n_folds)
    members = [_member(task, folds, fold) for fold in range(folds.n_folds)]
    return _Team(name, members, _starts(_sharing_memory(members), folds))


def _sharing_memory(members: list[Member]) -> list[Member]:
    return [replace(member, task=with_share_of_memory(member.task, len(members))) for member in members]


def _means(teams: Sequence[_Team], folds: Folds) -> list[Candidate]:
    """Train all the members side by side, and offer each team's mean."""
    members = _sharing_memory([member for team in teams for member in team.members])
    starts, task = [start for team in teams for start in team.starts], teams[0].members[0].task
    runs = run_jobs(task, [partial(member.final, start) for member, start in zip(members, starts, strict=True)])
    if effective_rows(folds.held_groups) < _LEAST_ROWS_TO_PICK * folds.n_folds:
        runs = [replace(run, result=replace(run.result, best=None)) for run in runs]
    pairs = zip(teams, batched(runs, folds.n_folds), strict=True)
    return [mean_of(team.name, own_runs, task, folds) for team, own_runs in pairs]


def mean_of(name: str, runs: Sequence[Trained], task: Task, folds: Folds) -> Candidate:
    """The mean of some runs, one for each fold."""
    first, unit = runs[0], np.eye(task.n_outputs) * _unit_of(runs[0], task)
    return Candidate(
        name,
        tuple(run.term.remixed(unit / len(runs)) for run in runs),
        _held_out(runs, task, folds),
        [(run.term.remixed(unit),) for run in runs],
        first.reported_settings() | {"members": len(runs)},
        first.result.history,
        optimism=len(runs) + 1.0,  # each member's best epoch, and the pilots' choices
        loss=first.loss,
    )


def _unit_of(run: Trained, task: Task) -> float:
    """What takes a run's outputs to a candidate's."""
    return 1.0 if task.targets.classes is None else usual_scale(run.loss)


def _held_out(runs: Sequence[Trained], task: Task, folds: Folds) -> np.ndarray:
    terms = [run.term for run in runs]
    return _unit_of(runs[0], task) * folds.predictions(lambda fold, rows: terms[fold].outputs(rows, terms[fold].dtype))


def _member(task: Task, folds: Folds, fold: int) -> Member:
    task = task.with_config(seed=task.config.seed + fold)
    if fold:
        task = task.with_own_checkpoint(f"member{fold}")
    return Member(task, folds.training(fold), folds.validation(fold), fold=fold)


def _starts(members: list[Member], folds: Folds) -> list[Start]:
    first = explore(members[0], folds.only(0))
    if first.scaling.projects:  # then there were no pilots
        return [first, *(member.first_guess() for member in members[1:])]
    if len(members) == 1:
        return [first]
    first = first._replace(norm=defaults.MEMBER_ROW_NORM)
    if folds.data.total_rows() > max(_FEW_ROWS, _ROWS_PER_COLUMN * folds.data.X.shape[1]):
        starts = [members[0].with_points(first)] * len(members)  # so that predictions work out their kernels once
    else:
        starts = [first, *(_own_start(member, first, folds) for member in members[1:])]
    return [start._replace(gain=gain) for start, gain in zip(starts, cycle(defaults.MEMBER_GAINS))]


def _own_start(member: Member, first: Start, folds: Folds) -> Start:
    """What a member's own pilots choose, under the first member's loss."""
    member = member.with_loss(first.loss)
    member = replace(member, task=member.task.with_config(loss=first.loss))
    return explore(member, folds.only(member.fold))._replace(norm=first.norm)
