"""`train`: checks a user's arguments and runs the loop."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._checks import count, positive
from ..model import Cascade
from ..records.container import PathLike
from .callbacks import Callback, EarlyStopping, Metric, require_entry
from .checkpoint import Checkpoint
from .data.arrays import ArraySource
from .data.source import Source
from .data.stream import Stream
from .gauss_newton import GaussNewton
from .optimizer import Optimizer, State
from .processes import ALONE, Processes
from .result import Result
from .run.loop import Run
from .samplers import Sampler

_DEFAULT_BATCH_SIZE = 256
_DEFAULT_EPOCHS = 10
#: For some arguments, their type and what an error suggests.
_TYPES: dict[str, tuple[Any, str]] = {
    "optimizer": (Optimizer, "GaussNewton(...) or SGD(...)"),
    "sampler": (Sampler | None, "a Sampler, such as Shuffled()"),
    "early_stopping": (EarlyStopping | None, "EarlyStopping(...)"),
    "state": (State | None, "an earlier result.state"),
}


def train(
    cascade: Cascade,
    X: Any,
    T: Any = None,
    *,
    optimizer: Optimizer = GaussNewton(),
    batch_size: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int | None = 0,
    sample_weight: Any = None,
    gradients: Any = None,
    sampler: Sampler | None = None,
    average: bool = False,
    dropout: float = 0.0,
    recover: bool = False,
    validation: Sequence[Any] | None = None,
    metrics: Mapping[str, Metric] | None = None,
    early_stopping: EarlyStopping | None = None,
    callbacks: Sequence[Callback] = (),
    state: State | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    processes: Processes = ALONE,
    progress: bool | None = None,
) -> Result:
    """Train a cascade on batches, and return the result. `cascade` is left as it is.

    Args:
        cascade: Where to start.
        X: Inputs (rows, n), which may be memory-mapped. Without `T`, an iterable of batches: (X, T),
            (X, T, sample_weight) or (X, T, sample_weight, gradients). Given a budget, one that can be read
            again, such as a list or a DataLoader, is read once in each epoch. Otherwise, or if its length is
            unknown, an epoch is at most 100 batches.
        T: Targets (rows, s), or (rows,) for one output.
        optimizer: `GaussNewton` or `SGD`.
        batch_size: Rows in a step, over all processes; by default 256. An epoch's last batch may be shorter.
        epochs: A budget, as are `steps` and `seconds`: the first to run out ends the run. With none,
            arrays get 10 epochs and an iterable is read to its end.
        steps: A budget of steps.
        seconds: A budget of time.
        seed: Fixes the batches, and every other random choice unless `state` brings its own seed for them.
        sample_weight: (rows,). A weight of 2 counts as the row given twice.
        gradients: The targets' derivatives by the inputs (rows, s, n), with NaN where unknown, or `Slopes`.
        sampler: The order of the rows; by default shuffled.
        average: Whether to return a running average of the values, which is usually more accurate.
        dropout: The share of the first package's basis that each step zeroes at random.
        recover: Whether a failed or diverging step sends the run back to its best cascade, or else a recent
            good one, with steps a quarter the size, instead of raising.
        validation: (X, T) or (X, T, sample_weight), scored after each epoch.
        metrics: Named functions of the validation outputs and targets, for the history.
        early_stopping: Keeps the best cascade, and stops when it is no longer bettered.
        callbacks: Functions of the `Result` so far, called after each epoch. True stops the run.
        state: An earlier ``result.state``, to go on from ``result.latest``.
        checkpoint: A file to save the run in. If it exists, the run resumes from it.
        processes: A `polyharm.distributed.Processes`, when each of several has its own rows.
        progress: Whether to show a progress bar; by default, only on a terminal.

    Raises:
        TrainingError: A step failed, training diverged, or recoveries left little learned.
            Its ``cascade`` is the last good one, as is that of an out-of-memory error.
        TrainingInterrupted: Ctrl-C. Its ``result`` holds the run so far.
    """
    _require_types(optimizer=optimizer, sampler=sampler, early_stopping=early_stopping, state=state)
    has_budget = any(budget is not None for budget in (epochs, steps, seconds))
    array_options = {
        "batch_size": batch_size,
        "sampler": sampler,
        "sample_weight": sample_weight,
        "gradients": gradients,
    }
    source: Source
    if T is None:
        _refuse_for_a_stream(array_options)
        source = Stream(cascade, optimizer.loss, X, processes, repeat=has_budget)
    else:
        source = ArraySource.checked(
            cascade,
            optimizer.loss,
            X,
            T,
            sample_weight,
            slopes=gradients,
            batch_size=_DEFAULT_BATCH_SIZE if batch_size is None else count("batch_size", batch_size),
            sampler=sampler,
            processes=processes,
        )
        if not has_budget:
            epochs = _DEFAULT_EPOCHS
    if seed is None:
        seed = processes.gather(int(np.random.default_rng().integers(2**63)))[0]

    run = Run(
        optimizer,
        source,
        validation=_validation_source(cascade, optimizer, validation, processes),
        epochs=math.inf if epochs is None else count("epochs", epochs),
        steps=math.inf if steps is None else count("steps", steps),
        seconds=math.inf if seconds is None else positive("seconds", seconds),
        seed=count("seed", seed, least=0),
        average=average,
        dropout=positive("dropout", dropout, or_zero=True),
        recover=recover,
        early_stopping=early_stopping,
        metrics=metrics or {},
        callbacks=_checked_callbacks(callbacks),
        checkpoint=Checkpoint.of(checkpoint),
        processes=processes,
        progress=progress,
    )
    _require_scores(run)
    return run.execute(Result(cascade, state or State(seed=run.seed)))


def _require_types(**arguments: Any) -> None:
    for name, value in arguments.items():
        kind, example = _TYPES[name]
        if not isinstance(value, kind):
            raise TypeError(f"{name} is {value!r}: give {example}.")


def _refuse_for_a_stream(array_options: dict[str, Any]) -> None:
    given = [name for name, value in array_options.items() if value is not None]
    if given:
        raise ValueError(
            f"{' and '.join(given)} can only be used with arrays X and T. "
            "An iterable's batches come with their own rows, weights and gradients."
        )


def _validation_source(
    cascade: Cascade, optimizer: Optimizer, validation: Sequence[Any] | None, processes: Processes
) -> ArraySource | None:
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be (X, T) or (X, T, sample_weight).")
    return ArraySource.checked(cascade, optimizer.loss, *validation, processes=processes)


def _checked_callbacks(callbacks: Sequence[Callback]) -> tuple[Callback, ...]:
    if callable(callbacks):
        raise TypeError("callbacks is one function: give a list of them.")
    listed = tuple(callbacks)
    for callback in listed:
        if not callable(callback):
            raise TypeError(f"callbacks has {callback!r}, which is not a function. EarlyStopping has its own argument.")
    return listed


def _require_scores(run: Run) -> None:
    """Raise now, not an epoch in, if a score is asked for that the run won't have."""
    if run.metrics and run.validation is None:
        raise ValueError("metrics are computed on validation data: give validation=(X, T).")
    if "loss" in run.metrics:
        raise ValueError("A metric is named 'loss', and would replace the validation loss: give it another name.")
    names = ["epoch", "step", "seconds", "loss"]
    if run.validation is not None:
        names += [f"validation_{name}" for name in ("loss", *run.metrics)]
    if run.early_stopping is not None:
        require_entry(run.early_stopping.monitor, names)
