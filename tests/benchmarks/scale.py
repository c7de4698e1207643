"""Large batches, large files and two processes, on Linux: python -m tests.benchmarks.scale"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import polyharm as ph

from .timing import timed

ROWS = 11_000_000


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def rows(n_rows, seed):
    X = np.random.default_rng(seed).standard_normal((n_rows, 28), dtype=np.float32) / 28**0.5
    return X, np.where(np.sin(4 * X[:, 0]) + 9 * X[:, 1] * X[:, 2] > 0, np.float32(1), np.float32(-1))


def warmed():
    return ph.train(ph.Cascade.from_widths([28, 64, 64, 64, 1]), *rows(5000, 1), epochs=1, progress=False).cascade


def large_batch():
    (_, report), seconds = timed(ph.GaussNewton(1000.0).step, warmed(), *rows(50_000, 0))
    print(f"Batch 50,000: {seconds:.2f} s, a peak of {megabytes('VmHWM'):.0f} MB; {report.solver}")


def mapped(folder, n_rows, interface):
    X, y = (np.load(Path(folder) / name, mmap_mode="r")[: int(n_rows)] for name in ("X.npy", "y.npy"))
    samples = []

    def watch():
        while True:
            samples.append(megabytes("RssAnon"))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    if interface == "train":
        _, seconds = timed(ph.train, ph.Cascade.from_widths([28, 16, 16, 1]), X, y, epochs=1, progress=False)
    else:
        model = ph.CascadeClassifier(max_epochs=1, n_points=0, hidden_widths=(16,), scaling="robust", batch_size=192)
        _, seconds = timed(lambda: model.fit(X, y).predict(X))
    print(f"{interface}, one epoch of {len(X):,} mapped rows: {seconds:.1f} s, {max(samples):.0f} MB of private memory")


def sharded():
    processes, (X, y), cascade = ph.distributed.Processes(), rows(100_000, 0), warmed()
    mine, optimizer = slice(processes.rank, None, processes.size), ph.GaussNewton(1000.0, solver="matrix_free")
    processes.gather("ready")
    result = ph.train(
        cascade, X[mine], y[mine], optimizer=optimizer, batch_size=20_000, epochs=4, processes=processes, progress=False
    )
    if processes.rank == 0:
        print(
            f"{processes.size} processes, batch 20,000, {cascade.n_parameters} values: "
            f"{result.seconds / result.steps:.3f} s and {processes.bytes_summed / result.steps / 1e6:.2f} MB a step"
        )


def main():
    def run(*arguments, launcher=()):
        one_thread = {"OMP_NUM_THREADS": "1"} if launcher else {}
        subprocess.run(
            [sys.executable, *launcher, "-m", __spec__.name, *map(str, arguments)],
            check=True,
            env=os.environ | one_thread,
        )

    run("large_batch")
    for size in (1, 2):
        run("sharded", launcher=["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={size}"])
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(f"{folder}/X.npy", "w+", np.float32, (ROWS, 28))
        y = np.lib.format.open_memmap(f"{folder}/y.npy", "w+", np.float32, (ROWS,))
        for start in range(0, ROWS, 500_000):
            X[start : start + 500_000], y[start : start + 500_000] = rows(500_000, start)
        X.flush()
        y.flush()
        for interface in ("train", "fit and predict"):
            for n_rows in (ROWS // 10, ROWS):
                run("mapped", folder, n_rows, interface)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (main, large_batch, mapped, sharded)}
    name, *arguments = sys.argv[1:] or ["main"]
    jobs[name](*arguments)
