"""Three real brokers, which are also the controllers. Every link to one goes through a proxy."""

import json
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from harness import HOST, CheckError, free_port, wait_or_fail
from harness.process import Process, run
from harness.proxy import Link

from .links import open_link

BROKERS = 3
CLUSTER_ID = "cmlvbmktdGVzdC1rYWZrYQ"
STARTED = "Kafka Server started"
LOGGING = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
logger.start.name=kafka.server.KafkaRaftServer
logger.start.level=INFO
"""
# Failures are noticed sooner than by default, so that a short fault moves leaders too.
SETTINGS = """\
process.roles=broker,controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=PEERS
auto.create.topics.enable=false
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
replica.lag.time.max.ms=4000
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=3
log.initial.task.delay.ms=0
log.retention.check.interval.ms=1000
log.cleaner.backoff.ms=1000
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=65536
num.network.threads=1
num.io.threads=3
"""


class Broker:
    def __init__(self, number: int, work: Path, classpath: str, clients: int) -> None:
        self.number, self.home = number, work / f"broker-{number}"
        self.direct_port, self.controller_port = free_port(), free_port()
        self.peer_link = open_link(free_port())
        # One listener for each node, so that one node's links can fail alone.
        self.client_links = [
            open_link(free_port(), speaks_kafka=True) for _ in range(clients)
        ]
        self.java = ["java", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self.java += [
            f"-Dlog4j2.configurationFile={self.home}/log4j2.properties",
            "-cp",
            classpath,
        ]
        self.config = self.home / "server.properties"
        command = [*self.java, "kafka.Kafka", str(self.config)]
        self.process = Process(command, self.home / "log")

    def install(self, voters: str) -> None:
        links = {"PEERS": self.peer_link} | {
            f"NODE{n}": link for n, link in enumerate(self.client_links)
        }
        plain = {"DIRECT": self.direct_port, "CONTROLLER": self.controller_port}
        bound = plain | {name: link.target_port for name, link in links.items()}
        advertised = plain | {name: link.port for name, link in links.items()}
        own = {
            "node.id": self.number,
            "log.dirs": self.home / "data",
            "controller.quorum.voters": voters,
            "listeners": ",".join(f"{n}://{HOST}:{port}" for n, port in bound.items()),
            "advertised.listeners": ",".join(
                f"{n}://{HOST}:{port}" for n, port in advertised.items()
            ),
            "listener.security.protocol.map": ",".join(f"{n}:PLAINTEXT" for n in bound),
        }
        self.home.mkdir()
        (self.home / "log4j2.properties").write_text(LOGGING)
        lines = (f"{key}={value}\n" for key, value in own.items())
        self.config.write_text(SETTINGS + "".join(lines))
        tool = [*self.java, "kafka.tools.StorageTool", "format"]
        run(*tool, "-t", CLUSTER_ID, "-c", str(self.config), timeout=180)

    def start(self) -> None:
        starts = partial(self.process.count_in_log, STARTED)
        before = starts()
        self.process.start()
        wait_or_fail(
            f"the broker of {self.process.log}", 180, lambda: starts() > before
        )


class Kafka:
    def __init__(self, work: Path, classpath: str, clients: int) -> None:
        self.brokers = [Broker(n, work, classpath, clients) for n in range(BROKERS)]

    def start(self) -> None:
        voters = ",".join(
            f"{b.number}@{HOST}:{b.controller_port}" for b in self.brokers
        )
        with ThreadPoolExecutor(BROKERS) as pool:
            list(pool.map(lambda broker: broker.install(voters), self.brokers))
            list(pool.map(Broker.start, self.brokers))

    def kill(self) -> None:
        for broker in self.brokers:
            broker.process.kill()

    def direct_servers(self) -> str:
        return ",".join(f"{HOST}:{broker.direct_port}" for broker in self.brokers)

    def links_of(self, node: int) -> list[Link]:
        return [broker.client_links[node] for broker in self.brokers]

    def partitions(self, topic: str) -> list[dict[str, Any]]:
        """Returns each partition's `leader` and `isrs`, or nothing if Kafka does not reply."""
        command = ["kcat", "-L", "-J", "-b", self.direct_servers(), "-t", topic]
        done = subprocess.run(command, capture_output=True, check=False, timeout=30)
        return (
            []
            if done.returncode
            else list(json.loads(done.stdout)["topics"][0]["partitions"])
        )

    def in_sync(self, topic: str) -> set[int]:
        """Returns the distinct counts of in-sync replicas among the topic's partitions."""
        return {len(partition["isrs"]) for partition in self.partitions(topic)}

    def controller(self) -> Broker:
        files = (
            b.home / "data/__cluster_metadata-0/quorum-state" for b in self.brokers
        )
        states = [json.loads(file.read_text()) for file in files]
        newest = max(
            states, key=lambda state: (state["leaderEpoch"], state["leaderId"])
        )
        return self.brokers[int(newest["leaderId"])]

    def delete_topic(self, topic: str) -> None:
        """Sends DeleteTopics version 1 directly, to avoid starting a JVM."""
        name = topic.encode()
        request = struct.pack(
            f">hhihih{len(name)}si", 20, 1, 0, -1, 1, len(name), name, 20_000
        )
        with socket.create_connection((HOST, self.brokers[0].direct_port), 30) as link:
            link.sendall(len(request).to_bytes(4) + request)
            with link.makefile("rb") as answers:
                answer = answers.read(int.from_bytes(answers.read(4)))
        if answer[-2:] != b"\0\0":
            raise CheckError(f"Kafka did not delete {topic}: {answer!r}")
