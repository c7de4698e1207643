"""The default fit's error and time on every kind of task: python -m tests.benchmarks.scoreboard --help

Save a run before a change, and give it as --against afterwards.
"""

import argparse
import ast
import fnmatch
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean

import polyharm as ph
from examples.image_data import load_images
from examples.table_data import DEVELOPMENT, HELD_OUT

from . import recorded, tables
from .simulators import CURVES, FRESH, STANDARD, relative_error
from .timing import print_header, print_row

FLOOR = 1e-5


def function_task(problem, n_runs, noise, seed):
    X, y, X_test, y_test = problem.design(n_runs, seed)
    y = y + noise * y.std() * np.random.default_rng([seed, 7]).standard_normal(y.shape)
    return X, y, X_test, y_test


def table_task(folder, name, seed):
    training, test = tables.read(folder, name).split(seed)
    return *training, *test


def tasks(options):
    """For each "group/name", a function that gives X, y, X_test and y_test."""
    folder, seed, found = options.data, options.seed, {}
    for name, simulator in recorded.simulators(folder).items():
        for n_runs, numbers in (50, range(3)), (200, range(2)), (1000, range(1)):
            for number in numbers:
                design = simulator.design
                found[f"real {n_runs}/{name} {number}"] = partial(design, n_runs, number, by_hand=True)
                found[f"raw {n_runs}/{name} {number}"] = partial(design, n_runs, number)
    for n_runs, noise in (50, 0), (200, 0), (2000, 0), (20_000, 0), (200, 0.01), (200, 0.2), (2000, 0.01), (2000, 0.2):
        group = f"noisy {n_runs}" if noise else f"exact {n_runs}"
        for name, problem in (STANDARD | FRESH).items():
            found[f"{group}/{name} {noise}"] = partial(function_task, problem, n_runs, noise, seed)
    for n_runs in 300, 3000:
        found[f"curves/car {n_runs}"] = partial(function_task, CURVES, n_runs, 0, seed)
    for name in recorded.SURVEYS:
        found[f"surveys/{name}"] = partial(recorded.survey, folder, name)
    for name in DEVELOPMENT + HELD_OUT:
        found[f"numeric tables/{name}"] = partial(table_task, folder, name, seed)
    for path in sorted((folder / "tables").glob("*.csv.gz")):
        name = path.name.partition(".")[0]
        found[f"messy tables/{name}"] = partial(table_task, folder, name, seed)
    found["images/mnist"] = partial(load_images, folder / "mnist")
    if options.fashion:
        found["images/fashion"] = partial(load_images, options.fashion)
    return found


def measure(name, task, parameters):
    X, y, X_test, y_test = task()
    has_classes = y.dtype.kind in "iu" and "surveys" not in name
    model = (ph.CascadeClassifier if has_classes else ph.CascadeRegressor)(random_state=0, **parameters)
    wall, processor = time.perf_counter(), time.process_time()
    model.fit(X, y)
    result = {"seconds": time.perf_counter() - wall, "processor": time.process_time() - processor}
    if "images" in name:
        error = 1 - model.score(X_test, y_test)
    elif has_classes:
        error = tables.error_of(model, tables.Table(X_test, y_test))
    elif name.startswith("raw") and y_test.min() > 0 and y_test.max() > 1e4 * y_test.min():
        error = relative_error(np.log(np.maximum(model.predict(X_test), 1e-30)), np.log(y_test))
    else:
        error = relative_error(model.predict(X_test), y_test)
        low, high = np.moveaxis(model.predict_quantiles(X_test[:1000], [0.05, 0.95]), -1, 0)
        result["coverage"] = float(np.mean((low <= y_test[:1000]) & (y_test[:1000] <= high)))
    return result | {"error": max(float(error), FLOOR), "blend": model.settings_.get("blend")}


def summarise(results, earlier):
    print_header("Group", "Tasks", "Error", "Fit, s", "Error / earlier", "Time / earlier", "Processor time / earlier")
    for group in dict.fromkeys(name.partition("/")[0] for name in results):
        names = [name for name in results if name.startswith(f"{group}/")]
        means = [f"{gmean([results[name][key] for name in names]):.3g}" for key in ("error", "seconds")]
        shared = [name for name in names if name in earlier]
        for key in ("error", "seconds", "processor") if shared else ():
            means.append(f"{gmean([results[name][key] / earlier[name][key] for name in shared]):.3f}")
        print_row(group, len(names), *means)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the tasks to run, such as 'real 50/*'")
    parser.add_argument("--data", type=Path, required=True, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("--fashion", type=Path, help="Fashion-MNIST's folder")
    parser.add_argument("--seed", type=int, default=0, help="of the designs and the splits")
    parser.add_argument("--parameters", type=ast.literal_eval, default={}, help="for the estimators, as a dict")
    parser.add_argument("--save", type=Path, help="a JSON file to add the results to")
    parser.add_argument("--against", type=Path, help="a file that an earlier run saved")
    options = parser.parse_args()
    earlier = json.loads(options.against.read_text()) if options.against else {}
    saved = json.loads(options.save.read_text()) if options.save and options.save.exists() else {}

    warnings.simplefilter("ignore")
    results = {}
    for name, task in tasks(options).items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns):
            continue
        try:
            result = results[name] = measure(name, task, options.parameters)
        except Exception as error:
            print(f"{name:32} FAILED: {error!r}", flush=True)
            continue
        line = f"{name:32} {result['error']:<9.4g} {result['processor']:5.1f} s"
        if name in earlier:
            line += "  x{:.3f} x{:.2f}".format(*(result[key] / earlier[name][key] for key in ("error", "processor")))
        if "coverage" in result:
            line += f"  covers {result['coverage']:.2f}"
        print(line, result["blend"], flush=True)
        if options.save:
            options.save.write_text(json.dumps(saved | results, indent=1))
    summarise(results, earlier)


if __name__ == "__main__":
    main()
