"""Trains one cascade on mini-batches, choosing its scaling, first constellation and α.

Short pilots on an octahedron show whether ramps help, which inputs matter and how noisy the targets are. The final
cascade's points are then placed in the metric of the inputs that matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...backends import cached_property, ceil_div
from ...errors import TrainingInterrupted
from ...model import Joined, Octahedron, Points
from ...model.constellation import Constellation
from ...training import SGD, GaussNewton, Result, State
from ...training.callbacks import Callback
from ...training.optimizer import Optimizer
from ...training.run.loop import Run
from ...training.schedules import RelativeAlpha
from ..data.dataset import Dataset
from ..features import fit_scaling
from ..features.scaling import Scaling
from ..predictor.terms import CascadeTerm
from . import defaults
from .scalings import Sample, candidate_scalings
from .starting import points_from, starting_cascade
from .task import Task


@dataclass(frozen=True)
class Trained:
    """A cascade's run, with all that it was trained by.

    Attributes:
        scaling: From the columns to the cascade's inputs.
        result: The run.
        optimizer: What took its steps.
        settings: What each "auto" became.
    """

    scaling: Scaling
    result: Result
    optimizer: Optimizer
    settings: defaults.Settings

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the run."""
        return self.result.stopped == "interrupted"

    @property
    def term(self) -> CascadeTerm:
        """The model of the encoded targets."""
        return CascadeTerm(self.scaling, self.result.cascade)

    def reported_settings(self) -> dict[str, Any]:
        """The settings in the terms of the estimator's parameters."""
        scaling, cascade = self.scaling, self.result.cascade
        first = cascade.packages[0].constellation
        if isinstance(first, Joined):
            first = first.parts[1]
        scaling_name = "robust" if scaling.squash else None
        return vars(self.settings) | {
            "hidden_widths": cascade.widths[1:-1],
            "outputs": cascade.outputs,
            "n_points": first.n_points if isinstance(first, Points) else 0,
            "projection": scaling.n_outputs if scaling.projects else None,
            "scaling": "ramps" if scaling.has_ramps else scaling_name,
            "alpha": getattr(self.optimizer, "alpha", "auto"),
            "loss": self.optimizer.loss,
            "sample": self.optimizer.sample,
        }


