"""A throwaway copy of this system, for a process that has namespaces of its own."""

import os
import shutil
from pathlib import Path

from deploy.tools import expect
from harness.process import run

PATH = "/run/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# No systemd runs here. Offline, systemctl still enables units, and ignores a start or a stop.
SYSTEMCTL = """#!/bin/sh
echo "$*" >>/run/systemctl.log
SYSTEMD_OFFLINE=1 exec /bin/systemctl "$@"
"""
# A container's policy-rc.d would forbid every start of a service.
PRUNE = """cd /usr/bin
rm -f cc c++ c[89]9* gcc* g++* *-gcc* *-g++* clang* cargo* rustc* /usr/sbin/policy-rc.d
"""


class ScratchRoot:
    """Every change goes to an overlay in memory."""

    def __init__(self, scratch: Path) -> None:
        expect(os.getpid() == 1, "this must run in the namespaces of check-packages")
        self.path = scratch / "root"
        self.enter = [shutil.which("chroot") or "/usr/sbin/chroot", str(self.path)]
        run("ip", "link", "set", "lo", "up")
        run("mount", "-t", "tmpfs", "tmpfs", str(scratch))
        for name in "root", "upper", "work":
            (scratch / name).mkdir()
        layers = f"lowerdir=/,upperdir={scratch}/upper,workdir={scratch}/work"
        run("mount", "-t", "overlay", "overlay", "-o", layers, str(self.path))
        run("mount", "-t", "proc", "proc", str(self.path / "proc"))
        for name in "dev", "run", "tmp":
            run("mount", "-t", "tmpfs", "tmpfs", str(self.path / name))
        run("cp", "-a", "/dev/null", "/dev/urandom", str(self.path / "dev"))
        # By this directory, maintainer scripts tell that systemd runs.
        (self.path / "run/systemd/system").mkdir(parents=True)
        (self.path / "run/bin").mkdir()
        (self.path / "run/bin/systemctl").write_text(SYSTEMCTL)
        (self.path / "run/bin/systemctl").chmod(0o755)
        self.run("sh", "-ec", PRUNE)

    def run(self, *command: str) -> str:
        return run(*self.enter, *command, env={"PATH": PATH})

    def has(self, path: str) -> bool:
        return os.path.lexists(f"{self.path}{path}")

    def dpkg(self, *arguments: str) -> list[str]:
        """Returns what the package's scripts had systemd start, restart or stop."""
        log = self.path / "run/systemctl.log"
        log.write_text("")
        self.run("dpkg", "--no-triggers", *arguments)
        calls = [
            " ".join(word for word in line.split() if not word.startswith("-"))
            for line in log.read_text().splitlines()
        ]
        return [it for it in calls if it.startswith(("start ", "restart ", "stop "))]
