"""Fits a surrogate, turns it into C, and calls it from main.c: python examples/c/build.py

It needs a C compiler, and `pip install "polyharm[onnx]" onnxruntime emx-onnx-cgen`.
"""

import argparse
import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

import polyharm as ph


def amplitude(frequency, damping, stiffness, mass):
    """Stands for a slow simulator: the response of a driven spring."""
    return 1 / np.hypot(stiffness - mass * frequency**2, damping * frequency)


def write_c(model, folder: Path) -> Path:
    """C source that needs only libm, with the function `surrogate` for one row."""
    ph.export_onnx(model, folder / "any_rows.onnx")

    # The generator needs every shape. With one row, onnxruntime can fold them all into constants.
    graph = onnx.load(folder / "any_rows.onnx")
    make_dim_param_fixed(graph.graph, "rows", 1)
    folding = onnxruntime.SessionOptions()
    folding.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    folding.optimized_model_filepath = str(folder / "surrogate.onnx")
    onnxruntime.InferenceSession(graph.SerializeToString(), folding)

    no_heap_or_files = ["--large-temp-threshold", "0", "--large-weight-threshold", "0"]
    generator = [sys.executable, "-m", "emx_onnx_cgen", "compile", "--model-name", "surrogate", *no_heap_or_files]
    subprocess.run([*generator, folder / "surrogate.onnx"], check=True, stdout=subprocess.DEVNULL)
    return folder / "surrogate.c"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--folder", type=Path, default=Path("build/surrogate"), help="where to build")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    rng, low, high = np.random.default_rng(0), [0.5, 0.5, 1.0, 0.5], [2.0, 1.5, 3.0, 1.5]
    X, new = rng.uniform(low, high, (options.runs, 4)), rng.uniform(low, high, (50, 4))
    y = amplitude(*X.T)
    model = ph.CascadeRegressor(random_state=0).fit(X, y)

    program, sources = options.folder / "predict", [Path(__file__).with_name("main.c"), write_c(model, options.folder)]
    subprocess.run(["cc", "-O3", "-march=native", "-fno-math-errno", *sources, "-lm", "-o", program], check=True)

    lines = "\n".join(" ".join(map(str, row)) for row in new)
    printed = subprocess.run([program], input=lines, capture_output=True, text=True, check=True).stdout
    *predictions, c_seconds = map(float, printed.split())
    python_seconds = timeit.timeit(lambda: model.predict(new[:1]), timer=time.process_time, number=2000) / 2000
    print(f"C differs from Python by {np.abs(predictions - model.predict(new)).max() / y.std():.1e} of y's spread.")
    print(f"One row takes {1e6 * c_seconds:.2f} µs in C, and {1e6 * python_seconds:.1f} µs in Python.")


if __name__ == "__main__":
    main()
