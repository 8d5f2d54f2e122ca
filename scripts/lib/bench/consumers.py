"""Many open streams in one thread, each counting the events that it gets."""

import asyncio
import time
import zlib
from collections.abc import Iterable

from harness import HOST, TIMEOUT_S, CheckError
from harness.node import Node
from harness.raw_http import request

CONCURRENT_OPENS = 32


class Consumers:
    def __init__(self, node: Node, *, gzip: bool = False) -> None:
        self._node = node
        self._gzip = gzip
        self._writers: list[asyncio.StreamWriter] = []
        self._readers: list[asyncio.Task[None]] = []
        self.counts: list[int] = []

    async def open(self, requests: Iterable[tuple[str, bytes]]) -> None:
        """Opens a stream for each path and body. An empty body makes the request a GET."""
        waiting = iter(requests)

        async def open_next() -> None:
            for path, body in waiting:
                await asyncio.wait_for(self._open(path, body), TIMEOUT_S)

        await asyncio.gather(*(open_next() for _ in range(CONCURRENT_OPENS)))

    async def _open(self, path: str, body: bytes) -> None:
        reader, writer = await asyncio.open_connection(HOST, self._node.port)
        self._writers.append(writer)
        headers = ["Accept-Encoding: gzip"] if self._gzip else []
        writer.write(request(f"{'POST' if body else 'GET'} {path}", body, *headers))
        reply = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        if not reply.startswith("http/1.1 200"):
            raise CheckError(f"{path}: {reply}{await reader.read(500)!r}")
        if ("content-encoding: gzip" in reply) != self._gzip:
            raise CheckError(f"{path} has the wrong encoding: {reply}")
        self._readers.append(asyncio.create_task(self._count(reader, len(self.counts))))
        self.counts.append(0)

    async def _count(self, reader: asyncio.StreamReader, index: int) -> None:
        inflater = zlib.decompressobj(wbits=31) if self._gzip else None
        unfinished = b""
        try:
            while size := int(await reader.readuntil(b"\r\n"), 16):
                chunk = (await reader.readexactly(size + 2))[:-2]
                text = inflater.decompress(chunk) if inflater else chunk
                lines, _, unfinished = (unfinished + text).rpartition(b"\n")
                # Parsing would make this process the slowest reader.
                self.counts[index] += lines.count(b'"eid"')
        except (asyncio.IncompleteReadError, ConnectionError):
            return

    async def receive(self, events: int) -> None:
        """Waits until every stream has had this many events, and is still open."""
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            if ended := sum(reader.done() for reader in self._readers):
                raise CheckError(f"{ended} of {len(self.counts)} streams ended early")
            if not (behind := sum(count < events for count in self.counts)):
                return
            if time.monotonic() > deadline:
                raise CheckError(f"{behind} streams got fewer than {events} events")
            await asyncio.sleep(0.05)

    async def aclose(self) -> None:
        for writer in self._writers:
            writer.close()
        for reader in self._readers:
            reader.cancel()
        await asyncio.gather(*self._readers, return_exceptions=True)
