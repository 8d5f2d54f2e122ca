"""Where a request's bearer token comes from."""

import asyncio
import base64
import contextlib
import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote_plus

from . import _http
from ._errors import RioniError, TokenError, UnavailableError
from ._retry import Outage
from ._tasks import cancel, detached

_TOKEN = re.compile(r"[!-~]+")
_MAX_BYTES = 1 << 20
_ASSUMED_LIFE_SECONDS = 600.0


@dataclass(frozen=True)
class ClientCredentials:
    """A client at an OAuth 2.0 token endpoint. Scopes are separated by spaces."""

    token_url: str
    client_id: str
    client_secret: str = field(repr=False)
    scope: str | None = None
    audience: str | None = None
    ca_file: _http.File | None = None


class Tokens:
    """No token, or a fixed one."""

    def __init__(self, token: str | None = None) -> None:
        self._token = None if token is None else _checked(token.strip())

    async def current(self) -> str | None:
        return self._token

    def forget(self, refused: str | None) -> bool:
        """Says whether another token may be had."""
        return False

    async def close(self) -> None:
        pass


class FileTokens(Tokens):
    def __init__(self, path: _http.File) -> None:
        self._path = Path(path).absolute()
        _checked(_read_secret(self._path))

    async def current(self) -> str:
        try:
            return _checked(_read_secret(self._path))
        except (OSError, ValueError) as error:
            # It was readable at the start, so it is probably being replaced.
            raise UnavailableError(f"cannot read the token file: {error}") from None

    def forget(self, refused: str | None) -> bool:
        return True


class FetchedTokens(Tokens):
    """Renews in the background, so that a slow endpoint delays no heartbeat."""

    def __init__(self, credentials: ClientCredentials) -> None:
        self._credentials = credentials
        self._url = _http.checked_url(credentials.token_url, "the token URL")
        self._http = _http.new_client(credentials.ca_file)
        self._token = None
        self._renew_at = self._expires_at = 0.0
        self._renewal: asyncio.Task[str | RioniError] | None = None
        self._outage = Outage("renewing the token")

    async def current(self) -> str:
        now = time.time()
        token = self._token if now < self._expires_at else None
        if token and now < self._renew_at:
            return token
        if self._renewal is None or self._renewal.done():
            self._renewal = detached(self._renew())
        if token:
            return token
        outcome = await asyncio.shield(self._renewal)
        if isinstance(outcome, RioniError):
            raise type(outcome)(outcome.detail, outcome.status)
        return outcome

    def forget(self, refused: str | None) -> bool:
        if self._token == refused:
            self._token = None
        return True

    async def close(self) -> None:
        if self._renewal:
            await cancel(self._renewal)
        await self._http.aclose()

    async def _renew(self) -> str | RioniError:
        # The wall clock, which goes on while the machine is suspended.
        started = time.time()
        try:
            token, life = await self._fetch()
        except RioniError as error:
            if self._token and time.time() < self._expires_at:
                self._renew_at = time.time() + max(1, self._outage.pause_after(error))
            return error
        self._outage.end()
        self._token = token
        self._renew_at, self._expires_at = started + life / 2, started + life
        return token

    async def _fetch(self) -> tuple[str, float]:
        given = self._credentials
        form = {
            "grant_type": "client_credentials",
            "scope": given.scope,
            "audience": given.audience,
        }
        pair = f"{quote_plus(given.client_id)}:{quote_plus(given.client_secret)}"
        request = self._http.build_request(
            "POST",
            self._url,
            data={name: value for name, value in form.items() if value},
            headers={
                "Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"
            },
        )
        try:
            with _http.within(10, "the token endpoint"):
                reply = await _http.read(
                    await _http.send(self._http, request), _MAX_BYTES
                )
        except UnavailableError as error:
            error.was_sent = False  # The bus has seen nothing.
            raise
        answer = reply.json if isinstance(reply.json, dict) else {}
        if reply.status >= 500 or reply.status in (408, 429):
            raise UnavailableError(f"the token endpoint answers {reply.status}")
        if reply.status != 200:
            # Only the code: a description may repeat what was sent.
            code = str(answer.get("error", ""))
            shown = (
                f", {code[:100]!r}" if code and given.client_secret not in code else ""
            )
            raise TokenError(
                f"the token endpoint refuses: {reply.status}{shown}", reply.status
            )
        token = answer.get("access_token")
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise TokenError("the token endpoint's reply has no access_token")
        return token, life_seconds(token, answer.get("expires_in"))


def life_seconds(token: str, expires_in: object) -> float:
    """From `expires_in`, which Entra sends as text, or else from a JWT's `exp`."""
    with contextlib.suppress(ValueError):
        return float(str(expires_in))
    with contextlib.suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims["exp"]) - time.time()
    return _ASSUMED_LIFE_SECONDS


def choose(
    token: str | None,
    token_file: _http.File | None,
    credentials: ClientCredentials | None,
) -> Tokens:
    """By the arguments, or by the environment if there is none."""
    if token is None and token_file is None and credentials is None:
        variables = {name: value for name, value in os.environ.items() if value}
        token = variables.get("RIONI_TOKEN")
        token_file = variables.get("RIONI_TOKEN_FILE")
        credentials = _credentials_in(variables)
        if "RIONI_CLIENT_ID" in variables and not (token or token_file or credentials):
            raise ValueError("RIONI_CLIENT_ID needs RIONI_TOKEN_URL")
    if credentials and (token or token_file):
        raise ValueError("give a token or client credentials, not both")
    if credentials:
        return FetchedTokens(credentials)
    return FileTokens(token_file) if token_file else Tokens(token)


def _credentials_in(variables: Mapping[str, str]) -> ClientCredentials | None:
    if "RIONI_TOKEN_URL" not in variables:
        return None
    file = variables.get("RIONI_CLIENT_SECRET_FILE")
    secret = _read_secret(Path(file)) if file else variables.get("RIONI_CLIENT_SECRET")
    if not secret or "RIONI_CLIENT_ID" not in variables:
        raise ValueError(
            "RIONI_TOKEN_URL needs RIONI_CLIENT_ID, and RIONI_CLIENT_SECRET "
            "or RIONI_CLIENT_SECRET_FILE"
        )
    return ClientCredentials(
        variables["RIONI_TOKEN_URL"],
        variables["RIONI_CLIENT_ID"],
        secret,
        variables.get("RIONI_TOKEN_SCOPE"),
        variables.get("RIONI_TOKEN_AUDIENCE"),
        variables.get("RIONI_TOKEN_CA_FILE"),
    )


def _read_secret(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_BYTES + 1)
    if len(text) > _MAX_BYTES:
        raise ValueError(f"{path} is larger than 1 MiB")
    return text.strip()


def _checked(token: str) -> str:
    # Checked here, since the HTTP client's own complaint would quote the token.
    if not _TOKEN.fullmatch(token):
        raise ValueError(
            "a token must be printable ASCII without spaces, and not empty"
        )
    return token
