"""Runs the manual's tour on an installed server, with no compiler in reach."""

import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from deploy.tools import expect
from harness import CheckError, say
from harness.process import Environment, Process, run

TOUR = Path("docs/tour.md")
DEFAULT_ADDRESS = "127.0.0.1:8080"
TOOLS = "curl cut env grep sed sh tr"
START_TIMEOUT_S = 30
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LISTENING = re.compile(r"^Rioni is listening on http://(\S+)\n", re.MULTILINE)


def bare_environment(scratch: Path, *programs: Path) -> Environment:
    """The PATH has the directories `programs`, and the few tools that the tour uses."""
    tools = scratch / "tools"
    tools.mkdir()
    for name in TOOLS.split():
        if not (found := shutil.which(name)):
            raise CheckError(f"{name} is not installed")
        (tools / name).symlink_to(found)
    path = ":".join(map(str, [*programs, tools]))
    return {"PATH": path, "HOME": str(scratch), "TMPDIR": str(scratch)}


@contextmanager
def serving(
    command: Sequence[str], environment: Environment, scratch: Path
) -> Iterator[str]:
    """Yields the address that the server prints, and expects a clean stop."""
    server = Process(command, scratch / "log", environment, scratch)
    server.log.unlink(missing_ok=True)

    def addresses() -> list[str]:
        return LISTENING.findall(server.read_log())

    with server.running(lambda: bool(addresses()), START_TIMEOUT_S, say):
        yield addresses()[0]
        expect(server.stop() == 0, "Rioni did not stop cleanly")


def steps() -> list[tuple[str, str]]:
    """Each `sh` block, with the `text` block after it that shows its output."""
    blocks = FENCED.findall(TOUR.read_text())
    kinds = [kind for kind, _ in blocks]
    expect(kinds == ["sh", "text"] * (len(kinds) // 2), f"{TOUR} has blocks {kinds}")
    texts = [text for _, text in blocks]
    return list(zip(texts[::2], texts[1::2], strict=True))


def walk(address: str, environment: Environment) -> float:
    """Returns the monotonic time at which the first event had been read."""
    reads = []
    for commands, shown in steps():
        script = "cd; " + commands.replace(DEFAULT_ADDRESS, address)
        output = run("sh", "-ec", script, env=environment)
        # An ellipsis stands for a part of a string that differs from run to run.
        pattern = re.escape(shown.rstrip()).replace("…", '[^"\n]+')
        expect(
            re.fullmatch(pattern, output.rstrip()),
            f"{commands}printed\n{output}\nbut the tour shows\n{shown}",
        )
        if '"events":[' in output:
            reads.append(time.monotonic())
    expect(reads, f"{TOUR} reads no event")
    return reads[0]


def serve_and_walk(environment: Environment, scratch: Path) -> float:
    """The same, on the `rioni` that the PATH leads to."""
    command = ["rioni", "serve", "--listen", "127.0.0.1:0"]
    with serving(command, environment, scratch) as address:
        return walk(address, environment)
