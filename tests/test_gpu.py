"""What only a GPU can show. The other files' tests run on GPU backends too, through the `backend` fixture."""

import gc
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import polyharm as ph
from polyharm.testing import assert_close

from .cases import flat, regression
from .conftest import GPUS

X, T = regression(3000, 20, 4)


def needs(name):
    return pytest.mark.skipif(name not in GPUS, reason=f"No GPU for {name}")


on_each_gpu = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs(name)) for name in ("cupy", "torch:cuda")]
)


def fit(name, rows=X, targets=T):
    return ph.train(
        ph.Cascade.from_widths([20, 30, 30, 4], backend=name), rows, targets, batch_size=600, epochs=2
    ).cascade


@on_each_gpu
def test_work_follows_the_callers_stream(name):
    backend = ph.get_backend(name)
    stream = (
        import_module("cupy").cuda.Stream(non_blocking=True)
        if name == "cupy"
        else torch.cuda.stream(torch.cuda.Stream())
    )
    with stream:
        values = flat(fit(name, backend.asarray(X, "float32"), backend.asarray(T, "float32")))
    assert_close(values, flat(fit("numpy")), 1e-3)


@on_each_gpu
def test_repeated_fits_do_not_grow_memory(name):
    used = import_module("cupy").get_default_memory_pool().used_bytes if name == "cupy" else torch.cuda.memory_allocated
    sizes = []
    for _ in range(4):
        fit(name)
        gc.collect()
        sizes.append(used())
    assert sizes[-1] <= sizes[1]


@on_each_gpu
def test_running_out_of_memory_leaves_the_model_usable(name):
    cascade = fit(name)
    before, optimizer = cascade(X), ph.GaussNewton(solver="cholesky", memory_limit=2**60)
    with pytest.raises((MemoryError, torch.OutOfMemoryError)):
        optimizer.step(cascade, np.tile(X, (200, 1)), np.tile(T, (200, 1)))
    np.testing.assert_array_equal(cascade(X), before)


@needs("torch:cuda")
def test_cuda_evaluation_need_not_synchronise():
    cascade, rows = fit("torch:cuda"), torch.tensor(X, device="cuda")
    expected = cascade(rows)
    torch.cuda.set_sync_debug_mode("error")
    try:
        outputs = cascade(rows, check_finite=False)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(outputs, expected, 0)


@needs("cupy")
def test_the_cupy_example_stays_on_the_gpu():
    environment = {"cwd": Path(__file__).parents[1], "capture_output": True, "text": True, "check": True}
    output = subprocess.run([sys.executable, "-m", "examples.cupy_pipeline", "--rows", "5000"], **environment).stdout
    assert "results: cupy" in output
