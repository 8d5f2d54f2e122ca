"""An identity provider: drivers get tokens from it, and the server asks it about each one."""

import secrets
import time
from base64 import b64decode
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

from harness.client import encode
from harness.http_server import LoopbackServer
from harness.process import Environment


@dataclass
class Account:
    life_s: int
    name: str = field(default_factory=lambda: f"client-{secrets.token_hex(4)}")
    # With signs that must be escaped before they go into a Basic header.
    secret: str = field(default_factory=lambda: f"{secrets.token_hex(8)}+:%/")
    # When each token that it was given expires.
    tokens: dict[str, float] = field(default_factory=dict)

    def issue(self) -> str:
        token = secrets.token_hex(16)
        self.tokens[token] = time.time() + self.life_s
        return token

    def revoke_tokens(self) -> None:
        self.tokens.update(dict.fromkeys(self.tokens, 0))

    def has_live_token(self) -> bool:
        return any(time.time() < expiry for expiry in list(self.tokens.values()))


class Issuer:
    def __init__(self) -> None:
        self._accounts: dict[str, Account] = {}
        self._server = LoopbackServer(lambda *given: _Handler(self, *given))

    def close(self) -> None:
        self._server.close()

    def new_account(self, life_s: int = 3600) -> Account:
        account = Account(life_s)
        self._accounts[account.name] = account
        return account

    def server_settings(self) -> Environment:
        account = self.new_account()
        return {
            "RIONI_AUTH": "introspection",
            "RIONI_AUTH_INTROSPECTION_URL": f"{self._server.url}/introspect",
            "RIONI_AUTH_CLIENT_ID": account.name,
            "RIONI_AUTH_CLIENT_SECRET": account.secret,
            "RIONI_AUTH_CACHE_MS": "0",
        }

    def driver_settings(self, account: Account) -> Environment:
        return {
            "RIONI_TOKEN_URL": f"{self._server.url}/token",
            "RIONI_CLIENT_ID": account.name,
            "RIONI_CLIENT_SECRET": account.secret,
        }

    def answer(self, path: str, basic: str, form: dict[str, str]) -> tuple[int, Any]:
        name, _, secret = b64decode(basic).decode().partition(":")
        account = self._accounts.get(unquote_plus(name))
        if not account or account.secret != unquote_plus(secret):
            return 401, {"error": "invalid_client"}
        if path == "/introspect":
            for owner in list(self._accounts.values()):
                if time.time() < owner.tokens.get(form["token"], 0):
                    return 200, {"active": True, "client_id": owner.name}
            return 200, {"active": False}
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        token = {"access_token": account.issue(), "token_type": "Bearer"}
        return 200, token | {"expires_in": account.life_s}


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, issuer: Issuer, *given: Any) -> None:
        self.issuer = issuer
        super().__init__(*given)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        form = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        basic = self.headers.get("authorization", "").partition(" ")[2]
        status, answer = self.issuer.answer(self.path, basic, dict(parse_qsl(form)))
        body = encode(answer)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
