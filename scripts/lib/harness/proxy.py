"""TCP proxies on loopback that can be cut, delayed or made to drop all traffic."""

import asyncio
import struct
import threading
from contextlib import suppress
from functools import cache

from . import HOST, free_port

PRODUCE = 0
OUT_OF_ORDER_SEQUENCE = 45


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Flow:
    """One connection through a link."""

    def __init__(self, *ends: asyncio.StreamWriter) -> None:
        self.ends = ends
        # As after a firewall has dropped its state: all data is lost, and neither end is told.
        self.is_dead = False
        # The version of each of Kafka's produce requests in flight, by its correlation id.
        self.produces: dict[bytes, int] = {}

    def abort(self) -> None:
        for end in self.ends:
            end.transport.abort()


class Link:
    def __init__(
        self,
        target_port: int,
        *,
        speaks_kafka: bool = False,
        port: int | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.target_port, self.speaks_kafka = target_port, speaks_kafka
        self.port, self._loop = port or free_port(), loop or _loop()
        self.delay_s = 0.0
        # Whether the next answer to a produce request becomes an error that is fatal to a producer.
        self.fails_next_produce = False
        self._is_cut = self._is_dropping = False
        self._flows: set[Flow] = set()
        start = asyncio.start_server(self._serve, HOST, self.port)
        self._server = asyncio.run_coroutine_threadsafe(start, self._loop).result()

    def cut(self) -> None:
        self._is_cut = True
        for flow in list(self._flows):
            self._loop.call_soon_threadsafe(flow.abort)

    def drop(self) -> None:
        self._is_dropping = True
        for flow in list(self._flows):
            flow.is_dead = True

    def heal(self) -> None:
        self._is_cut = self._is_dropping = self.fails_next_produce = False
        self.delay_s = 0

    async def _serve(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            replies, server = await asyncio.open_connection(HOST, self.target_port)
        except OSError:
            writer.transport.abort()
            return
        flow = Flow(writer, server)
        self._flows.add(flow)
        flow.is_dead = self._is_dropping
        if self._is_cut:
            flow.abort()
        await asyncio.gather(
            self._pump(flow, reader, server, is_request=True),
            self._pump(flow, replies, writer, is_request=False),
        )
        flow.abort()
        self._flows.discard(flow)

    async def _pump(
        self,
        flow: Flow,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        *,
        is_request: bool,
    ) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while data := await self._read(source):
                if self.delay_s:
                    await asyncio.sleep(self.delay_s)
                if not flow.is_dead:
                    # uvloop raises no OSError for a write to a closed connection.
                    if sink.is_closing():
                        break
                    sink.write(
                        self._inspect(flow, data, is_request)
                        if self.speaks_kafka
                        else data
                    )
                    await sink.drain()
        # A dead flow still closes towards the server, but never towards the client.
        if is_request or not flow.is_dead:
            sink.close()

    async def _read(self, source: asyncio.StreamReader) -> bytes:
        if not self.speaks_kafka:
            return await source.read(65536)
        size = await source.readexactly(4)
        return size + await source.readexactly(int.from_bytes(size))

    def _inspect(self, flow: Flow, frame: bytes, is_request: bool) -> bytes:
        if is_request:
            key, version = struct.unpack_from(">hh", frame, 4)
            if key == PRODUCE:
                flow.produces[frame[8:12]] = version
        elif (
            version := flow.produces.pop(frame[4:8], None)
        ) and self.fails_next_produce:
            self.fails_next_produce = False
            # The error code follows the size, id, tags and topic count (10 bytes), the topic's
            # id or short name, and the partition count and index (5 bytes).
            at = 10 + (16 if version >= 13 else frame[10]) + 5
            return frame[:at] + OUT_OF_ORDER_SEQUENCE.to_bytes(2) + frame[at + 2 :]
        return frame
