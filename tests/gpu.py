"""All GPU tests and benchmarks, with no network: python -m tests.gpu

It needs CuPy, torch with CUDA, and the test extra's packages, and fails if there is no GPU.
"""

import os
import subprocess
import sys

import numpy as np
import torch

import polyharm as ph

from .benchmarks import devices
from .benchmarks.step import SHAPES, Shape, data_for, measure, ratios
from .benchmarks.timing import duration, print_header, print_row

BACKENDS = ["cupy", "torch:cuda"]
SETTINGS = [
    SHAPES["mnist"],
    Shape("784-100-25…25-10, 500 packages", [784, 100, *[25] * 498, 10], 2000, 2000.0, 4),
    SHAPES["higgs"]._replace(batch=14_000),
]


def epoch_times():
    """An epoch at the MNIST settings, on 60,000 synthetic rows that are on the device."""
    shape = SHAPES["mnist"]
    X, T = (array[:60_000] for array in data_for(shape, None))
    for backend in map(ph.get_backend, BACKENDS):
        cascade, data = (
            ph.Cascade.from_widths(shape.widths, backend=backend),
            [backend.asarray(a, "float32") for a in (X, T)],
        )
        history = ph.train(
            cascade, *data, optimizer=ph.GaussNewton(shape.alpha), batch_size=shape.batch, epochs=5
        ).history
        print(f"An epoch on {backend.name}: {duration(np.median(np.diff([record['seconds'] for record in history])))}")


def run_tests():
    """They spend most of their time compiling kernels, so several processes share the GPU."""
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment = os.environ | one_thread | {"POLYHARM_TEST_BACKENDS": ",".join(BACKENDS)}
    in_parallel = ["-n", "auto", "--maxprocesses", "14", "--dist", "worksteal"]
    command = [sys.executable, "-m", "pytest", "-k", "cupy or cuda", "--tb=short", *in_parallel]
    return subprocess.run(command, env=environment).returncode


def main():
    try:
        for name in BACKENDS:
            ph.get_backend(name)
    except ph.BackendError as error:
        sys.exit(f"No GPU to run on. {error}")
    status = run_tests()
    print(f"{torch.cuda.get_device_name()}, and {os.cpu_count()} cores")
    devices.compare(devices.TASKS, "cupy")
    print_header("Widths", "Batch", "Baseline", *BACKENDS)
    for shape in SETTINGS:
        (step, *_), _, _ = measure(shape, BACKENDS, device="cuda", wait=torch.cuda.synchronize)
        print_row(shape.label, shape.batch, *ratios(step))
    epoch_times()
    sys.exit(status)


if __name__ == "__main__":
    main()
