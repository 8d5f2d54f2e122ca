"""Runs the binary as a container would, with only its addresses and mount paths replaced."""

import json
import re
import socket
import ssl
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path

from tools import Failure, expect, run

START_TIMEOUT_S = 30


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Node:
    binary: str
    arguments: list[str]
    variables: dict[str, str]
    # From each mount path to the directory that stands for it.
    mounts: dict[str, Path] = field(default_factory=dict)
    certificate: Path | None = None
    # From each port that it listens on in the container to the one that it has here.
    ports: dict[int, int] = field(default_factory=dict)

    def localize(self, value: str) -> str:
        if value.startswith("0.0.0.0:"):
            port = self.ports.setdefault(int(value.split(":")[1]), free_port())
            return f"127.0.0.1:{port}"
        if not value.startswith("/"):
            return value
        for path, directory in self.mounts.items():
            if Path(value).is_relative_to(path):
                return str(directory / Path(value).relative_to(path))
        raise Failure(f"{value} is on no volume")

    @contextmanager
    def running(self, directory: Path, grace_s: int) -> Iterator[None]:
        known = re.findall(r"\[env:\s+(\w+)", run(self.binary, "serve", "--help"))
        unknown = set(self.variables) - set(known)
        expect(not unknown, f"serve --help does not know {sorted(unknown)}")
        variables = {name: self.localize(it) for name, it in self.variables.items()}
        root, log = directory / "root", directory / "log"
        root.mkdir()
        with log.open("w") as output:
            process = subprocess.Popen(
                [self.binary, *self.arguments],
                env=variables,
                cwd=root,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + START_TIMEOUT_S
            while not self.listens():
                expect(process.poll() is None, "Rioni ended at its start")
                expect(time.monotonic() < deadline, "Rioni does not listen")
                time.sleep(0.05)
            yield
            process.terminate()
            expect(process.wait(grace_s) == 0, "Rioni did not stop cleanly")
            expect(not any(root.iterdir()), "Rioni wrote to its working directory")
        except Exception:
            print(log.read_text())
            raise
        finally:
            process.kill()
            process.wait()

    def listens(self) -> bool:
        with suppress(OSError):
            for port in self.ports.values():
                socket.create_connection(("127.0.0.1", port), 1).close()
            return True
        return False

    def call(
        self,
        port: int,
        request: str,
        status: int,
        *,
        scheme: str = "HTTP",
        token: str = "",
        body: object = None,
    ) -> str:
        expect(port in self.ports, f"Rioni is not told to listen on port {port}")
        connection = HTTPConnection("127.0.0.1", self.ports[port], timeout=30)
        if scheme == "HTTPS":
            context = ssl.create_default_context(cafile=self.certificate)
            connection = HTTPSConnection(
                "127.0.0.1", self.ports[port], timeout=30, context=context
            )
        # A cluster's callers use a name that is not loopback's.
        headers = {"Host": "rioni", "Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        method, path = request.split()
        connection.request(
            method, path, None if body is None else json.dumps(body), headers
        )
        reply = connection.getresponse()
        text = reply.read().decode()
        connection.close()
        expect(
            reply.status == status, f"{request}: {reply.status}, not {status}: {text}"
        )
        return text

    @contextmanager
    def published(
        self, port: int, scheme: str = "HTTP", token: str = ""
    ) -> Iterator[str]:
        """Publishes an event and sees that it is stored. Yields the name of its type."""

        def call(request: str, status: int, body: object = None) -> str:
            return self.call(
                port, request, status, scheme=scheme, token=token, body=body
            )

        name, event = "deploy.check", {"mark": uuid.uuid4().hex}
        definition = {
            "name": name,
            "owning_application": "deploy",
            "category": "undefined",
            "schema": {"type": "json_schema", "schema": "{}"},
        }
        call("POST /event-types", 201, definition)
        call(f"POST /event-types/{name}/events", 200, [event])
        partition = json.loads(call(f"GET /event-types/{name}/partitions/0", 200))
        expect(
            partition["newest_available_offset"].endswith("-" + "0" * 18),
            "no event is stored",
        )
        yield name
        call(f"DELETE /event-types/{name}", 200)
