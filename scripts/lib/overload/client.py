"""A publisher that costs little enough to outrun a node."""

import asyncio
import time
from dataclasses import dataclass

from harness import HOST
from harness.raw_http import read_message

# An acknowledgement that takes longer is of no use to its client.
PATIENCE_S = 5.0
TIMEOUT_S = 30.0
MAX_CONNECTIONS = 4000

Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Answer:
    # 0 if there was no reply.
    status: int
    retry_after: bool
    sent_at: float
    ended_at: float

    @property
    def seconds(self) -> float:
        return self.ended_at - self.sent_at

    @property
    def useful(self) -> bool:
        return self.status == 200 and self.seconds <= PATIENCE_S


class Client:
    def __init__(self, port: int) -> None:
        self.port = port
        self.spare: list[Link] = []
        self.room = asyncio.Semaphore(MAX_CONNECTIONS)

    async def send(self, request: bytes) -> Answer:
        sent_at = time.monotonic()
        try:
            reply = await asyncio.wait_for(self._exchange(request), TIMEOUT_S)
        except (OSError, EOFError, TimeoutError):
            return Answer(0, False, sent_at, time.monotonic())
        retry_after = b"\r\nretry-after:" in reply
        return Answer(int(reply[9:12]), retry_after, sent_at, time.monotonic())

    async def _exchange(self, request: bytes) -> bytes:
        async with self.room:
            spare = self.spare.pop() if self.spare else None
            reader, writer = spare or await asyncio.open_connection(HOST, self.port)
            try:
                writer.write(request)
                reply = (await read_message(reader))[0].lower()
            except BaseException:
                writer.close()
                raise
            if b"connection: close" in reply:
                writer.close()
            else:
                self.spare.append((reader, writer))
            return reply

    def hang_up(self) -> None:
        while self.spare:
            self.spare.pop()[1].close()

    async def closed_loop(
        self, request: bytes, in_flight: int, seconds: float
    ) -> list[Answer]:
        end = time.monotonic() + seconds
        answers = []

        async def repeat() -> None:
            while time.monotonic() < end:
                answers.append(await self.send(request))

        await asyncio.gather(*(repeat() for _ in range(in_flight)))
        return answers

    async def open_loop(
        self, request: bytes, rate: float, seconds: float
    ) -> list[asyncio.Task[Answer]]:
        """Keeps to its pace whatever the node does, and does not wait for the answers."""
        start = time.monotonic()
        sent: list[asyncio.Task[Answer]] = []
        while (elapsed := time.monotonic() - start) < seconds:
            due = int(elapsed * rate) + 1 - len(sent)
            sent += [asyncio.create_task(self.send(request)) for _ in range(due)]
            await asyncio.sleep(0.01)
        return sent
