"""The publishing driver, against a server that answers only when 32 requests have come."""

import asyncio
import unittest

from harness import HOST, CheckError
from harness.raw_http import read_message

from . import publisher

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


class Sending(unittest.IsolatedAsyncioTestCase):
    async def send(self, bodies: list[bytes], reply: bytes = OK) -> list[bytes]:
        """Returns the bodies that the server got."""
        received, all_in_flight = [], asyncio.Barrier(min(32, len(bodies)))

        async def serve(reader: asyncio.StreamReader, to: asyncio.StreamWriter) -> None:
            try:
                while True:
                    received.append((await read_message(reader))[1])
                    await asyncio.wait_for(all_in_flight.wait(), 20)
                    # In two parts, as a socket may deliver it.
                    to.write(reply[:-3])
                    await asyncio.sleep(0.005)
                    to.write(reply[-3:])
            except (EOFError, OSError, asyncio.CancelledError):
                to.close()

        async with await asyncio.start_server(serve, HOST, 0) as server:
            port = server.sockets[0].getsockname()[1]
            prepared = publisher.requests("/", [(body, {}) for body in bodies])
            replies = await asyncio.to_thread(publisher.send, port, prepared)
        self.assertEqual(replies, [reply] * len(bodies))
        return received

    async def test_32_are_in_flight_and_each_is_sent_once(self) -> None:
        bodies = [b"%d" % n for n in range(96)]
        self.assertCountEqual(await self.send(bodies), bodies)

    async def test_a_body_may_exceed_the_socket_buffer(self) -> None:
        body = bytes(range(256)) * 50_000
        self.assertTrue(await self.send([body]) == [body])

    async def test_a_reply_may_be_chunked(self) -> None:
        start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        self.assertEqual(
            await self.send([b"a"], start + b"1\r\nb\r\n0\r\n\r\n"), [b"a"]
        )

    async def test_a_partly_stored_batch_fails(self) -> None:
        with self.assertRaisesRegex(CheckError, "207.*failed"):
            await self.send([b"a"], b"HTTP/1.1 207 \r\nContent-Length: 6\r\n\r\nfailed")
