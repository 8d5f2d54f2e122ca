"""Authenticated requests to the bus."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict
from urllib.parse import quote

import httpx

from . import _http, _tokens
from ._errors import UnavailableError
from ._http import Reply
from ._retry import retrying

Strings = Mapping[str, str]


class ClientOptions(TypedDict, total=False):
    token: str | None
    token_file: _http.File | None
    credentials: _tokens.ClientCredentials | None
    ca_file: _http.File | None
    retry_seconds: float


def path(*segments: str) -> str:
    if any(segment in ("", ".", "..") for segment in segments):
        raise ValueError("a name or id cannot be empty, '.' or '..'")
    return "".join("/" + quote(segment, safe="") for segment in segments)


@dataclass(frozen=True)
class OpenStream:
    id: str
    response: httpx.Response


class Bus:
    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        token_file: _http.File | None = None,
        credentials: _tokens.ClientCredentials | None = None,
        ca_file: _http.File | None = None,
        retry_seconds: float = 120,
    ) -> None:
        if url is None:
            url = os.environ.get("RIONI_URL") or "http://127.0.0.1:8080"
        base = _http.checked_url(url, "the URL of the bus")
        if base.query or base.fragment:
            raise ValueError("the URL of the bus cannot have a query or a fragment")
        if not retry_seconds > 0:
            raise ValueError("retry_seconds must be above 0")
        self.url = str(base).rstrip("/")
        self.retry_seconds = retry_seconds
        self._tokens = _tokens.choose(token, token_file, credentials)
        self._http = _http.new_client(ca_file or os.environ.get("RIONI_CA_FILE"))

    async def close(self) -> None:
        await self._tokens.close()
        await self._http.aclose()

    async def exchange(
        self,
        method: str,
        route: str,
        body: bytes | None,
        headers: Strings,
        seconds: float,
    ) -> Reply:
        """One request, whatever its status."""
        with _http.within(seconds, self.url):
            return await _http.read(await self._send(method, route, body, headers))

    async def request(
        self,
        method: str,
        route: str,
        body: object = None,
        *,
        headers: Strings | None = None,
        seconds: float = 30,
    ) -> Reply:
        """One request. Any status but 2xx is an error."""
        encoded = None if body is None else json.dumps(body).encode()
        reply = await self.exchange(method, route, encoded, headers or {}, seconds)
        if not 200 <= reply.status < 300:
            raise reply.error(f"{method} {route}")
        return reply

    async def call(
        self, method: str, route: str, body: object = None, *, conflicts: bool = False
    ) -> Reply:
        """A request that is repeated through an outage, for `retry_seconds`."""
        return await retrying(
            f"{method} {route}",
            lambda: self.request(method, route, body),
            self.retry_seconds,
            conflicts=conflicts,
        )

    async def open_stream(
        self, route: str, parameters: Mapping[str, Any]
    ) -> OpenStream:
        with _http.within(30, self.url):
            target = f"{route}?{httpx.QueryParams(parameters)}"
            response = await self._send("GET", target, None, {})
            stream_id = response.headers.get("X-Nakadi-StreamId")
            if response.status_code == 200 and stream_id:
                return OpenStream(stream_id, response)
            if response.status_code == 200:
                await response.aclose()
                raise UnavailableError(
                    f"the stream from {self.url} has no X-Nakadi-StreamId"
                )
            raise (await _http.read(response)).error(f"GET {route}")

    async def _send(
        self, method: str, route: str, body: bytes | None, headers: Strings
    ) -> httpx.Response:
        async def send_with(token: str | None) -> httpx.Response:
            request = self._http.build_request(
                method, self.url + route, content=body, headers=headers
            )
            if body is not None:
                request.headers["Content-Type"] = "application/json"
            if token:
                request.headers["Authorization"] = f"Bearer {token}"
            return await _http.send(self._http, request)

        token = await self._tokens.current()
        response = await send_with(token)
        if response.status_code == 401 and self._tokens.forget(token):
            await response.aclose()
            return await send_with(await self._tokens.current())
        return response
