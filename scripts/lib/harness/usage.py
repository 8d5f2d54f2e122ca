"""A running process's use of CPU, memory, threads and sockets, as Linux reports it."""

import re
import subprocess
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """User and system time of all threads. Finer than the ticks in /proc."""
    # What clock_getcpuclockid(3) returns; Python does not wrap it.
    return time.clock_gettime((~pid << 3) | 2)


def _status(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def resident_bytes(pid: int) -> int:
    return _status(pid, "VmRSS") * 1024


def peak_resident_bytes(pid: int) -> int:
    return _status(pid, "VmHWM") * 1024


def threads(pid: int) -> int:
    return _status(pid, "Threads")


def received_bytes(pid: int, except_ports: set[int]) -> dict[str, int]:
    """Returns the bytes received on each open TCP socket that uses none of `except_ports`."""
    table = subprocess.check_output(["ss", "-tinpHO"], text=True, timeout=30)
    counts = {}
    for line in table.splitlines():
        if f"pid={pid}," not in line:
            continue
        ends = line.split()[3:5]
        count = re.search(r"\bbytes_received:(\d+)", line)
        if count and not {int(end.rpartition(":")[2]) for end in ends} & except_ports:
            counts[" ".join(ends)] = int(count[1])
    return counts
