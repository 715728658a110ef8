"""Helpers for projections, which copy the allowlisted fields of the API's JSON into records."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from podwake.kinds import shapes, times
from podwake.kinds.base import Condition, Requirement
from podwake.kinds.sharing import text

Data = bytes | msgspec.Raw
_LAST_TIME = 2**37
LONGEST_UID = 256
"""The API server accepts any text as a reference's UID, and Postgres limits an index key's size."""
_MOST_CONDITIONS = 16
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9]{0,63}")
_NO_OWNER = shapes.Reference()
NO_CONDITION = shapes.Condition()


@lru_cache(maxsize=4096)
def seconds(time: shapes.Time) -> int:
    """A time that makes no sense counts as unset."""
    try:
        return min(max(0, int(times.parse(time))), _LAST_TIME) if time else 0
    except (ValueError, OverflowError):
        return 0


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
        "deletion_at": seconds(meta.deletionTimestamp),
        "labels": _labels(*meta.labels, *meta.labels.values()),
        "finalizers": meta.finalizers,
        "owner_api": text(owner.apiVersion),
        "owner_kind": text(owner.kind),
        "owner_name": text(owner.name),
        "owner_uid": text(owner.uid[:LONGEST_UID]),
    }


def selecting(
    meta: shapes.ManagedMeta, selector: shapes.Selector | None, observed_generation: int
) -> dict[str, Any]:
    requirements = None
    if selector is not None:
        requirements = (
            *(Requirement(key, "In", (value,)) for key, value in selector.matchLabels.items()),
            *(Requirement(e.key, e.operator, e.values) for e in selector.matchExpressions),
        )
    builtin = (
        seconds(entry.time)
        for entry in meta.managedFields
        if entry.subresource == "status" and entry.manager == "kube-controller-manager"
    )
    return common(meta) | {
        "generation": meta.generation,
        "observed_generation": observed_generation,
        "selector": requirements,
        "builtin_wrote_at": max(builtin, default=0),
    }


def conditions(given: tuple[shapes.Condition, ...]) -> tuple[Condition, ...]:
    """The API server accepts free text in these fields, so only identifiers are copied."""
    return tuple(
        Condition(
            c.type, _identifier(c.status), _identifier(c.reason), seconds(c.lastTransitionTime)
        )
        for c in given[:_MOST_CONDITIONS]
        if _identifier(c.type)
    )


def _identifier(given: str) -> str:
    return given if _IDENTIFIER.fullmatch(given) else ""


def find_condition(conditions: tuple[shapes.Condition, ...], wanted: str) -> shapes.Condition:
    for condition in conditions:
        if condition.type == wanted:
            return condition
    return NO_CONDITION


@lru_cache(maxsize=20_000)
def _labels(*keys_then_values: str) -> dict[str, str]:
    """Cached, so that objects with the same labels share one dict."""
    half = len(keys_then_values) // 2
    return dict(zip(keys_then_values[:half], keys_then_values[half:], strict=True))
