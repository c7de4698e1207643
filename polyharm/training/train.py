"""`train`: checks a user's arguments and runs the loop."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._checks import count, positive
from ..model import Cascade
from ..records.container import PathLike
from .callbacks import Callback, EarlyStopping, Metric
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


def train(
    cascade: Cascade,
    X: Any,
    T: Any = None,
    *,
    optimizer: Optimizer = GaussNewton(),
    batch_size: int = 256,
    epochs: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int | None = 0,
    sample_weight: Any = None,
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
        X: Inputs (rows, n), which may be memory-mapped. Without `T`, an iterable of (X, T) or
            (X, T, sample_weight) batches, in which 100 batches count as an epoch.
        T: Targets (rows, s), or (rows,) for one output.
        optimizer: `GaussNewton` or `SGD`.
        batch_size: Rows in a step, over all processes. An epoch's last batch may be shorter.
        epochs: A budget, as are `steps` and `seconds`: the first to run out ends the run. With none,
            arrays get 10 epochs and an iterable is read to its end.
        steps: A budget of steps.
        seconds: A budget of time.
        seed: Fixes the batches and every other random choice.
        sample_weight: (rows,). A weight of 2 counts as the row given twice.
        sampler: The order of the rows; by default shuffled.
        average: Whether to return a running average of the values, which is usually more accurate.
        dropout: The share of the first package's basis that each step zeroes at random.
        recover: Whether a failed or diverging step sends the run back to its best cascade, with steps a
            quarter the size, instead of raising.
        validation: (X, T) or (X, T, sample_weight), scored after each epoch.
        metrics: Named functions of the validation outputs and targets, for the history.
        early_stopping: Keeps the best cascade, and stops when it is no longer bettered.
        callbacks: Functions of the `Result` so far, called after each epoch. True stops the run.
        state: An earlier ``result.state``, to go on from ``result.latest``.
        checkpoint: A file to save the run in. If it exists, the run resumes from it.
        processes: A `polyharm.distributed.Processes`, when each of several has its own rows.
        progress: Whether to show a progress bar; by default, only on a terminal.

    Raises:
        TrainingError: A step failed, or training diverged. Its ``cascade`` is the last good one.
        TrainingInterrupted: Ctrl-C. Its ``result`` holds the run so far.
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer is {optimizer!r}: give GaussNewton(...) or SGD(...).")
    source: Source
    if T is not None:
        batches = {"batch_size": count("batch_size", batch_size), "sampler": sampler}
        source = ArraySource.checked(cascade, optimizer.loss, X, T, sample_weight, processes=processes, **batches)
        if epochs is None and steps is None and seconds is None:
            epochs = 10
    elif sampler is not None or sample_weight is not None:
        raise ValueError("sampler and sample_weight need arrays X and T. A stream orders and weights its own rows.")
    else:
        source = Stream(cascade, optimizer.loss, X, processes)
    if validation is not None and (not isinstance(validation, tuple | list) or len(validation) not in (2, 3)):
        raise ValueError("validation must be (X, T) or (X, T, sample_weight).")
    if metrics and validation is None:
        raise ValueError("metrics are computed on validation data: give validation=(X, T).")
    if seed is None:
        seed = processes.gather(int(np.random.default_rng().integers(2**63)))[0]
    run = Run(
        optimizer,
        source,
        validation=ArraySource.checked(cascade, optimizer.loss, *validation, processes=processes)
        if validation
        else None,
        epochs=math.inf if epochs is None else count("epochs", epochs),
        steps=math.inf if steps is None else count("steps", steps),
        seconds=math.inf if seconds is None else positive("seconds", seconds),
        seed=count("seed", seed, least=0),
        average=average,
        dropout=dropout,
        recover=recover,
        early_stopping=early_stopping,
        metrics=metrics or {},
        callbacks=callbacks,
        checkpoint=Checkpoint.of(checkpoint),
        processes=processes,
        progress=progress,
    )
    return run.execute(Result(cascade, state or State(seed=run.seed)))
