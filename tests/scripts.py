"""Python in a process of its own, and the figures that it prints."""

import os
import re
import subprocess
import sys

from .paths import ROOT


def run(script, *arguments, cwd):
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    command = [sys.executable, ROOT / "examples" / script, *map(str, arguments)]
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def percentages(output):
    return [float(figure) for figure in re.findall(r"([\d.]+)%", output)]


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
