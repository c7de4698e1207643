"""The converging learner: narrow, deep cascades in float64, trained on whole batches by Levenberg–Marquardt.

They win on ridges, fronts and kinks, and are costly. So they train in legs, and each leg must earn the next.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...backends import Array
from ...features.scaling import Scaling
from ...model import Cascade, Package
from ...terms.term import Term
from ...terms.terms import CascadeTerm
from ...training import GaussNewton, Result, train
from ...training.callbacks import EarlyStopping
from ...training.schedules import AdaptiveAlpha
from ...training.slopes import Slopes
from ..candidate import Candidate, placed
from ..config import Config
from ..jobs import run_jobs, stop_if_abandoned, with_share_of_memory
from ..learner import NEVER, Brief, Learner, Outcome
from ..training_set import TrainingSet
from .metric import slope_metric, slopes_by_inputs
from .plans import Plan, plan_for

NAME = "converged"
# The cascades fit at most so many leading components, and leave the rest to a spline.
_MOST_OUTPUTS = 14
# In the targets' spreads: below this error there is nothing to gain, and above this noise they would only fit it.
_SETTLED, _MOST_NOISE = 6e-5, 0.3
# On this many rows a cascade beats no spline. The error that it may beat falls with the cube of their number.
_ROWS_TO_RIVAL_A_SPLINE = 43
# They won't gain all that lies above the noise, so that must be this share of the error.
_LEAST_ROOM = 0.02
_FIRST_PROMISE, _FEW_NUMBERS = 0.9, 20_000
# With more noise than this, most of the error will stay.
_SLIGHT_NOISE, _REACH_UNDER_NOISE = 0.12, 0.8
_PATIENCE = 25
# On the same rows, the steps to come may gain so many times what the last third of the steps so far did, and so
# many times what the last leg gained the model that they are part of.
_LIKE_THIRDS_TO_COME, _LIKE_LEGS_TO_COME = 6, 2
# Under noise, a small gain in the held-out error is a large one in the distance from the true function.
_LEAST_GAIN, _LEAST_GAIN_UNDER_NOISE = 1.03, 1.01


@dataclass(frozen=True, eq=False)
class _Problem:
    """What the members for one part have in common.

    Attributes:
        rows: With the leading outputs that they fit, divided by `size`, and any slopes taken by the inputs.
        inputs: (k, inputs), the scaled rows.
    """

    number: int
    rows: TrainingSet
    size: float
    scaling: Scaling
    inputs: Array
    plan: Plan

    def leg(self, config: Config, member: int, position: int, before: Result | None) -> Result:
        """A member's run after one more leg."""
        rows, leg = self.rows, self.plan.legs[position]
        generator = np.random.default_rng([config.seed, member])
        widths = [self.inputs.shape[1], *self.plan.hidden_widths, rows.n_outputs]
        cascade = Cascade.from_widths(widths, outputs="shared", dtype="float64", seed=generator, backend=rows.backend)
        learned, held = rows.split(member % self.plan.turns, self.plan.turns)
        learned, ratio = generator.permutation(learned)[: leg.rows], 1.0
        if before is not None:
            has_new_rows = leg.rows > self.plan.legs[position - 1].rows
            if before.stopped != "epochs" and not has_new_rows:
                return before
            # New rows need a larger α than the last leg ended on.
            cascade = before.cascade if has_new_rows else before.latest
            ratio = min(1.0, (1e3 if has_new_rows else 1.0) * before.state.ratios[0])
        inputs, targets, weights = self._arrays(learned)
        optimizer = GaussNewton(AdaptiveAlpha(ratio, accelerated=True), shared="all", memory_limit=config.memory_limit)
        after = train(
            cascade,
            inputs,
            targets,
            sample_weight=weights,
            gradients=None if rows.slopes is None else Slopes(rows.backend.take_rows(rows.slopes, learned)),
            optimizer=optimizer,
            batch_size=len(learned),
            epochs=leg.steps,
            validation=self._arrays(held),
            early_stopping=EarlyStopping(_PATIENCE if config.early_stopping else 2**31, min_gain=0.002),
            callbacks=[stop_if_abandoned],
            checkpoint=config.checkpoint,
            progress=config.verbose,
        )
        return after if before is None else _continued(before, after)

    def _arrays(self, chosen: np.ndarray) -> tuple[Array, Array, np.ndarray | None]:
        take, weights = self.rows.backend.take_rows, self.rows.weights[chosen]
        return take(self.inputs, chosen), take(self.rows.Y, chosen), weights if np.ptp(self.rows.weights) else None

    def mean(self, results: Sequence[Result], n_outputs: int) -> list[Term]:
        """The terms that sum to the mean of some members. Those with one output become copies of one cascade."""
        cascades = [result.cascade for result in results]
        mix = self.size / len(cascades) * np.eye(self.rows.n_outputs, n_outputs)
        if self.rows.n_outputs > 1:
            return [CascadeTerm(self.scaling, cascade, mix) for cascade in cascades]
        xp = self.rows.backend.xp
        layers = zip(cascades[0].packages, *(cascade.values for cascade in cascades), strict=True)
        copies = Cascade(Package(package.constellation, xp.concat(values)) for package, *values in layers)
        return [CascadeTerm(self.scaling, copies, np.repeat(mix, len(cascades), axis=0))]


