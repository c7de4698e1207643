"""A file that a killed run resumes from."""

import json
import re
import time
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import positive
from ..errors import FileFormatError
from ..model import Cascade
from ..records.cascades import cascade_record
from ..records.container import PathLike, read_tree, write_tree
from .data.source import checksum
from .optimizer import Optimizer, State
from .processes import Processes
from .result import Result

_CASCADES = ("latest", "average", "best")


@dataclass(frozen=True)
class Checkpoint:
    """Where and how often a run is saved. It is also saved when it ends, and on Ctrl-C.

    Args:
        path: If the file exists, the run resumes from it.
        seconds: The least time between saves; 0 saves after every step.
    """

    path: PathLike
    seconds: float = 30.0

    def __post_init__(self) -> None:
        positive("seconds", self.seconds, or_zero=True)

    @classmethod
    def of(cls, given: "PathLike | Checkpoint | None") -> "Checkpoint | None":
        """A user's argument, with a bare path wrapped."""
        return given if given is None or isinstance(given, Checkpoint) else cls(given)


def describe_start(start: Result, optimizer: Optimizer) -> dict[str, object]:
    """A run's starting point, as JSON values under names that an error can give."""
    packages = start.latest.packages
    values = checksum(*(package.weights for package in packages), *start.state.moments)
    # Users' own losses and schedules print their addresses, which differ from run to run.
    settings = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(optimizer))
    return {
        "starting values": [values, [repr(package.constellation) for package in packages]],
        "optimizer settings": [settings, repr(start.state)],
    }


def _same_points(*packages: dict[str, Any]) -> bool:
    return np.array_equal(*(package["constellation"].get("points", ()) for package in packages))


class Recorder:
    """Saves one run's results to a checkpoint, and restores them.

    Args:
        fingerprint: What must be the same for a run to resume, under names that an error can give.
    """

    def __init__(self, checkpoint: Checkpoint, fingerprint: dict[str, Any], processes: Processes) -> None:
        self._checkpoint, self._processes = checkpoint, processes
        self._fingerprint = json.loads(json.dumps(fingerprint))
        self._saved_at = time.monotonic()

    def restore(self, start: Result) -> Result:
        """The saved result, or `start` if there is no file yet."""
        path, backend = self._checkpoint.path, start.latest.backend
        tree = read_tree(path) if Path(path).exists() else None
        # This also holds rank 0 back from writing until all have read.
        if len(set(self._processes.counts(-1 if tree is None else tree.get("progress", {}).get("steps", -1)))) > 1:
            raise ValueError(f"The processes see different files at {path}: put it where all of them can read it.")
        if tree is None:
            self.save(start)  # a path that can't be written fails now, not an hour in
            return start
        if tree["kind"] != "checkpoint":
            raise FileFormatError(f"{path} holds a saved model, not a checkpoint: give another path.")
        changed = [name for name, value in self._fingerprint.items() if tree["fingerprint"].get(name) != value]
        if not changed and not all(map(_same_points, tree["latest"], cascade_record(start.latest))):
            changed = ["constellation points"]
        if changed:
            raise ValueError(
                f"{path} is from a run with other {' and '.join(changed)}, so it can't be resumed. "
                "Repeat the original call, or delete the file to start again."
            )

        def cascade(record: list[dict[str, Any]] | None) -> Cascade | None:
            arrays = (backend.asarray(package["weights"], start.latest.dtype) for package in record or ())
            return start.latest.with_weights(arrays) if record else None

        moments = tuple(backend.asarray(moment, start.latest.dtype) for moment in tree["state"].pop("moments"))
        cascades: dict[str, Any] = {name: cascade(tree[name]) for name in _CASCADES}
        return replace(start, state=State(**tree["state"], moments=moments), **cascades, **tree["progress"])

    def save_if_due(self, result: Result) -> None:
        """Save, if enough time has passed."""
        if time.monotonic() - self._saved_at >= self._checkpoint.seconds:
            self.save(result)

    def save(self, result: Result) -> None:
        """Save now. Only rank 0 writes."""
        if self._processes.rank == 0:
            progress, state = (
                {field.name: getattr(item, field.name) for field in fields(item)} for item in (result, result.state)
            )
            del progress["state"]
            state["moments"] = [result.latest.backend.to_host(moment) for moment in state["moments"]]
            cascades = {name: progress.pop(name) for name in _CASCADES}
            tree = {name: cascade and cascade_record(cascade) for name, cascade in cascades.items()}
            rest = {"kind": "checkpoint", "fingerprint": self._fingerprint, "state": state, "progress": progress}
            write_tree(self._checkpoint.path, tree | rest)
        self._saved_at = time.monotonic()
