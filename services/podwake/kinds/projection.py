"""Helpers for projections, which copy the allowlisted fields of the API's JSON into records."""

import re
from typing import Any, overload

import msgspec

from podwake.kinds import shapes, times
from podwake.kinds.base import Condition, Detail, Requirement
from podwake.kinds.messages import controllers
from podwake.kinds.sharing import Cache, text

Data = bytes | msgspec.Raw
_LAST_TIME = 2**37
_LONGEST_DURATION = 2**63 // 10**9
"""The most seconds that Go's time.Duration holds: 292 years."""
LONGEST_UID = 256
"""The API server accepts any text as a reference's UID, and Postgres limits an index key's size."""
_MOST_CONDITIONS = 16
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9]{0,63}")
_NO_OWNER = shapes.Reference()
NO_CONDITION = shapes.Condition()

_pack = msgspec.msgpack.Encoder().encode
_LABELS: Cache[bytes, dict[str, str]] = Cache(msgspec.msgpack.decode, megabytes=16)


def _seconds(time: shapes.Time, shift: int = 0) -> int:
    try:
        return min(max(0, int(times.parse(time)) + shift), _LAST_TIME) if time else 0
    except (ValueError, OverflowError):
        return 0


seconds = Cache[shapes.Time, int](_seconds, megabytes=2).__getitem__
"""A time that makes no sense counts as unset."""


@overload
def duration(given: int) -> int: ...
@overload
def duration(given: int | None) -> int | None: ...
def duration(given: int | None) -> int | None:
    """Seconds, clamped so that adding them to a time gives a time."""
    return given and min(max(0, given), _LONGEST_DURATION)


def _deletion_at(meta: shapes.Meta) -> int:
    """Never 0, and later than the request by `duration` of the grace period.

    The API server adds the grace period to the time of the request in 64 bits of nanoseconds, so a
    very long one wraps around, to as early as the 18th century.
    """
    grace = meta.deletionGracePeriodSeconds
    added = ((grace * 10**9 + 2**63) % 2**64 - 2**63) // 10**9
    return max(1, _seconds(meta.deletionTimestamp, -added)) + duration(grace)


def common(meta: shapes.Meta) -> dict[str, Any]:
    """The fields of every record."""
    owner = _NO_OWNER
    for reference in meta.ownerReferences:
        if reference.controller:
            owner = reference
    return {
        "namespace": text(meta.namespace),
        "name": meta.name,
        "uid": meta.uid,
        "revision": int(meta.resourceVersion),
        "created_at": seconds(meta.creationTimestamp),
        "deletion_at": _deletion_at(meta) if meta.deletionTimestamp else 0,
        "labels": _LABELS[_pack(meta.labels)],
        "finalizers": meta.finalizers,
        "owner_api": text(owner.apiVersion),
        "owner_kind": text(owner.kind),
        "owner_name": text(owner.name),
        "owner_uid": text(owner.uid[:LONGEST_UID]),
    }


def selecting(
    meta: shapes.ManagedMeta, selector: shapes.Selector | None, observed_generation: int
) -> dict[str, Any]:
    builtin = (
        seconds(entry.time)
        for entry in meta.managedFields
        if entry.subresource == "status" and entry.manager in ("kube-controller-manager", "k3s")
    )
    return common(meta) | {
        "generation": meta.generation,
        "observed_generation": observed_generation,
        "selector": requirements(selector),
        "builtin_wrote_at": max(builtin, default=0),
    }


def requirements(selector: shapes.Selector | None) -> tuple[Requirement, ...] | None:
    if selector is None:
        return None
    pairs = (Requirement(key, "In", (value,)) for key, value in selector.matchLabels.items())
    return (*pairs, *expressions(selector.matchExpressions))


def expressions(given: tuple[shapes.Expression, ...]) -> tuple[Requirement, ...]:
    return tuple(Requirement(e.key, e.operator, e.values) for e in given)


def conditions(given: tuple[shapes.Condition, ...]) -> tuple[Condition, ...]:
    return tuple(
        condition(c, controllers.CONDITIONS.details(c.message))
        for c in given[:_MOST_CONDITIONS]
        if identifier(c.type)
    )


def condition(given: shapes.Condition, details: tuple[Detail, ...] = ()) -> Condition:
    words = identifier(given.type), identifier(given.status), identifier(given.reason)
    return Condition(*words, seconds(given.lastTransitionTime), details)


def identifier(given: str) -> str:
    """The API server accepts free text where one word is expected. Only such a word is copied."""
    return text(given) if _IDENTIFIER.fullmatch(given) else ""


def find_condition(conditions: tuple[shapes.Condition, ...], wanted: str) -> shapes.Condition:
    for one in conditions:
        if one.type == wanted:
            return one
    return NO_CONDITION
