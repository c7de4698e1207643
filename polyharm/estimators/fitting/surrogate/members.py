"""Cascades that are trained to convergence side by side, each without the rows of one fold."""

from dataclasses import dataclass, replace

import numpy as np

from ....backends import Array
from ....features.scaling import Scaling
from ....model import Cascade, Package
from ....terms.terms import CascadeTerm
from ....training import GaussNewton, Result, State, train
from ....training.callbacks import Callback, EarlyStopping
from ....training.schedules import AdaptiveAlpha
from ....training.slopes import Slopes
from ..task import Task
from .plans import Plan
from .runs import Runs

_PATIENCE = 25
# A member stops once it has had this share of its steps, if its error is still so many times the spline's.
_TRIAL_SHARE, _HOPELESS = 0.3, 8.0


@dataclass(frozen=True, eq=False)
class Members:
    """What the members have in common.

    Attributes:
        runs: Their rows, with the leading outputs that they fit.
        scaling: From the columns to their inputs.
        inputs: (k, inputs), the scaled rows.
        slopes: (k, m, inputs), the known derivatives by those, or None.
        rival_loss: The best held-out loss so far, which a member must have a chance to beat.
    """

    runs: Runs
    scaling: Scaling
    inputs: Array
    slopes: Array | None
    plan: Plan
    task: Task
    rival_loss: float

    def train(self, count: int) -> list[Result]:
        """The runs of `count` members. Member i holds out fold i, counted round."""
        failures: list[BaseException] = []

        def member(number: int) -> Result:
            try:
                return self._train(number, failures)
            except BaseException as error:
                failures.append(error)  # Ctrl-C reaches only the main thread, which then waits for the others
                raise

        return self.runs.backend.map(member, range(count), cost=self._step_cost)

    @property
    def _step_cost(self) -> float:
        return 2000.0 * self.plan.stages[-1].rows * self.runs.n_outputs

    def _train(self, number: int, failures: list[BaseException]) -> Result:
        runs, fold = self.runs, number % self.runs.n_folds
        generator = np.random.default_rng([self.task.config.seed, number])
        widths = [self.inputs.shape[1], *self.plan.hidden_widths, runs.n_outputs]
        cascade = Cascade.from_widths(widths, outputs="shared", dtype="float64", seed=generator, backend=runs.backend)
        rows, held = generator.permutation(runs.training(fold)), runs.validation(fold)

        def gives_up(run: Result) -> bool:
            had_its_chance = run.steps >= _TRIAL_SHARE * stage.steps and (position > 0 or len(self.plan.stages) == 1)
            if failures:
                raise failures[0]
            return had_its_chance and run.best_score > _HOPELESS**2 * self.rival_loss

        result = Result(cascade, State())
        for position, stage in enumerate(self.plan.stages):
            task = self.task.with_own_checkpoint(f"member{number}.{position}") if number or position else self.task
            result = _continued(result, self._stage(task, result, rows[: stage.rows], held, stage.steps, gives_up))
            if result.stopped == "callback":
                break
        return result

    def _stage(
        self, task: Task, before: Result, rows: np.ndarray, held: np.ndarray, steps: int, gives_up: Callback
    ) -> Result:
        config, (inputs, targets, weights) = task.config, self._arrays(rows)
        # New rows need a larger α than the last stage ended on.
        ratio = min(1.0, 1e3 * before.state.ratios[0]) if before.state.ratios else 1.0
        return train(
            before.cascade,
            inputs,
            targets,
            sample_weight=weights,
            gradients=None if self.slopes is None else Slopes(self.runs.backend.take_rows(self.slopes, rows)),
            optimizer=GaussNewton(
                AdaptiveAlpha(ratio, accelerated=True), shared="all", memory_limit=config.memory_limit
            ),
            batch_size=len(rows),
            epochs=steps,
            validation=self._arrays(held),
            early_stopping=EarlyStopping(_PATIENCE if config.early_stopping else 2**31, min_gain=0.002),
            callbacks=[gives_up],
            checkpoint=config.checkpoint,
            progress=config.verbose,
        )

    def _arrays(self, rows: np.ndarray) -> tuple[Array, Array, np.ndarray | None]:
        take, weights = self.runs.backend.take_rows, self.runs.weights[rows]
        return take(self.inputs, rows), take(self.runs.Y, rows), weights if np.ptp(self.runs.weights) else None

    def mean(self, results: list[Result]) -> list[CascadeTerm]:
        """The terms that sum to the mean of some members. Those with one output become copies of one cascade."""
        cascades, share = [result.cascade for result in results], 1 / len(results)
        if self.runs.n_outputs > 1:
            return [CascadeTerm(self.scaling, cascade, share * np.eye(self.runs.n_outputs)) for cascade in cascades]
        xp = self.runs.backend.xp
        layers = zip(cascades[0].packages, *(cascade.values for cascade in cascades), strict=True)
        copies = Cascade(Package(package.constellation, xp.concat(values)) for package, *values in layers)
        return [CascadeTerm(self.scaling, copies, np.full((len(cascades), 1), share))]


def _continued(before: Result, after: Result) -> Result:
    """A later stage's result, with the earlier ones' history in front."""
    if not before.history:
        return after
    last = before.history[-1]
    counted = [
        record | {key: record[key] + last[key] for key in ("epoch", "step", "seconds")} for record in after.history
    ]
    better = before if before.best_score < after.best_score else after
    return replace(after, history=before.history + counted, best=better.cascade, best_score=better.best_score)
