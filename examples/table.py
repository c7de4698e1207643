"""From a CSV file to a saved model and a plot: python examples/table.py [FILE --target COLUMN]

With no file it reads rentals.csv, a made-up table of bicycle hires with dates, text, gaps and an identifier.
"""

import argparse
import csv
import re
import sys
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import polyharm as ph

SAMPLE = Path(__file__).with_name("rentals.csv")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=SAMPLE, help="a CSV file in UTF-8")
    parser.add_argument("--target", default="hires", help="the column to predict")
    parser.add_argument("--classes", action="store_true", help="the target is a class, not a number")
    parser.add_argument("--decimal", help="the decimal mark, if it is not a point")
    parser.add_argument("--thousands", help="the mark between thousands, if there is one")
    parser.add_argument(
        "--dates",
        nargs=2,
        action="append",
        default=[],
        metavar=("COLUMN", "FORMAT"),
        help="dates that don't start with the year: a format such as %%d/%%m/%%Y, or 'serial' for a spreadsheet's days",
    )
    parser.add_argument("--skip-rows", type=int, default=0, help="lines above the header")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for table.safetensors and table.png")
    return parser.parse_args()


def read(arguments: argparse.Namespace) -> tuple[pd.DataFrame, pd.Series]:
    """The features and the target of the rows that have one."""
    read_csv = partial(
        pd.read_csv, arguments.file, sep=None, engine="python", encoding="utf-8-sig", skiprows=arguments.skip_rows
    )
    decimal = arguments.decimal or ("," if arguments.thousands == "." else ".")
    table = read_csv(decimal=decimal, thousands=arguments.thousands)
    if not isinstance(table.index, pd.RangeIndex):  # pandas has taken the first cells for an index
        raise ValueError("its rows have more cells than its header. Check the header, or give --skip-rows.")
    table, cells = table.rename(columns=str.strip), read_csv(dtype=str).rename(columns=str.strip)
    dates = dict(arguments.dates)
    written_dates = [name for name in table if dates.get(name, "serial") != "serial"]
    table[written_dates] = cells[written_dates]  # with their points
    require_clear_points(cells.drop(columns=written_dates), arguments)
    table = table.replace(r"^\s*$", np.nan, regex=True)
    table = table[sorted(table, key=str.casefold)]  # so that their order in the file makes no difference
    matches = [name for name in table if name.casefold() == arguments.target.casefold()]
    if len(matches) != 1:
        raise ValueError(
            f"it needs one column {arguments.target!r}, and has {list(table)}. Give --target or --skip-rows."
        )
    table = table.dropna(subset=matches)
    y = table.pop(matches[0])
    if table.empty:
        raise ValueError("it has no rows with a target and features.")
    return with_dates(table.dropna(axis="columns", how="all"), dates), read_target(y, arguments.classes)


def require_clear_points(cells: pd.DataFrame, arguments: argparse.Namespace) -> None:
    """Raise if a point may be misread: 1.385 can be over a thousand, and pandas can make 01.02.2030 a number."""
    for name, column in cells.items():
        pointed = column[column.str.fullmatch(r"\s*-?\d+(\.\d+)+\s*", na=False)]
        are_thousands = pointed.str.fullmatch(r"\s*-?[1-9]\d{0,2}(\.\d{3})+\s*")
        if arguments.thousands == ".":
            if not are_thousands.all():
                cell = pointed[~are_thousands].iloc[0]
                raise ValueError(f"{name!r} holds {cell!r}, whose point marks no thousands. For a date, give --dates.")
        elif arguments.decimal != "." and len(pointed) and are_thousands.all():
            raise ValueError(
                f"{name!r} holds {pointed.iloc[0]!r}. Give --decimal . or --thousands . to say what it is."
            )


def with_dates(table: pd.DataFrame, formats: dict[str, str]) -> pd.DataFrame:
    """The table with the columns of `formats` as dates. The model itself reads those like 2030-12-31."""
    for name, form in formats.items():
        if name not in table:
            raise ValueError(f"it has no column {name!r} for --dates.")
        if form == "serial":
            table[name] = pd.to_datetime(table[name], unit="D", origin="1899-12-30")
        else:
            table[name] = pd.to_datetime(table[name], format=form)
    for name, column in table.select_dtypes("number").items():
        # A spreadsheet counts the days from 1968 to 2064 with these numbers.
        if re.search("date|day", name, re.IGNORECASE) and column.dropna().between(25_000, 60_000).all():
            raise ValueError(f"{name!r} seems to hold a spreadsheet's dates. Give --dates {name} serial, or rename it.")
    return table


def read_target(y: pd.Series, are_classes: bool) -> pd.Series:
    if are_classes:
        return y.astype(str).str.strip()
    numbers = pd.to_numeric(y, errors="coerce")
    if numbers.isna().any():
        raise ValueError(f"the target holds {y[numbers.isna()].iloc[0]!r}. Give --classes, --decimal or --thousands.")
    total = numbers.iloc[:-1].sum()
    if total != 0 and np.isclose(numbers.iloc[-1], total) and not np.isclose(numbers.iloc[:-1], total).any():
        raise ValueError("its last row is the total of the others. Delete that row.")
    return numbers


def draw(model: ph.CascadeRegressor | ph.CascadeClassifier, X: pd.DataFrame, target: str, path: Path) -> None:
    """The columns' importances, and a curve along each of the three that matter most."""
    ranked = pd.Series(model.feature_importances_, X.columns).nlargest(15)
    figure, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
    bars, *panels = axes.flat
    bars.barh(range(len(ranked)), ranked, tick_label=[name.replace("$", r"\$") for name in ranked.index])
    bars.invert_yaxis()
    bars.set_xlabel("importance")
    for ax, name in zip(panels, ranked[ranked > 0].index, strict=False):
        ph.plot.curve(model, X, name, ax=ax)
    figure.suptitle(target, parse_math=False)
    figure.savefig(path)


def main(arguments: argparse.Namespace) -> None:
    X, y = read(arguments)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    estimator = ph.CascadeClassifier if arguments.classes else ph.CascadeRegressor
    model = estimator(random_state=0).fit(X_train, y_train)

    print(f"{len(X)} rows")
    for name, kind, share in zip(X.columns, model.feature_kinds_, model.feature_importances_, strict=True):
        if kind == "unused":
            print(f"Note: {name!r} never repeats or never changes, so it is left out.", file=sys.stderr)
        else:
            print(f"{name:20} {kind:9} importance {share:.2f}")
    print(f"{'Accuracy' if arguments.classes else 'R2'} on held-out rows: {model.score(X_test, y_test):.3f}")

    ph.save(model, arguments.out / "table.safetensors")
    draw(ph.load(arguments.out / "table.safetensors"), X, arguments.target, arguments.out / "table.png")


if __name__ == "__main__":
    given = parse_arguments()
    warnings.formatwarning = lambda message, *_: f"Note: {message}\n"
    try:
        main(given)
    except (OSError, ValueError, csv.Error) as error:
        raise SystemExit(f"Can't use {given.file}: {error}") from error
