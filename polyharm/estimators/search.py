"""One fit: chooses the scaling, the first constellation and α, and trains the cascade.

Short pilots on an octahedron show whether ramps help, which inputs matter and how noisy the targets are. The final
cascade's points are then placed in the metric of the inputs that matter.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import Backend
from ..errors import TrainingInterrupted
from ..model import Joined, Octahedron
from ..model.constellation import Constellation
from ..training import SGD, Checkpoint, GaussNewton, Result, State
from ..training.data.arrays import ArraySource
from ..training.losses import Loss
from ..training.optimizer import Optimizer
from ..training.processes import Processes
from ..training.run.loop import Run
from ..training.schedules import RelativeAlpha
from . import fit_scaling, settings
from .dataset import Dataset
from .scaling import Scaling
from .settings import is_auto
from .starting import points_from, starting_cascade


@dataclass
class Candidate:
    """A scaling, and a cascade that is being trained on it."""

    scaling: Scaling
    result: Result
    optimizer: Optimizer
    training: ArraySource
    validation: ArraySource | None


@dataclass
class Search:
    """One fit.

    Attributes:
        options: The estimator, whose parameters override the automatic choices.
        incremental: Whether more rows are to come. Then little is decided, and there is one pass.
        classes: Whether the outputs are classes.
        leader: The model so far, which is usable after Ctrl-C.
    """

    options: Any
    training: Dataset
    validation: Dataset | None
    n_outputs: int
    loss: Loss
    backend: Backend
    processes: Processes
    seed: int
    incremental: bool
    classes: bool
    leader: Candidate | None = None

    def __post_init__(self) -> None:
        self._generator = np.random.default_rng(self.seed)
        self._n_rows = sum(self.processes.counts(len(self.training)))

    def start(self) -> None:
        """Fit from nothing."""
        most_rows = int(np.clip(2**23 // self.training.X.shape[1], 500, 10_000))
        self._sample, y = self.training.sample(most_rows, self.backend, self.processes, self._generator)
        self._sample_targets = self.backend.asarray(self.training.encode(y), self.options.dtype)
        scalings = self._scalings()
        scaling, ratio = scalings[0], settings.FIRST_RATIO
        self._settle(scaling)
        if self.validation and not scaling.projects:
            pilots = (self._pilot(scaling) for scaling in scalings)
            pilot = min(
                pilots, key=lambda one: one.result.best_score * (settings.RAMP_MARGIN if one.scaling.has_ramps else 1)
            )
            ratio = settings.ratio_for(pilot.result.best_score / self._trivial_loss(), self.n_outputs)
            scaling = pilot.scaling.mixed(self._relevance(pilot)) if self.options.scaling else pilot.scaling
        self._finish(self._candidate(scaling, self.settings.n_points, ratio))

    def resume(self, scaling: Scaling, start: Result, ratio: float) -> None:
        """Train a fitted model further."""
        self._settle(scaling)
        self._finish(self._attach(scaling, start, ratio))

    def _settle(self, scaling: Scaling) -> None:
        self.settings = settings.settle(
            self.options, self._n_rows, self.n_outputs, scaling.projects, self.incremental, self.classes
        )

    def _scalings(self) -> list[Scaling]:
        """The scalings worth a pilot, the plainest first."""
        options, backend, n = self.options, self.backend, self._sample.shape[1]
        plain = ramped = Scaling.of_columns(np.zeros(n), np.ones(n), np.ones(n), squash=False)
        if options.scaling:
            quantiles, ranges = (
                fit_scaling.column_quantiles(backend, self._sample),
                self.training.ranges(self.processes),
            )
            if self.incremental:  # a column that is constant so far may vary later
                ranges = np.where(ranges > 0, ranges, np.maximum(np.abs(quantiles[0]), 1))
            plain = fit_scaling.robust_columns(quantiles, ranges)
            ramped = fit_scaling.with_ramps(plain, quantiles)

        forced = options.projection is not None and not is_auto(options.projection)
        wide = options.scaling and not self.incremental and settings.is_wide(self._n_rows, n)
        if forced or (options.projection and wide):
            centred, features = fit_scaling.centred(plain, backend, self._sample, options.dtype)
            size = options.projection if forced else settings.PROJECTED_WIDTH
            axes = fit_scaling.projection(backend, features, self._sample_targets, size, forced=forced)
            if axes is not None:
                return [replace(centred, mix=axes)]
        if not options.scaling:
            return [plain]
        chosen = {"robust": [plain], "ramps": [ramped], "auto": dict.fromkeys([plain, ramped])}[options.scaling]
        return [fit_scaling.centred(scaling, backend, self._sample, options.dtype)[0] for scaling in chosen]

    def _candidate(self, scaling: Scaling, n_points: int, ratio: float) -> Candidate:
        backend, dtype, scales = self.backend, self.options.dtype, bool(self.options.scaling)
        rows = fit_scaling.scaled(scaling, backend, self._sample, dtype)
        if scales:
            factor = fit_scaling.unit_factor(backend, rows, settings.ROW_NORM)
            scaling, rows = scaling.mixed(factor), rows * factor
        first: Constellation = Octahedron(scaling.n_outputs)
        if n_points:
            points = points_from(backend, rows, n_points, settings.SIGMA2, self._generator, confine=scales)
            first = points if scaling.projects else Joined(points)
        # Processors may round differently, so all take the first one's.
        scaling, first = self.processes.gather((scaling, first))[0]
        widths = [*self.settings.hidden_widths, self.n_outputs]
        cascade = starting_cascade(first, widths, self.settings.outputs, self._generator, dtype, backend)
        return self._attach(scaling, Result(cascade, State(seed=self.seed)), ratio)

    def _attach(self, scaling: Scaling, start: Result, ratio: float) -> Candidate:
        cascade, processes = start.latest, self.processes
        # Equal batches, because a short last one would only add noise.
        batch_size = math.ceil(self._n_rows / math.ceil(self._n_rows / self.settings.batch_size))
        training = self.training.table(cascade, scaling, batch_size=batch_size, processes=processes)
        validation = self.validation.table(cascade, scaling, processes=processes) if self.validation else None
        return Candidate(scaling, start, self._optimizer(ratio), training, validation)

    def _optimizer(self, ratio: float) -> Optimizer:
        options = self.options
        if isinstance(options.optimizer, Optimizer):
            return options.optimizer
        if options.optimizer == "sgd":
            return SGD(loss=self.loss, memory_limit=options.memory_limit)
        alpha = RelativeAlpha(ratio) if is_auto(options.alpha) else options.alpha
        return GaussNewton(
            alpha,
            loss=self.loss,
            shared="objective",
            tol=settings.TOLERANCE,
            sample=self.settings.sample,
            memory_limit=options.memory_limit,
        )

    def _pilot(self, scaling: Scaling) -> Candidate:
        pilot = self._candidate(scaling, 0, settings.FIRST_RATIO)
        self._train(
            pilot, steps=settings.pilot_steps(self._n_rows, pilot.result.latest.copies, self.settings.batch_size)
        )
        return pilot

    def _finish(self, candidate: Candidate) -> None:
        checkpoint = None if self.incremental else self.options.checkpoint
        self._train(candidate, checkpoint=Checkpoint.of(checkpoint))

    def _train(self, candidate: Candidate, **extra: Any) -> None:
        options = self.options
        stopping = settings.stopping(candidate.training.steps, options.early_stopping) if candidate.validation else None
        run = Run(
            candidate.optimizer,
            candidate.training,
            candidate.validation,
            epochs=self.settings.max_epochs,
            seed=self.seed,
            average=options.average,
            dropout=self.settings.dropout,
            recover=True,
            early_stopping=stopping,
            processes=self.processes,
            progress=bool(options.verbose),
            **extra,
        )
        try:
            candidate.result = run.execute(candidate.result)
        except TrainingInterrupted as interruption:
            candidate.result = interruption.result
            if self.leader is None or candidate.result.best_score < self.leader.result.best_score:
                self.leader = candidate
            raise
        self.leader = candidate

    def _trivial_loss(self) -> float:
        """The loss of always giving the mean target."""
        xp, targets = self.backend.xp, self._sample_targets
        constant = xp.zeros_like(targets) + xp.mean(targets, axis=0)
        return float(xp.sum(self.loss.evaluate(xp, constant, targets).value)) / targets.shape[0] + 1e-12

    def _relevance(self, pilot: Candidate) -> np.ndarray:
        """A factor for each of the pilot's inputs: the root mean square of its outputs' gradient by it."""
        backend, cascade = self.backend, pilot.result.cascade
        rows = pilot.scaling.apply(self._sample[: min(2000, self._sample.shape[0]), :], backend, cascade.dtype)
        outputs, pullback = cascade.vjp(rows)
        # Random signs sum the outputs' squared gradients, on average, in one pass.
        gradients = pullback(self._generator.choice([-1.0, 1.0], outputs.shape))
        squares = backend.to_host(backend.xp.mean(gradients * gradients, axis=0)).astype(np.float64)
        return np.sqrt(squares / (squares.mean() + 1e-300) + 1e-3)
