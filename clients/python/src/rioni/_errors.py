"""What the library raises, and what a handler raises to settle an event."""

import math

_TRANSIENT = frozenset({408, 429, 500, 502, 503, 504})
_MAX_DEFER_SECONDS = 365 * 86_400


class RioniError(Exception):
    """The base of the library's errors. `status` is that of the reply, if one came."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed later."""
        return False


class ApiError(RioniError):
    """The bus answered with an error. `detail` is that of its problem."""

    request = "a request"
    retry_after = 0.0

    def __str__(self) -> str:
        return f"{self.request} got {self.status}: {self.detail}"

    @property
    def is_transient(self) -> bool:
        return self.status in _TRANSIENT


class UnavailableError(RioniError):
    """No reply came, or no token could be had for now."""

    was_sent = False

    @property
    def is_transient(self) -> bool:
        return True


class TokenError(RioniError):
    """The token endpoint refuses the client's credentials."""


class RegistrationError(RioniError):
    """The bus refuses an event type, or the change of its schema."""


class PublishError(RioniError):
    """An event failed. Unless `may_be_stored`, it is certainly not in the log."""

    def __init__(
        self, detail: str, status: int | None = None, may_be_stored: bool = False
    ) -> None:
        super().__init__(detail, status)
        self.may_be_stored = may_be_stored

    def __str__(self) -> str:
        outcome = (
            "outcome unknown, may be stored" if self.may_be_stored else "not stored"
        )
        return f"{outcome}: {self.detail}"


class Reject(Exception):
    """Raise it in a handler to park the event as a dead letter, with this reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Defer(Exception):
    """Raise it in a handler to get the event again later, without spending an attempt."""

    def __init__(self, seconds: float) -> None:
        if not 0 <= seconds <= _MAX_DEFER_SECONDS:
            raise ValueError("an event can be deferred by 0 seconds up to a year")
        super().__init__(seconds)
        self.seconds = math.ceil(seconds)
