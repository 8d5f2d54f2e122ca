"""Runs the binary as a container would, with only its addresses and mount paths replaced."""

import json
import re
import socket
import ssl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness import HOST, CheckError, free_port
from harness.client import Client, event_type, exchange
from harness.process import Process, run

from .tools import expect

START_TIMEOUT_S = 30


@dataclass
class Container:
    binary: str
    arguments: list[str]
    variables: dict[str, str]
    # The local directory for each mount path.
    mounts: dict[str, Path] = field(default_factory=dict)
    certificate: Path | None = None
    # The local port for each port of the container.
    ports: dict[int, int] = field(default_factory=dict)

    def localize(self, value: str) -> str:
        if value.startswith("0.0.0.0:"):
            port = self.ports.setdefault(int(value.split(":")[1]), free_port())
            return f"{HOST}:{port}"
        if not value.startswith("/"):
            return value
        for path, directory in self.mounts.items():
            if Path(value).is_relative_to(path):
                return str(directory / Path(value).relative_to(path))
        raise CheckError(f"{value} is on no volume")

    @contextmanager
    def running(self, directory: Path, grace_s: int) -> Iterator[None]:
        known = re.findall(r"\[env:\s+(\w+)", run(self.binary, "serve", "--help"))
        unknown = set(self.variables) - set(known)
        expect(not unknown, f"serve --help does not know {sorted(unknown)}")
        variables = {name: self.localize(it) for name, it in self.variables.items()}
        root = directory / "root"
        root.mkdir()
        command = [self.binary, *self.arguments]
        process = Process(command, directory / "log", variables, root)
        with process.running(self.listens, START_TIMEOUT_S, print):
            yield
            expect(process.stop(grace_s) == 0, "Rioni did not stop cleanly")
            expect(not any(root.iterdir()), "Rioni wrote to its working directory")

    def listens(self) -> bool:
        with suppress(OSError):
            for port in self.ports.values():
                socket.create_connection((HOST, port), 1).close()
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
        tls = None
        if scheme == "HTTPS":
            tls = ssl.create_default_context(cafile=self.certificate)
        # A cluster's callers use a name that is not loopback's.
        headers = {"Host": "rioni"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        method, path = request.split()
        with Client(self.ports[port], tls).connect(30) as connection:
            reply = exchange(connection, method, path, body, headers)
        text = reply.content.decode()
        expect(
            reply.status == status, f"{request}: {reply.status}, not {status}: {text}"
        )
        return text

    @contextmanager
    def published(
        self, port: int, scheme: str = "HTTP", token: str = ""
    ) -> Iterator[str]:
        """Publishes an event, checks that it is stored, and yields the name of its type."""

        def call(request: str, status: int, body: object = None) -> str:
            return self.call(
                port, request, status, scheme=scheme, token=token, body=body
            )

        name, event = "deploy.check", {"mark": uuid.uuid4().hex}
        call("POST /event-types", 201, event_type(name))
        call(f"POST /event-types/{name}/events", 200, [event])
        partition = json.loads(call(f"GET /event-types/{name}/partitions/0", 200))
        expect(
            partition["newest_available_offset"].endswith("-" + "0" * 18),
            "no event is stored",
        )
        yield name
        call(f"DELETE /event-types/{name}", 200)
