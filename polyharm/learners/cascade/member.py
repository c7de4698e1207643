"""Starts one cascade, and trains it on mini-batches."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...backends import ceil_div
from ...data.dataset import Dataset
from ...data.targets import takes_logits
from ...errors import DivergenceError, TrainingInterrupted
from ...features import fit_scaling
from ...features.scaling import Scaling
from ...model import Joined, Octahedron
from ...model.constellation import Constellation
from ...terms.term import Term
from ...training import SGD, GaussNewton, Result, State
from ...training.losses import Loss
from ...training.optimizer import Optimizer
from ...training.run.loop import Run
from ...training.run.validation import validation_scores
from ...training.schedules import RelativeAlpha
from ..jobs import stop_if_abandoned
from ..task import Task
from . import defaults
from .offset_loss import OnTop, with_fixed_sums
from .scalings import Sample, candidate_scalings
from .small_logits import GAIN, Amplified, with_outputs_times
from .starting import points_from, starting_cascade
from .trained import Start, Trained, Unfinished


@dataclass(frozen=True)
class Member:
    """The stages of one cascade's training. Ctrl-C raises `Unfinished`, with the run so far.

    Attributes:
        task: What to fit.
        training: The rows to train on.
        validation: The rows to steer by.
        fixed: Terms that the cascade adds to. With any, it starts at zero.
        incremental: Whether this is one pass of `partial_fit`, with more rows to come.
        fold: The fold that `validation` is.
    """

    task: Task
    training: Dataset
    validation: Dataset | None
    fixed: tuple[Term, ...] = ()
    incremental: bool = False
    fold: int = 0

    @cached_property
    def sample(self) -> Sample:
        """The rows that set-up is done on."""
        return Sample.of(self.training, self.task.config.dtype, np.random.default_rng(self.task.config.seed))

    def scalings(self) -> list[Scaling]:
        """The scalings worth a pilot, the plainest first."""
        return candidate_scalings(self.task.config, self.training, self.sample, more_to_come=self.incremental)

    def first_guess(self, scaling: Scaling | None = None) -> Start:
        """The start before any pilot, by default on the plainest scaling."""
        scaling, targets = scaling or self.scalings()[0], self.task.targets
        loss = targets.loss
        if targets.classes is not None and self.task.config.loss is None and scaling.projects and not self.fixed:
            loss = defaults.loss_for_projected(len(targets.classes))
        ratio = defaults.CORRECTING_RATIO if self.fixed else defaults.FIRST_RATIO
        return Start(scaling, loss, ratio, defaults.PROJECTED_ROW_NORM if scaling.projects else defaults.ROW_NORM)

    def with_loss(self, loss: Loss) -> "Member":
        """These stages under another loss, with the targets that it takes."""
        if loss == self.task.targets.loss:
            return self
        task = self.task.with_loss(loss)
        validation = self.validation and task.targets.encoded(self.validation)
        return replace(self, task=task, training=task.targets.encoded(self.training), validation=validation)

    def pilot(self, start: Start) -> Trained:
        """A short run on an octahedron."""
        stages, config = self.with_loss(start.loss), self.task.config
        # The user's budget doesn't bind a pilot, so a checkpoint can be resumed with a larger one.
        settings = defaults.settle(replace(config, max_epochs=None), self._shape(start.scaling))
        scaling, result = self._untrained(start, replace(settings, n_points=0))
        steps = defaults.pilot_steps(self._n_rows, result.latest.copies, settings.batch_size, config.effort)
        return stages._train(scaling, result, start.ratio, settings, epochs=settings.max_epochs, steps=steps)

    def with_points(self, start: Start) -> Start:
        """The start with its first constellation, for several members to share."""
        return self._placed(start, self._settings(start.scaling).n_points, np.random.default_rng(self.task.config.seed))

    def final(self, start: Start) -> Trained:
        """Place a cascade's points if the start has none, and train it."""
        scaling, result = self._untrained(start, self._settings(start.scaling))
        return self.with_loss(start.loss).onwards(scaling, result, start.ratio)

    def again(self, trained: Trained, ratio: float) -> Trained:
        """Go on with a run."""
        ended = trained.result
        start = Result(ended.latest, ended.state, average=ended.average, average_start=ended.average_start)
        return self.onwards(trained.scaling, start, ratio)

    def onwards(self, scaling: Scaling, start: Result, ratio: float) -> Trained:
        """Train a cascade further."""
        settings, checkpoint = self._settings(scaling), None if self.incremental else self.task.config.checkpoint
        return self._train(scaling, start, ratio, settings, epochs=settings.max_epochs, checkpoint=checkpoint)

    @cached_property
    def _n_rows(self) -> int:
        return self.training.total_rows()

    def _shape(self, scaling: Scaling) -> defaults.DataShape:
        task, is_gpu = self.task, defaults.launches_dominate(self.task.backend)
        has_classes = task.targets.classes is not None
        return defaults.DataShape(self._n_rows, scaling.n_inputs, task.n_outputs, has_classes, scaling.projects, is_gpu)

    def _settings(self, scaling: Scaling) -> defaults.Settings:
        config = self.task.config
        if self.incremental:  # a first batch is too little to place points by
            config = replace(config, max_epochs=1, n_points=config.n_points or 0)
        return defaults.settle(config, self._shape(scaling))

    def _placed(self, start: Start, n_points: int, generator: np.random.Generator) -> Start:
        config, backend, scaling = self.task.config, self.task.backend, start.scaling
        scales = config.scaling != "none"
        rows = fit_scaling.scaled(scaling, backend, self.sample.rows, config.dtype)
        if scales:
            factor = fit_scaling.unit_factor(backend, rows, start.norm)
            scaling, rows = scaling.mixed(factor), rows * factor
        first: Constellation = Octahedron(scaling.n_outputs)
        if n_points:
            sigma2 = defaults.PROJECTED_SIGMA2 if scaling.projects else defaults.SIGMA2
            points = points_from(backend, rows, n_points, sigma2, generator, confine=scales)
            first = points if scaling.projects else Joined(points)
        scaling, first = self.training.agreed((scaling, first))
        return start._replace(scaling=scaling, first=first)

    def _untrained(self, start: Start, settings: defaults.Settings) -> tuple[Scaling, Result]:
        """The scaling brought to the right norm, and a run that has taken no step."""
        config, backend = self.task.config, self.task.backend
        generator = np.random.default_rng([config.seed, settings.n_points])
        if start.first is None:
            start = self._placed(start, settings.n_points, generator)
        assert start.first is not None
        widths = [*settings.hidden_widths, self.task.n_outputs]
        cascade = starting_cascade(start.first, widths, settings.outputs, generator, config.dtype, backend, start.gain)
        return start.scaling, Result(cascade, State(seed=config.seed))

    def _optimizer(self, ratio: float, settings: defaults.Settings) -> Optimizer:
        config, loss = self.task.config, self.task.targets.loss
        if config.optimizer is not None:
            return config.optimizer
        if config.uses_sgd:
            return SGD(loss=loss, memory_limit=config.memory_limit)
        return GaussNewton(
            config.alpha or RelativeAlpha(ratio),
            loss=loss,
            shared="objective",
            tol=defaults.TOLERANCE,
            sample=settings.sample,
            memory_limit=config.memory_limit,
        )

    def _train(
        self, scaling: Scaling, start: Result, ratio: float, settings: defaults.Settings, **budget: Any
    ) -> Trained:
        config, optimizer = self.task.config, self._optimizer(ratio, settings)
        training, held, loss = self.training, self.validation, self.task.targets.loss
        amplifies = takes_logits(loss) and config.optimizer is None and config.alpha is None and not config.uses_sgd
        if self.fixed:
            training, loss = with_fixed_sums(training, self.fixed, start.latest.dtype), OnTop(loss)
            held = held and with_fixed_sums(held, self.fixed, start.latest.dtype)
        if amplifies:
            start, loss = with_outputs_times(start, 1 / GAIN), Amplified(loss)
        # Equal batches, because a short last one would only add noise.
        batch_size = ceil_div(self._n_rows, ceil_div(self._n_rows, settings.batch_size))
        source = training.source(start.latest, scaling, batch_size=batch_size)
        validation = held.source(start.latest, scaling) if held else None
        if validation and start.state.step:  # training on must beat what it started from
            score = validation_scores(start.current, validation, loss, {})["validation_loss"]
            start = replace(start, best=start.current, best_score=score)
        run = Run(
            replace(optimizer, loss=loss),  # type: ignore[type-var]
            source,
            validation,
            seed=config.seed,
            average=config.average,
            dropout=settings.dropout,
            recover=True,
            early_stopping=defaults.stopping(source.steps, batch_size, config) if held else None,
            callbacks=[stop_if_abandoned],
            processes=self.training.processes,
            progress=config.verbose,
            **budget,
        )
        try:
            result = run.execute(start)
        except TrainingInterrupted as interruption:
            result = interruption.result
        except DivergenceError as error:
            if config.wants_plain_cascade and "steps" not in budget:
                raise
            # A pilot, or one member of a blend, is judged by held-out rows like any other, and others can stand in.
            result = replace(start, latest=error.cascade, average=None)
        trained = Trained(scaling, with_outputs_times(result, GAIN) if amplifies else result, optimizer, settings)
        if trained.interrupted:
            raise Unfinished(trained, self.fold)
        return trained
