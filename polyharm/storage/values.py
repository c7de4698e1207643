"""Parameters, settings and labels as JSON. What JSON lacks becomes {"$type": ..., "value": ...}."""

import os
import re
from dataclasses import fields
from typing import Any

import numpy as np

from ..training import SGD, Checkpoint, GaussNewton
from ..training.losses import LOSSES
from ..training.schedules import AdaptiveAlpha, Constant, RelativeAlpha, RobbinsMonro, ScheduledAlpha

# The only classes that a file can name, so that opening one runs no code of its choosing.
_SCHEDULES = (Constant, RobbinsMonro, RelativeAlpha, ScheduledAlpha, AdaptiveAlpha)
_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (SGD, GaussNewton, Checkpoint, *_SCHEDULES, *LOSSES.values())}
_TIME_DTYPE = re.compile(r"[<>][Mm]8(\[\w+\])?")
# Labels of a fixed width are all padded to the longest. Beyond this many characters they stay Python strings.
_MOST_PADDED_CHARACTERS = 2**24


def encode(value: Any) -> Any:
    """A value as JSON values and numeric arrays."""
    if value is None or isinstance(value, bool | int | float | str | np.number | np.bool_):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return value
    if isinstance(value, dict) and all(isinstance(key, str) and not key.startswith("$") for key in value):
        return {key: encode(item) for key, item in value.items()}
    kind, content = _as_tagged(value)
    return {"$type": kind, "value": encode(content)}


def _as_tagged(value: Any) -> tuple[str, Any]:
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        items = value.astype(str) if value.dtype.kind in "Mm" else value
        return "labels", [value.dtype.str, items.tolist()]
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, dict):
        return "dict", [list(pair) for pair in value.items()]
    if isinstance(value, np.random.RandomState):
        return "RandomState", value.get_state()
    if _CLASSES.get(kind) is type(value):
        return kind, {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"The model holds a {kind}, which a file without code can't. Use joblib or pickle instead.")


def decode(item: Any) -> Any:
    """The inverse of `encode`."""
    if isinstance(item, list):
        return [decode(entry) for entry in item]
    if not isinstance(item, dict):
        return item
    if "$type" not in item:
        return {key: decode(entry) for key, entry in item.items()}
    content = decode(item["value"])
    match item["$type"]:
        case "labels":
            return _labels(*content)
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "RandomState":
            random_state = np.random.RandomState()
            random_state.set_state(content)
            return random_state
        case kind:
            return _CLASSES[kind](**content)


def _labels(dtype: str, items: list[Any]) -> np.ndarray:
    """A vector of labels. Its size follows its items, never the width that the file claims."""
    if _TIME_DTYPE.fullmatch(dtype):
        return np.array(items, dtype=dtype)
    labels = np.fromiter(items, dtype=object)
    if dtype[1] == "U" and len(items) * max((len(str(item)) for item in items), default=0) <= _MOST_PADDED_CHARACTERS:
        return labels.astype(str)
    return labels
