import base64
import contextlib
import json
import subprocess
import threading
import time
import traceback

import pytest
from conftest import DEADLINE, Order, eventually, in_thread, serve

import rioni
from rioni._http import retry_after
from rioni._retry import backoff
from rioni._tokens import life_seconds
from rioni._working import ack_for

ORDERS = rioni.EventType("orders", Order)
SECRET = "s3cret &:"


def publish(bus):
    bus.producer(ORDERS).publish(Order(number=1))


def tokens_at(server):
    return [
        it.headers["Authorization"].removeprefix("Bearer ") for it in server.requests
    ]


def test_the_base_path_is_kept_a_name_stays_one_segment_and_no_redirect_is_followed(
    mock,
):
    server = mock(lambda _: (307, b"", {"Location": f"{server.url}/elsewhere"}))
    with rioni.Client(f"{server.url}/bus/") as bus:
        with pytest.raises(rioni.ApiError) as failure:
            bus.register(rioni.EventType("a/../b?c#ü", Order), owner="tests")
        with pytest.raises(ValueError, match="cannot be empty"):
            bus.producer("..")
    assert failure.value.status == 307
    assert [it.path for it in server.requests] == [
        "/bus/event-types/a%2F..%2Fb%3Fc%23%C3%BC"
    ]


def test_a_token_file_is_read_for_each_request_and_an_argument_wins(
    mock, tmp_path, monkeypatch
):
    server = mock(lambda _: (200, b""))
    file = tmp_path / "token"
    file.write_text("first\n")
    monkeypatch.setenv("RIONI_TOKEN_FILE", str(file))
    with (
        rioni.Client(server.url) as bus,
        rioni.Client(server.url, token="given") as other,
    ):
        publish(bus)
        file.write_text("second\r\n")
        publish(bus)
        publish(other)
    assert tokens_at(server) == ["first", "second", "given"]


def test_threads_share_one_fetch_and_a_hanging_renewal_delays_nobody(mock, monkeypatch):
    gate = threading.Event()

    def issue(_):
        count = len(provider.requests)
        if count > 1:
            gate.wait(DEADLINE)
        return 200, {
            "access_token": f"t{count}",
            "expires_in": 600,
        }

    provider, server = mock(issue), mock(lambda _: (200, b""))
    credentials = rioni.ClientCredentials(provider.url, "shop", SECRET, scope="a b")
    with rioni.Client(server.url, credentials=credentials) as bus:
        for run in [in_thread(publish, bus) for _ in range(4)]:
            run.result(DEADLINE)
        assert len(provider.requests) == 1
        later = time.time() + 400
        monkeypatch.setattr(time, "time", lambda: later)
        eventually(lambda: publish(bus) or len(provider.requests) == 2)
        assert set(tokens_at(server)) == {"t1"}
        gate.set()
        eventually(lambda: publish(bus) or "t2" in tokens_at(server))
    first, _ = provider.requests
    assert base64.b64decode(first.headers["Authorization"][6:]) == b"shop:s3cret+%26%3A"
    assert first.body == b"grant_type=client_credentials&scope=a+b"


def test_a_refusal_of_the_credentials_does_not_show_the_secret(mock, caplog):
    provider = mock(
        lambda _: (401, {"error": f"bad {SECRET}", "error_description": SECRET})
    )
    credentials = rioni.ClientCredentials(provider.url, "shop", SECRET)
    with (
        rioni.Client(credentials=credentials) as bus,
        pytest.raises(rioni.TokenError) as failure,
    ):
        bus.register(ORDERS, owner="tests")
    shown = (
        "".join(traceback.format_exception(failure.value))
        + caplog.text
        + repr(credentials)
    )
    assert (failure.value.status, "s3cret" in shown) == (401, False)


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"RIONI_URL": "127.0.0.1"}, "must be http"),
        ({"RIONI_URL": "http://me:s3cret@127.0.0.1"}, "without a user"),
        ({"RIONI_TOKEN": "s3cret\nX: y"}, "printable ASCII"),
        ({"RIONI_CLIENT_ID": "shop"}, "needs RIONI_TOKEN_URL"),
        (
            {"RIONI_TOKEN_URL": "http://127.0.0.1", "RIONI_CLIENT_ID": "shop"},
            "RIONI_CLIENT_SECRET",
        ),
    ],
)
def test_wrong_settings_are_refused_before_any_request(
    monkeypatch, variables, complaint
):
    for variable in variables.items():
        monkeypatch.setenv(*variable)
    with pytest.raises(ValueError, match=complaint) as failure:
        rioni.Client()
    assert "s3cret" not in str(failure.value)


def test_an_endless_line_or_reply_is_cut_off(mock, caplog):
    def answer(request):
        if "/events" in request.path or "/event-types" in request.path:
            return 200, b"x" * (65 << 20), {"X-Nakadi-StreamId": "s"}
        return 200, {"id": "i", "event_types": ["orders"], "items": [{}]}

    with rioni.Client(mock(answer).url, retry_seconds=0.01) as bus:
        with pytest.raises(rioni.UnavailableError, match="larger than 64 MiB"):
            bus.register(rioni.EventType("large", Order), owner="tests")
        in_thread(bus.consumer(subscription_id="i").run, print)
        eventually(lambda: "a line is longer than 64 MiB" in caplog.text)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("3", 3),
        ("9" * 400, 300),
        ("", 0),
        ("-1", 0),
        ("nan", 0),
        ("²", 0),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 300),
        ("Sat, 01 Jan 2000 00:00:00 GMT", 0),
    ],
)
def test_retry_after(header, seconds):
    assert retry_after(header) == seconds


@pytest.mark.parametrize(
    ("failures", "least", "most"), [(1, 0.1, 0.2), (4, 0.8, 1.6), (10**6, 2.5, 5)]
)
def test_backoff(failures, least, most):
    pauses = {backoff(failures) for _ in range(100)}
    assert least <= min(pauses) < max(pauses) <= most


def test_a_tokens_life():
    claims = json.dumps({"exp": time.time() + 3600}).encode()
    jwt = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}."
    cases = [("a", 90), ("a", "150"), (jwt, None), ("a", None), ("a.b.c", "soon")]
    assert [life_seconds(*it) for it in cases] == pytest.approx(
        [90, 150, 3600, 600, 600], abs=20
    )


@pytest.mark.parametrize(
    ("attempt", "queue", "seconds"),
    [(1, {}, 1), (4, {}, 8), (1000, {}, 300), (4, {"min_backoff_ms": 10}, None)],
)
def test_a_release_has_a_backoff_unless_the_queue_has_its_own(attempt, queue, seconds):
    ack = ack_for(KeyError("x" * 2000), attempt, queue)
    assert (ack["action"], ack.get("seconds"), len(ack["reason"])) == (
        "release",
        seconds,
        1000,
    )


def test_a_ca_file_decides_whom_the_client_trusts(tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bus -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True)
    flags = ["--tls-cert", cert, "--tls-key", key]
    with contextlib.closing(serve(tmp_path / "data", *flags)) as server:
        with (
            rioni.Client(server.url, retry_seconds=0.01) as bus,
            pytest.raises(rioni.UnavailableError, match="CERTIFICATE_VERIFY_FAILED"),
        ):
            bus.register(ORDERS, owner="tests")
        monkeypatch.setenv("RIONI_CA_FILE", str(cert))
        with rioni.Client(server.url) as bus:
            bus.register(ORDERS, owner="tests")
            publish(bus)
