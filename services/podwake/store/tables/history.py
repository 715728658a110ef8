"""Every version of every object, and how complete that record is."""

from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Index,
    Integer,
    SmallInteger,
    Table,
    func,
    literal_column,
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


def object_key(uid: ColumnElement[Any]) -> ColumnElement[int]:
    """What stands for a UID in `changes`, at a fifth of its size. No tenant chooses a UID."""
    return func.hashtextextended(uid, literal_column("0"))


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
    Index("objects_unscheduled", "deleted_at", postgresql_where=text("kind = 'Pod' AND node = ''")),
    comment="An object that history has seen, live or deleted.",
)
Index("objects_by_key", object_key(objects.c.uid), unique=True)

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

RARE_KINDS = "kind <> 'Pod' AND kind <> 'Event' AND kind <> 'ReplicaSet'"

changes = Table(
    "changes",
    metadata,
    Column("object", BigInteger, primary_key=True, info={"sent_as": ("uid", object_key)}),
    key("at", TIME),
    key("revision", BigInteger),
    required("offset", BigInteger),
    required("meta", BigInteger),
    optional("spec", BigInteger),
    optional("form", BigInteger),
    optional("since", TIME),
    optional("delayed_since", TIME),
    optional("happened_at", TIME),
    key("deleted", Boolean),
    optional("reprojected", Boolean),
    optional("repelling", Boolean),
    required("kind"),
    required("namespace"),
    optional("numbers"),
    optional("own"),
    optional("nodes", ARRAY(BigInteger)),
    Index(None, "at"),
    Index(None, "namespace", "at"),
    Index(None, "meta"),
    Index("changes_of_rare_kinds", "kind", "at", postgresql_where=text(RARE_KINDS)),
    Index("changes_repelling", "object", postgresql_where=text("repelling")),
    comment="One state of one object, packed. The view `versions` unpacks it.",
)
"""`store.packing` describes the format. Wide columns come first, so that none needs padding."""

parts = Table(
    "parts",
    metadata,
    key("id", BigInteger),
    required("used_at", TIME),
    partition(),
    required("log_id"),
    optional("members"),
    optional("labels", JSON),
    Index(
        None,
        "labels",
        postgresql_using="gin",
        postgresql_ops={"labels": "jsonb_path_ops"},
        postgresql_where=text("labels IS NOT NULL"),
    ),
    comment="A piece of JSON that rows of `changes` share.",
)

unready_pods = Table(
    "unready_pods",
    metadata,
    key("uid"),
    partition(),
    comment="A live pod that is terminating, or is neither ready nor finished.",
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
