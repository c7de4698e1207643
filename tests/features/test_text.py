"""What a column is read as, and what is said of text that may be a quantity."""

import tomllib
from datetime import time, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from ..paths import ROOT
from .shop import learned, read

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SIZES = np.random.default_rng(0).uniform(1000, 5000, 100)
DAYS = pd.date_range("2024-01-01", periods=100)


@pytest.mark.parametrize(
    ("column", "kind", "values"),
    [
        ([" 7 ", "n/a", "−1.5", "2e3", ""], "number", [7, np.nan, -1.5, 2000, np.nan]),
        ([7, "8", None, "007"], "number", [7, 8, np.nan, 7]),
        (["0", "1", "40"] * 10, "code", [0, 1, 40] * 10),
        (["02134", "10001"] * 2, "category", [0, 1] * 2),
        (pd.Categorical(["1.5", "2.5"] * 2), "category", [0, 1] * 2),
        (pd.Categorical([30, 4] * 2), "category", [0, 1] * 2),
        (pd.cut([1, 9, 1, 9], [0, 5, 10]), "category", [0, 1] * 2),
        (["1 bed", "2 bed"] * 2, "category", [0, 1] * 2),
        (["0", "1", "3+"] * 2, "category", [0, 1, 2] * 2),
        (["1.6L", "2.0L"] * 2, "category", [0, 1] * 2),
        (["2", "4", "more"] * 2, "category", [0, 1, 2] * 2),
        (["2019_1", "2019_2"] * 2, "category", [0, 1] * 2),
        ([f"store {n:02}" for n in range(60)] * 10, "category", list(range(60)) * 10),
        (["1:30", "36:00:05"], "duration", [5400, 129605]),
        (["TRUE", "false", "?"], "boolean", [1, 0, np.nan]),
        (["1970-01-02", "1970/01/01 00:01", "NA"], "date", [86400, 60, np.nan]),
        (["1970-01-01T02:00+01:00"], "date", [3600]),
        (pd.to_datetime([0, None], utc=True).tz_convert(timezone(timedelta(hours=-2))), "date", [-7200, np.nan]),
        (pd.to_datetime(["1970-01-01 05:00"]).tz_localize("America/New_York"), "date", [5 * 3600]),
        (pd.Series(np.array(["9999-12-31T23"], "M8[s]")).dt.tz_localize("Etc/GMT+5"), "date", [253402297200]),
        ([time(1, 30), time(0, 0, 2)], "duration", [5400, 2]),
        (pd.Series([timedelta(days=-2), None], dtype=object), "duration", [-172800, np.nan]),
    ],
)
def test_what_a_column_is_read_as(column, kind, values):
    columns, found = learned(column)
    assert columns.kind_of(0) == kind
    np.testing.assert_array_equal(found, values)
    np.testing.assert_array_equal(read(columns, column), values)


@pytest.mark.parametrize("n_rows", [5, 100])
@pytest.mark.parametrize(
    "cells",
    [
        *([form.format(size) for size in SIZES] for form in ("{:,.1f}", "${:.0f}", "{:.0f}%", "({:.1f})")),
        [f"{size:.1f}".replace(".", ",") for size in SIZES],
        DAYS.strftime("%d/%m/%Y"),
        DAYS.strftime("%d.%m.%y"),
    ],
    ids=lambda cells: cells[0],
)
def test_varied_digits_without_letters_are_an_error(cells, n_rows):
    with pytest.raises(ValueError, match="Column 'x'") as error:
        learned(cells[:n_rows])
    assert repr(cells[0]) in str(error.value)


@pytest.mark.parametrize(
    "cells",
    [
        *([form.format(size) for size in SIZES] for form in ("{:.0f} sqft", "{:.0f}kg", "EUR {:,.2f}")),
        DAYS.strftime("%d%b%Y"),
        [f"PC {n}" for n in range(30)] * 2 + [str(1000 + n) for n in range(70)] * 2,
        list(DAYS.strftime("%d/%m/%Y")) * 10,
    ],
    ids=lambda cells: cells[0],
)
def test_digits_that_may_be_labels_are_a_warning(cells):
    with pytest.warns(UserWarning, match="Column 'x'") as caught:
        columns, _ = learned(cells)
    assert repr(cells[0]) in str(caught[0].message)
    assert columns.kind_of(0) in ("category", "unused")
    learned(pd.Categorical(cells))  # as the message advises


@pytest.mark.parametrize(("cells", "slip"), [(SIZES, "unknown"), (SIZES, "1,5"), (DAYS.date, "2024-13-01")])
@pytest.mark.parametrize("times", [1, 150])
def test_the_one_value_that_stops_a_cast_is_named(cells, slip, times):
    with pytest.raises(ValueError, match=f"'x'.*'{slip}'"):
        learned([*map(str, cells), *[slip] * times])


@pytest.mark.parametrize("zone", ["America/New_York", "dateutil/America/New_York", "Australia/Lord_Howe"])
def test_the_clock_is_the_zones_own_on_the_days_that_it_changes(zone):
    moments = pd.date_range("2024-03-09", "2024-11-05", freq="47min", tz="UTC").tz_convert(zone)
    _, values = learned(moments)
    np.testing.assert_array_equal(values, (moments.tz_localize(None) - pd.Timestamp(0)).total_seconds())
    np.testing.assert_array_equal(learned(pd.Series(moments[::50], dtype=object))[1], values[::50])


def test_a_zone_without_a_name_is_a_warning():
    with pytest.warns(UserWarning, match="'x'.*zone.*UTC's"):
        _, values = learned(pd.to_datetime([0], utc=True).tz_convert(timezone(timedelta(hours=1), "Ship's time")))
    assert values.tolist() == [0]


def test_zones_are_installed_where_the_system_has_none():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert any(requirement.startswith("tzdata") for requirement in required)
