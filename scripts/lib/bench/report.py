"""The rows and the machine, as JSON or Markdown."""

import json
import os
import platform
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from harness.storage import sql

from .figures import Figure, Row
from .setup import Setup

VERDICTS = {True: "yes", False: "**no**", None: "not judged"}


def machine(setup: Setup) -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (x.partition(":")[2].strip() for x in lines if x.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    # On tmpfs, fsync costs nothing, and the reader should know.
    disk = ["df", "--output=fstype", tempfile.gettempdir()]
    return {
        "cpu": next(models, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(memory / 2**30),
        "kernel": f"Linux {platform.release()}",
        "file_system": subprocess.check_output(disk, text=True).split()[-1],
        "postgres": sql("SHOW server_version").split()[0],
        "postgres_fsync": sql("SHOW fsync"),
        "rounds": len(setup.rounds),
    }


def as_json(rows: list[Row], facts: dict[str, object]) -> str:
    return json.dumps({"rows": [asdict(r) for r in rows], "machine": facts}, indent=2)


def number(value: float) -> str:
    """Three significant digits: the rest is noise."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def result(row: Row) -> str:
    return "not compared" if row.value is None else f"{number(row.value)} {row.unit}"


def _figures(figures: dict[str, Figure]) -> str:
    texts = []
    for name, each in figures.items():
        text = f"{name}: {number(each.median)} {each.unit}".rstrip()
        if each.min != each.max:
            text += f" ({number(each.min)} to {number(each.max)})"
        texts.append(text)
    return "; ".join(texts)


def _table(head: list[str], body: list[list[str]]) -> str:
    escaped = [[cell.replace("|", r"\|") for cell in cells] for cells in body]
    lines = [f"| {' | '.join(cells)} |" for cells in [head, *escaped]]
    lines.insert(1, "|---" * len(head) + "|")
    return "\n".join(lines)


def _details(row: Row) -> str:
    return ". ".join(filter(None, [_figures(row.spread), row.note]))


def _change(row: Row) -> list[str]:
    """The ratio with its interval, and the verdict."""
    if not row.change:
        return [result(row), ""]
    ratio = number(row.change.ratio)
    if row.change.interval:
        ratio += " ({} to {})".format(*map(number, row.change.interval))
    return [ratio, row.change.verdict]


def as_markdown(rows: list[Row], facts: dict[str, object]) -> str:
    results = [
        [row.measure, row.target, result(row), VERDICTS[row.holds], _details(row)]
        for row in rows
        if not row.against
    ]
    changes = [
        [row.measure, row.target, *_change(row), VERDICTS[row.holds], _details(row)]
        for row in rows
        if row.against
    ]
    parts = [[row.measure, _figures(row.parts)] for row in rows if row.parts]
    first, last = ["Measure", "Target"], ["Holds", "Median (least to most)"]
    change_head = [*first, "Ratio (95% interval)", "This build is", *last]
    sections = [
        _table([*first, "Result", *last], results),
        _table(change_head, changes) if changes else "",
        _table(["Measure", "In detail"], parts) if parts else "",
        "{cores} cores of {cpu}, {memory_gib} GiB, {kernel}, {file_system}. "
        "Postgres {postgres} with fsync {postgres_fsync}. Rounds: {rounds}.".format_map(
            facts
        ),
    ]
    return "\n\n".join(filter(None, sections))
