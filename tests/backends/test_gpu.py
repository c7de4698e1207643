"""What needs a GPU, or CuPy on a CPU. Other files reach GPU backends through the `backend` fixture."""

import gc
import re
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
import torch

import polyharm as ph
from polyharm.testing import assert_close

from ..cases import flat, regression
from ..conftest import CUPY_ON_CPU, GPUS
from ..paths import ROOT

X, T = regression(1000, 20, 4)
DEVICE = 1 if CUPY_ON_CPU else 0


def needs(name):
    return pytest.mark.skipif(name not in GPUS, reason=f"No GPU for {name}")


on_each_gpu = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs(name)) for name in ("cupy", "torch:cuda")]
)


def fit(name, rows=X, targets=T):
    return ph.train(
        ph.Cascade.from_widths([20, 30, 30, 4], backend=name), rows, targets, batch_size=300, epochs=2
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
    cascade = ph.train(ph.Cascade.from_widths([1, 1], backend=name), X[:100, :1], T[:100, :1]).cascade
    before, optimizer = cascade(X[:, :1]), ph.GaussNewton(solver="cholesky", memory_limit=2**60)
    rows = np.tile(X[:, :1], (300, 1))  # their Gram matrix takes 360 GB
    with pytest.raises(cascade.backend.memory_errors):
        optimizer.step(cascade, rows, rows)
    np.testing.assert_array_equal(cascade(X[:, :1]), before)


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
    launcher = ["-m", "tests.cupy_on_cpu"] if CUPY_ON_CPU else []
    command = [sys.executable, *launcher, "examples/cupy_pipeline.py", "--rows", "600", "--device", str(DEVICE)]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert f"backend: cupy:{DEVICE}; results: cupy" in finished.stdout, finished.stderr
    assert float(re.search(r"error: ([\d.]+)", finished.stdout)[1]) < 1  # guessing the mean is 4.6 Hz out