@dataclass(frozen=True)
class Converged(Learner):
    """The next leg of all the members.

    Attributes:
        problems: One for each part that has anything to gain. There are none before the first leg.
        results: For each problem, its members' runs so far.
        position: The number of legs so far.
        errors_before: The least errors of its candidates before the last leg.
    """

    problems: Sequence[_Problem] = ()
    results: Sequence[Sequence[Result]] = ()
    position: int = 0
    errors_before: np.ndarray | float = math.inf

    def promise(self, brief: Brief) -> float:
        if not self.problems:
            return _FIRST_PROMISE * _lag_of_smooth_models(brief) if _hopeful_parts(brief) else NEVER
        if NAME not in brief.errors:  # they diverged
            return NEVER
        lag = float(np.min(_own_errors(brief) / brief.least_errors))
        legs = self.problems[0].plan.legs
        reach = legs[self.position - 1].reach
        if legs[min(self.position, len(legs) - 1)].rows == legs[self.position - 1].rows:
            reach = max(reach, min(map(_recent_progress, self.results)) ** _LIKE_THIRDS_TO_COME)
            reach = max(reach, float(np.min(_own_errors(brief) / self.errors_before)) ** _LIKE_LEGS_TO_COME)
        share_of_noise = np.min(_noise(brief) / brief.least_errors) ** 2
        least_gain = float(np.interp(share_of_noise, [0, 1], [_LEAST_GAIN, _LEAST_GAIN_UNDER_NOISE]))
        if _noise(brief).min() > _SLIGHT_NOISE:
            return brief.lag_of(NAME) * max(reach, _REACH_UNDER_NOISE) * least_gain
        return lag * reach * least_gain

    def learn(self, brief: Brief) -> Outcome:
        problems = self.problems or [_problem(brief, number) for number in _hopeful_parts(brief)]
        n_jobs, jobs = sum(problem.plan.members for problem in problems), []
        task = with_share_of_memory(brief.task, n_jobs)
        for place, problem in enumerate(problems):
            for member in range(problem.plan.members):
                config = task.with_own_checkpoint(f"{NAME}{problem.number}.{member}.{self.position}").config
                before = self.results[place][member] if self.results else None
                jobs.append(partial(_leg_if_any, problem, config, member, self.position, before))
        finished = iter(run_jobs(task, jobs))
        results = [[next(finished) for _ in range(problem.plan.members)] for problem in problems]
        sequel = Converged(problems, results, self.position + 1, _own_errors(brief))
        has_more = sequel.position < len(problems[0].plan.legs)
        return Outcome([sequel._candidate(brief)], [sequel] if has_more else [])

    def _candidate(self, brief: Brief) -> Candidate:
        task, rows = brief.task, brief.training_sets.rows

        def mean_of(fold: int | None) -> tuple[Term, ...]:
            terms: tuple[Term, ...] = ()
            for problem, results in zip(self.problems, self.results, strict=True):
                part, turns = task.parts[problem.number], problem.plan.turns
                members = results if fold is None else results[fold % turns :: turns]
                terms += placed(problem.mean(members, part.stop - part.start), part, task.n_outputs)
            return terms

        versions, predictions = list(map(mean_of, range(rows.n_folds))), np.zeros((len(rows.folds), task.n_outputs))
        for fold, version in enumerate(versions):
            held = np.flatnonzero(rows.folds == fold)
            predictions[held] = task.backend.to_host(rows.values_of(version, held))
        plan = self.problems[0].plan
        settings = {"hidden_widths": plan.hidden_widths, "members": plan.members}
        history, optimism = self.results[0][0].history, brief.training_sets.columns.optimism
        return Candidate(NAME, mean_of(None), predictions[rows.held], versions, settings, history, optimism)


