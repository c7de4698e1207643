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
from .step.batch import Batch
from .step.evaluation import Evaluation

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
    xp, r = cascade.backend.xp, batch.n_rows
    evaluation = Evaluation(cascade, batch, loss)
    evaluation.require_finite()
    problem = evaluation.linearise(evaluation.terms.gradient)
    diagonal = problem.diagonal()
    mean_square = float(xp.sum(diagonal)) / r
    summed_gradient = problem.apply_transposed(xp.ones_like(diagonal))
    square_of_mean = sum(float(xp.sum(g * g)) for g in summed_gradient) / r**2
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
    source = ArraySource.checked(cascade, optimizer.loss, X, T)
    sizes = sorted({min(count("A candidate", size), source.n_rows) for size in candidates})
    generator = np.random.default_rng(seed)

    def draw(n_rows: int) -> Batch:
        return source.take(sample_rows(source.n_rows, n_rows, generator))

    with cascade.backend.scope(own_threads=True):
        scale = noise_scale(cascade, draw(_SAMPLE_ROWS), optimizer.loss)
        seconds = {size: _step_seconds(optimizer, cascade, draw(size)) for size in sizes}
    return BatchAdvice(best_size(scale, seconds), scale, seconds)


def best_size(scale: float, seconds: dict[int, float]) -> int:
    """The batch size whose steps, which take so many `seconds`, gain most in a second at this noise `scale`."""
    # A noise scale far beyond the sample's size can't be told from infinity.
    scale = min(scale, 10 * _SAMPLE_ROWS)
    return min(seconds, key=lambda size: (1 + scale / size) * seconds[size])


def _step_seconds(optimizer: Optimizer, cascade: Cascade, batch: Batch) -> float:
    """The shortest of three times for a step."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        stepped, _ = optimizer.advance(cascade, batch, State())
        float(stepped.packages[0].weights[0, 0, 0])  # waits for a GPU
        times.append(time.perf_counter() - start)
    return min(times)
