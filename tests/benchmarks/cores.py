"""A default fit on one core and on two: python -m tests.benchmarks.cores --data FOLDER"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from .simulators import STANDARD
from .tables import Table, fit_polyharm, read
from .timing import duration, print_header, print_row, timed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="as for the tables")
    folder = parser.parse_args().data
    tables = {name: read(folder, name).split(0)[0] for name in ("california", "protein")}
    tables |= {f"{name}, 2,000 runs": Table(*STANDARD[name].design(2000, 0)[:2]) for name in ("hartmann", "wing")}
    print_header("Data", "One core", "Two", "Speed-up", "Same predictions")
    for name, table in tables.items():
        seconds, predictions = {1: [], 2: []}, {}
        for cores in (1, 2, 2, 1):
            with threadpool_limits(cores):
                model, spent = timed(fit_polyharm, table)
            seconds[cores].append(spent)
            predictions[cores] = model.predict(table.X[:1000])
        one, two = min(seconds[1]), min(seconds[2])
        print_row(name, duration(one), duration(two), f"{one / two:.2f}x", np.array_equal(*predictions.values()))


if __name__ == "__main__":
    main()
