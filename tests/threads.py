"""Several processes, played by threads."""

import numpy as np

from polyharm.training.processes import Processes


class Threads(Processes):
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def gather(self, value):
        self._slots[self.rank] = value
        self._barrier.wait()
        values = list(self._slots)
        self._barrier.wait()
        return values

    def sum(self, x):
        return np.sum(self.gather(x), axis=0)

    def counts(self, number):
        return self.gather(int(number))
