"""The examples of a simulation study."""

import re

import pytest

from ..scripts import percentages, run


def test_the_study(tmp_path):
    output = run("study.py", "--effort", 0.05, cwd=tmp_path)
    error, _, covered, alone, together, after_more_runs = percentages(output)
    assert after_more_runs < error < 2
    assert covered > 75
    assert together < alone / 2
    calibrated = re.findall(r"([\d.]+) ± ([\d.]+), truly (\d+)", output)
    assert len(calibrated) == 2
    for value, deviation, true in (map(float, figures) for figures in calibrated):
        assert abs(value - true) < 3 * deviation < 0.2 * true
    assert float(re.search(r"warms ([\d.]+)", output)[1]) == pytest.approx(3, abs=0.3)
    assert (tmp_path / "study.png").exists()


def test_botorchs_acquisition_closes_in_on_the_optimum(tmp_path):
    pytest.importorskip("botorch")
    first, *_, last = map(float, re.findall(r"is ([\d.]+) from", run("botorch_acquisition.py", cwd=tmp_path)))
    assert last < first / 5
