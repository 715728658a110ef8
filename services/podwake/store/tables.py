"""The tables. Each one's comment says what a row is."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Identity,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    literal_column,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

metadata = MetaData(naming_convention={"ix": "%(table_name)s_by_%(column_0_N_name)s"})

_TIME = DateTime(timezone=True)
_JSON = JSONB(none_as_null=True)
_NAME = Text(collation="C")


def _key(name: str, kind: Any = _NAME) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _has(name: str, kind: Any = _NAME) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _may(name: str, kind: Any = _NAME) -> Column[Any]:
    return Column(name, kind, nullable=True)


def _partition() -> Column[Any]:
    return _has("partition", SmallInteger)


def _named() -> tuple[Column[Any], ...]:
    return _has("namespace"), _has("name")


installation = Table(
    "installation",
    metadata,
    _key("one", Boolean),
    _has("cluster"),
    _may("name"),
    comment="The one cluster that this database belongs to.",
)

partitions = Table(
    "partitions",
    metadata,
    _key("service"),
    _key("partition", SmallInteger),
    _may("token"),
    _has("worker"),
    _has("commits", BigInteger),
    _has("seen_at", _TIME),
    _may("log_id"),
    _may("offsets", _JSON),
    _may("fresh_at", _TIME),
    _may("mode"),
    _may("note"),
    comment="Who owns a service's partition, and how far it has read.",
)

workers = Table(
    "workers",
    metadata,
    _key("service"),
    _key("worker"),
    _has("told_to_enforce", Boolean),
    _has("started_at", _TIME),
    _has("seen_at", _TIME),
    _has("clock", _TIME),
    _has("stopped", Boolean),
    _has("problem"),
    comment="A worker's latest heartbeat. `clock` is what its own clock read at `seen_at`.",
)

intents = Table(
    "intents",
    metadata,
    _key("service"),
    _key("namespace"),
    _key("name"),
    _partition(),
    _has("key"),
    _has("verb"),
    _has("uid"),
    _has("at", _TIME),
    comment="A pod's creation or deletion that the log has not shown yet.",
)

tombstones = Table(
    "tombstones",
    metadata,
    _key("service"),
    _key("uid"),
    _partition(),
    _has("kind"),
    _has("state", _JSON),
    comment="The last state of a deleted object that a decision still needs.",
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    _has("service"),
    _partition(),
    _has("at", _TIME),
    _has("kind"),
    *_named(),
    _has("uid"),
    _has("rule"),
    _has("enforced", Boolean),
    _has("given", _JSON),
    _has("outcome", _JSON),
    _has("log_id"),
    _has("position", _JSON),
    Index(None, "uid", "at"),
    Index(None, "at"),
    comment="What a controller did, or would have done, and on what grounds.",
)

findings = Table(
    "findings",
    metadata,
    _key("uid"),
    _key("rule"),
    _key("opened_at", _TIME),
    _has("service"),
    _partition(),
    _has("key"),
    _has("kind"),
    *_named(),
    _has("summary"),
    _may("closed_at", _TIME),
    Index("findings_open", "service", "partition", postgresql_where=text("closed_at IS NULL")),
    comment="A lasting disagreement between the cluster and what should be true.",
)

rejects = Table(
    "rejects",
    metadata,
    _key("log_id"),
    _key("topic"),
    _key("partition", SmallInteger),
    _key("offset", BigInteger),
    _has("at", _TIME),
    _has("problem"),
    comment="A record that could not be decoded. Its bytes stay in Kafka.",
)

replicas = Table(
    "replicas",
    metadata,
    _key("uid"),
    _partition(),
    _has("kind"),
    *_named(),
    _has("desired", Integer),
    _has("active", Integer),
    _has("ready", Integer),
    _has("available", Integer),
    _has("terminating", Integer),
    comment="A ReplicaSet or ReplicationController, and the pods that it has.",
)

budgets = Table(
    "budgets",
    metadata,
    _key("uid"),
    _partition(),
    *_named(),
    _has("expected", Integer),
    _has("desired_healthy", Integer),
    _has("healthy", Integer),
    _has("allowed", Integer),
    _may("error"),
    comment="What a PodDisruptionBudget's status should be.",
)

cleanups = Table(
    "cleanups",
    metadata,
    _key("uid"),
    _partition(),
    *_named(),
    _has("node"),
    _has("rule"),
    _has("due_at", _TIME),
    comment="A pod that node-cleanup is due to remove.",
)

finished_pods = Table(
    "finished_pods",
    metadata,
    _key("uid"),
    _partition(),
    *_named(),
    _has("evicted", Boolean),
    _has("finished_at", _TIME),
    comment="A pod that counts toward the cluster's finished-pod threshold.",
)

workflows = Table(
    "workflows",
    metadata,
    _key("uid"),
    _partition(),
    *_named(),
    _has("ours", Boolean),
    _has("phase"),
    _may("started_at", _TIME),
    _may("finished_at", _TIME),
    comment="A workflow that podwake runs or follows.",
)

workflow_attempts = Table(
    "workflow_attempts",
    metadata,
    _key("pod_uid"),
    _partition(),
    _has("workflow_uid"),
    _has("workflow"),
    _has("node_id"),
    _has("namespace"),
    _has("pod"),
    _has("phase"),
    _may("exit_code", Integer),
    _has("created_at", _TIME),
    _may("finished_at", _TIME),
    _may("deleted_at", _TIME),
    Index(None, "workflow_uid"),
    comment="One pod of one workflow step.",
)

objects = Table(
    "objects",
    metadata,
    _key("uid"),
    _partition(),
    _has("kind"),
    *_named(),
    _has("node"),
    _has("created_at", _TIME),
    _may("deleted_at", _TIME),
    Index(None, "name"),
    Index(None, "kind", "namespace", "name"),
    Index(None, "node", "deleted_at"),
    Index(None, "kind", "deleted_at"),
    comment="An object that history has seen, live or deleted.",
)

owners = Table(
    "owners",
    metadata,
    _key("owner_uid"),
    _key("uid"),
    comment="An object and a controller that it has had, or an Event and its subject.",
)

horizon = Table(
    "horizon",
    metadata,
    _key("one", Boolean),
    _has("at", _TIME),
    comment="The time before which history has been pruned.",
)

REPELLING = (
    "state @? '$.spec.pod_anti_affinity[*] ? (@.topology_key != \"kubernetes.io/hostname\")'"
)

versions = Table(
    "versions",
    metadata,
    _key("uid"),
    _key("at", _TIME),
    _key("revision", BigInteger),
    _key("deleted", Boolean),
    _may("since", _TIME),
    _has("kind"),
    _has("namespace"),
    _has("log_id"),
    _partition(),
    _has("offset", BigInteger),
    _has("state", _JSON),
    _may("reprojected", Boolean),
    _may("delayed_since", _TIME),
    _may("happened_at", _TIME),
    Index(None, "at"),
    Index(None, "namespace", "at"),
    Index("versions_repelling", "uid", postgresql_where=literal_column(REPELLING)),
    Index(
        "versions_by_labels",
        literal_column("(state -> 'labels')").label("labels"),
        postgresql_using="gin",
        postgresql_ops={"labels": "jsonb_path_ops"},
    ),
    comment="One state of one object. With `since`, it arose some time between then and `at`.",
)

gaps = Table(
    "gaps",
    metadata,
    _key("until", _TIME),
    _key("kind"),
    _key("partition", SmallInteger),
    _has("since", _TIME),
    _has("reason"),
    comment="A time in which changes to a kind may have gone unseen.",
)

recordings = Table(
    "recordings",
    metadata,
    _key("kind"),
    _key("since", _TIME),
    _may("projection", Integer),
    comment="The projection that recorded a kind from `since` on; null if it was forbidden.",
)

audit_calls = Table(
    "audit_calls",
    metadata,
    _key("kind"),
    _key("namespace"),
    _key("name"),
    _key("at", _TIME),
    _key("verb"),
    _key("username"),
    _key("cluster"),
    _has("done_at", _TIME),
    _has("uid"),
    _has("revision", BigInteger),
    _has("selective", Boolean),
    _has("impersonated"),
    _has("user_agent"),
    _has("code", SmallInteger),
    _has("budget"),
    Index(None, "at"),
    Index("audit_calls_refused", "namespace", "at", postgresql_where=text("code >= 400")),
    comment="A call from the API server's audit log that can explain a change.",
)

audit_minutes = Table(
    "audit_minutes",
    metadata,
    _key("minute", _TIME),
    _key("cluster"),
    _has("first_at", _TIME),
    _has("last_at", _TIME),
    comment="A minute for which the audit log had entries, kept or not.",
)

causes = Table(
    "causes",
    metadata,
    _key("id"),
    _has("at", _TIME),
    _may("since", _TIME),
    *_named(),
    _has("uid"),
    _has("node"),
    _has("labels", _JSON),
    _has("owner_kind"),
    _has("owner_name"),
    _has("workload_kind"),
    _has("workload_name"),
    _has("restart", Boolean),
    _has("container"),
    _has("times", Integer),
    _has("cause"),
    _has("chain", _JSON),
    _has("confidence"),
    _may("actor"),
    _has("summary"),
    _has("settled", Boolean),
    Index(None, "at", "id"),
    Index(None, "namespace", "at"),
    Index(None, "node", "at"),
    Index("causes_in_gaps", "since", postgresql_where=text("since IS NOT NULL")),
    Index(None, "labels", postgresql_using="gin", postgresql_ops={"labels": "jsonb_path_ops"}),
    comment="A pod's ending or a container's restart, with its cause and actor.",
)

cause_queue = Table(
    "cause_queue",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    _has("uid"),
    _has("since", _TIME),
    _has("at", _TIME),
    _has("examined", Boolean),
    _may("due_at", _TIME),
    Index(None, "uid"),
    Index(None, "at"),
    comment="A pod whose causes between `since` and `at` are yet to be stored or revised.",
)

cause_reviews = Table(
    "cause_reviews",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    _has("namespace"),
    _has("since", _TIME),
    _has("until", _TIME),
    comment="A time whose endings are to be examined again, since its audited calls changed.",
)

cause_backfill = Table(
    "cause_backfill",
    metadata,
    _key("after_uid"),
    comment="After an upgrade, the UID from which stored pods are yet to be queued.",
)
