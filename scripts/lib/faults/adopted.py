"""A feed that a native producer writes to an existing topic. Some records are no events."""

import logging
from functools import partial
from random import Random
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, Message
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from harness.client import encode, event_type

from .feed import Event, Feed, Producer
from .kafka import BROKERS
from .streams import DRAIN_S

INVALID_SHARE = 0.1


class AdoptedFeed(Feed):
    mode, also = "adopted topic", ("invalid",)

    def __init__(self, servers: str, topic: str) -> None:
        # librdkafka reports every fault.
        silent = logging.getLogger("librdkafka")
        silent.disabled = True
        self._settings: dict[str, Any] = {
            "bootstrap.servers": servers,
            "logger": silent,
        }
        self._topic = topic

    def create(self) -> None:
        admin = AdminClient(self._settings)
        topic = NewTopic(self._topic, 2, BROKERS, config={"min.insync.replicas": "2"})
        admin.create_topics([topic])[self._topic].result(60)
        schema = {"required": ["id"], "properties": {"n": {"type": "integer"}}}
        definition = event_type(self.name, schema, source={"topic": self._topic})
        self.workload.nodes[0].retry("POST", "/event-types", definition, also=409)

    def producers(self) -> list[Producer]:
        return [self._produce]

    def _produce(self, random: Random) -> None:
        producer = confluent_kafka.Producer(
            self._settings
            | {"enable.idempotence": True, "reconnect.backoff.max.ms": 1000}
        )
        for events in self.batches("p", random):
            for event in events:
                if event["n"] == 0 or random.random() < INVALID_SHARE:
                    event["n"] = "not a number"
                done = partial(self._delivered, self.history.now(), event)
                producer.produce(
                    self._topic, encode(event), event["key"], on_delivery=done
                )
            producer.poll(0.02)
        producer.flush(DRAIN_S)

    def _delivered(
        self, sent_at: float, event: Event, error: KafkaError | None, _: Message
    ) -> None:
        if isinstance(event["n"], str):
            self.record(sent_at, [event], "invalid")
        else:
            self.record(sent_at, [event], "unknown" if error else "acknowledged")
