"""The spline learner: a quick look at a sample, and then, if that shows promise, the whole search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import gmean

from ..candidate import Candidate, Findings, placed
from ..jobs import run_jobs
from ..learner import ALWAYS, NEVER, Brief, Learner, Outcome
from ..task import Task
from .gradient_check import warn_of_disagreements
from .gradient_points import with_gradient_points
from .kriging import Kriging
from .search import Search

_FIRST_POINTS, _USUAL_POINTS, _MOST_POINTS = 900, 4000, 9000
# A spline's fit holds about so many matrices of points × points float64 numbers.
_MATRICES = 5
# With less noise than this, over the targets' spread, the right kernel can gain many times.
_SLIGHT_NOISE, _CLEAN_PROMISE = 0.05, 0.1
# Their product is under 1, since a quick look's errors flatter it, and one that leads must be judged afresh.
_NOISY_PROMISE, _DOUBT_OF_THINNING = 0.85, 1.15
# What the usual number of points must gain. Fewer cost less, and need to gain less.
_LEAST_GAIN = 0.07
# A second setting, for the places between clusters, needs so many of them, and at most this share of the rows.
_LEAST_CLUSTERS, _MOST_CLUSTER_SHARE = 20, 0.7


def most_points(task: Task) -> int:
    """The most points of one part's exact spline."""
    limit = (task.config.memory_limit or task.backend.memory_limit) / len(task.parts)
    by_effort = min(_USUAL_POINTS * task.effort_of_a_part ** (1 / 3), _MOST_POINTS)
    return max(10, int(min(by_effort, (limit / 8 / _MATRICES) ** 0.5)))


@dataclass(frozen=True)
class Spline(Learner):
    """The quick look. If it `thins`, its setting is learned from one row of each cluster."""

    thins: bool = False

    def promise(self, brief: Brief) -> float:
        if not len(brief.training_sets.columns.live):
            return NEVER
        if not self.thins:
            return ALWAYS
        rows = brief.training_sets.rows
        n_clusters = len(np.unique(rows.clusters[: rows.n_learnable]))
        return ALWAYS if _LEAST_CLUSTERS <= n_clusters <= _MOST_CLUSTER_SHARE * rows.n_learnable else NEVER

    def learn(self, brief: Brief) -> Outcome:
        task, rows, columns = brief.task, brief.training_sets.rows, brief.training_sets.columns
        searches = [Search(rows.of_part(part), columns, task.effort_of_a_part, self.thins) for part in task.parts]
        n_points = min(_FIRST_POINTS, most_points(task))
        krigings = run_jobs(task, [partial(search.first, n_points) for search in searches])
        name = "thinned_spline" if self.thins else "spline"
        return Outcome([_candidate(name, krigings, task)], [_WholeSearch(name, searches, krigings, most_points(task))])


@dataclass(frozen=True)
class _WholeSearch(Learner):
    name: str
    searches: Sequence[Search]
    first: Sequence[Kriging]
    most_points: int

    def promise(self, brief: Brief) -> float:
        if brief.task.gradients is not None:
            return ALWAYS
        lag = brief.lag_of(self.name)
        if self.searches[0].thins:
            lag *= _DOUBT_OF_THINNING
        if min(one.noise for one in self.first) < _SLIGHT_NOISE:
            return _CLEAN_PROMISE * lag
        if self.first[0].has_all_rows:
            return _NOISY_PROMISE * lag
        # All the parts pay for more points, so they must gain as a whole.
        lag *= gmean(brief.errors[self.name] / brief.least_errors) / brief.lag_of(self.name)
        cost = min(1.0, len(self.first) * (self._n_points / _USUAL_POINTS) ** 2)
        reach = gmean([one.reach_of(self._n_points) * one.reach_of_kernels for one in self.first])
        return lag * reach * (1 + _LEAST_GAIN * cost)

    @property
    def _n_points(self) -> int:
        return min(self.first[0].rows.n_learnable, self.most_points)

    def learn(self, brief: Brief) -> Outcome:
        task, n_points = brief.task, self.most_points
        pairs = zip(self.searches, self.first, strict=True)
        krigings = run_jobs(task, [partial(search.refined, first, n_points) for search, first in pairs])
        if task.gradients is not None:
            warn_of_disagreements(krigings, task.columns.names)
            effort = task.effort_of_a_part
            krigings = run_jobs(task, [partial(with_gradient_points, one, n_points, effort) for one in krigings])
        return Outcome([_candidate(self.name, krigings, task)])


@dataclass(frozen=True)
class Finish(Learner):
    """The best spline so far, fitted to what another model leaves. On exact rows, their sum passes through them."""

    def promise(self, brief: Brief) -> float:
        return NEVER  # it only follows another learner

    def learn(self, brief: Brief) -> Outcome:
        base, task = brief.base, brief.task
        if base is None or brief.findings is None:
            return Outcome()
        additions = []
        for part, kriging in zip(task.parts, brief.findings.memo, strict=True):
            every_output = replace(kriging.rows, Y=brief.training_sets.rows.Y)
            whole, *versions = (
                every_output.values_of(terms, kriging.points)[:, part] for terms in (base.terms, *base.versions)
            )
            additions.append(kriging.of_residuals(whole, versions))
        return Outcome([joined("spline", additions, task)])


def joined(name: str, of_parts: Sequence[Candidate], task: Task) -> Candidate:
    """One candidate from one for each part."""
    pairs = zip(of_parts, task.parts, strict=True)
    terms = tuple(term for one, part in pairs for term in placed(one.terms, part, task.n_outputs))
    return replace(
        of_parts[0], name=name, terms=terms, held_out=np.hstack([one.held_out for one in of_parts]), versions=()
    )


def _candidate(name: str, krigings: Sequence[Kriging], task: Task) -> Candidate:
    findings = Findings(
        noise=np.array([one.noise for one in krigings]),
        floor=np.array([one.floor for one in krigings]),
        is_exact=all(one.is_exact and one.has_all_rows for one in krigings) and not task.encodes_targets,
        posteriors=lambda: [one.posterior() for one in krigings],
        straightened=[one.columns.scaling(one.setting.geometry, np.eye(len(one.columns.live))) for one in krigings],
        memo=krigings,
    )
    return replace(joined(name, [one.candidate for one in krigings], task), findings=findings)
