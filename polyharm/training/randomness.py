"""The independent streams of random numbers that a run's seed gives at each step."""

from enum import IntEnum

import numpy as np


class Use(IntEnum):
    """What a stream is for. The numbers are part of the seed, so changing one changes seeded results."""

    ROW_ORDER = 0
    OUTPUT_CHOICE = 1
    ROW_SAMPLING = 2
    DROPOUT = 3


def generator_for(use: Use, seed: int, step: int, rank: int | None = None) -> np.random.Generator:
    """The stream for one use at one step: a process's own if its `rank` is given, and otherwise common to all."""
    entropy = [seed, step, int(use)]
    if rank is not None:
        entropy.append(rank)
    return np.random.default_rng(entropy)
