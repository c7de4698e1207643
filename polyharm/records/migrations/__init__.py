"""Brings records of earlier format versions up to the present one.

A migration is a pure function from one version's tree to the next's. It never builds a model, so it keeps working
however the classes change. A new version adds a file here, a step below, and fixtures in tests/data/.
"""

from typing import Any

from ...errors import FileFormatError
from . import checkpoints_1, estimators_1

FORMAT_VERSION = 2


def require_known_version(version: int, source: str) -> None:
    """Raise if this release can't read a version."""
    if not 1 <= version <= FORMAT_VERSION:
        raise FileFormatError(
            f"{source} has format version {version}, and this release reads 1 to {FORMAT_VERSION}. "
            "If it is newer, upgrade polyharm."
        )


def migrate_file(tree: dict[str, Any], version: int) -> dict[str, Any]:
    """A file's tree in the present format. A bare cascade's has not changed."""
    if version == 1 and tree["kind"] == "checkpoint":
        return checkpoints_1.migrate(tree)
    if version == 1 and tree["kind"] != "Cascade":
        return estimators_1.migrate_file(tree)
    return tree


def migrate_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled estimator's state in the present format."""
    if "cascade_" in state:  # version 1 was the estimator's own attributes
        return estimators_1.migrate_pickle(state)
    if "$fit" in state:
        require_known_version(state["$fit"]["version"], "This pickle")
    return state
