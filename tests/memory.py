"""How much memory a call takes, for the tests and the benchmarks."""

import tracemalloc
from unittest import mock

from polyharm.backends import heap


def peak_bytes(function):
    """The most that `function` has allocated at once, without the heap's room.

    That room is never touched, and it is renewed by the clock, so counting it would make the peak a matter of chance.
    """
    with mock.patch.object(heap, "_ROOM_BYTES", heap._BLOCK_BYTES):
        tracemalloc.start()
        try:
            function()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
