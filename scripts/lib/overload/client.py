"""An HTTP client that is cheap enough to overload a node."""

import asyncio
import time
from dataclasses import dataclass

from harness import HOST
from harness.raw_http import read_message

# An acknowledgement that takes longer is of no use to its client.
DEADLINE_S = 5.0
TIMEOUT_S = 30.0
MAX_CONNECTIONS = 4000

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Outcome:
    # 0 if there was no reply.
    status: int
    retry_after: bool
    sent_at: float
    ended_at: float

    @property
    def seconds(self) -> float:
        return self.ended_at - self.sent_at

    @property
    def is_timely(self) -> bool:
        return self.status == 200 and self.seconds <= DEADLINE_S


class LoadClient:
    def __init__(self, port: int) -> None:
        self.port = port
        self.idle: list[Connection] = []
        self.slots = asyncio.Semaphore(MAX_CONNECTIONS)

    async def send(self, request: bytes) -> Outcome:
        sent_at = time.monotonic()
        try:
            reply = await asyncio.wait_for(self._exchange(request), TIMEOUT_S)
        except (OSError, EOFError, TimeoutError):
            return Outcome(0, False, sent_at, time.monotonic())
        retry_after = b"\r\nretry-after:" in reply
        return Outcome(int(reply[9:12]), retry_after, sent_at, time.monotonic())

    async def _exchange(self, request: bytes) -> bytes:
        async with self.slots:
            idle = self.idle.pop() if self.idle else None
            reader, writer = idle or await asyncio.open_connection(HOST, self.port)
            try:
                writer.write(request)
                reply = (await read_message(reader))[0].lower()
            except BaseException:
                writer.close()
                raise
            if b"connection: close" in reply:
                writer.close()
            else:
                self.idle.append((reader, writer))
            return reply

    def close(self) -> None:
        while self.idle:
            self.idle.pop()[1].close()

    async def closed_loop(
        self, request: bytes, in_flight: int, seconds: float
    ) -> list[Outcome]:
        end = time.monotonic() + seconds
        outcomes = []

        async def repeat() -> None:
            while time.monotonic() < end:
                outcomes.append(await self.send(request))

        await asyncio.gather(*(repeat() for _ in range(in_flight)))
        return outcomes

    async def open_loop(
        self, request: bytes, rate: float, seconds: float
    ) -> list[asyncio.Task[Outcome]]:
        """Sends at a fixed rate, without waiting for the replies."""
        start = time.monotonic()
        sent: list[asyncio.Task[Outcome]] = []
        while (elapsed := time.monotonic() - start) < seconds:
            due = int(elapsed * rate) + 1 - len(sent)
            sent += [asyncio.create_task(self.send(request)) for _ in range(due)]
            await asyncio.sleep(0.01)
        return sent
