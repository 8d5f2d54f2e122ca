"""Scenarios of client credentials, with a server that checks each token."""

from . import expect, expect_equal, wait
from .case import Case, errors_of, order, orders, scenario
from .issuer import Account

ANY = ".*"


def sign_in(case: Case, life_s: int = 3600) -> Account:
    """The drivers that start from now on use a new account."""
    account = case.issuer.new_account(life_s)
    case.settings |= case.issuer.driver_settings(account)
    return account


@scenario("guarded", is_slow=True)
def tokens_expire(case: Case) -> None:
    case.create()
    account = sign_in(case, life_s=8)
    producer, consumer = case.start("produce"), case.consumer()
    producer.send([order(0)])
    producer.wait_for("stored")
    consumer.wait_for("done")
    used = Account(0, tokens=dict(account.tokens))
    wait("the tokens to expire", lambda: not used.has_live_token())
    producer.send([order(1)])
    expect_equal("errors", errors_of(producer, 2), {})
    case.drain(consumer)
    expect_equal("events handled", consumer.done, [0, 1])
    expect_equal("requests with an expired token", len(case.proxy.seen(ANY, 401)), 0)


@scenario("guarded")
def token_refused_early(case: Case) -> None:
    case.create()
    writing = sign_in(case)
    producer = case.start("produce")
    reading = sign_in(case)
    consumer = case.consumer()
    producer.send([order(0)])
    consumer.wait_for("done")
    producer.wait_for("stored")
    writing.revoke_tokens()
    reading.revoke_tokens()
    producer.send(orders(range(1, 20)))
    expect_equal("errors", errors_of(producer, 20), {})
    case.drain(consumer)
    expect_equal("events handled", consumer.done, list(range(20)))
    expect_equal("tokens fetched", [len(writing.tokens), len(reading.tokens)], [2, 2])


@scenario("guarded")
def wrong_credentials(case: Case) -> None:
    case.create()
    sign_in(case)
    secret = case.settings["RIONI_CLIENT_SECRET"] = "not-the-secret"
    producer, consumer = case.start("produce"), case.consumer()
    producer.send([order(0)])
    producer.end([0, 1])
    consumer.end([1])
    # A token that the server refuses, and no way to get another.
    case.settings = {"RIONI_URL": case.proxy.url, "RIONI_TOKEN": secret}
    stranger = case.consumer()
    stranger.end([1])
    causes = {
        producer: "invalid_client",
        consumer: "invalid_client",
        stranger: "token is refused",
    }
    for driver, cause in causes.items():
        said = " ".join(driver.values("error") + driver.values("fatal"))
        expect(cause in said, f"the error ({driver.role}) lacks '{cause}': {said!r}")
        has_leaked = secret in said + driver.log.read_text()
        expect(not has_leaked, f"the secret is in the output ({driver.role})")
    case.expect_stored([])
