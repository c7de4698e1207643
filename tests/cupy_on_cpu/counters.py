"""Counts of what would cost time on a GPU."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Counts:
    """What CuPy asked of the devices.

    Attributes:
        launches: Kernels, library calls, fills, and copies within a device.
        uploads: Copies from the host.
        downloads: Copies to the host. Each is a synchronisation.
        largest_download: The bytes of the largest of them.
        by_name: The launches, by the name of the kernel or routine.
    """

    launches: int = 0
    uploads: int = 0
    uploaded_bytes: int = 0
    downloads: int = 0
    downloaded_bytes: int = 0
    largest_download: int = 0
    by_name: Counter = field(default_factory=Counter, repr=False)


_open = []


@contextmanager
def counting():
    """Give the `Counts` of a ``with`` block, from all threads. Blocks may nest."""
    counts = Counts()
    _open.append(counts)
    try:
        yield counts
    finally:
        _open.pop()


def count_launch(name):
    for counts in _open:
        counts.launches += 1
        counts.by_name[name] += 1


def count_upload(size):
    for counts in _open:
        counts.uploads += 1
        counts.uploaded_bytes += size


def count_download(size):
    for counts in _open:
        counts.downloads += 1
        counts.downloaded_bytes += size
        counts.largest_download = max(counts.largest_download, size)
