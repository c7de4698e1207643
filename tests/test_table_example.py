"""examples/table.py, on its own table as people save it."""

from argparse import Namespace

import pandas as pd
import pytest

import polyharm as ph
from examples.table import read

from .paths import ROOT
from .scripts import run

SAMPLE = ROOT / "examples" / "rentals.csv"
TABLE = pd.read_csv(SAMPLE)


def read_text(text, folder, **options):
    (folder / "table.csv").write_text(text, encoding="utf-8")
    defaults = {"target": "hires", "classes": False, "decimal": None, "thousands": None, "skip_rows": 0, "dates": []}
    return read(Namespace(file=folder / "table.csv", **defaults | options))


def test_it_saves_a_good_model_and_a_plot(tmp_path):
    assert float(run("table.py", cwd=tmp_path).split()[-1]) > 0.95
    model = ph.load(tmp_path / "table.safetensors")
    assert model.score(TABLE[model.feature_names_in_], TABLE.hires) > 0.95
    assert (tmp_path / "table.png").read_bytes().startswith(b"\x89PNG")


def test_a_spreadsheets_export_is_the_same_table(tmp_path):
    X, y = read_text(TABLE.to_csv(index=False), tmp_path)
    exported = "\ufeffHires\n" + TABLE[TABLE.columns[::-1]].to_csv(index=False, sep=";", decimal=",") + ";;;;;;\n"
    X_again, y_again = read_text(exported, tmp_path, decimal=",", skip_rows=1, target="HIRES")
    pd.testing.assert_frame_equal(X_again, X, check_dtype=False)
    assert y_again.tolist() == y.tolist() == TABLE.hires.tolist()


@pytest.mark.parametrize(("cell", "form"), [("01/02/2024", "%d/%m/%Y"), ("45323", "serial")])
def test_dates_in_a_given_form(cell, form, tmp_path):
    X, _ = read_text(f"day,hires\n{cell},1\n", tmp_path, dates=[("day", form)])
    assert X.day.tolist() == [pd.Timestamp("2024-02-01")]


def test_points_are_what_the_options_say(tmp_path):
    text = "day;hires\n01.02.2024;1.071\n"
    dates = [("day", "%d.%m.%Y")]
    assert read_text(text, tmp_path, dates=dates, decimal=".")[1].tolist() == [1.071]
    X, y = read_text(text, tmp_path, dates=dates, thousands=".")
    assert (X.day[0], y[0]) == (pd.Timestamp("2024-02-01"), 1071)
    with pytest.raises(ValueError, match=r"'01\.02\.2024'.*--dates"):
        read_text(text, tmp_path, thousands=".")
    with pytest.raises(ValueError, match="--thousands"):
        read_text(text, tmp_path, dates=dates, decimal=",")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,hires\n", "no rows"),
        ("day,hires\na,1\nb,2\nTotal,3\n", "total"),
        ('day,hires\na,"1,071"\n', "'1,071'"),
        ("day;hires\na;1.071\nb;368\n", "'1.071'.*--thousands"),
        ("day,hires\n45000,1\n", "--dates day serial"),
        ("Title,\nday,hires\na,1\n", "skip-rows"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(text, tmp_path)
