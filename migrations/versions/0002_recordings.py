"""Which kinds were recorded when, and which versions differ only in their projection."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ALWAYS_RECORDED = (
    "Deployment",
    "Event",
    "Node",
    "Pod",
    "PodDisruptionBudget",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "Workflow",
)


def upgrade() -> None:
    op.add_column("versions", sa.Column("reprojected", sa.Boolean()))
    op.create_table(
        "workers",
        sa.Column("service", sa.Text(collation="C"), nullable=False),
        sa.Column("worker", sa.Text(collation="C"), nullable=False),
        sa.Column("told_to_enforce", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("clock", sa.DateTime(timezone=True), nullable=False),
        sa.Column("stopped", sa.Boolean(), nullable=False),
        sa.Column("problem", sa.Text(collation="C"), nullable=False),
        sa.PrimaryKeyConstraint("service", "worker"),
        comment="A worker's latest heartbeat. `clock` is what its own clock read at `seen_at`.",
    )
    recordings = op.create_table(
        "recordings",
        sa.Column("kind", sa.Text(collation="C"), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("projection", sa.Integer()),
        sa.PrimaryKeyConstraint("kind", "since"),
        comment="The projection that recorded a kind from `since` on; null if it was forbidden.",
    )
    ever = datetime.fromtimestamp(0, UTC)
    op.bulk_insert(
        recordings, [{"kind": kind, "since": ever, "projection": 1} for kind in ALWAYS_RECORDED]
    )
