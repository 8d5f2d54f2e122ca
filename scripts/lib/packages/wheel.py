"""Checks the wheel: the tour, the time to the first event, and the pytest fixture."""

import shutil
import sys
import sysconfig
import time
from pathlib import Path

from deploy.tools import expect
from harness import say
from harness.process import run

from .tour import bare_environment, serve_and_walk

FIRST_EVENT_LIMIT_S = 60


def check(wheel: Path, scratch: Path) -> None:
    venv = scratch / "venv"
    environment = bare_environment(scratch, venv / "bin")
    run(sys.executable, "-m", "venv", str(venv), env=environment)

    started = time.monotonic()
    run("pip", "install", "--no-index", str(wheel), env=environment, timeout=120)
    seconds = serve_and_walk(environment, scratch) - started
    say(
        f"The wheel runs the tour. From pip install to the first event: {seconds:.1f} s."
    )
    expect(seconds <= FIRST_EVENT_LIMIT_S, f"that is over {FIRST_EVENT_LIMIT_S} s")

    # Lends pytest from the environment that runs this check.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "pytest.pth").write_text(sysconfig.get_path("purelib"))
    tests = shutil.copytree("packaging/python/tests", scratch / "tests")
    pytest = ["env", "-C", str(tests), "python", "-m", "pytest", "-q", "-Werror"]
    summary = run(*pytest, env=environment, timeout=300).splitlines()[-1]
    say(f"The wheel's fixture: {summary}.")
