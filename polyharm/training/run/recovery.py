"""Going back to a good cascade after a step that failed or diverged."""

import math
from dataclasses import replace

from ...errors import DivergenceError, TrainingError
from ...model import Cascade
from ..result import Result
from .divergence import ADVICE, DivergenceWatch

# Going back divides the steps' size by this.
_SLOWDOWN = 4
# Below this pace, the trouble is not the steps' size.
_SLOWEST_PACE = 1e-6
# A batch's share in the running mean of the losses.
_NEW_SHARE = 0.1
# A cascade is worth going back to if its batch's loss is within this factor of the lowest running mean.
_GOOD_FACTOR = 2.0
# Failures shaped a run if there were so many, or one in so many steps.
_MANY_RECOVERIES, _STEPS_PER_RECOVERY = 3, 10
# Such a run must lower its loss by the share of its steps that it lost, within these bounds.
_LEAST_GAIN, _MOST_GAIN = 0.05, 0.5


def with_fallback_noted(result: Result, loss: float) -> Result:
    """The result, given the `loss` of its latest cascade on a batch that it has not stepped on yet."""
    running = loss
    if math.isfinite(result.running_loss):
        running = result.running_loss + _NEW_SHARE * (loss - result.running_loss)
    lowest = min(result.lowest_running_loss, running)
    fallback = result.latest if loss <= _GOOD_FACTOR * lowest else result.fallback
    return replace(result, fallback=fallback, running_loss=running, lowest_running_loss=lowest)


def recovered(result: Result, watch: DivergenceWatch, error: TrainingError) -> Result:
    """The result back at a good cascade, with smaller steps. Raises `error` if going back has not been helping."""
    if result.state.pace < _SLOWEST_PACE:
        raise error
    return replace(
        result,
        latest=result.best or _sound_fallback(result, watch),
        state=replace(result.state, pace=result.state.pace / _SLOWDOWN, moments=()),
        average=None,
        recoveries=result.recoveries + 1,
        running_loss=result.lowest_running_loss,
    )


def _sound_fallback(result: Result, watch: DivergenceWatch) -> Cascade:
    """The fallback, unless its batch flattered it."""
    if result.fallback is None:
        return watch.start
    try:
        watch.conclude(result.fallback)
    except DivergenceError:
        return watch.start
    return result.fallback


def require_progress(start: Result, result: Result, watch: DivergenceWatch) -> None:
    """Raise if a finished run has learned little since its `start` because its steps failed."""
    recoveries, steps = result.recoveries - start.recoveries, result.steps - start.steps
    if recoveries == 0 or steps == 0:
        return
    failed_often = recoveries >= _MANY_RECOVERIES or recoveries * _STEPS_PER_RECOVERY >= steps
    lost_share = 2 * recoveries / steps  # a bad step, and the one that finds it out
    if failed_often and not watch.has_gained(result.cascade, min(max(lost_share, _LEAST_GAIN), _MOST_GAIN)):
        raise DivergenceError(
            f"Training learned little or nothing: {recoveries} of its {steps} steps failed or diverged. {ADVICE}"
        )
