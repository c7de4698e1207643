"""The best batch size for its cost, from the gradient's noise and the step's time."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._checks import count
from ..model import Cascade
from .clustering import sample_rows
from .data.arrays import ArraySource
from .gauss_newton import GaussNewton
from .losses import Loss
from .optimizer import Optimizer, State
from .step.batch import Batch, Pass

_SAMPLE_ROWS = 4096


class BatchAdvice(NamedTuple):
    """What `suggest_batch_size` found.

    Attributes:
        batch_size: The candidate r with the least (1 + noise_scale / r) × seconds.
        noise_scale: The batch size at which the gradient's noise is as large as the gradient.
        seconds: Each candidate's time for a step.
    """

    batch_size: int
    noise_scale: float
    seconds: dict[int, float]


def noise_scale(cascade: Cascade, batch: Batch, loss: Loss) -> float:
    """trace(Σ) / |g|², where g and Σ are the mean and covariance of one row's gradient."""
    xp, r = cascade.backend.xp, batch.inputs.shape[0]
    forward = Pass(cascade, batch)
    problem = forward.linearise(forward.score(loss)[1].gradient)
    diagonal = problem.diagonal()
    mean_square = float(xp.sum(diagonal)) / r
    square_of_mean = sum(float(xp.sum(g * g)) for g in problem.apply_transposed(xp.ones_like(diagonal))) / r**2
    # A sample's mean holds some of the noise. Taking it out leaves unbiased estimates of both.
    noise = (mean_square - square_of_mean) * r / max(r - 1, 1)
    signal = square_of_mean - noise / r
    return noise / signal if signal > 0 else math.inf


def suggest_batch_size(
    cascade: Cascade,
    X: Any,
    T: Any,
    *,
    optimizer: Optimizer = GaussNewton(),
    candidates: Sequence[int] = (32, 64, 128, 256, 512, 1024, 2048),
    seed: int = 0,
) -> BatchAdvice:
    """The batch size that makes the most progress in a second, at this point in training.

    A step on r rows gains about 1 / (1 + noise_scale / r) of what one on all rows would. The advice
    rests on timings, so a seed does not fix it. The noise grows with training: ask after an epoch.
    """
    table, generator = ArraySource.checked(cascade, optimizer.loss, X, T), np.random.default_rng(seed)
    seconds = {}
    with cascade.backend.scope(own_threads=True):
        sample = table.take(sample_rows(table.n_rows, _SAMPLE_ROWS, generator))
        scale = noise_scale(cascade, sample, optimizer.loss)
        for size in sorted({min(count("A candidate", size), table.n_rows) for size in candidates}):
            batch, times = table.take(sample_rows(table.n_rows, size, generator)), []
            for _ in range(3):
                start = time.perf_counter()
                stepped = optimizer.advance(cascade, batch, State())[0]
                float(stepped.packages[0].weights[0, 0, 0])  # waits for a GPU
                times.append(time.perf_counter() - start)
            seconds[size] = min(times)
    # A noise scale beyond the sample's size can't be told from infinity.
    best = min(seconds, key=lambda size: (1 + min(scale, 10 * _SAMPLE_ROWS) / size) * seconds[size])
    return BatchAdvice(best, scale, seconds)
