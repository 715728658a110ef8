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
    changes,
    gaps,
    horizon,
    object_key,
    objects,
    owners,
    parts,
    recordings,
    unready_pods,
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
    "audit_calls",
    "audit_minutes",
    "budgets",
    "cause_backfill",
    "cause_queue",
    "cause_reviews",
    "causes",
    "changes",
    "cleanups",
    "decisions",
    "findings",
    "finished_pods",
    "gaps",
    "horizon",
    "installation",
    "intents",
    "metadata",
    "object_key",
    "objects",
    "owners",
    "partitions",
    "parts",
    "recordings",
    "rejects",
    "replicas",
    "tombstones",
    "unready_pods",
    "workers",
    "workflow_attempts",
    "workflows",
]
