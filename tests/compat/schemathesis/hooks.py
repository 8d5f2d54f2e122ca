"""Keeps generated requests from making a webhook or a storage, at a made-up host."""

from typing import Any

import schemathesis  # type: ignore[import-not-found]


def names_a_webhook(case: Any) -> bool:
    # As text, since a body may be bytes, or have any shape.
    body = repr(case.body)
    return "delivery" in body and "url" in body


def filter_case(context: Any, case: Any) -> bool:
    return not names_a_webhook(case)


def before_call(context: Any, case: Any, kwargs: dict[str, Any]) -> None:
    """Fails the run if some phase passes over a filter."""
    if (case.method.upper(), case.path) == ("POST", "/storages"):
        raise AssertionError("not sent, since it would make a storage")
    if names_a_webhook(case):
        raise AssertionError(f"not sent, since it names a webhook: {case.body!r}")


schemathesis.hook(filter_case)
schemathesis.hook(before_call)
