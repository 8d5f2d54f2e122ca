"""A link with high latency and unlimited bandwidth."""

import asyncio
import time
from contextlib import suppress

from harness.proxy import Flow, Link

CHUNK_BYTES = 1 << 20
# For each direction of a connection: far more than a relay sends in a round trip.
MAX_CHUNKS_IN_FLIGHT = 1024


class DelayLine(Link):
    """Every byte arrives half a round trip after it was sent, however many are on the way."""

    def __init__(self, target_port: int, round_trip_s: float) -> None:
        self.round_trip_s = round_trip_s
        super().__init__(target_port)

    async def _serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # The TCP handshake takes one round trip.
        await asyncio.sleep(self.round_trip_s)
        await super()._serve(reader, writer)

    async def _pump(
        self,
        flow: Flow,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        *,
        is_request: bool,
    ) -> None:
        in_flight = asyncio.Queue[tuple[float, bytes]](MAX_CHUNKS_IN_FLIGHT)

        async def take() -> None:
            with suppress(OSError):
                while data := await source.read(CHUNK_BYTES):
                    due = time.monotonic() + self.round_trip_s / 2
                    await in_flight.put((due, data))
            await in_flight.put((0, b""))

        taking = asyncio.create_task(take())
        with suppress(OSError):
            while True:
                due, data = await in_flight.get()
                await asyncio.sleep(due - time.monotonic())
                if not data or sink.is_closing():
                    break
                sink.write(data)
                await sink.drain()
        taking.cancel()
        sink.close()
