"""Where the project and its fixtures lie."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
SAVED = ROOT / "tests" / "storage"
