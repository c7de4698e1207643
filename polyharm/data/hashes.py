"""Hashes of rows and of labels. They are the same on every backend and process, and in every call."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np

from ..backends import Array, backend_of, home_of
from ..backends.placement import on_host
from .inputs import with_unused_replaced

#: Hashes are int64, from 0 up to this.
HASH_RANGE = 2**62
# NaN has many patterns of bits, so a number that no one uses stands in for it.
_GAP = -1.2345e307


def scrambled(numbers: np.ndarray, salt: Any = 0) -> np.ndarray:
    """Evenly spread hashes of whole numbers, by SplitMix64's last step. Each `salt` gives unrelated ones."""
    with np.errstate(over="ignore"):
        mixed = numbers.astype(np.uint64)
        mixed += (np.asarray(salt).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    mixed >>= np.uint64(2)
    return mixed.view(np.int64)


def row_hashes(pieces: Iterable[Array], salt: int) -> np.ndarray:
    """A hash of each row's values, whatever their dtype. Only the hashes come to the host."""
    hashes, factors = [], None
    for piece in pieces:
        home = home_of(piece)
        values = home.xp.reshape(home.asarray(piece, "float64"), (piece.shape[0], -1)) + 0.0  # −0 becomes 0
        values = home.xp.where(home.xp.isnan(values), _GAP, values)
        if factors is None:
            factors = home.asarray(scrambled(np.arange(values.shape[1])) | 1, "int64")
        bits = home.bits(values)
        bits ^= bits >> 32  # a product only carries differences upwards, and short numbers end in zeros
        bits *= factors
        hashes.append(scrambled(home.to_host(home.xp.sum(bits, axis=1)), salt))
    return np.concat(hashes)


def group_hashes(groups: Any, n_rows: int, used: np.ndarray | None = None) -> np.ndarray:
    """A hash of each of a user's group labels, which may be any hashable values."""
    if backend_of(groups) is not None or hasattr(groups, "__array__"):
        groups = np.asarray(on_host(groups))
    elif isinstance(groups, Iterable) and not isinstance(groups, str):
        groups = np.fromiter(groups, dtype=object)
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, and X has {n_rows} rows: give one label for each.")
    groups = with_unused_replaced(groups, used)
    if groups.dtype != object:
        labels, positions = np.unique(groups, return_inverse=True)
        return np.array([_label_hash(label) for label in labels], dtype=np.int64)[positions]
    try:
        by_label = {label: _label_hash(label) for label in set(groups)}
    except TypeError as error:
        raise ValueError(f"groups must hold a label for each row, such as a number, text or tuple: {error}") from error
    return np.array([by_label[label] for label in groups], dtype=np.int64)


def _label_hash(label: Any) -> int:
    if label is None or str(label != label) != "False":  # NaN and NaT differ from themselves, and pandas' NA may
        raise ValueError("groups has a missing label: give a row that belongs to no group a label of its own.")
    return int.from_bytes(blake2b(repr(_plain(label)).encode(), digest_size=7).digest())


def _plain(label: Any) -> Any:
    """One form for labels that are equal, such as 1, 1.0 and NumPy's 1."""
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    if isinstance(label, np.datetime64):
        return label.astype("datetime64[ns]").item()
    if isinstance(label, np.generic):
        label = label.item()
    return int(label) if isinstance(label, float) and label.is_integer() else label
