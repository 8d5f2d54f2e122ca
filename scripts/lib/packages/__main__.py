"""Checks one package: KIND FILE SCRATCH_DIRECTORY."""

import sys
from pathlib import Path

from harness import CheckError

from . import archive, deb, wheel

CHECKS = {"archive": archive.check, "deb": deb.check, "wheel": wheel.check}

if __name__ == "__main__":
    kind, package, scratch = sys.argv[1:]
    try:
        CHECKS[kind](Path(package), Path(scratch))
    except CheckError as failure:
        sys.exit(f"error: {Path(package).name}: {failure}")
