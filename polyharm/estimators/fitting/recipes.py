"""From a `Task` to a `Fit`: a fresh fit, a warm start, or one more pass."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import TrainingInterrupted
from ...model import Joined, Points
from ...training import Checkpoint, Result, State
from ...training.schedules import RelativeAlpha
from ..calibration.laplace import CALIBRATION_ROWS, LaplaceDeviation, anchor_count
from ..calibration.probabilities import fit_logits
from ..data.dataset import Dataset
from ..data.splits import hold_out
from ..data.target_means import apart
from ..data.targets import usual_scale
from ..predictor.fit import Fit, Progress
from ..predictor.predictor import Predictor
from ..predictor.terms import CascadeTerm
from . import defaults
from .config import Config
from .mini_batches import MiniBatches, Trained
from .task import FitInterrupted, Task


def fit_afresh(task: Task) -> Fit:
    """A new model."""
    stages = MiniBatches(task, *_split(task, task.config.seed), task.config.checkpoint)
    return _concluded(stages, stages.from_nothing(), None)


def fit_further(task: Task, earlier: Fit) -> Fit:
    """A warm start. It holds out the same rows again, so that it has never trained on them."""
    progress = _progress_of(earlier, task.config)
    checkpoint = _own_checkpoint(task.config.checkpoint, progress.fits + 1)
    stages = MiniBatches(task, *_split(task, progress.split_seed), checkpoint)
    return _concluded(stages, _onwards(stages, earlier, progress), earlier)


def fit_one_pass(task: Task, earlier: Fit | None) -> Fit:
    """A call of `partial_fit`."""
    stages = MiniBatches(task, task.data, None, incremental=True)
    if earlier is None:
        return _concluded(stages, stages.from_nothing(), None)
    return _concluded(stages, _onwards(stages, earlier, _progress_of(earlier, task.config)), earlier)


def _split(task: Task, seed: int) -> tuple[Dataset, Dataset | None]:
    if task.validation is not None:
        return task.data, task.validation
    n_held = defaults.validation_rows(len(task.data), task.config.validation_fraction, task.n_outputs)
    training, held = hold_out(task.data, n_held, np.random.default_rng(seed))
    return (training, None) if held is None else apart(training, held)


def _own_checkpoint(checkpoint: Checkpoint | None, number: int) -> Checkpoint | None:
    """Each warm start has a file of its own, so that a script of several fits can resume any of them."""
    if checkpoint is None:
        return None
    path = Path(checkpoint.path)
    return replace(checkpoint, path=path.with_name(f"{path.stem}.{number}{path.suffix}"))


def _progress_of(earlier: Fit, config: Config) -> Progress:
    """Where an earlier fit stopped. Raises if the parameters ask for another model than that one."""
    fixed = {"hidden_widths": config.hidden_widths, "dtype": config.dtype}
    was = earlier.settings | {"dtype": earlier.predictor.terms[0].dtype}
    for name, value in fixed.items():
        if value is not None and value != was[name]:
            raise ValueError(f"{name} is {value!r}, but the model to go on from has {was[name]!r}. Fit a new one.")
    assert earlier.progress is not None
    return earlier.progress


def _onwards(stages: MiniBatches, earlier: Fit, progress: Progress) -> Trained:
    config, term, alpha = stages.task.config, earlier.predictor.cascade_terms[0], earlier.settings["alpha"]
    average = term.function if config.average else None
    start = Result(progress.latest or term.function, State(progress.steps, config.seed), average=average)
    ratio = alpha.ratio if isinstance(alpha, RelativeAlpha) else defaults.FIRST_RATIO
    return stages.onwards(term.scaling, start, ratio)


def _concluded(stages: MiniBatches, trained: Trained, earlier: Fit | None) -> Fit:
    """The calibrated fit. If the run was interrupted, it is raised in a `FitInterrupted`."""
    config, result = stages.task.config, trained.result
    if trained.interrupted and stages.training.processes.size > 1:
        raise TrainingInterrupted(result)  # calibrating would wait for the others

    past = earlier.history if earlier else []
    history = past + [record | {"epoch": len(past) + record["epoch"]} for record in result.history]
    before = earlier.progress if earlier and earlier.progress else Progress(None, 0, config.seed, fits=0)
    latest = result.latest if stages.incremental and config.average else None
    progress = Progress(latest, result.state.step, before.split_seed, before.fits + 1)
    fit = Fit(_calibrated(stages, trained), _reported_settings(trained), history, progress)
    if trained.interrupted:
        raise FitInterrupted(result, fit)
    return fit


def _calibrated(stages: MiniBatches, trained: Trained) -> Predictor:
    task, term = stages.task, CascadeTerm(trained.scaling, trained.result.cascade)
    backend, output_map = task.backend, task.targets.output_map
    predictor = Predictor(task.columns, (term,), output_map, classes=task.targets.classes)
    if stages.validation is None or trained.validation is None:
        return predictor
    if predictor.classes is not None:
        scale, offset = fit_logits(backend, trained.validation.outputs(term.function), usual_scale(task.targets.loss))
        scales, offsets = np.full(task.n_outputs, scale), np.full(task.n_outputs, offset)
        return replace(predictor, output_map=replace(output_map, scale=scales, offset=offsets))
    generator = np.random.default_rng(task.config.seed)
    anchors, _ = stages.training.sample(anchor_count(term.function.copies), generator)
    rows, y = stages.validation.sample(CALIBRATION_ROWS, generator)
    errors = backend.asarray(term.outputs(rows, term.dtype), "float64") - stages.validation.encode(y)
    return replace(predictor, deviation=LaplaceDeviation.fit(term, anchors, rows, errors))


def _reported_settings(trained: Trained) -> dict[str, Any]:
    scaling, cascade = trained.scaling, trained.result.cascade
    first = cascade.packages[0].constellation
    if isinstance(first, Joined):
        first = first.parts[1]
    scaling_name = "robust" if scaling.squash else None
    return vars(trained.settings) | {
        "hidden_widths": cascade.widths[1:-1],
        "outputs": cascade.outputs,
        "n_points": first.n_points if isinstance(first, Points) else 0,
        "projection": scaling.n_outputs if scaling.projects else None,
        "scaling": "ramps" if scaling.has_ramps else scaling_name,
        "alpha": getattr(trained.optimizer, "alpha", "auto"),
        "loss": trained.optimizer.loss,
        "sample": trained.optimizer.sample,
    }
