"""Where things live in the checkout."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Resolved, so that several work trees can link to one set of tools.
TOOLS = (ROOT / ".tools").resolve()
BIN = TOOLS / "bin"
STATE = ROOT / ".state"
