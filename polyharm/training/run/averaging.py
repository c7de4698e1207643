"""The running average of a run's cascades."""

from dataclasses import replace

from ...backends import Array
from ..result import Result

# The nth step of an average enters it with a weight of about n^8, so that it spans the last ninth of its steps.
_POWER = 8


def with_latest_averaged(result: Result) -> Result:
    """The result of a step, with its latest cascade blended into the average, or beginning one."""
    if result.average is None:
        return replace(result, average=result.latest, average_start=result.state.step - 1)
    n_steps = result.state.step - result.average_start
    share = (_POWER + 1) / (n_steps + _POWER)

    def blended(old: Array, new: Array) -> Array:
        # In place, since these arrays are as large as the model.
        change = new - old
        change *= share
        change += old
        return change

    pairs = zip(result.average.packages, result.latest.packages, strict=True)
    return replace(result, average=result.latest.with_weights(blended(a.weights, b.weights) for a, b in pairs))
