"""Writes and reads a tree of JSON values and NumPy arrays as one safetensors file.

docs/saving.md describes the format.
"""

import json
import os
import stat
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..errors import FileFormatError
from .migrations import FORMAT_VERSION, migrate_file, require_known_version

type PathLike = str | os.PathLike[str]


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
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")  # safetensors scrambles any other order
        return {"$array": name}

    content = json.dumps(tree, default=refer)
    metadata = {"polyharm": str(FORMAT_VERSION), "content": content, "crc32": _checksum(content, arrays)}
    _replace(Path(path).resolve(), safetensors.numpy.save(arrays, metadata))  # resolved, to write through a link


def _replace(path: Path, data: bytes) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}: create it first.")
    old = _replaceable(path) if path.exists() else None
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            if old is not None:
                _inherit_access(temporary, old)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _replaceable(path: Path) -> os.stat_result:
    """The status of an existing file. Raises unless it is a regular one that we may write."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{path} is a folder, a pipe or a device: give the path of a regular file.")
    os.close(os.open(path, os.O_WRONLY))  # renaming over a file would ignore its permissions
    return status


def _inherit_access(path: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        # A member may set the group, but only root may give a file away.
        with suppress(PermissionError):
            os.chown(path, -1, old.st_gid)
        with suppress(PermissionError):
            os.chown(path, old.st_uid, -1)
    path.chmod(old.st_mode)


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Report whatever goes wrong while a file's content is interpreted as a `FileFormatError`."""
    try:
        yield
    except FileFormatError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, SyntaxError) as error:
        raise FileFormatError(f"{path} does not hold a model that this release knows ({error!r:.200}).") from error


def read_tree(path: PathLike) -> dict[str, Any]:
    """The tree in a file that `write_tree` wrote and nothing has changed since, in the present format."""
    Path(path).open("rb").close()  # safetensors calls every file that it can't open missing
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            metadata = file.metadata() or {}
            version = metadata.get("polyharm", "")
            if not version.isdecimal() or len(version) > 9:
                raise FileFormatError(f"{path} is a safetensors file, but polyharm did not write it.")
            require_known_version(int(version), str(path))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise FileFormatError(f"{path} is truncated, damaged or not a polyharm file ({error}).") from error
    content = metadata.get("content", "")
    if _checksum(content, arrays) != metadata.get("crc32"):
        raise FileFormatError(f"{path} is damaged or was altered: its checksum is wrong. Use another copy.")

    def resolve(item: dict[str, Any]) -> Any:
        # Each array is handed out once, so a small file can't describe a large model.
        return arrays.pop(item["$array"]) if "$array" in item else item

    with blaming(path):
        tree = json.loads(content, object_hook=resolve)
        if not isinstance(tree["kind"], str):
            raise TypeError("its kind is not a name")
        return migrate_file(tree, int(version))
