"""Three nodes on three brokers and Postgres, with faults of the processes and their links."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from harness import HOST, wait_or_fail, wait_until
from harness.proxy import Link

from .adopted import AdoptedFeed
from .kafka import BROKERS, Broker, Kafka
from .node import LEASE_S, Node
from .orders import TYPE_PATH
from .postgres import Postgres
from .setup import Setup
from .testbed import SHARED_FAULTS, Fault, Testbed, breaking, flip_bit, read_spare

NODES = 3


def build(kafka: Kafka, setup: Setup) -> tuple[Testbed, dict[str, Fault]]:
    work, postgres = setup.work, setup.postgres
    database = setup.create_database("bus")

    def node(number: int) -> Node:
        brokers = (f"{HOST}:{link.port}" for link in kafka.links_of(number))
        settings = {
            "RIONI_DATABASE_URL": postgres.url_for(number, database),
            "RIONI_KAFKA_BROKERS": ",".join(brokers),
            "RIONI_KAFKA_TOPIC_PREFIX": work.name,
            "RIONI_KAFKA_REPLICATION_FACTOR": "3",
            "RIONI_KAFKA_MIN_INSYNC_REPLICAS": "2",
        }
        return setup.node(f"node-{number}", settings)

    def on(method: Callable[..., None], *given: object) -> Callable[[Testbed], None]:
        return lambda testbed: method(Faults(testbed, kafka, postgres), *given)

    adopted = AdoptedFeed(kafka.direct_servers(), f"native.{work.name}")
    testbed = setup.testbed([node(number) for number in range(NODES)], adopted)
    segments = f"broker-*/data/{work.name}.spare-*/*.log"
    flip = partial(flip_bit, lambda: list(work.parent.glob(segments)), nullcontext)
    links = {"Kafka": Faults.links_to_kafka, "Postgres": Faults.links_to_postgres}
    brokers, store = breaking("brokers"), breaking("Postgres")
    return testbed, {
        **SHARED_FAULTS,
        "kill leader": Fault(on(Faults.kill_broker, Faults.leader), brokers),
        "pause leader": Fault(on(Faults.pause_broker, Faults.leader), brokers),
        "kill controller": Fault(on(Faults.kill_broker, Faults.controller), brokers),
        "pause controller": Fault(on(Faults.pause_broker, Faults.controller), brokers),
        "kill Postgres": Fault(on(Faults.kill_postgres), store),
        "pause Postgres": Fault(on(Faults.pause_postgres), store),
        "promote standby": Fault(on(Faults.fail_over, False), store),
        "promote standby on another host": Fault(on(Faults.fail_over, True), store),
        **{
            f"{fault} link to {what}": Fault(
                on(Faults.impair_links, fault, choose),
                breaking(f"links to {what}"),
                can_join=True,
            )
            for fault in ("cut", "delay", "drop")
            for what, choose in links.items()
        },
        "too few replicas": Fault(on(Faults.isolate_replicas), brokers),
        "deleted topic": Fault(on(Faults.delete_topic), brokers, can_lead=False),
        "fatal producer error": Fault(
            on(Faults.fail_producer), brokers, can_lead=False
        ),
        "flipped bit": Fault(flip, brokers, can_lead=False),
    }


class Faults:
    def __init__(self, testbed: Testbed, kafka: Kafka, postgres: Postgres) -> None:
        self.testbed, self.kafka, self.postgres = testbed, kafka, postgres

    def topic(self, path: str = TYPE_PATH) -> str:
        return str(self.testbed.nodes[0].retry("GET", f"{path}/timelines")[-1]["topic"])

    def await_replicas(self) -> str:
        """Losing a second broker before the first is back is outside what Kafka promises."""
        topic = self.topic()
        wait_or_fail(
            "three replicas in sync", 90, lambda: self.kafka.in_sync(topic) == {BROKERS}
        )
        return topic

    def leader(self) -> Broker:
        partitions = self.kafka.partitions(self.await_replicas())
        return self.kafka.brokers[int(self.testbed.random.choice(partitions)["leader"])]

    def controller(self) -> Broker:
        self.await_replicas()
        return self.kafka.controller()

    def kill_broker(self, choose: Callable[["Faults"], Broker]) -> None:
        broker = choose(self)
        broker.process.kill()
        self.testbed.in_force()
        broker.start()

    def pause_broker(self, choose: Callable[["Faults"], Broker]) -> None:
        with choose(self).process.paused():
            self.testbed.wait_out_fault()

    def isolate_replicas(self) -> None:
        topic = self.await_replicas()
        for broker in self.kafka.brokers:
            broker.peer_link.cut()
        wait_or_fail("a leader to be alone", 60, lambda: 1 in self.kafka.in_sync(topic))
        self.testbed.wait_out_fault()
        for broker in self.kafka.brokers:
            broker.peer_link.heal()

    def kill_postgres(self) -> None:
        self._without_postgres(self.postgres.kill, self.postgres.start)

    def pause_postgres(self) -> None:
        pause = self.postgres.paused()
        self._without_postgres(
            pause.__enter__, lambda: pause.__exit__(None, None, None)
        )

    def fail_over(self, as_other_host: bool) -> None:
        """The nodes meet the standby while it is still read-only."""
        standby = self.postgres.add_standby()
        # Some commits come to depend on the standby.
        time.sleep(self.testbed.random.uniform(0.5, 1.5))

        def lose_primary() -> None:
            self.postgres.kill()
            self.postgres.forget_killed()
            self.postgres.lead_to(*standby, as_other_host=as_other_host)

        self._without_postgres(lose_primary, self.postgres.promote)

    def _without_postgres(
        self, stop: Callable[[], object], start: Callable[[], object]
    ) -> None:
        testbed = self.testbed
        node = testbed.random.choice(testbed.nodes)
        with testbed.spare_type() as path:
            node.retry("POST", f"{path}/events", [])
            stop()
            try:
                began = testbed.history.now()
                serves = (
                    node.attempt("POST", f"{path}/events", [{"id": "a"}]).status == 200
                )
                serves = serves and bool(read_spare(node, path))
                # A slow machine may use the lease up before it gets to the probe.
                if serves or testbed.history.now() - began < LEASE_S - 2:
                    testbed.probe(
                        "publishing and reading go on within the lease", serves
                    )
                testbed.wait_out_fault()
            finally:
                start()

    def links_to_kafka(self) -> list[Link]:
        """Chooses either one node's links or the links to one broker."""
        random = self.testbed.random
        if random.random() < 0.5:
            return self.kafka.links_of(random.randrange(NODES))
        return random.choice(self.kafka.brokers).client_links

    def links_to_postgres(self) -> list[Link]:
        random = self.testbed.random
        return random.sample(self.postgres.links, random.choice((1, NODES)))

    def impair_links(
        self, fault: str, choose: Callable[["Faults"], list[Link]]
    ) -> None:
        links = choose(self)
        for link in links:
            if fault == "cut":
                link.cut()
            elif fault == "drop":
                link.drop()
            else:
                link.delay_s = self.testbed.random.uniform(0.2, 1)
        self.testbed.wait_out_fault()
        for link in links:
            link.heal()

    def fail_producer(self) -> None:
        number = self.testbed.random.randrange(NODES)
        node, links = self.testbed.nodes[number], self.kafka.links_of(number)
        before = node.process.count_in_log("failed for good")

        def is_replaced() -> bool:
            # The error is fatal only if it meets the oldest request in flight.
            for link in links:
                link.fails_next_produce = True
            return node.process.count_in_log("failed for good") > before

        replaced = wait_until(30, is_replaced)
        self.testbed.probe("the producer is replaced", replaced)
        for link in links:
            link.heal()

    def delete_topic(self) -> None:
        testbed = self.testbed
        node = testbed.random.choice(testbed.nodes)
        with testbed.spare_type() as path:
            node.retry("POST", f"{path}/events", [{"id": "a"}])
            topic = self.topic(path)
            self.kafka.delete_topic(topic)
            wait_or_fail(
                "the topic to go", 30, lambda: not self.kafka.partitions(topic)
            )

            def is_refused() -> bool:
                reply = node.attempt(
                    "POST", f"{path}/events", [{"id": "b"}], timeout=40
                )
                return (
                    reply.status == 503 and "topic is missing" in reply.json()["detail"]
                )

            testbed.probe(
                "publishers are told that the topic is missing",
                wait_until(30, is_refused),
            )
            testbed.probe(
                "the topic is not made again", not self.kafka.partitions(topic)
            )
