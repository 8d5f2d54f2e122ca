"""The shop's own programs, as processes that can be killed and replaced."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import HOST, CheckError, free_port
from harness.http_proxy import Proxy
from harness.node import Node
from harness.process import Environment, Process, plain_environment, run
from harness.storage import sql

from . import EXAMPLE


class Shop(ExitStack):
    def __init__(
        self,
        binary: Path,
        python: str,
        nodes: list[Node],
        database_url: str,
        logs: Path,
    ) -> None:
        super().__init__()
        self.nodes, self.bus, self.logs = nodes, nodes[0], logs
        self.partner_port = free_port()
        self.billing: list[Process] = []
        self.mail: list[Process] = []
        # Each behind a proxy, which can time a kill to the moment after the bus stores a batch.
        self.outboxes: list[tuple[Process, Proxy]] = []
        self._binary, self._python, self._database_url = binary, python, database_url
        self._started = 0

    def open(self) -> None:
        tables = run(str(self._binary), "outbox", "--print-table")
        sql(tables + (EXAMPLE / "schema.sql").read_text(), self._database_url)
        partner_url = f"http://{HOST}:{self.partner_port}/"
        register = (self._python, str(EXAMPLE / "register.py"), partner_url)
        secret = run(*register, env=self._environment(self.bus)).strip()
        partner = [self._python, "partner.py", str(self.partner_port)]
        self._start("partner", partner, WEBHOOK_SECRET=secret)
        for replica in range(2):
            proxy = Proxy(self.nodes[replica % len(self.nodes)].port)
            self.callback(proxy.close)
            outbox = self._start(
                "outbox",
                [str(self._binary), "outbox", "--url", proxy.url],
                RIONI_OUTBOX_DATABASE_URL=self._database_url,
            )
            self.outboxes.append((outbox, proxy))
        self.billing = [self.start_billing() for _ in range(3)]
        self.mail = [self._start("mail", ["node", "mail.mjs"]) for _ in range(2)]

    def start_billing(self) -> Process:
        return self._start("billing", [self._python, "billing.py"])

    def take_orders(self, count: int) -> None:
        flags = (f"--count={count}", "--per-second=200")
        command = (self._python, str(EXAMPLE / "orders.py"), *flags)
        output = run(*command, env=self._environment(self.bus))
        with (self.logs / "orders.log").open("a") as log:
            log.write(output)

    def _environment(self, node: Node) -> Environment:
        return plain_environment() | {
            "RIONI_URL": node.url,
            "DATABASE_URL": self._database_url,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
            "PYTHONUNBUFFERED": "1",
        }

    def _start(self, name: str, command: Sequence[str], **settings: str) -> Process:
        self._started += 1
        env = self._environment(self.nodes[self._started % len(self.nodes)]) | settings
        process = Process(
            command, self.logs / f"{name}-{self._started}.log", env, EXAMPLE
        )
        self.callback(process.kill)
        process.start()
        return process

    def rows(self, query: str) -> list[list[str]]:
        return [line.split("|") for line in sql(query, self._database_url).splitlines()]

    def count(self, rows: str) -> int:
        return int(self.rows(f"SELECT count(*) FROM {rows}")[0][0])

    def printed(self, service: str, pattern: str) -> set[int]:
        """The ids of the orders in the lines that a service's processes have printed."""
        logs = (log.read_text() for log in self.logs.glob(f"{service}*.log"))
        return {int(found) for log in logs for found in re.findall(pattern, log)}

    def stats(self, owner: str) -> Any:
        """Raises until the service has created its subscription."""
        listing = self.bus.call("GET", f"/subscriptions?owning_application={owner}")
        for subscription in listing["items"]:
            return self.bus.call("GET", f"/subscriptions/{subscription['id']}/stats")
        raise CheckError(f"{owner} has no subscription")
