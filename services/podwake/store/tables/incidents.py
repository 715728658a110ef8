"""Audited calls, and the causes of pods' endings and restarts."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Identity,
    Index,
    Integer,
    SmallInteger,
    Table,
    text,
)

from podwake.store.tables.columns import (
    JSON,
    TIME,
    key,
    metadata,
    named,
    optional,
    required,
)

audit_calls = Table(
    "audit_calls",
    metadata,
    key("kind"),
    key("namespace"),
    key("name"),
    key("at", TIME),
    key("verb"),
    key("username"),
    key("cluster"),
    required("done_at", TIME),
    required("uid"),
    required("revision", BigInteger),
    required("selective", Boolean),
    required("impersonated"),
    required("user_agent"),
    required("code", SmallInteger),
    required("budget"),
    Index(None, "at"),
    Index("audit_calls_refused", "namespace", "at", postgresql_where=text("code >= 400")),
    comment="A call from the API server's audit log that can explain a change.",
)

audit_minutes = Table(
    "audit_minutes",
    metadata,
    key("minute", TIME),
    key("cluster"),
    required("first_at", TIME),
    required("last_at", TIME),
    comment="A minute for which the audit log had entries, kept or not.",
)

causes = Table(
    "causes",
    metadata,
    key("id"),
    required("at", TIME),
    optional("since", TIME),
    *named(),
    required("uid"),
    required("node"),
    required("labels", JSON),
    required("owner_kind"),
    required("owner_name"),
    required("workload_kind"),
    required("workload_name"),
    required("restart", Boolean),
    required("container"),
    required("times", Integer),
    required("cause"),
    required("chain", JSON),
    required("confidence"),
    optional("actor"),
    required("summary"),
    required("settled", Boolean),
    Index(None, "at", "id"),
    Index(None, "namespace", "at"),
    Index(None, "node", "at"),
    Index(None, "workload_name"),
    Index(None, "owner_name"),
    Index("causes_in_gaps", "since", postgresql_where=text("since IS NOT NULL")),
    Index(None, "labels", postgresql_using="gin", postgresql_ops={"labels": "jsonb_path_ops"}),
    comment="A pod's ending or a container's restart, with its cause and actor.",
)

cause_queue = Table(
    "cause_queue",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("uid"),
    required("since", TIME),
    required("at", TIME),
    required("examined", Boolean),
    optional("due_at", TIME),
    Index(None, "uid"),
    Index(None, "at"),
    comment="A pod whose causes between `since` and `at` are yet to be stored or revised.",
)

cause_reviews = Table(
    "cause_reviews",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("namespace"),
    required("since", TIME),
    required("until", TIME),
    comment="A time whose endings are to be examined again, since its audited calls changed.",
)

cause_backfill = Table(
    "cause_backfill",
    metadata,
    key("after_uid"),
    comment="After an upgrade, the UID from which stored pods are yet to be queued.",
)
