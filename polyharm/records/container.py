"""Writes and reads a tree of JSON values and NumPy arrays as one safetensors file.

docs/saving.md describes the format.
"""

import json
import os
import uuid
import zlib
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from ..errors import FileFormatError

FORMAT_VERSION = 1
PathLike: TypeAlias = str | os.PathLike[str]


def _checksum(content: str, arrays: dict[str, np.ndarray]) -> str:
    crc = zlib.crc32(content.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype.name} {list(array.shape)}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def write_tree(path: PathLike, tree: dict[str, Any]) -> None:
    """Replace `path` atomically: a reader, or a crash, finds the old file or the new one."""
    arrays: dict[str, np.ndarray] = {}

    def refer(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{value!r} can't be saved.")
        # safetensors scrambles an array that is not C-contiguous.
        arrays[name := str(len(arrays))] = np.asarray(value, order="C")
        return {"$array": name}

    content = json.dumps(tree, default=refer)
    metadata = {"polyharm": str(FORMAT_VERSION), "content": content, "crc32": _checksum(content, arrays)}
    path = Path(path).resolve()  # writes through a symbolic link
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}: create it first.")
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                temporary.chmod(path.stat().st_mode)
            file.write(safetensors.numpy.save(arrays, metadata))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read_tree(path: PathLike) -> dict[str, Any]:
    """The tree in a file that `write_tree` wrote and nothing has changed since."""
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            metadata = file.metadata() or {}
            version = metadata.get("polyharm", "")
            if not version.isdecimal():
                raise FileFormatError(f"{path} is a safetensors file, but polyharm did not write it.")
            if int(version) != FORMAT_VERSION:
                raise FileFormatError(
                    f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
                    "If it is newer, upgrade polyharm."
                )
            arrays = file.get_tensors()
    except (safetensors.SafetensorError, TypeError) as error:
        raise FileFormatError(f"{path} is truncated, damaged or not a polyharm file ({error}).") from error
    content = metadata.get("content", "")
    if _checksum(content, arrays) != metadata.get("crc32"):
        raise FileFormatError(f"{path} is damaged or was altered: its checksum is wrong. Use another copy.")
    return json.loads(content, object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item)
