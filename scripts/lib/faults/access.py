"""How clients reach the nodes of one seed: the version of HTTP, and any TLS and tokens."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from harness.process import Environment

from .transport import Connect

# The caller that has every right.
USER = "campaign"
ONLY_USER = [{"data_type": "user", "value": USER}]


@dataclass(frozen=True)
class Credentials:
    node_settings: Environment
    ca_file: Path
    token_file: Path
    # Authorization headers that give no right to the shared event type, by what is wrong.
    bad: dict[str, str]


@dataclass(frozen=True)
class Access:
    transport: Connect
    credentials: Credentials | None

    def tls(self) -> ssl.SSLContext | None:
        own = self.credentials
        return ssl.create_default_context(cafile=own.ca_file) if own else None

    def flags(self, prefix: str = "") -> list[str]:
        """For a command of `rioni` that calls a node."""
        if not (own := self.credentials):
            return []
        return [
            f"--{prefix}ca-file={own.ca_file}",
            f"--{prefix}token-file={own.token_file}",
        ]