@dataclass(frozen=True)
class Findings:
    """What the pilots found, which every member of an average starts from.

    Attributes:
        scaling: With each input weighted by how much it matters.
        ratio: The relative α.
        pilots: Their runs.
    """

    scaling: Scaling
    ratio: float
    pilots: list[Trained]

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended a pilot."""
        return any(pilot.interrupted for pilot in self.pilots)


@dataclass(frozen=True)
class MiniBatches:
    """The stages of one fit. After Ctrl-C, each returns the best run so far, marked as interrupted.

    Attributes:
        task: What to fit.
        training: The rows to train on.
        validation: The rows to steer by.
        incremental: Whether this is one pass of `partial_fit`, with more rows to come.
    """

    task: Task
    training: Dataset
    validation: Dataset | None
    incremental: bool = False

    def from_nothing(self) -> Trained:
        """Choose a scaling and α by pilots, and then train the final cascade."""
        findings = self.explore()
        runs = findings.pilots if findings.interrupted else [*findings.pilots, self.final(findings)]
        return best_so_far(runs) if runs[-1].interrupted else runs[-1]

    def explore(self) -> Findings:
        """Choose a scaling and α."""
        config = self.task.config
        scalings = candidate_scalings(config, self.training, self._sample, more_to_come=self.incremental)
        if not self.validation or scalings[0].projects:
            return Findings(scalings[0], defaults.FIRST_RATIO, [])
        pilots: list[Trained] = []
        for candidate in scalings:
            pilots.append(self._pilot(candidate, self._settings(candidate)))
            if pilots[-1].interrupted:
                return Findings(candidate, defaults.FIRST_RATIO, pilots)
        pilot = min(pilots, key=_handicapped_score)
        ratio = defaults.ratio_for(pilot.result.best_score / self._trivial_loss(), self.task.n_outputs)
        scaling = pilot.scaling if config.scaling == "none" else pilot.scaling.mixed(self._relevance(pilot))
        return Findings(scaling, ratio, pilots)

    def final(self, findings: Findings, callbacks: Sequence[Callback] = ()) -> Trained:
        """Place a cascade's points, and train it."""
        settings = self._settings(findings.scaling)
        scaling, start = self._start(findings.scaling, settings, settings.n_points)
        return self.onwards(scaling, start, findings.ratio, callbacks)

    def onwards(self, scaling: Scaling, start: Result, ratio: float, callbacks: Sequence[Callback] = ()) -> Trained:
        """Train a cascade further."""
        settings, checkpoint = self._settings(scaling), None if self.incremental else self.task.config.checkpoint
        budget = {"epochs": settings.max_epochs, "checkpoint": checkpoint, "callbacks": callbacks}
        return self._train(scaling, start, ratio, settings, **budget)

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self.task.config.seed)

    @cached_property
    def _n_rows(self) -> int:
        return self.training.total_rows()

    @cached_property
    def _sample(self) -> Sample:
        return Sample.of(self.training, self.task.config.dtype, self._generator)

    def _shape(self, scaling: Scaling) -> defaults.DataShape:
        has_classes = self.task.targets.classes is not None
        return defaults.DataShape(self._n_rows, self.task.n_outputs, has_classes, scaling.projects)

    def _settings(self, scaling: Scaling) -> defaults.Settings:
        config = self.task.config
        if self.incremental:  # a first batch is too little to place points by
            config = replace(config, max_epochs=1, n_points=config.n_points or 0)
        return defaults.settle(config, self._shape(scaling))

    def _pilot(self, scaling: Scaling, settings: defaults.Settings) -> Trained:
        scaling, start = self._start(scaling, settings, n_points=0)
        steps = defaults.pilot_steps(self._n_rows, start.latest.copies, settings.batch_size)
        # The user's budget doesn't bind a pilot, so a checkpoint can be resumed with a larger one.
        epochs = defaults.settle(replace(self.task.config, max_epochs=None), self._shape(scaling)).max_epochs
        return self._train(scaling, start, defaults.FIRST_RATIO, settings, epochs=epochs, steps=steps)

    def _start(self, scaling: Scaling, settings: defaults.Settings, n_points: int) -> tuple[Scaling, Result]:
        """The scaling brought to the right norm, and a run that has taken no step."""
        config, backend = self.task.config, self.task.backend
        scales = config.scaling != "none"
        rows = fit_scaling.scaled(scaling, backend, self._sample.rows, config.dtype)
        if scales:
            factor = fit_scaling.unit_factor(backend, rows, defaults.ROW_NORM)
            scaling, rows = scaling.mixed(factor), rows * factor
        first: Constellation = Octahedron(scaling.n_outputs)
        if n_points:
            points = points_from(backend, rows, n_points, defaults.SIGMA2, self._generator, confine=scales)
            first = points if scaling.projects else Joined(points)
        scaling, first = self.training.agreed((scaling, first))
        widths = [*settings.hidden_widths, self.task.n_outputs]
        cascade = starting_cascade(first, widths, settings.outputs, self._generator, config.dtype, backend)
        return scaling, Result(cascade, State(seed=config.seed))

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
        # Equal batches, because a short last one would only add noise.
        batch_size = ceil_div(self._n_rows, ceil_div(self._n_rows, settings.batch_size))
        source = self.training.source(start.latest, scaling, batch_size=batch_size)
        validation, stopping = None, None
        if self.validation:
            validation = self.validation.source(start.latest, scaling)
            stopping = defaults.stopping(source.steps, config.early_stopping)
        run = Run(
            optimizer,
            source,
            validation,
            seed=config.seed,
            average=config.average,
            dropout=settings.dropout,
            recover=True,
            early_stopping=stopping,
            processes=self.training.processes,
            progress=config.verbose,
            **budget,
        )
        try:
            result = run.execute(start)
        except TrainingInterrupted as interruption:
            result = interruption.result
        return Trained(scaling, result, optimizer, settings)

    def _trivial_loss(self) -> float:
        """The loss of always giving the mean target."""
        xp, targets = self.task.backend.xp, self._sample.targets
        constant = xp.zeros_like(targets) + xp.mean(targets, axis=0)
        return float(xp.sum(self.task.targets.loss.evaluate(xp, constant, targets).value)) / targets.shape[0] + 1e-12

    def _relevance(self, pilot: Trained) -> np.ndarray:
        """A factor for each of the pilot's inputs: the root mean square of its outputs' gradient by it."""
        backend, cascade = self.task.backend, pilot.result.cascade
        rows = self._sample.rows[: min(2000, self._sample.rows.shape[0]), :]
        outputs, pullback = cascade.vjp(pilot.scaling.apply(rows, backend, cascade.dtype))
        # Random signs sum the outputs' squared gradients, on average, in one pass.
        gradients = pullback(self._generator.choice([-1.0, 1.0], outputs.shape))
        squares = backend.to_host(backend.xp.mean(gradients * gradients, axis=0)).astype(np.float64)
        return np.sqrt(squares / (squares.mean() + 1e-300) + 1e-3)


def _handicapped_score(pilot: Trained) -> float:
    return pilot.result.best_score * (defaults.RAMP_MARGIN if pilot.scaling.has_ramps else 1)


def best_so_far(runs: list[Trained]) -> Trained:
    """The run with the best validation score, marked as interrupted."""
    best = min(runs, key=lambda run: run.result.best_score)
    return replace(best, result=replace(best.result, stopped="interrupted"))
