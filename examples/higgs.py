"""The author's HIGGS settings, resumably, alone or under torchrun.

    python examples/higgs.py HIGGS.csv.gz
    torchrun --nproc-per-node 8 examples/higgs.py HIGGS.csv.gz --backend torch:cuda

The file is the UCI repository's HIGGS data (P. Baldi, P. Sadowski and D. Whiteson, 2014): a label and
28 features on each line, with no header. Its last rows are the test set.
"""

import argparse
import gzip
import os
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import polyharm as ph
from polyharm.training.processes import ALONE


def parse(lines: list[str]) -> np.ndarray:
    rows = np.loadtxt(lines, delimiter=",", quotechar='"', dtype=np.float32, ndmin=2)
    if rows.shape[1] != 29:
        raise ValueError(f"there are {rows.shape[1]} columns")
    if not (np.isin(rows[:, 0], (0, 1)).all() and np.isfinite(rows).all()):
        raise ValueError("the label isn't 0 or 1, or a value is NaN or infinite")
    return rows


def convert(source: Path, table: Path) -> None:
    """Parse the text once, a part at a time, into a file of float32 rows."""
    unfinished, opener = table.with_suffix(".partial"), gzip.open if source.suffix == ".gz" else open
    with opener(source, "rt", encoding="utf-8-sig") as text, unfinished.open("wb") as out:
        filled = ((number, line) for number, line in enumerate(text, start=1) if line.strip(", \t\n"))
        while part := dict(islice(filled, 100_000)):
            try:
                parse(list(part.values())).tofile(out)
            except ValueError:
                refuse_first_bad_line(source, part)
                raise
        if not out.tell():
            raise SystemExit(f"{source} has no rows.")
    unfinished.replace(table)


def refuse_first_bad_line(source: Path, lines: dict[int, str]) -> None:
    for number, line in lines.items():
        try:
            parse([line])
        except ValueError as error:
            raise SystemExit(
                f"{source}, line {number}: {str(error).replace('row 0, ', '').rstrip('.')}. "
                "Each line must be a label and 28 numbers, separated by commas, with no header."
            ) from error


def write_scaled(rows: np.ndarray, n_training: int, path: Path) -> None:
    """The paper's scaling, from the training rows: centred, and divided by the range."""
    training = rows[:n_training, 1:]
    mean, spread = training.mean(axis=0, dtype=np.float64), np.ptp(training, axis=0)
    with path.with_suffix(".partial").open("wb") as out:
        for start in range(0, len(rows), 100_000):
            part = (rows[start : start + 100_000, 1:] - mean) / np.where(spread > 0, spread, 1)
            part.astype(np.float32).tofile(out)
    path.with_suffix(".partial").replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--work", type=Path, default=Path("higgs-run"), help="a folder that all processes can read")
    parser.add_argument("--test-rows", type=int, default=500_000)
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--batch-size", type=int, default=14_000)
    parser.add_argument("--backend", default="numpy")
    options = parser.parse_args()

    processes, backend = ALONE, options.backend
    if "WORLD_SIZE" in os.environ:
        if backend in ("cupy", "torch:cuda"):
            import torch

            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            backend += ":" + os.environ["LOCAL_RANK"]
        processes = ph.distributed.Processes(timeout=3600)  # the others wait while the first converts

    # The names follow the source, so that a changed file is converted again.
    status = options.file.stat()
    table = options.work / f"rows-{status.st_size}-{status.st_mtime_ns}.f32"
    scaled = table.with_stem(f"{table.stem}-scaled-{options.test_rows}")
    if processes.rank == 0 and not table.exists():
        options.work.mkdir(parents=True, exist_ok=True)
        convert(options.file, table)
    processes.gather("converted")
    rows = np.memmap(table, np.float32, "r").reshape(-1, 29)
    n_training = len(rows) - options.test_rows
    if not 0 < n_training < len(rows):
        raise SystemExit(f"{options.file} has {len(rows)} rows: give --test-rows between 1 and that.")
    if processes.rank == 0 and not scaled.exists():
        write_scaled(rows, n_training, scaled)
    processes.gather("scaled")

    X = np.memmap(scaled, np.float32, "r").reshape(-1, 28)
    mine = slice(*(n_training * rank // processes.size for rank in (processes.rank, processes.rank + 1)))
    result = ph.train(
        ph.Cascade.from_widths([28, *[200] * 19, 1], backend=backend),
        X[mine],
        2 * rows[mine, 0] - 1,
        optimizer=ph.GaussNewton(alpha=1000.0),
        batch_size=options.batch_size,
        epochs=options.epochs,
        checkpoint=options.work / "checkpoint.safetensors",
        processes=processes,
    )
    if processes.rank == 0:
        loss = result.history[-1]["loss"]
        auc = roc_auc_score(rows[n_training:, 0], result.cascade(X[n_training:])[:, 0])
        print(f"{n_training} rows, {len(result.history)} epochs: loss {loss:.4f}, test AUC {auc:.4f}")


if __name__ == "__main__":
    main()
