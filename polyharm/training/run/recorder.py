"""Writes a run's checkpoint, and resumes from it."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import FileFormatError
from ...model import Cascade
from ...records.cascades import cascade_record
from ...records.container import blaming, read_tree, write_tree
from ..checkpoint import Checkpoint
from ..description import agrees, describe
from ..optimizer import State
from ..processes import Processes
from ..result import Result

_CASCADES = ("latest", "average", "best", "fallback")
_PROGRESS = tuple(field.name for field in fields(Result) if field.name not in ("state", *_CASCADES))
# A schedule is compared at about this many of the steps taken.
_SCHEDULE_SAMPLES = 32
#: What an error calls each part of a run's settings.
_PARTS = {
    "start": "starting values",
    "optimizer": "optimizer settings",
    "training": "training settings",
    "data": "data or batches",
}


class Recorder:
    """Saves one run's results to a checkpoint, and restores them.

    Args:
        start: Where the run began, before any of its steps.
        settings: A description of each of `_PARTS`, which must be the same for a run to resume.
        schedule: The optimizer's. It may be any function, so it is known by its values at the steps taken.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        start: Result,
        settings: dict[str, Any],
        schedule: Callable[[int], float] | None,
        processes: Processes,
    ) -> None:
        self._checkpoint, self._start, self._schedule, self._processes = checkpoint, start, schedule, processes
        self._settings = json.loads(json.dumps(settings))  # as a file gives them back
        self._saved_at = time.monotonic()

    def restore(self) -> Result:
        """The saved result, or the start if there is no file yet."""
        path = self._checkpoint.path
        tree = read_tree(path) if Path(path).exists() else None
        if tree is not None and tree["kind"] != "checkpoint":
            raise FileFormatError(f"{path} holds a saved model, not a checkpoint: give another path.")
        if tree is not None and tree["version"] == 1:
            raise FileFormatError(
                f"{path} is a checkpoint of release 0.2.0 or earlier, which can't be resumed. "
                "polyharm.load gives its cascade: train that further, with another path."
            )
        with blaming(path):
            saved_steps = -1 if tree is None else int(tree["progress"]["steps"])
        # This exchange also holds rank 0 back from writing until all have read.
        if len(set(self._processes.counts(saved_steps))) > 1:
            raise ValueError(f"The processes see different files at {path}: put it where all of them can read it.")
        if tree is None:
            self.save(self._start)  # a path that can't be written fails now, not an hour in
            return self._start

        changed = self._changed_parts(tree)
        if changed:
            raise ValueError(
                f"{path} is from a run with other {' and '.join(changed)}, so it can't be resumed. "
                "Repeat the original call, or delete the file to start again."
            )
        with blaming(path):
            return self._result_from(tree)

    def _changed_parts(self, tree: dict[str, Any]) -> list[str]:
        """The names of the settings in which a saved run differs from this one."""
        with blaming(self._checkpoint.path):
            saved = {part: tree["settings"][part] for part in _PARTS}
            saved_constellations = describe_constellations(tree["latest"])
            saved_rates = {int(step): float(rate) for step, rate in tree["schedule"]}
        changed = [name for part, name in _PARTS.items() if not agrees(saved[part], self._settings[part])]
        if changed:
            return changed
        if not agrees(saved_constellations, describe_constellations(cascade_record(self._start.latest))):
            return ["constellations"]
        for step, rate in saved_rates.items():
            if self._schedule is None or not math.isclose(self._schedule(step), rate, rel_tol=1e-12):
                return ["values of its schedule"]
        return []

    def _result_from(self, tree: dict[str, Any]) -> Result:
        template = self._start.latest

        def placed(array: np.ndarray) -> Any:
            return template.backend.asarray(array, template.dtype)

        def cascade_of(record: list[dict[str, Any]] | None) -> Cascade | None:
            if record is None:
                return None
            shapes = [package["weights"].shape for package in record]
            if shapes != [tuple(package.weights.shape) for package in template.packages]:
                raise ValueError(f"its weights have shapes {shapes}")
            return template.with_weights([placed(package["weights"]) for package in record])

        saved = tree["state"]
        moments = tuple(map(placed, saved["moments"]))
        state = State(**saved | {"moments": moments, "ratios": tuple(saved["ratios"])})
        cascades: dict[str, Any] = {name: cascade_of(tree[name]) for name in _CASCADES}
        progress = {name: tree["progress"][name] for name in _PROGRESS}
        return replace(self._start, state=state, **cascades, **progress)

    def save_if_due(self, result: Result) -> None:
        """Save, if enough time has passed."""
        if time.monotonic() - self._saved_at >= self._checkpoint.seconds:
            self.save(result)

    def save(self, result: Result) -> None:
        """Save now. Only rank 0 writes."""
        if self._processes.rank == 0:
            write_tree(self._checkpoint.path, self._tree_of(result))
        self._saved_at = time.monotonic()

    def _tree_of(self, result: Result) -> dict[str, Any]:
        state = result.state
        moments = [result.latest.backend.to_host(moment) for moment in state.moments]
        tree: dict[str, Any] = {
            "kind": "checkpoint",
            "settings": self._settings,
            "schedule": self._schedule_so_far(state.step),
            "state": plain_state(state) | {"moments": moments},
            "progress": {name: getattr(result, name) for name in _PROGRESS},
        }
        for name in _CASCADES:
            cascade = getattr(result, name)
            tree[name] = None if cascade is None else cascade_record(cascade)
        return tree

    def _schedule_so_far(self, next_step: int) -> list[tuple[int, float]]:
        """The schedule's value at steps spread over those taken, from the first to the last."""
        first_step = self._start.state.step
        if self._schedule is None or next_step == first_step:
            return []
        steps = np.unique(np.linspace(first_step, next_step - 1, _SCHEDULE_SAMPLES).round().astype(int))
        return [(step, float(self._schedule(step))) for step in steps.tolist()]


def describe_constellations(record: list[dict[str, Any]]) -> Any:
    """A description of the constellations in a cascade's record."""
    return describe([package["constellation"] for package in record])


def plain_state(state: State) -> dict[str, Any]:
    """A state's fields, but for its arrays."""
    return {field.name: getattr(state, field.name) for field in fields(state) if field.name != "moments"}
