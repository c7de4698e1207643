"""Run a script on CuPy without a GPU: python -m tests.cupy_on_cpu SCRIPT [ARGUMENTS]"""

import runpy
import sys

from . import counting, install

if len(sys.argv) < 2:
    sys.exit(__doc__)
install()
sys.argv = sys.argv[1:]
with counting() as counts:
    runpy.run_path(sys.argv[0], run_name="__main__")
print(counts, file=sys.stderr)
