"""Issues the nodes' certificate and the clients' JWTs, and serves the key that signs those."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import jwt
import trustme
from cryptography.hazmat.primitives.asymmetric import ec
from harness import HOST
from harness.client import encode
from harness.http_server import LoopbackServer
from jwt.algorithms import ECAlgorithm

from .access import USER, Credentials

AUDIENCE, KEY_ID = "rioni", "only"
# More than a wrong clock is off.
LIFE_S = 3 * 86_400


@contextmanager
def issue(work: Path) -> Iterator[Credentials]:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(work / "ca.pem")
    certificate = authority.issue_cert(HOST)
    certificate.cert_chain_pems[0].write_to_path(work / "node.pem")
    certificate.private_key_pem.write_to_path(work / "node.key")
    key, other_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    public = ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": KEY_ID}
    (work / "token").write_text(_token(key, USER, LIFE_S))
    bad = {
        "an expired token": _token(key, USER, -LIFE_S),
        "another key's token": _token(other_key, USER, LIFE_S),
        "a stranger's token": _token(key, "stranger", LIFE_S),
    }
    with closing(LoopbackServer(partial(_Keys, encode({"keys": [public]})))) as keys:
        settings = {
            "RIONI_TLS_CERT": str(work / "node.pem"),
            "RIONI_TLS_KEY": str(work / "node.key"),
            "RIONI_AUTH_JWKS_URL": keys.url,
            "RIONI_AUTH_AUDIENCE": AUDIENCE,
            "RIONI_ADMIN": f"user:{USER}",
            "RIONI_REPLICATOR": f"user:{USER}",
        }
        headers = {what: f"Bearer {token}" for what, token in bad.items()}
        yield Credentials(
            settings, work / "ca.pem", work / "token", headers | {"no token": ""}
        )


def _token(key: ec.EllipticCurvePrivateKey, user: str, life_s: int) -> str:
    expiry = int(time.time()) + life_s
    claims = {"iss": "faults", "sub": user, "aud": AUDIENCE, "exp": expiry}
    return jwt.encode(claims, key, "ES256", {"kid": KEY_ID})


class _Keys(BaseHTTPRequestHandler):
    def __init__(self, key_set: bytes, *given: Any) -> None:
        self.key_set = key_set
        super().__init__(*given)

    def do_GET(self) -> None:
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(self.key_set)))
        self.end_headers()
        self.wfile.write(self.key_set)
