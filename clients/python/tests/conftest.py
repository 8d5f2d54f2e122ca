import json
import os
import queue
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from pydantic import BaseModel, Field

import rioni

DEADLINE = 20


class Order(BaseModel):
    key: str = "k"
    number: int = Field(ge=0)


def eventually(condition):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def in_thread(function, *arguments, **options):
    outcome = Future()

    def run():
        try:
            outcome.set_result(function(*arguments, **options))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def read_all(bus, event_types, **options):
    messages = []
    consumer = bus.consumer(event_types, owner=uuid.uuid4().hex, start="begin")
    in_thread(consumer.run, messages.append, until="end", **options).result(DEADLINE)
    return messages


def drain(reader):
    """The numbers that a subscription still has to deliver."""
    numbers = []
    in_thread(
        reader.run, lambda it: numbers.append(it.event.number), until="end"
    ).result(DEADLINE)
    return numbers


class Process:
    def __init__(self, command, **options):
        self.popen = subprocess.Popen(
            command, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True, **options
        )
        self._lines = queue.SimpleQueue()
        self._reading = in_thread(
            lambda: [self._lines.put(it.strip()) for it in self.popen.stdout]
        )

    def line(self):
        return self._lines.get(timeout=DEADLINE)

    def answer(self):
        print(file=self.popen.stdin, flush=True)

    def code(self):
        return self.popen.wait(DEADLINE)

    def rest(self):
        self._reading.result(DEADLINE)
        return [self._lines.get() for _ in range(self._lines.qsize())]

    def close(self):
        self.popen.kill()
        self.rest()
        self.popen.__exit__(None, None, None)


def serve(directory, *flags):
    command = [
        os.environ["RIONI_BIN"],
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--data-dir",
        directory,
    ]
    variables = {k: v for k, v in os.environ.items() if not k.startswith("RIONI_")}
    server = Process([*command, *flags], env=variables, stderr=subprocess.DEVNULL)
    try:
        server.url = server.line().split()[-1]
    except queue.Empty:
        server.close()
        pytest.fail("the server did not start")
    return server


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    server = serve(tmp_path_factory.mktemp("bus"))
    yield server.url
    server.close()


@pytest.fixture(autouse=True)
def environment(monkeypatch, url):
    for name in list(os.environ):
        if name != "RIONI_BIN" and (
            name.startswith("RIONI_") or name.lower().endswith("_proxy")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("RIONI_URL", url)


@pytest.fixture(scope="session")
def api(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=DEADLINE) as client:
        yield client


@pytest.fixture
def bus():
    with rioni.Client(retry_seconds=DEADLINE) as client:
        yield client


@pytest.fixture
def name():
    return f"test.t{uuid.uuid4().hex}"


@pytest.fixture
def orders(bus, name):
    event_type = rioni.EventType(name, Order)
    bus.register(event_type, owner="tests")
    return event_type


@pytest.fixture
def backlog(bus, orders):
    """The orders 0 to 4, in one partition."""
    with bus.producer(orders) as producer:
        for number in range(5):
            producer.send(Order(number=number))
    return orders


@pytest.fixture
def python():
    """Starts Python with these arguments."""
    started = []

    def start(*arguments, **options):
        started.append(Process([sys.executable, "-u", *arguments], **options))
        return started[-1]

    yield start
    for process in started:
        process.close()


@pytest.fixture
def mock():
    """Starts a server whose `answer(request)` gives a status, a body and perhaps headers.

    It tells a producer the category of `orders` by itself.
    """
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if (self.command, self.path) == ("GET", "/event-types/orders"):
                    status, body, headers = 200, {"category": "business"}, []
                else:
                    server.requests.append(self)
                    status, body, *headers = answer(self)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for header in dict(*headers).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = do_PATCH = do_DELETE = respond

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        servers.append(server)
        in_thread(server.serve_forever, 0.01)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
