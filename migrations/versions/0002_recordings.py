"""Packs history. Adds the audit log, causes, heartbeats, and which kinds were recorded when."""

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

# This shares only a state's `meta`, since regular expressions would make the upgrade far slower.
_PACK_STATE = """
CREATE FUNCTION pack_state(state jsonb, log_id text, part smallint)
RETURNS TABLE (meta bigint, members text, labels jsonb, own text) LANGUAGE sql STABLE AS $$
  SELECT ('x' || encode(substr(sha256(convert_to(log_id || '/' || part || shared, 'UTF8')), 1, 8),
                        'hex'))::bit(64)::bigint,
         nullif(right(left((shared::jsonb - 'labels')::text, -1), -1), ''),
         state -> 'labels',
         nullif(right(left((rest - '{name,uid,revision}'::text[])::text, -1), -1), '')
  FROM (
    SELECT state - '{namespace,labels,finalizers,owner_api,owner_kind,owner_name,owner_uid,
                     selector,template_labels,subject_kind,subject_name,subject_uid}'::text[]
           AS rest OFFSET 0
  ) a, LATERAL (SELECT (state - ARRAY(SELECT jsonb_object_keys(rest)))::text AS shared OFFSET 0) b
$$"""

_COPY_VERSIONS = """
INSERT INTO parts (id, used_at, partition, log_id, members, labels)
SELECT meta, now(), partition, log_id, members, labels
FROM (SELECT DISTINCT ON (meta) meta, partition, log_id, members, labels
      FROM versions, pack_state(state, log_id, partition)) distinct_parts;

INSERT INTO changes (object, at, revision, deleted, since, kind, namespace, "offset", meta, own)
SELECT hashtextextended(uid, 0), at, revision, deleted, since, kind, namespace, "offset", meta, own
FROM versions, pack_state(state, log_id, partition)"""

_UNREADY = """(state ? 'deletion_at' OR NOT (
    state @> '{"ready": true}' OR coalesce(state ->> 'phase', '') IN ('Succeeded', 'Failed')))"""

_FIND_UNREADY_PODS = f"""
INSERT INTO unready_pods SELECT uid, partition FROM objects, LATERAL (
  SELECT state FROM versions WHERE uid = objects.uid ORDER BY at DESC, revision DESC LIMIT 1
) latest WHERE kind = 'Pod' AND deleted_at IS NULL AND {_UNREADY}"""

_VERSIONS = """
CREATE VIEW versions AS
SELECT o.uid, c.at, c.revision, c.deleted, c.since, c.kind, c.namespace, m.log_id, m.partition,
       c."offset", ('{' || concat_ws(',',
         '"name": ' || to_json(o.name), '"uid": ' || to_json(o.uid),
         '"revision": ' || nullif(c.revision, 0), '"labels": ' || m.labels::text, m.members, c.own,
         (SELECT members FROM parts WHERE id = c.spec),
         (SELECT format(members, VARIADIC string_to_array(c.numbers, ','))
          FROM parts WHERE id = c.form),
         (SELECT '"nodes": ['
                 || string_agg((SELECT members FROM parts WHERE id = run), ',' ORDER BY n) || ']'
          FROM unnest(c.nodes) WITH ORDINALITY runs (run, n) WHERE c.nodes IS NOT NULL)
       ) || '}')::jsonb AS state, c.reprojected, c.delayed_since, c.happened_at
FROM changes c JOIN objects o ON hashtextextended(o.uid, 0) = c.object
LEFT JOIN parts m ON m.id = c.meta;

COMMENT ON VIEW versions IS
  'One state of one object. With `since`, it arose some time between then and `at`.'"""

# A history of the previous release goes on writing to `versions` until it is replaced.
_WRITE_VERSION = f"""
CREATE FUNCTION write_version() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE packed record; state jsonb;
BEGIN
  IF TG_OP = 'DELETE' THEN
    DELETE FROM changes WHERE (object, at, revision, deleted)
      = (hashtextextended(OLD.uid, 0), OLD.at, OLD.revision, OLD.deleted);
    RETURN OLD;
  END IF;
  state := NEW.state;
  SELECT * INTO packed FROM pack_state(state, NEW.log_id, NEW.partition);
  INSERT INTO parts
  VALUES (packed.meta, now(), NEW.partition, NEW.log_id, packed.members, packed.labels)
  ON CONFLICT (id) DO UPDATE SET used_at = now() WHERE parts.used_at < now() - interval '1 hour';
  INSERT INTO changes (object, at, revision, deleted, since, kind, namespace, "offset", meta, own)
  VALUES (hashtextextended(NEW.uid, 0), NEW.at, NEW.revision, NEW.deleted, NEW.since, NEW.kind,
          NEW.namespace, NEW."offset", packed.meta, packed.own)
  ON CONFLICT DO NOTHING;
  IF NEW.kind = 'Pod' AND NOT NEW.deleted AND {_UNREADY} THEN
    INSERT INTO unready_pods VALUES (NEW.uid, NEW.partition) ON CONFLICT DO NOTHING;
  ELSE
    DELETE FROM unready_pods WHERE uid = NEW.uid;
  END IF;
  RETURN NEW;
END $$;

CREATE TRIGGER write_version INSTEAD OF INSERT OR DELETE ON versions
FOR EACH ROW EXECUTE FUNCTION write_version()"""

