"""The pretend devices: which is current, which owns an address, and NumPy's view of what lies there."""

import bisect
import threading
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

DEVICES = 2
ALIGNMENT = 512


class _Thread(threading.local):
    device = 0


class _Block(NamedTuple):
    storage: np.ndarray
    end: int
    device: int | None  # None for pinned host memory


current = _Thread()
_blocks = {}
_starts = []  # the keys of _blocks, in order


def allocate(size, device):
    """The address of new memory. It is full of NaN, so that reading what was never written shows."""
    storage = np.full(size + ALIGNMENT, 0xFF, dtype=np.uint8)
    start = storage.ctypes.data + -storage.ctypes.data % ALIGNMENT
    _blocks[start] = _Block(storage, start + size, device)
    bisect.insort(_starts, start)
    return start


def release(address):
    _starts.remove(address)
    del _blocks[address]


def device_at(address):
    """The device that owns an address, or None for the host."""
    position = bisect.bisect_right(_starts, address)
    if position == 0:
        return None
    block = _blocks[_starts[position - 1]]
    return block.device if address < block.end else None


def view(address, dtype, shape, strides=None):
    """Any memory as a NumPy array, with strides in bytes."""
    interface = {
        "version": 3,
        "data": (int(address), False),
        "typestr": np.dtype(dtype).str,
        "shape": tuple(int(length) for length in shape),
        "strides": strides,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def device_view(address, dtype, shape, strides=None):
    """Memory as a CUDA library sees it: it can reach only the current device's."""
    owner = device_at(int(address))
    if 0 not in shape and owner != current.device:
        raise ValueError(f"A library on device {current.device} was given memory of device {owner}.")
    return view(address, dtype, shape, strides)


def vector(address, dtype, length):
    return device_view(address, dtype, (length,))


def matrix(address, dtype, rows, columns, leading):
    """A column-major matrix, whose columns start `leading` elements apart."""
    if leading < rows:
        raise ValueError(f"The leading dimension {leading} is less than the matrix's {rows} rows.")
    size = np.dtype(dtype).itemsize
    return device_view(address, dtype, (rows, columns), (size, size * int(leading)))


def addresses(address, count):
    """The table by which a batched routine finds its matrices."""
    return vector(address, np.uintp, count).tolist()
