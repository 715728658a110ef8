"""Fits a helper's CPU and memory into the LimitRanges of its namespace."""

import math
from collections.abc import Iterator
from contextlib import suppress

from podwake.controllers.workflow.engine.cluster_state import LIMIT_RANGES, ClusterState
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec.base import Json
from podwake.kinds.quantities import amount, written


def fit(container: Json, cluster: ClusterState) -> Json:
    """The container, with the nearest requests and limits that admission accepts."""
    requests, limits = (dict(container["resources"][part]) for part in ("requests", "limits"))
    if not requests:
        return container  # it takes the defaults, as `main` does
    rules: list[Json] = []
    with suppress(Invalid):  # an older role cannot list them
        ranges = (cluster.resource(LIMIT_RANGES) or {}).get("items", ())
        rules = [
            r for one in ranges for r in one["spec"]["limits"] or () if r["type"] == "Container"
        ]
    for name in requests if rules else ():
        least = max(_amounts(rules, "min", name), default=0)
        if name in limits:
            limit = min([max(amount(name, limits[name]), least), *_amounts(rules, "max", name)])
            limits[name] = written(name, limit)
        else:
            limit = next(_amounts(rules, "default", name), 0)
        for thousandths in _amounts(rules, "maxLimitRequestRatio", name, unit="cpu"):
            # The API server compares in floating point, so an exact ratio can be refused.
            least = max(least, math.floor(limit * 1000 / thousandths) + 1)
        request = max(amount(name, requests[name]), least)
        requests[name] = written(name, min(request, limit or request))
    return container | {"resources": {"requests": requests, "limits": limits}}


def _amounts(rules: list[Json], field: str, name: str, unit: str = "") -> Iterator[int]:
    return (amount(unit or name, r[field][name]) for r in rules if name in r.get(field, ()))
