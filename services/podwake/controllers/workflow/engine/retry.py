"""Applies a `retryStrategy`: whether and when a failed attempt is tried again."""

import math
from typing import NamedTuple

from podwake.controllers.workflow.engine import regex, times
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import ERROR, FAILED, FAILED_OR_ERROR, Node
from podwake.controllers.workflow.engine.spec import Backoff, RetryStrategy
from podwake.controllers.workflow.engine.substitution import Scope

_RETRIED = {"OnFailure": (FAILED,), "OnError": (ERROR,)}
_TRANSIENT = (
    "connection (timed out|reset by peer|refused)|i/o timeout|TLS handshake timeout"
    "|Connection closed by foreign host|invalid connection|error when reading response body"
    "|http2: (client connection lost|server sent GOAWAY)|did not complete within requested timeout"
    "|etcdserver: (leader changed|request timed out|too many requests)|client rate limiter Wait"
)
_LONGEST_WAIT = 365 * 86400.0


class RetryAt(NamedTuple):
    at: float
    wait: float


class GiveUp(NamedTuple):
    message: str


class Policy:
    def __init__(self, strategy: RetryStrategy, scope: Scope, transient: str) -> None:
        """`transient` matches further messages that `OnTransientError` retries."""

        def seconds(value: int | str | None, field: str) -> float:
            if value is None or value == "":
                return math.inf
            return times.parse_duration(scope.text(value), f"retryStrategy.backoff.{field}")

        backoff = strategy.backoff or Backoff()
        limit = strategy.limit
        self._scope = scope
        self._expression = strategy.expression
        self._policy = strategy.retry_policy or ("Always" if strategy.expression else "OnFailure")
        self._transient = [_TRANSIENT, transient] if transient else [_TRANSIENT]
        self._limit = math.inf if limit is None else scope.integer(limit, "retryStrategy.limit")
        self._first_wait = seconds(backoff.duration or 0, "duration")
        self._cap = min(seconds(backoff.cap, "cap"), _LONGEST_WAIT)
        self._factor = scope.integer(backoff.factor, "retryStrategy.backoff.factor") or 1
        self._max_duration = seconds(backoff.max_duration, "maxDuration")
        if self._limit < 0 or self._factor < 0:
            raise Invalid("retryStrategy.limit and backoff.factor cannot be negative")

    def deadline(self, first_started: float) -> float:
        return first_started + self._max_duration

    def after(self, failed: Node, index: int, deadline: float, now: float) -> RetryAt | GiveUp:
        if not self._covers(failed):
            return GiveUp(failed.message)
        if now > deadline:
            return GiveUp("Max duration limit exceeded")
        if index >= self._limit:
            return GiveUp("No more retries left")
        scope = self._scope.with_values(last_retry(failed) | {"retries": str(index)})
        if self._expression and not scope.holds(scope.text(self._expression)):
            return GiveUp("retryStrategy.expression evaluated to false")
        growth = min(self._factor ** min(index, 64), 2**64)
        wait = min(self._first_wait * growth, self._cap)
        at = times.parse_time(failed.finished_at) + wait
        return (
            GiveUp("Backoff would exceed max duration limit")
            if at > deadline
            else RetryAt(at, wait)
        )

    def _covers(self, failed: Node) -> bool:
        if self._policy != "OnTransientError":
            return failed.phase in _RETRIED.get(self._policy, FAILED_OR_ERROR)
        try:
            return any(regex.matches(pattern, failed.message) for pattern in self._transient)
        except ValueError as error:
            raise Invalid(f"the pattern of transient errors: {error}") from None


def last_retry(attempt: Node | None) -> dict[str, str]:
    """The variables that describe an attempt. Without one they are those of a first attempt."""
    values = {"exitCode": "0", "status": "", "duration": "0", "message": ""}
    if attempt:
        seconds = times.parse_time(attempt.finished_at) - times.parse_time(attempt.started_at)
        values = {
            "exitCode": (attempt.outputs.exit_code if attempt.outputs else None) or "-1",
            "status": attempt.phase,
            "duration": str(int(seconds)),
            "message": attempt.message,
        }
    return {f"lastRetry.{name}": value for name, value in values.items()}
