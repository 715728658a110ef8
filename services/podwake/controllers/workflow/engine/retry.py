"""Applies a `retryStrategy`: whether and when a failed attempt is tried again."""

import math
from typing import NamedTuple

from podwake.controllers.workflow.engine import times
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import ERROR, FAILED, FAILED_OR_ERROR, Node
from podwake.controllers.workflow.engine.spec import Backoff, RetryStrategy
from podwake.controllers.workflow.engine.substitution import Scope

_RETRIED = {"": (FAILED,), "OnFailure": (FAILED,), "OnError": (ERROR,), "Always": FAILED_OR_ERROR}
_LONGEST_WAIT = 365 * 86400.0


class RetryAt(NamedTuple):
    at: float
    wait: float


class GiveUp(NamedTuple):
    message: str


class Policy:
    def __init__(self, strategy: RetryStrategy, scope: Scope) -> None:
        def seconds(value: int | str | None, field: str) -> float:
            if value is None or value == "":
                return math.inf
            return times.parse_duration(scope.text(value), f"retryStrategy.backoff.{field}")

        backoff = strategy.backoff or Backoff()
        limit = strategy.limit
        self._retried = _RETRIED[strategy.retry_policy]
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
        if failed.phase not in self._retried:
            return GiveUp(failed.message)
        if now > deadline:
            return GiveUp("Max duration limit exceeded")
        if index >= self._limit:
            return GiveUp("No more retries left")
        growth = min(self._factor ** min(index, 64), 2**64)
        wait = min(self._first_wait * growth, self._cap)
        at = times.parse_time(failed.finished_at) + wait
        return (
            GiveUp("Backoff would exceed max duration limit")
            if at > deadline
            else RetryAt(at, wait)
        )
