"""An embedded node in a network namespace, with TLS and tokens."""

import socket
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path

from harness import HOST, TIMEOUT_S
from harness.client import Client
from harness.node import serving
from harness.process import Process, run

from .namespace import Namespace

# Nothing else listens in the namespaces.
PORT = 8443
# A node would wait much longer for the requests of a relay that was stopped behind the link.
STOP_S = 1


@dataclass(frozen=True)
class Credentials:
    """What both nodes share."""

    certificate: Path
    key: Path
    tokens: Path
    relay_token: Path
    admin_token: str


def make_credentials(
    binary: Path, directory: Path, spaces: Sequence[Namespace]
) -> Credentials:
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    tokens, relay_token = directory / "tokens.json", directory / "relay.token"
    names = ",".join(f"IP:{a}" for a in (HOST, *(each.address for each in spaces)))
    request = f"""openssl req -config /dev/null -x509 -days 2 -nodes -subj /CN=rioni
        -newkey ec -pkeyopt ec_paramgen_curve:P-256
        -addext basicConstraints=CA:FALSE -addext subjectAltName={names}"""
    run(*request.split(), "-out", str(certificate), "-keyout", str(key))

    def create_token(name: str) -> str:
        return run(str(binary), "token", "create", name, f"--file={tokens}").strip()

    relay_token.write_text(create_token("relay"))
    return Credentials(certificate, key, tokens, relay_token, create_token("admin"))


class Site(Client):
    """Calls the node on its namespace's loopback, so no request crosses the link."""

    def __init__(self, space: Namespace, credentials: Credentials) -> None:
        self._context = ssl.create_default_context(cafile=credentials.certificate)
        super().__init__(PORT, self._context, credentials.admin_token)
        self.space = space

    def connect(self, timeout: float = TIMEOUT_S) -> closing[HTTPConnection]:
        connection = HTTPSConnection(HOST, PORT, context=self._context)
        with self.space.new_socket(socket.SOCK_STREAM) as plain:
            plain.settimeout(timeout)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.connect((HOST, PORT))
            connection.sock = self._context.wrap_socket(plain, server_hostname=HOST)
        return closing(connection)


@contextmanager
def serve(
    binary: Path,
    space: Namespace,
    credentials: Credentials,
    data: Path,
    flags: Sequence[str] = (),
) -> Iterator[Site]:
    site = Site(space, credentials)
    command = space.command(
        *(str(binary), "serve", f"--listen=0.0.0.0:{PORT}", f"--data-dir={data}"),
        *(f"--tls-cert={credentials.certificate}", f"--tls-key={credentials.key}"),
        f"--auth-tokens-file={credentials.tokens}",
        *("--admin=user:admin", "--replicator=user:relay", *flags),
    )
    with tempfile.NamedTemporaryFile(prefix="rioni-log.") as log:
        node = Process(command, Path(log.name))
        with serving(node, site, f"the node in {space.name}"):
            try:
                yield site
            finally:
                node.stop(STOP_S)
