"""The tables. Each one's comment says what a row is."""

from podwake.store.tables.columns import metadata
from podwake.store.tables.consumers import (
    decisions,
    findings,
    installation,
    intents,
    partitions,
    rejects,
    tombstones,
    workers,
)
from podwake.store.tables.derived import (
    budgets,
    cleanups,
    finished_pods,
    replicas,
    workflow_attempts,
    workflows,
)
from podwake.store.tables.history import (
    REPELLING,
    gaps,
    horizon,
    objects,
    owners,
    recordings,
    versions,
)
from podwake.store.tables.incidents import (
    audit_calls,
    audit_minutes,
    cause_backfill,
    cause_queue,
    cause_reviews,
    causes,
)

__all__ = [
    "REPELLING",
    "audit_calls",
    "audit_minutes",
    "budgets",
    "cause_backfill",
    "cause_queue",
    "cause_reviews",
    "causes",
    "cleanups",
    "decisions",
    "findings",
    "finished_pods",
    "gaps",
    "horizon",
    "installation",
    "intents",
    "metadata",
    "objects",
    "owners",
    "partitions",
    "recordings",
    "rejects",
    "replicas",
    "tombstones",
    "versions",
    "workers",
    "workflow_attempts",
    "workflows",
]
