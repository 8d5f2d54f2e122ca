"""HTTP as bytes, for loads that the standard library's client and server are too slow for."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from . import HOST

LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


def head(line: str, *headers: str, json_length: int = 0) -> bytes:
    """`json_length` announces a JSON body of that many bytes."""
    if json_length:
        headers += ("Content-Type: application/json", f"Content-Length: {json_length}")
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {HOST}", *headers, "", ""]).encode()


def request(line: str, body: bytes, *headers: str) -> bytes:
    return head(line, *headers, json_length=len(body)) + body


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """Returns the head and the body of a request or a reply that is not chunked."""
    start = await reader.readuntil(b"\r\n\r\n")
    length = LENGTH.search(start)
    return start, await reader.readexactly(int(length[1]) if length else 0)


@asynccontextmanager
async def webhook_endpoint(
    status: str, on_request: Callable[[bytes, bytes], None]
) -> AsyncIterator[str]:
    """Yields a URL that always replies with `status`. `on_request` gets each path and body."""
    reply = f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode()
    writers = []

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.append(writer)
        # A node keeps its connections open, so the end of the event loop may cancel this.
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while True:
                start, body = await read_message(reader)
                on_request(start.split(maxsplit=2)[1], body)
                writer.write(reply)

    server = await asyncio.start_server(serve, HOST, 0, backlog=4096, limit=2**20)
    try:
        yield f"http://{HOST}:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for writer in writers:
            writer.close()
