"""Where `Processes.sum` puts its tensors, with stand-ins for NCCL and for torch's CUDA streams."""

from contextlib import contextmanager
from importlib import import_module

import pytest
import torch
import torch.distributed as dist

from polyharm.distributed import Processes

from ..conftest import needs_cupy_on_cpu


def processes_with(transports, all_reduce, monkeypatch):
    """One process, after a bare `init_process_group()` that chose these transports."""
    answers = {
        "is_initialized": True,
        "get_rank": 0,
        "get_world_size": 1,
        "get_backend": "undefined",
        "get_backend_config": transports,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(dist, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(dist, "all_reduce", lambda tensor, group: all_reduce(tensor))
    return Processes()


@pytest.mark.parametrize(("transports", "moves"), [("cuda:nccl", ["cuda"]), ("cpu:gloo,cuda:nccl", [])])
def test_host_data_goes_to_the_gpu_only_if_the_group_has_no_transport_for_it(transports, moves, monkeypatch):
    destinations = []

    def pretend_to_move(tensor, device):
        destinations.append(device)
        return tensor.clone()

    monkeypatch.setattr(torch.Tensor, "to", pretend_to_move)
    processes = processes_with(transports, lambda tensor: tensor.mul_(2), monkeypatch)
    assert processes.counts(21) == [42]
    assert destinations == moves


@needs_cupy_on_cpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_cupy_array_is_summed_on_cupys_stream(own_stream, monkeypatch):
    cupy = import_module("cupy")
    entered, summed_on = [], []

    @contextmanager
    def enter(stream):
        entered.append(stream)
        yield
        entered.pop()

    monkeypatch.setattr(torch.cuda, "stream", enter)
    monkeypatch.setattr(torch.cuda, "ExternalStream", lambda address, device: (address, str(device)))
    monkeypatch.setattr(torch.cuda, "default_stream", lambda device: ("default", str(device)))
    monkeypatch.setattr(torch, "from_dlpack", lambda array: torch.from_numpy(array.get()))
    processes = processes_with("cpu:gloo,cuda:nccl", lambda _: summed_on.extend(entered), monkeypatch)
    with cupy.cuda.Device(1):
        x = cupy.ones((2, 3))
        stream = cupy.cuda.Stream(non_blocking=True) if own_stream else cupy.cuda.Stream.null
        stream.use()
    try:
        processes.sum(x)
    finally:
        with cupy.cuda.Device(1):
            cupy.cuda.Stream.null.use()
    assert summed_on == [(stream.ptr if own_stream else "default", "cuda:1")]
