"""What the consumer loop keeps for every service."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Identity,
    Index,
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
    partition,
    required,
)

installation = Table(
    "installation",
    metadata,
    key("one", Boolean),
    required("cluster"),
    optional("name"),
    comment="The one cluster that this database belongs to.",
)

partitions = Table(
    "partitions",
    metadata,
    key("service"),
    key("partition", SmallInteger),
    optional("token"),
    required("worker"),
    required("commits", BigInteger),
    required("seen_at", TIME),
    optional("log_id"),
    optional("offsets", JSON),
    optional("fresh_at", TIME),
    optional("mode"),
    optional("note"),
    comment="Who owns a service's partition, and how far it has read.",
)

workers = Table(
    "workers",
    metadata,
    key("service"),
    key("worker"),
    required("told_to_enforce", Boolean),
    required("started_at", TIME),
    required("seen_at", TIME),
    required("clock", TIME),
    required("stopped", Boolean),
    required("problem"),
    comment="A worker's latest heartbeat. `clock` is what its own clock read at `seen_at`.",
)

intents = Table(
    "intents",
    metadata,
    key("service"),
    key("namespace"),
    key("name"),
    partition(),
    required("key"),
    required("verb"),
    required("uid"),
    required("at", TIME),
    comment="A pod's creation or deletion that the log has not shown yet.",
)

tombstones = Table(
    "tombstones",
    metadata,
    key("service"),
    key("uid"),
    partition(),
    required("kind"),
    required("state", JSON),
    comment="The last state of a deleted object that a decision still needs.",
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    required("service"),
    partition(),
    required("at", TIME),
    required("kind"),
    *named(),
    required("uid"),
    required("rule"),
    required("enforced", Boolean),
    required("given", JSON),
    required("outcome", JSON),
    required("log_id"),
    required("position", JSON),
    Index(None, "uid", "at"),
    Index(None, "at"),
    comment="What a controller did, or would have done, and on what grounds.",
)

findings = Table(
    "findings",
    metadata,
    key("uid"),
    key("rule"),
    key("opened_at", TIME),
    required("service"),
    partition(),
    required("key"),
    required("kind"),
    *named(),
    required("summary"),
    optional("closed_at", TIME),
    Index("findings_open", "service", "partition", postgresql_where=text("closed_at IS NULL")),
    comment="A lasting disagreement between the cluster and what should be true.",
)

rejects = Table(
    "rejects",
    metadata,
    key("log_id"),
    key("topic"),
    key("partition", SmallInteger),
    key("offset", BigInteger),
    required("at", TIME),
    required("problem"),
    comment="A record that could not be decoded. Its bytes stay in Kafka.",
)
