"""Estimators and checkpoints, from format 2 to format 3.

Each change to a record has one step here: a pure function from the record to a new one. They run in order. A step
reads only plain values and host arrays, and imports nothing of the model, so it outlives the classes.
"""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]
Step = Callable[[Record], Record]


def _add_warps(record: Record) -> Record:
    """An output map may warp its outputs."""
    predictor = record["predictor"]
    return record | {"predictor": predictor | {"output_map": {"warps": None} | predictor["output_map"]}}


def _add_failed_runs(record: Record) -> Record:
    """A fit keeps the rows that had no target."""
    return {"failed_runs": None} | record


#: For what `Fit.record` gave. It is the same from a file and from a pickle: tuples and labels are already decoded.
FIT_STEPS: list[Step] = [_add_warps, _add_failed_runs]

#: For a checkpoint's whole tree.
CHECKPOINT_STEPS: list[Step] = []


def migrate(record: Record, steps: list[Step]) -> Record:
    """A record of format 2, after each of the steps."""
    for step in steps:
        record = step(record)
    return record
