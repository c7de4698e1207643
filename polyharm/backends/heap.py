"""Room on the heap for the temporaries of NumPy and torch.

glibc gives the free top of its heap back to the system. A piece of work that frees its temporaries would then fault
all their pages in again for the next piece, which takes several times as long as the arithmetic. Free memory below a
live block is not given back. So each thread keeps one small block alive, with free room under it. The allocator's
settings stay as they are.
"""

import platform
import threading
import time

import numpy as np

_ROOM_BYTES = 32 * 2**20
_BLOCK_BYTES = 120 * 2**10  # glibc may map a larger block apart from the heap
_RENEWAL_SECONDS = 0.1  # the program's own arrays move into the room
_LEAST_BYTES = 2**20  # renewing the room takes longer than smaller work does
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


class _Room(threading.local):
    ceiling: np.ndarray | None = None
    next_renewal = 0.0


_room = _Room()


def keep_room(n_bytes: float = _ROOM_BYTES) -> None:
    """See that this thread has the room, if work on `n_bytes` needs it. It takes up only the pages that are used."""
    if n_bytes < _LEAST_BYTES or not _HAS_GLIBC:
        return
    now = time.monotonic()
    if now < _room.next_renewal:
        return
    blocks = [np.empty(_BLOCK_BYTES, dtype=np.uint8) for _ in range(_ROOM_BYTES // _BLOCK_BYTES)]
    _room.ceiling = max(blocks, key=lambda block: block.ctypes.data)
    _room.next_renewal = now + _RENEWAL_SECONDS
