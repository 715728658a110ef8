"""Every version of every object, and how complete that record is."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Index,
    Integer,
    SmallInteger,
    Table,
    literal_column,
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

objects = Table(
    "objects",
    metadata,
    key("uid"),
    partition(),
    required("kind"),
    *named(),
    required("node"),
    required("created_at", TIME),
    optional("deleted_at", TIME),
    Index(None, "name"),
    Index(None, "kind", "namespace", "name"),
    Index(None, "node", "deleted_at"),
    Index(None, "kind", "deleted_at"),
    comment="An object that history has seen, live or deleted.",
)

owners = Table(
    "owners",
    metadata,
    key("owner_uid"),
    key("uid"),
    comment="An object and a controller that it has had, or an Event and its subject.",
)

horizon = Table(
    "horizon",
    metadata,
    key("one", Boolean),
    required("at", TIME),
    comment="The time before which history has been pruned.",
)

REPELLING = (
    "state @? '$.spec.pod_anti_affinity[*] ? (@.topology_key != \"kubernetes.io/hostname\")'"
)

versions = Table(
    "versions",
    metadata,
    key("uid"),
    key("at", TIME),
    key("revision", BigInteger),
    key("deleted", Boolean),
    optional("since", TIME),
    required("kind"),
    required("namespace"),
    required("log_id"),
    partition(),
    required("offset", BigInteger),
    required("state", JSON),
    optional("reprojected", Boolean),
    optional("delayed_since", TIME),
    optional("happened_at", TIME),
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
    key("until", TIME),
    key("kind"),
    key("partition", SmallInteger),
    required("since", TIME),
    required("reason"),
    comment="A time in which changes to a kind may have gone unseen.",
)

recordings = Table(
    "recordings",
    metadata,
    key("kind"),
    key("since", TIME),
    optional("projection", Integer),
    comment="The projection that recorded a kind from `since` on; null if it was forbidden.",
)
