"""One HTTP exchange, bounded in time and size, with the library's errors."""

import contextlib
import contextvars
import email.utils
import json
import logging
import os
import ssl
import time
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from typing import Any

import anyio
import httpx

from ._errors import ApiError, UnavailableError
from ._retry import log

File = str | os.PathLike[str]

MAX_REPLY_BYTES = 64 << 20
_MAX_RETRY_AFTER_SECONDS = 300.0
_SILENCE_SECONDS = 30.0

# httpx logs each request as INFO, which here would be a line for each commit.
_is_ours = contextvars.ContextVar("rioni_request", default=False)
_httpx_log = logging.getLogger("httpx")
_httpx_log.addFilter(
    lambda _: not _is_ours.get() or _httpx_log.isEnabledFor(logging.DEBUG)
)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    json: Any
    """None if the body is not JSON."""

    def log_warnings(self, activity: str) -> None:
        for warning in self.headers.get_list("Warning"):
            log.warning("%s: %s", activity, warning)

    def error(self, request: str) -> ApiError:
        problem = self.json if isinstance(self.json, dict) else {}
        detail = problem.get("detail") or problem.get("title")
        error = ApiError(
            str(detail or httpx.codes.get_reason_phrase(self.status)), self.status
        )
        error.request = request
        error.retry_after = retry_after(self.headers.get("Retry-After", ""))
        return error


def retry_after(header: str) -> float:
    if header.isascii() and header.isdigit():
        return min(float(header), _MAX_RETRY_AFTER_SECONDS)
    try:
        seconds = email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0.0
    return min(max(seconds, 0.0), _MAX_RETRY_AFTER_SECONDS)


def checked_url(text: str, what: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and not url.userinfo:
            return url
    raise ValueError(f"{what} must be http(s)://HOST, without a user or password")


def new_client(ca_file: File | None) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=ssl.create_default_context(cafile=ca_file) if ca_file else True,
        headers={
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": "rioni-python",
        },
        timeout=httpx.Timeout(_SILENCE_SECONDS, connect=5),
        # Each producer, consumer and worker needs a few. With a cap, streams starve commits.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
        follow_redirects=False,
    )


@contextlib.contextmanager
def within(seconds: float | None, peer: str) -> Iterator[None]:
    """Turns a failed connection, or the end of the time, into an UnavailableError."""
    try:
        with anyio.fail_after(seconds):
            yield
    except (httpx.RequestError, OSError) as cause:  # TimeoutError is an OSError.
        reason = f"{type(cause).__name__} {cause}".strip()
        error = UnavailableError(f"no reply from {peer}: {reason}")
        error.was_sent = not isinstance(
            cause, httpx.ConnectError | httpx.ConnectTimeout
        )
        raise error from None


async def send(client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
    mark = _is_ours.set(True)
    try:
        return await client.send(request, stream=True)
    finally:
        _is_ours.reset(mark)


async def read(response: httpx.Response, max_bytes: int = MAX_REPLY_BYTES) -> Reply:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > max_bytes:
                raise httpx.ReadError(f"the reply is larger than {max_bytes >> 20} MiB")
    finally:
        await response.aclose()
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        parsed = None
    return Reply(response.status_code, response.headers, parsed)


async def lines(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    """Not `aiter_lines`, which has no limit and also splits at U+2028 within an event."""
    partial = bytearray()
    async for chunk in response.aiter_bytes():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            if line := (bytes(partial) + end).strip():
                yield line
            partial.clear()
        partial += rest
        if len(partial) > MAX_REPLY_BYTES:
            raise httpx.ReadError(f"a line is longer than {MAX_REPLY_BYTES >> 20} MiB")
