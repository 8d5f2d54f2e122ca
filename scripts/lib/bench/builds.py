"""Finds out which build `--against` means. scripts/bench builds it if it is a commit."""

import filecmp
import os
from dataclasses import dataclass
from pathlib import Path

from harness import CheckError
from harness.process import run

# The release that the targets for gains are set against.
BASELINE = "a3adbb5"
BASELINE_COMMIT = "a3adbb595cdb6700faf34ced8d3727ff9c406128"
CHECKOUT = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Build:
    name: str
    commit: str | None
    # None for a commit that has yet to be built.
    binary: Path | None


def require_program(path: Path) -> None:
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise CheckError(f"{path} is missing, or is not an executable file")


def resolve(wanted: str, baseline: Path | None) -> Build:
    """A binary does not tell its commit, so only `--baseline` can say that it is a3adbb5."""
    path = Path(wanted)
    if path.is_file():
        require_program(path)
        if baseline and filecmp.cmp(path, baseline, shallow=False):
            return Build(BASELINE, BASELINE_COMMIT, path.resolve())
        return Build(wanted, None, path.resolve())
    git = ["git", "-C", str(CHECKOUT), "rev-parse", "--verify", "--end-of-options"]
    try:
        commit = run(*git, f"{wanted}^{{commit}}").strip()
    except (CheckError, OSError) as error:
        raise CheckError(
            f"--against: {wanted!r} is neither a program nor a commit of this checkout"
        ) from error
    return Build(commit[:7], commit, None)
