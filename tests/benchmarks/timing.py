"""Timing and tables, for all benchmarks."""

import statistics
import time


def side_by_side(*functions, seconds=1.0, rounds=3, warm=True, wait=lambda: None):
    """Each function's median time. They take turns, so that a slow spell falls on all of them."""
    times = [[] for _ in functions]
    for function in functions if warm else ():
        function()
    for _ in range(rounds):
        for function, record in zip(functions, times, strict=True):
            time.sleep(0.15)  # lets the last library's idle threads stop spinning
            wait()
            deadline = time.perf_counter() + seconds / rounds
            while True:
                start = time.perf_counter()
                function()
                wait()
                record.append(time.perf_counter() - start)
                if start + record[-1] > deadline:
                    break
    return [statistics.median(record) for record in times]


def timed(function, *args, **options):
    """The function's result and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def duration(seconds):
    """Three figures and a unit."""
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def print_header(*names):
    """Start a Markdown table."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
