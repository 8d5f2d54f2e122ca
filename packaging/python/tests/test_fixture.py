"""The installed wheel, as a user's tests meet it. scripts/check-packages runs this."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from rioni_server import BusError, fresh_bus

pytest_plugins = ["pytester"]

EVENT_TYPE = {
    "name": "order.placed",
    "owning_application": "shop",
    "category": "undefined",
    "schema": {"type": "json_schema", "schema": "{}"},
}


def call(url, body=None):
    data = body and json.dumps(body).encode()
    request = Request(url, data, {"Content-Type": "application/json"})
    with urlopen(request, timeout=30) as reply:
        return json.loads(reply.read() or "null")


def processes(directory):
    """The servers and guards whose files are in `directory`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            text = b"".join(
                (process / it).read_bytes() for it in ("environ", "cmdline")
            )
            if f"{directory}/rioni-bus-".encode() in text:
                found.append(int(process.name))
    return found


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def buses(tmp_path, monkeypatch):
    """The directory of this test's buses, which must leave nothing behind."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    yield tmp_path
    wait_for(lambda: not processes(tmp_path))
    assert not list(tmp_path.glob("rioni-bus-*"))


@pytest.mark.parametrize("attempt", range(2))
def test_each_test_has_an_empty_bus(rioni_bus, attempt):
    assert rioni_bus.url.startswith("http://127.0.0.1:")
    assert "order.placed" not in str(call(f"{rioni_bus.url}/event-types"))
    call(f"{rioni_bus.url}/event-types", EVENT_TYPE)
    # The command line finds the bus by RIONI_URL, as the client library does.
    listed = subprocess.check_output(["rioni", "event-type", "list"], timeout=30)
    assert b"order.placed" in listed


@pytest.mark.rioni_flags("--default-partitions", 3)
def test_the_marker_gives_flags(rioni_bus):
    call(f"{rioni_bus.url}/event-types", EVENT_TYPE)
    assert len(call(f"{rioni_bus.url}/event-types/order.placed/partitions")) == 3


def test_a_wrong_flag_shows_the_servers_words(buses):
    refusal = pytest.raises(BusError, match=r"(?s)status 2.*--no-such-flag")
    with refusal, fresh_bus("--no-such-flag"):
        pass


def test_a_crash_is_reported(buses):
    with pytest.raises(BusError, match="status -9"), fresh_bus():
        (server,) = (it for it in processes(buses) if is_server(it))
        os.kill(server, signal.SIGKILL)
        os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)


def is_server(pid):
    return Path(f"/proc/{pid}/exe").resolve().name == "rioni"


def test_the_shell_is_ignored_under_xdist_too(pytester, buses, monkeypatch):
    monkeypatch.setenv("RIONI_DATA_DIR", str(buses / "real"))
    monkeypatch.setenv("RIONI_DATABASE_URL_FILE", str(buses / "absent"))
    monkeypatch.setenv("RIONI_TOKEN", "real")
    monkeypatch.setenv("RIONI_URL", "real")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:0")
    pytester.makepyfile(f"""
        import json, os, pytest, urllib.request

        @pytest.fixture(autouse=True)
        def own(monkeypatch):
            monkeypatch.setenv("RIONI_OWN", "1")

        @pytest.mark.parametrize("attempt", range(4))
        def test(rioni_bus, attempt):
            seen = {{k: v for k, v in os.environ.items() if k.startswith("RIONI_")}}
            assert seen == {{"RIONI_URL": rioni_bus.url, "RIONI_OWN": "1"}}
            # A bus that another test has used would answer 409.
            body = json.dumps({EVENT_TYPE}).encode()
            urllib.request.urlopen(rioni_bus.url + "/event-types", body).close()

        def test_without_the_fixture():
            from rioni_server import fresh_bus

            assert os.environ["RIONI_URL"] == "real"
            with fresh_bus() as bus:
                assert "using the embedded store" in bus.log()
    """)
    pytester.runpytest_subprocess("-n2", timeout=120).assert_outcomes(passed=5)
    assert not (buses / "real").exists()


def test_a_failure_shows_the_log(pytester, buses):
    pytester.makepyfile("def test(rioni_bus): assert False")
    result = pytester.runpytest_subprocess(timeout=120)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*Captured log of Rioni*", "*the embedded store*"])


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_a_killed_pytest(pytester, buses, kill):
    pytester.makepyfile("""
        import pathlib, signal

        def test(rioni_bus):
            pathlib.Path("started").touch()
            signal.pause()
    """)
    run = subprocess.Popen([sys.executable, "-m", "pytest"], start_new_session=True)
    try:
        wait_for((pytester.path / "started").exists)
        assert any(map(is_server, processes(buses)))
    finally:
        kill(run.pid, signal.SIGKILL)
        run.wait()
    wait_for(lambda: not processes(buses))
