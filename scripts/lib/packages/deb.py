"""Checks the Debian package through its life: installed, upgraded, removed and purged."""

import shlex
import shutil
from collections import defaultdict
from contextlib import AbstractContextManager
from pathlib import Path

from deploy.tools import expect
from harness import HOST, free_port, say
from harness.client import Client, event_type

from .scratch_root import PATH, ScratchRoot
from .tour import DEFAULT_ADDRESS, bare_environment, serving, walk

DEB = "/tmp/rioni.deb"
UNIT = "/lib/systemd/system/rioni.service"
ENABLED = "/etc/systemd/system/multi-user.target.wants/rioni.service"
SETTINGS = "/etc/default/rioni"
# What a node may need to stop, and the longest shutdown delay that the manual allows.
STOP_S = 30 + 60


def assignments(root: ScratchRoot, file: str) -> dict[str, list[str]]:
    values = defaultdict(list)
    for line in root.run("cat", file).splitlines():
        name, equals, value = line.partition("=")
        if equals and not name.startswith("#"):
            values[name].append(value)
    return values


def service(root: ScratchRoot, scratch: Path) -> AbstractContextManager[str]:
    """Runs the unit's command with its user, directories and variables, but not its sandbox."""
    unit = assignments(root, UNIT)
    last = {name: values[-1] for name, values in unit.items()}
    user, group = last["User"], last["Group"]
    state = f"/var/lib/{last['StateDirectory']}"
    mode = last["StateDirectoryMode"]
    root.run("install", "-d", "-o", user, "-g", group, "-m", mode, state)
    settings = assignments(root, last["EnvironmentFile"])
    command = [
        *root.enter,
        *("setpriv", f"--reuid={user}", f"--regid={group}", "--init-groups"),
        *("env", "-C", last["WorkingDirectory"], *unit["Environment"]),
        *(f"{name}={values[-1]}" for name, values in settings.items()),
        *shlex.split(last["ExecStart"]),
    ]
    return serving(command, {"PATH": PATH}, scratch)


def check_install(root: ScratchRoot, scratch: Path) -> None:
    calls = root.dpkg("--install", DEB)
    expect(calls == ["start rioni.service"], f"installing ran {calls}")
    expect(root.has(ENABLED), "the service is not enabled")
    depends = root.run("dpkg-query", "--show", "--showformat=${Depends}", "rioni")
    expect("libc6 (>= " in depends, f"it depends on {depends}")
    access = root.run("stat", "--format=%U %a", SETTINGS).strip()
    expect(access == "root 600", f"{SETTINGS} has the owner and mode {access}")
    # It only warns of a setting that it does not know.
    faults = root.run("sh", "-c", f"systemd-analyze verify {UNIT} 2>&1")
    expect("rioni" not in faults, faults)
    (stop_s,) = assignments(root, UNIT)["TimeoutStopSec"]
    expect(int(stop_s) >= STOP_S, "TimeoutStopSec cuts the shutdown short")

    with service(root, scratch) as address:
        expect(address == DEFAULT_ADDRESS, f"the service listens on {address}")
        walk(address, bare_environment(scratch))


def check_upgrade_and_removal(root: ScratchRoot, scratch: Path) -> None:
    port, name = free_port(), "kept"
    client = Client(port)
    root.run("sh", "-c", f"echo RIONI_LISTEN={HOST}:{port} >>{SETTINGS}")
    with service(root, scratch):
        client.call("POST", "/event-types", event_type(name))
        client.call("POST", f"/event-types/{name}/events", [{"mark": "before"}])

    def expect_event(after: str) -> None:
        with service(root, scratch) as address:
            tail = ["rioni", "tail", name, "--from=begin", "--limit=1"]
            events = root.run(*tail, f"--url=http://{address}")
            expect('"before"' in events, f"the event is lost after {after}")

    # To dpkg and the package's scripts, the same version again is an upgrade.
    calls = root.dpkg("--install", DEB)
    expect(calls == ["restart rioni.service"], f"upgrading ran {calls}")
    expect(f":{port}" in root.run("cat", SETTINGS), "upgrading lost the settings")
    expect_event("an upgrade")

    calls = root.dpkg("--remove", "rioni")
    expect(calls == ["stop rioni.service"], f"removing ran {calls}")
    expect(not root.has("/usr/bin/rioni"), "removing left the binary")
    expect(root.has(SETTINGS), "removing lost the settings")

    said = root.run("dpkg", "--no-triggers", "--purge", "rioni")
    expect("kept in /var/lib/rioni" in said, f"purging said only: {said}")
    expect(not root.has(SETTINGS), "purging left the settings")
    expect(not root.has(ENABLED), "purging left the service enabled")
    root.dpkg("--install", DEB)
    expect_event("a purge")


def check(deb: Path, scratch: Path) -> None:
    root = ScratchRoot(scratch)
    # The machine itself may have Rioni installed.
    root.run("sh", "-ec", "dpkg --purge rioni; rm -rf /var/lib/rioni")
    shutil.copyfile(deb, f"{root.path}{DEB}")
    check_install(root, scratch)
    check_upgrade_and_removal(root, scratch)
    say("The Debian package runs the tour, and keeps events through upgrade and purge.")
