"""Settings and data as JSON values, by which a run is told from another."""

import inspect
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import array_api_compat
import numpy as np

from ..backends import Array, spans
from ..backends.placement import on_host

# A user's object may lead anywhere, or back to itself.
_MOST_DEPTH = 8


def checksum(*arrays: Array | None) -> int:
    """A CRC of the arrays' shapes and contents, read in chunks."""
    crc = 0
    for array in arrays:
        if array is None:
            continue
        crc = zlib.crc32(str(tuple(array.shape)).encode(), crc)
        for rows in spans(array.shape[0], 2**14):
            crc = zlib.crc32(np.ascontiguousarray(on_host(array[rows, ...])).tobytes(), crc)
    return crc


def describe(setting: Any, depth: int = _MOST_DEPTH) -> Any:
    """A plain value as it is, an array by its checksum, and an object by its class's name and public attributes."""
    if isinstance(setting, np.generic):
        setting = setting.item()
    if setting is None or isinstance(setting, bool | int | float | str):
        return setting
    if inspect.isroutine(setting):
        return {"type": "function"}
    if array_api_compat.is_array_api_obj(setting) and setting.dtype != object:
        return {"checksum": checksum(setting[None, ...])}
    if depth == 0:
        return {"type": type(setting).__name__}
    if isinstance(setting, list | tuple):
        return [describe(item, depth - 1) for item in setting]
    if isinstance(setting, Mapping):
        return {str(key): describe(item, depth - 1) for key, item in setting.items()}

    if is_dataclass(setting):
        attributes = {field.name: getattr(setting, field.name) for field in fields(setting)}
    else:
        attributes = getattr(setting, "__dict__", {})
    public = {name: value for name, value in attributes.items() if not name.startswith("_")}
    return {"type": type(setting).__name__, "attributes": describe(public, depth - 1)}


def agrees(saved: Any, current: Any) -> bool:
    """Whether a current description has all that a saved one states. An older file may state less."""
    if isinstance(saved, dict) and isinstance(current, dict):
        return all(name in current and agrees(value, current[name]) for name, value in saved.items())
    if isinstance(saved, list) and isinstance(current, list):
        return len(saved) == len(current) and all(map(agrees, saved, current))
    both_nan = saved != saved and current != current
    return both_nan or saved == current