_COPY_GRANTS = """
DO $$ DECLARE granted record; BEGIN
  FOR granted IN SELECT privilege_type, grantee FROM pg_class, aclexplode(relacl)
                 WHERE oid = 'unpacked_versions'::regclass LOOP
    EXECUTE 'GRANT ' || granted.privilege_type || ' ON versions, changes, parts, unready_pods TO '
      || CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END;
  END LOOP;
END $$"""


def upgrade() -> None:
    # This rewrites all of history, so it comes before whatever takes locks that keep readers out.
    _pack_versions()
    _create_audit_tables()
    _create_cause_tables()
    op.add_column("installation", sa.Column("name", sa.Text(collation="C")))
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


def optional(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _pack_versions() -> None:
    # In the order in which a running history's commit locks them, or the two could deadlock.
    op.execute("LOCK objects, versions IN SHARE MODE")
    _create_packed_tables()
    op.execute(_PACK_STATE)
    op.execute("SET LOCAL work_mem = '64MB'; SET LOCAL maintenance_work_mem = '256MB'")
    op.execute(_COPY_VERSIONS)
    _index_packed_tables()
    op.execute(_FIND_UNREADY_PODS)
    op.execute("ANALYZE changes, parts, objects, unready_pods")
    op.execute("ALTER TABLE versions RENAME TO unpacked_versions")
    for statement in _VERSIONS, _WRITE_VERSION, _COPY_GRANTS, "DROP TABLE unpacked_versions":
        op.execute(statement)


def _create_packed_tables() -> None:
    text, time, number = sa.Text(collation="C"), sa.DateTime(timezone=True), sa.BigInteger()
    op.create_table(
        "changes",
        *required(number, "object"),
        *required(time, "at"),
        *required(number, "revision", "offset", "meta"),
        *optional(number, "spec", "form"),
        *optional(time, "since", "delayed_since", "happened_at"),
        *required(sa.Boolean(), "deleted"),
        *optional(sa.Boolean(), "reprojected", "repelling"),
        *required(text, "kind", "namespace"),
        *optional(text, "numbers", "own"),
        *optional(sa.ARRAY(number), "nodes"),
        comment="One state of one object, packed. The view `versions` unpacks it.",
    )
    op.create_table(
        "parts",
        sa.Column("id", number, primary_key=True, autoincrement=False),
        *required(time, "used_at"),
        *required(sa.SmallInteger(), "partition"),
        *required(text, "log_id"),
        *optional(text, "members"),
        *optional(JSONB(), "labels"),
        comment="A piece of JSON that rows of `changes` share.",
    )
    op.create_table(
        "unready_pods",
        sa.Column("uid", text, primary_key=True),
        *required(sa.SmallInteger(), "partition"),
        comment="A live pod that is terminating, or is neither ready nor finished.",
    )


def _index_packed_tables() -> None:
    op.create_primary_key("changes_pkey", "changes", ["object", "at", "revision", "deleted"])
    for columns in ["at"], ["namespace", "at"], ["meta"]:
        op.create_index(f"changes_by_{'_'.join(columns)}", "changes", columns)
    rare = "kind <> 'Pod' AND kind <> 'Event' AND kind <> 'ReplicaSet'"
    op.create_index("changes_of_rare_kinds", "changes", ["kind", "at"], postgresql_where=rare)
    op.create_index("changes_repelling", "changes", ["object"], postgresql_where="repelling")
    op.create_index(
        "parts_by_labels",
        "parts",
        ["labels"],
        postgresql_using="gin",
        postgresql_ops={"labels": "jsonb_path_ops"},
        postgresql_where="labels IS NOT NULL",
    )
    op.create_index("objects_by_key", "objects", [sa.text("hashtextextended(uid, 0)")], unique=True)
    unscheduled = "kind = 'Pod' AND node = ''"
    op.create_index("objects_unscheduled", "objects", ["deleted_at"], postgresql_where=unscheduled)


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
    by_owner = ("workload_name",), ("owner_name",)
    for columns in ("at", "id"), ("namespace", "at"), ("node", "at"), *by_owner:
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
