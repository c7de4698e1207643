"""Python in a process of its own, and the figures that it prints."""

import multiprocessing
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from .paths import ROOT

#: Imports take longer than most scripts do, so processes are forked from one that has made them.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["polyharm.estimators", "matplotlib.pyplot", "pandas", "torch"])


def run(script, *arguments, cwd):
    """What a script prints. It must succeed."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(ROOT / "examples" / script), *map(str, arguments)]
        process = FORKS.Process(target=_as_main, args=(command, cwd, Path(folder)))
        process.start()
        process.join()
        assert process.exitcode == 0, Path(folder, "errors").read_text(encoding="utf-8")
        return Path(folder, "output").read_text(encoding="utf-8")


def _as_main(command, cwd, folder):
    sys.stdout, sys.stderr = ((folder / name).open("w", encoding="utf-8") for name in ("output", "errors"))
    sys.modules["matplotlib"].use("agg")
    sys.argv = command
    sys.path.insert(0, str(Path(command[0]).parent))
    os.chdir(cwd)
    runpy.run_path(command[0], run_name="__main__")


def percentages(output):
    return [float(figure) for figure in re.findall(r"([\d.]+)%", output)]


def python(code, **environment):
    """Run code in a new interpreter."""
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
