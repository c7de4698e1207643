"""Brings records of earlier format versions up to the present one.

A migration is a pure function from one version's tree to the next's. It never builds a model, so it keeps working
however the classes change. A new version adds a file here, a step below, and fixtures in tests/storage/.
"""

from typing import Any

from ...errors import FileFormatError
from . import estimators_1, estimators_2

FORMAT_VERSION = 3


def require_known_version(version: int, source: str) -> None:
    """Raise if this release can't read a version."""
    if not 1 <= version <= FORMAT_VERSION:
        raise FileFormatError(
            f"{source} has format version {version}, and this release reads 1 to {FORMAT_VERSION}. "
            "If it is newer, upgrade polyharm."
        )


def migrate_file(tree: dict[str, Any], version: int) -> dict[str, Any]:
    """A file's tree in the present format. A bare cascade's has not changed.

    Other trees gain the file's `version`. An estimator's `fit` is still encoded, and goes to `migrate_fit` once it is
    decoded. A checkpoint of version 1 stays as it is: its cascades load, but it can't be resumed.
    """
    if tree["kind"] == "Cascade":
        return tree
    if tree["kind"] == "checkpoint":
        if version == 2:
            tree = estimators_2.migrate(tree, estimators_2.CHECKPOINT_STEPS)
    elif version == 1:
        tree = estimators_1.migrate_file(tree)
    return tree | {"version": version}


def migrate_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled estimator's state in the present format."""
    if "cascade_" in state:  # version 1 was the estimator's own attributes
        state = estimators_1.migrate_pickle(state)
    if "$fit" not in state:
        return state
    stored = state["$fit"]
    require_known_version(stored["version"], "This pickle")
    record = migrate_fit(stored["record"], stored["version"])
    return state | {"$fit": stored | {"version": FORMAT_VERSION, "record": record}}


def migrate_fit(record: dict[str, Any], version: int) -> dict[str, Any]:
    """The record of a fit, from a file or a pickle of that version, in the present format."""
    if version <= 2:
        record = estimators_2.migrate(record, estimators_2.FIT_STEPS)
    return record