def _lag_of_smooth_models(brief: Brief) -> float:
    """These gain on a spline, and on mini-batches while there is little enough data for their narrow layers."""
    lag = brief.lag_of("spline") if "spline" in brief.errors else 1.0
    if "mini_batches" not in brief.errors:
        return lag
    numbers = brief.task.data.total_rows() * brief.task.data.X.shape[1]
    return min(lag, brief.lag_of("mini_batches") * max(1.0, numbers / _FEW_NUMBERS) ** 0.25)


def _own_errors(brief: Brief) -> np.ndarray:
    """For each part, the least error of these cascades, alone or with another learner on top."""
    own = [errors for name, errors in brief.errors.items() if name.startswith(NAME)]
    return np.min([np.full(len(brief.task.parts), math.inf), *own], axis=0)


def _recent_progress(results: Sequence[Result]) -> float:
    """The members' least held-out error now, over what it was a third of their steps ago."""
    ratios = []
    for result in results:
        losses = [record["validation_loss"] for record in result.history]
        ratios.append(min(losses) / (min(losses[: 1 + 2 * len(losses) // 3]) + 1e-300))
    return float(np.mean(ratios)) ** 0.5


def _leg_if_any(problem: _Problem, config: Config, member: int, position: int, before: Result | None) -> Result:
    """Parts with fewer known slopes may have fewer legs."""
    if before is not None and position >= len(problem.plan.legs):
        return before
    return problem.leg(config, member, position, before)


def _noise(brief: Brief) -> np.ndarray:
    errors = brief.least_errors
    return errors if brief.findings is None else np.minimum(brief.findings.noise, errors)


def _hopeful_parts(brief: Brief) -> list[int]:
    if brief.leader is None or not len(brief.training_sets.columns.live):
        return []
    errors = brief.least_errors
    is_clean = (
        _noise(brief) < _MOST_NOISE * min(1.0, brief.task.effort_of_a_part) if brief.task.gradients is None else True
    )
    settled = _SETTLED
    if brief.findings is not None and brief.task.gradients is None:
        work = brief.training_sets.rows.n_learnable * brief.task.config.effort ** (1 / 3)
        settled = max(settled, (_ROWS_TO_RIVAL_A_SPLINE / work) ** 3)
    has_room = brief.room > _LEAST_ROOM * errors
    return np.flatnonzero(is_clean & has_room & (errors > settled)).tolist()


def _problem(brief: Brief, number: int) -> _Problem:
    task, backend, part = brief.task, brief.task.backend, brief.task.parts[number]
    rows = brief.training_sets.rows.of_part(slice(part.start, min(part.stop, part.start + _MOST_OUTPUTS)))
    size = float(backend.xp.mean(rows.Y * rows.Y)) ** 0.5 or 1.0
    scaling, kept_columns = slope_metric(brief, number)
    slopes, slopes_per_row = slopes_by_inputs(rows, scaling, kept_columns), 0.0
    if slopes is not None:
        slopes = slopes / size
        slopes_per_row = int(backend.xp.count_nonzero(~backend.xp.isnan(slopes))) / (slopes.shape[0] * rows.n_outputs)
    n_rows = len(rows.split(0, rows.n_folds)[0])
    plan = plan_for(n_rows, len(kept_columns), rows.n_outputs, slopes_per_row, rows.n_folds, task.effort_of_a_part)
    inputs = scaling.apply(rows.X, backend, "float64")
    return _Problem(number, replace(rows, Y=rows.Y / size, slopes=slopes), size, scaling, inputs, plan)


def _continued(before: Result, after: Result) -> Result:
    """A later leg's result, with the earlier ones' history in front."""
    last = before.history[-1]
    counted = [
        record | {key: record[key] + last[key] for key in ("epoch", "step", "seconds")} for record in after.history
    ]
    better = before if before.best_score < after.best_score else after
    return replace(after, history=before.history + counted, best=better.cascade, best_score=better.best_score)
