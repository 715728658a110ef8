"""What `podwake status` reports."""

from typing import Any, Literal

from msgspec import Struct

from podwake.model.audit import Feed
from podwake.model.cluster import Cluster


class ServiceHealth(Struct):
    service: str
    state: Literal["fresh", "stale", "waiting", "stopped"]
    """`waiting` is stale only because ingest is. `stopped` has left in good order."""
    mode: str = ""
    note: str = ""
    age: float | None = None
    """Seconds since its oldest view was proven complete."""
    lag: int | None = None
    """Records that it has yet to commit."""
    owners: dict[str, int] = {}
    """By live worker, how many partitions it has."""


class Health(Struct):
    healthy: bool
    fresh: bool
    problems: list[str]
    """Each cause once, after the services that it affects. Empty exactly when `healthy`."""
    services: list[ServiceHealth]
    never_started: list[str]
    absent_kinds: list[str]
    gaps: list[dict[str, Any]]
    unreadable: list[dict[str, Any]]
    unrecorded_kinds: dict[str, str] = {}
    """By kind, why ingest is not recording it."""
    audit: Feed | None = None
    """What the audit log covers, if podwake has been given any."""
    cluster: Cluster = Cluster("")
    cut_short: bool = False
    """Whether the last day has more `gaps` or `unreadable` records than the latest 20 of each."""
