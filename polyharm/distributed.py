"""Training on several processes or machines, through torch.distributed."""

import atexit
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from .backends import Array, home_of
from .training import processes


class Processes(processes.Processes):
    """The processes that torchrun started. Give it to `train` or `fit` as ``processes=``.

    Args:
        group: A process group. By default the world, which is started here if it hasn't been:
            with Gloo for CPUs, and with NCCL too if there is a GPU.
        timeout: Seconds to wait for another process before failing, if the world is started here.

    Attributes:
        rank: This process's number.
        size: The number of processes.
        bytes_summed: The bytes that this process has given to sums.
    """

    def __init__(self, group: Any = None, *, timeout: float = 600.0) -> None:
        if not dist.is_initialized():
            transport = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
            dist.init_process_group(transport, timeout=timedelta(seconds=timeout))
            atexit.register(_shut_down)
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self.bytes_summed = 0
        self._host_device = "cuda" if dist.get_backend(group) == "nccl" else "cpu"

    def sum(self, x: Array) -> Array:
        xp = home_of(x).xp
        # A flat copy is contiguous and ours to overwrite. The tensor is a view of it.
        total = xp.reshape(x, (-1,), copy=True)
        tensor = torch.from_dlpack(total)
        staged = tensor if tensor.is_cuda else tensor.to(self._host_device)
        dist.all_reduce(staged, group=self._group)
        if staged is not tensor:
            tensor.copy_(staged)
        self.bytes_summed += tensor.nbytes
        return xp.reshape(total, x.shape)

    def gather(self, value: Any) -> list[Any]:
        values = [None] * self.size
        dist.all_gather_object(values, value, group=self._group)
        return values

    def counts(self, number: int) -> list[int]:
        return self.sum(np.where(np.arange(self.size) == self.rank, int(number), 0)).tolist()


def _shut_down() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
