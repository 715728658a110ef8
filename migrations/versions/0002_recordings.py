"""Adds the audit log, causes, heartbeats, which kinds were recorded when, and late changes."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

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
    # This reads all of history, so it comes before the new columns, whose locks keep readers out.
    repelling = '$.spec.pod_anti_affinity[*] ? (@.topology_key != "kubernetes.io/hostname")'
    op.create_index(
        "versions_repelling", "versions", ["uid"], postgresql_where=f"state @? '{repelling}'"
    )
    _create_audit_tables()
    _create_cause_tables()
    op.add_column("installation", sa.Column("name", sa.Text(collation="C")))
    op.add_column("versions", sa.Column("reprojected", sa.Boolean()))
    op.add_column("versions", sa.Column("delayed_since", sa.DateTime(timezone=True)))
    op.add_column("versions", sa.Column("happened_at", sa.DateTime(timezone=True)))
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


def required(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _create_cause_tables() -> None:
    text, time = sa.Text(collation="C"), sa.DateTime(timezone=True)
    op.create_table(
        "causes",
        *required(text, "id"),
        *required(time, "at"),
        sa.Column("since", time),
        *required(text, "namespace", "name", "uid", "node"),
        *required(JSONB(), "labels"),
        *required(text, "owner_kind", "owner_name", "workload_kind", "workload_name"),
        *required(sa.Boolean(), "restart"),
        *required(text, "container"),
        *required(sa.Integer(), "times"),
        *required(text, "cause"),
        *required(JSONB(), "chain"),
        *required(text, "confidence"),
        sa.Column("actor", text),
        *required(text, "summary"),
        *required(sa.Boolean(), "settled"),
        sa.PrimaryKeyConstraint("id"),
        comment="A pod's ending or a container's restart, with its cause and actor.",
    )
    for columns in ("at", "id"), ("namespace", "at"), ("node", "at"):
        op.create_index(f"causes_by_{'_'.join(columns)}", "causes", columns)
    in_gap = sa.text("since IS NOT NULL")
    op.create_index("causes_in_gaps", "causes", ["since"], postgresql_where=in_gap)
    op.create_index(
        "causes_by_labels",
        "causes",
        ["labels"],
        postgresql_using="gin",
        postgresql_ops={"labels": "jsonb_path_ops"},
    )
    op.create_table(
        "cause_queue",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        *required(text, "uid"),
        *required(time, "since", "at"),
        *required(sa.Boolean(), "examined"),
        sa.Column("due_at", time),
        comment="A pod whose causes between `since` and `at` are yet to be stored or revised.",
    )
    for column in "uid", "at":
        op.create_index(f"cause_queue_by_{column}", "cause_queue", [column])
    op.create_table(
        "cause_reviews",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        *required(text, "namespace"),
        *required(time, "since", "until"),
        comment="A time whose endings are to be examined again, since its audited calls changed.",
    )
    op.create_table(
        "cause_backfill",
        sa.Column("after_uid", text, primary_key=True),
        comment="After an upgrade, the UID from which stored pods are yet to be queued.",
    )
    op.execute("INSERT INTO cause_backfill SELECT '' WHERE EXISTS (SELECT FROM objects)")


def _create_audit_tables() -> None:
    text, time = sa.Text(collation="C"), sa.DateTime(timezone=True)
    op.create_table(
        "audit_calls",
        *required(time, "at", "done_at"),
        *required(text, "verb", "kind", "namespace", "name", "uid"),
        *required(sa.BigInteger(), "revision"),
        *required(sa.Boolean(), "selective"),
        *required(text, "username", "impersonated", "user_agent"),
        *required(sa.SmallInteger(), "code"),
        *required(text, "budget", "cluster"),
        sa.PrimaryKeyConstraint("kind", "namespace", "name", "at", "verb", "username", "cluster"),
        comment="A call from the API server's audit log that can explain a change.",
    )
    op.create_index("audit_calls_by_at", "audit_calls", ["at"])
    refused = sa.text("code >= 400")
    op.create_index(
        "audit_calls_refused", "audit_calls", ["namespace", "at"], postgresql_where=refused
    )
    op.create_table(
        "audit_minutes",
        *required(time, "minute", "first_at", "last_at"),
        *required(text, "cluster"),
        sa.PrimaryKeyConstraint("minute", "cluster"),
        comment="A minute for which the audit log had entries, kept or not.",
    )
