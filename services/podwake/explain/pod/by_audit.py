"""Adds the caller of a pod's deletion, from the audit log, to the chain that the rules found."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from podwake.explain.actors import Attribution, Caller, who_deleted
from podwake.explain.answer import Fact
from podwake.explain.audit_query import audit_query
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.model.audit import Call

_CONTROLLER = re.compile(r"system:(kube-|node:|serviceaccount:kube-system:)|kube(-|let)|podwake")
"""The user or user agent of a controller. It has a reason to delete, even if no rule found it."""
_CALLS = {
    "eviction": "was evicted through the Eviction API",
    "direct-delete": "was deleted",
    "unknown": "was deleted",
}
_BY_BUILT_IN = ("scale-down", "rollout", "owner-deleted", "job-failed", "job-suspended")
"""Only a built-in controller deletes for these, so another caller disproves them."""


class Audited(NamedTuple):
    chain: list[Cause]
    caller: Caller | None
    query: list[Fact]


def with_caller(ending: Ending, chain: list[Cause]) -> Audited:
    if (asked := ending.track.deletion) is None:
        return Audited(chain, None, [])
    found = who_deleted(ending.past, asked)
    first, *rest = chain
    # Where the rules know of nobody behind the call, the caller is the answer itself.
    ended_it = asked is ending.start
    anonymous = ended_it and any(c.mechanism in ("direct-delete", "unknown") for c in chain)
    facts = [found.fact()] if found.call or found.rivals or anonymous else []
    ask = anonymous and found.call is None
    query = audit_query(ending.past, ending.pod, found.window) if ask else []
    first = replace(first, evidence=[*first.evidence, *facts])
    if ended_it and found.confidence == "observed":
        named = _named(first, found)
        disproved = first.mechanism in _BY_BUILT_IN and named.mechanism != first.mechanism
        first, rest = named, [c for c in rest if c.mechanism != "unknown" and not disproved]
    elif (
        ended_it and first.mechanism in _BY_BUILT_IN and not all(map(_by_controller, found.rivals))
    ):
        # The controller's own record shows that it asked, but not that it was the first to.
        first = replace(first, confidence="inferred")
    if rest and rest[0].text.startswith("by ") and first.mechanism in _CALLS and rest[0].actor:
        # The next link names the tool, so the sentence need not.
        first = replace(first, text=_CALLS[first.mechanism])
    return Audited([first, *rest], found.caller, query)


def _by_controller(call: Call) -> bool:
    return bool(_CONTROLLER.match(call.username) or _CONTROLLER.match(call.user_agent))


def _named(cause: Cause, found: Attribution) -> Cause:
    assert found.call
    call, by = found.call, f"by {found.actor}"
    cause = replace(cause, actor=found.actor)
    if cause.mechanism == "eviction":
        if call.verb == "evict":
            return replace(cause, text=f"{cause.text} {by}")
        return replace(cause, confidence="inferred", text=f"was deleted {by} amid its eviction")
    controller = _by_controller(call)
    disproved = cause.mechanism in _BY_BUILT_IN and not controller
    if cause.mechanism not in ("direct-delete", "unknown") and not disproved:
        return cause
    if call.verb == "evict":
        text = f"was evicted through the Eviction API {by}"
        return replace(cause, mechanism="eviction", confidence="observed", text=text)
    if controller:
        text = f"was deleted {by}, for a reason that is not on record"
        return replace(cause, mechanism="unknown", confidence="unknown", text=text)
    text = f"was deleted directly {by}"
    return replace(cause, mechanism="direct-delete", confidence="observed", text=text)
