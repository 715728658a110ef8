"""Stores the decisions behind writes, once for a write that is refused again and again."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from podwake.errors import ApiError, CallError
from podwake.runtime.effects import Decision, Outcome, Withheld
from podwake.runtime.writes.permit import Owner

_REPEATS_WITHIN = 60.0
"""The same decision after a longer pause is a new one."""


class _Failure(NamedTuple):
    at: float
    stored: object
    """The outcome of the decision that is in Postgres."""


class WriteDecisions:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._failed: dict[str, dict[bytes, _Failure]] = {}
        """By key, and then by `_signature`."""

    def record(self, key: str, decision: Decision) -> Callable[[Outcome], None]:
        """Store the decision. Return a function to call with its write's outcome.

        If it only repeats one whose write failed, it is stored afterwards, if the write has worked
        or may have made pods that the stored one does not name.
        """
        store, signature = self._owner.draft(decision), _signature(decision)
        known = self._failed.pop(key, {})
        if recent := {s: f for s, f in known.items() if f.at > decision.at - _REPEATS_WITHIN}:
            self._failed[key] = recent
        if (earlier := recent.get(signature)) is None:
            store()

        def ended(outcome: Outcome) -> None:
            error, stored = None if outcome.result else outcome.error, decision.outcome
            if earlier and error and (had_no_effect(error) or earlier.stored == stored):
                stored = earlier.stored
            elif earlier:
                store()
            if not error:
                self._failed.get(key, {}).pop(signature, None)
            elif self._owner.view.find(key):
                self._failed.setdefault(key, {})[signature] = _Failure(outcome.ended_at, stored)

        return ended

    def forget(self, key: str) -> None:
        self._failed.pop(key, None)


def had_no_effect(error: CallError) -> bool:
    if isinstance(error, ApiError):
        return error.definite and error.status != 409
    return isinstance(error, Withheld)


def _signature(decision: Decision) -> bytes:
    """What was decided, without `names`, since those of new pods are random."""
    outcome = decision.outcome
    if isinstance(outcome, dict):
        outcome = {field: value for field, value in outcome.items() if field != "names"}
    return msgspec.json.encode([decision.rule, outcome])
