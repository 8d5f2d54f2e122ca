"""How much work each measurement does."""

from dataclasses import dataclass

PARTITIONS = 8
READ_BATCH = 500
RATE = 1000


@dataclass(frozen=True)
class Sizes:
    """Counts of events, unless named otherwise. A scaled size is also run ten times as large."""

    throughput: int
    singles: int
    default_stream: int
    live: int
    tailing_streams: int
    tailed: int
    few_streams: int
    many_streams: int
    scaled_types: int
    scaled_subscriptions: int
    scaled_backlog: int
    scale_load: int
    variant: int
    # How often a variant runs before its rounds.
    warm_ups: int
    # The most bytes of the user's own events in a round.
    user_bytes: int
    # Beside other gateways: in batches, and one by one.
    peer: int
    peer_singles: int
    jvm_warm_ups: int
    replayed: int
    # In batches, and one by one. An earlier release gets a tenth.
    delivered: int
    delivered_singly: int
    scaled_webhooks: int
    events_per_webhook: int
    deferred: int
    timed: int


FULL = Sizes(
    throughput=400_000,
    singles=24_000,
    default_stream=12_000,
    live=5 * RATE,
    tailing_streams=100,
    tailed=2000,
    few_streams=100,
    many_streams=10_000,
    scaled_types=1000,
    scaled_subscriptions=1000,
    scaled_backlog=100_000,
    scale_load=200_000,
    variant=300_000,
    warm_ups=1,
    user_bytes=300_000_000,
    peer=100_000,
    peer_singles=15_000,
    jvm_warm_ups=3,
    replayed=40_000,
    delivered=400_000,
    delivered_singly=40_000,
    scaled_webhooks=200,
    events_per_webhook=40,
    deferred=1_000_000,
    timed=300,
)

BRIEF = Sizes(
    throughput=1000,
    singles=100,
    default_stream=100,
    live=200,
    tailing_streams=10,
    tailed=100,
    few_streams=4,
    many_streams=20,
    scaled_types=2,
    scaled_subscriptions=2,
    scaled_backlog=100,
    scale_load=1000,
    variant=400,
    warm_ups=0,
    user_bytes=3_000_000,
    peer=1000,
    peer_singles=100,
    jvm_warm_ups=1,
    replayed=400,
    delivered=1000,
    delivered_singly=100,
    scaled_webhooks=2,
    events_per_webhook=4,
    deferred=200,
    timed=5,
)
