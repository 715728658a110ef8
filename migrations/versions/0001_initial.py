"""The first tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

TEXT = sa.Text(collation="C")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "budgets",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("expected", sa.Integer(), nullable=False),
        sa.Column("desired_healthy", sa.Integer(), nullable=False),
        sa.Column("healthy", sa.Integer(), nullable=False),
        sa.Column("allowed", sa.Integer(), nullable=False),
        sa.Column("error", TEXT),
        sa.PrimaryKeyConstraint("uid"),
        comment="What a PodDisruptionBudget's status should be.",
    )
    op.create_table(
        "cleanups",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("node", TEXT, nullable=False),
        sa.Column("rule", TEXT, nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("uid"),
        comment="A pod that node-cleanup is due to remove.",
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("service", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("rule", TEXT, nullable=False),
        sa.Column("enforced", sa.Boolean(), nullable=False),
        sa.Column("given", JSONB, nullable=False),
        sa.Column("outcome", JSONB, nullable=False),
        sa.Column("log_id", TEXT, nullable=False),
        sa.Column("position", JSONB, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        comment="What a controller did, or would have done, and on what grounds.",
    )
    op.create_index(op.f("decisions_by_at"), "decisions", ["at"])
    op.create_index(op.f("decisions_by_uid_at"), "decisions", ["uid", "at"])
    op.create_table(
        "findings",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("rule", TEXT, nullable=False),
        sa.Column("opened_at", TIME, nullable=False),
        sa.Column("service", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("summary", TEXT, nullable=False),
        sa.Column("closed_at", TIME),
        sa.PrimaryKeyConstraint("uid", "rule", "opened_at"),
        comment="A lasting disagreement between the cluster and what should be true.",
    )
    op.create_index(
        "findings_open",
        "findings",
        ["service", "partition"],
        postgresql_where=sa.text("closed_at IS NULL"),
    )
    op.create_table(
        "finished_pods",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("evicted", sa.Boolean(), nullable=False),
        sa.Column("finished_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("uid"),
        comment="A pod that counts toward the cluster's finished-pod threshold.",
    )
    op.create_table(
        "gaps",
        sa.Column("until", TIME, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("since", TIME, nullable=False),
        sa.Column("reason", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("until", "kind", "partition"),
        comment="A time in which changes to a kind may have gone unseen.",
    )
    op.create_table(
        "horizon",
        sa.Column("one", sa.Boolean(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("one"),
        comment="The time before which history has been pruned.",
    )
    op.create_table(
        "installation",
        sa.Column("one", sa.Boolean(), nullable=False),
        sa.Column("cluster", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("one"),
        comment="The one cluster that this database belongs to.",
    )
    op.create_table(
        "intents",
        sa.Column("service", TEXT, nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("verb", TEXT, nullable=False),
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("service", "namespace", "name"),
        comment="A pod's creation or deletion that the log has not shown yet.",
    )
    op.create_table(
        "objects",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("node", TEXT, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("deleted_at", TIME),
        sa.PrimaryKeyConstraint("uid"),
        comment="An object that history has seen, live or deleted.",
    )
    op.create_index(op.f("objects_by_kind_deleted_at"), "objects", ["kind", "deleted_at"])
    op.create_index(
        op.f("objects_by_kind_namespace_name"), "objects", ["kind", "namespace", "name"]
    )
    op.create_index(op.f("objects_by_name"), "objects", ["name"])
    op.create_index(op.f("objects_by_node_deleted_at"), "objects", ["node", "deleted_at"])
    op.create_table(
        "owners",
        sa.Column("owner_uid", TEXT, nullable=False),
        sa.Column("uid", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("owner_uid", "uid"),
        comment="An object and a controller that it has had, or an Event and its subject.",
    )
    op.create_table(
        "partitions",
        sa.Column("service", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("token", TEXT),
        sa.Column("worker", TEXT, nullable=False),
        sa.Column("commits", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.Column("log_id", TEXT),
        sa.Column("offsets", JSONB),
        sa.Column("fresh_at", TIME),
        sa.Column("mode", TEXT),
        sa.Column("note", TEXT),
        sa.PrimaryKeyConstraint("service", "partition"),
        comment="Who owns a service's partition, and how far it has read.",
    )
    op.create_table(
        "rejects",
        sa.Column("log_id", TEXT, nullable=False),
        sa.Column("topic", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("problem", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("log_id", "topic", "partition", "offset"),
        comment="A record that could not be decoded. Its bytes stay in Kafka.",
    )
    op.create_table(
        "replicas",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("desired", sa.Integer(), nullable=False),
        sa.Column("active", sa.Integer(), nullable=False),
        sa.Column("ready", sa.Integer(), nullable=False),
        sa.Column("available", sa.Integer(), nullable=False),
        sa.Column("terminating", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("uid"),
        comment="A ReplicaSet or ReplicationController, and the pods that it has.",
    )
    op.create_table(
        "tombstones",
        sa.Column("service", TEXT, nullable=False),
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("state", JSONB, nullable=False),
        sa.PrimaryKeyConstraint("service", "uid"),
        comment="The last state of a deleted object that a decision still needs.",
    )
    op.create_table(
        "versions",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("deleted", sa.Boolean(), nullable=False),
        sa.Column("since", TIME),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("log_id", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("state", JSONB, nullable=False),
        sa.PrimaryKeyConstraint("uid", "at", "revision", "deleted"),
        comment="One state of one object. With `since`, it arose some time between then and `at`.",
    )
    op.create_index(op.f("versions_by_at"), "versions", ["at"])
    op.create_index(
        "versions_by_labels",
        "versions",
        [sa.literal_column("(state -> 'labels') jsonb_path_ops")],
        postgresql_using="gin",
    )
    op.create_index(op.f("versions_by_namespace_at"), "versions", ["namespace", "at"])
    op.create_table(
        "workflow_attempts",
        sa.Column("pod_uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("workflow_uid", TEXT, nullable=False),
        sa.Column("workflow", TEXT, nullable=False),
        sa.Column("node_id", TEXT, nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("pod", TEXT, nullable=False),
        sa.Column("phase", TEXT, nullable=False),
        sa.Column("exit_code", sa.Integer()),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("finished_at", TIME),
        sa.Column("deleted_at", TIME),
        sa.PrimaryKeyConstraint("pod_uid"),
        comment="One pod of one workflow step.",
    )
    op.create_index(
        op.f("workflow_attempts_by_workflow_uid"), "workflow_attempts", ["workflow_uid"]
    )
    op.create_table(
        "workflows",
        sa.Column("uid", TEXT, nullable=False),
        sa.Column("partition", sa.SmallInteger(), nullable=False),
        sa.Column("namespace", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("ours", sa.Boolean(), nullable=False),
        sa.Column("phase", TEXT, nullable=False),
        sa.Column("started_at", TIME),
        sa.Column("finished_at", TIME),
        sa.PrimaryKeyConstraint("uid"),
        comment="A workflow that podwake runs or follows.",
    )
