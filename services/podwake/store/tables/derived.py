"""The controllers' derived state."""

from sqlalchemy import (
    Boolean,
    Index,
    Integer,
    Table,
)

from podwake.store.tables.columns import (
    TIME,
    key,
    metadata,
    named,
    optional,
    partition,
    required,
)

replicas = Table(
    "replicas",
    metadata,
    key("uid"),
    partition(),
    required("kind"),
    *named(),
    required("desired", Integer),
    required("active", Integer),
    required("ready", Integer),
    required("available", Integer),
    required("terminating", Integer),
    comment="A ReplicaSet or ReplicationController, and the pods that it has.",
)

budgets = Table(
    "budgets",
    metadata,
    key("uid"),
    partition(),
    *named(),
    required("expected", Integer),
    required("desired_healthy", Integer),
    required("healthy", Integer),
    required("allowed", Integer),
    optional("error"),
    comment="What a PodDisruptionBudget's status should be.",
)

cleanups = Table(
    "cleanups",
    metadata,
    key("uid"),
    partition(),
    *named(),
    required("node"),
    required("rule"),
    required("due_at", TIME),
    comment="A pod that node-cleanup is due to remove.",
)

finished_pods = Table(
    "finished_pods",
    metadata,
    key("uid"),
    partition(),
    *named(),
    required("evicted", Boolean),
    required("finished_at", TIME),
    comment="A pod that counts toward the cluster's finished-pod threshold.",
)

workflows = Table(
    "workflows",
    metadata,
    key("uid"),
    partition(),
    *named(),
    required("ours", Boolean),
    required("phase"),
    optional("started_at", TIME),
    optional("finished_at", TIME),
    comment="A workflow that podwake runs or follows.",
)

workflow_attempts = Table(
    "workflow_attempts",
    metadata,
    key("pod_uid"),
    partition(),
    required("workflow_uid"),
    required("workflow"),
    required("node_id"),
    required("namespace"),
    required("pod"),
    required("phase"),
    optional("exit_code", Integer),
    required("created_at", TIME),
    optional("finished_at", TIME),
    optional("deleted_at", TIME),
    Index(None, "workflow_uid"),
    comment="One pod of one workflow step.",
)
