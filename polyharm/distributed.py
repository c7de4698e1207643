"""Training on several processes or machines, through torch.distributed."""

import atexit
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from .backends import Array, Backend, home_of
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
        transports = dist.get_backend_config(group).split(",")  # such as "cpu:gloo,cuda:nccl"
        self._device_kinds = [transport.partition(":")[0] for transport in transports]

    def sum(self, x: Array) -> Array:
        home = home_of(x)
        with home.scope(), _on_the_stream_of(home):
            # A flat copy is contiguous and ours to overwrite. The tensor is a view of it.
            total = home.xp.reshape(x, (-1,), copy=True)
            self._sum_in_place(torch.from_dlpack(total))
            return home.xp.reshape(total, x.shape)

    def _sum_in_place(self, tensor: torch.Tensor) -> None:
        if tensor.device.type in self._device_kinds:
            dist.all_reduce(tensor, group=self._group)
        else:
            staged = tensor.to(self._device_kinds[0])
            dist.all_reduce(staged, group=self._group)
            tensor.copy_(staged)
        self.bytes_summed += tensor.nbytes

    def gather(self, value: Any) -> list[Any]:
        values = [None] * self.size
        dist.all_gather_object(values, value, group=self._group)
        return values

    def counts(self, number: int) -> list[int]:
        own_count = np.zeros(self.size, dtype=np.int64)
        own_count[self.rank] = number
        return self.sum(own_count).tolist()


def _on_the_stream_of(backend: Backend) -> AbstractContextManager[Any]:
    """Make the backend's stream torch's current one, which is the only one that a sum is ordered with."""
    address = backend.foreign_stream()
    if address is None:
        return nullcontext()
    device = torch.device("cuda", backend.device.id)
    if address == 0:  # CUDA's default stream
        return torch.cuda.stream(torch.cuda.default_stream(device))
    return torch.cuda.stream(torch.cuda.ExternalStream(address, device))


def _shut_down() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
