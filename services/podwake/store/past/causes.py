"""The stored causes of pods' endings and restarts."""

import msgspec
from sqlalchemy.dialects import postgresql

from podwake.kinds.pod import POD
from podwake.model.causes import CauseCount, CauseFilter, StoredCause, Unexamined
from podwake.store import bulk
from podwake.store.past.conditions import indexed
from podwake.store.past.reader import Parameters, Reader, columns, seconds
from podwake.store.tables import causes
from podwake.store.tables.columns import TIME

_FIELDS = StoredCause.__struct_fields__
_CAUSE = columns(causes, _FIELDS)
_STORED = ", ".join(_FIELDS)
_SENT = ", ".join(f"to_timestamp({n})" if causes.c[n].type is TIME else n for n in _FIELDS)
_SENT_TYPES = ", ".join(
    f"{c.name} {'float' if c.type is TIME else c.type.compile(postgresql.dialect())}"  # type: ignore[no-untyped-call]
    for c in causes.c
)


class CauseReads(Reader):
    def causes(
        self, which: CauseFilter, limit: int | None, before: tuple[float, str] | None = None
    ) -> list[StoredCause]:
        p = Parameters()
        query = f"SELECT {_CAUSE} {_selected(which, p)}"
        if before:
            query += f" AND (at, id) < ({p.time(before[0])}, {p.add(before[1])})"
        rows = self._rows(f"{query} ORDER BY at DESC, id DESC", p, limit)
        return [StoredCause(**dict(zip(_FIELDS, row, strict=True))) for row in rows]

    def cause_counts(self, which: CauseFilter) -> list[CauseCount]:
        p = Parameters()
        query = f"""
            SELECT {_shown(which, p)}, count(*) FILTER (WHERE NOT restart),
                   coalesce(sum(times) FILTER (WHERE restart), 0)
            {_selected(which, p)} GROUP BY 1"""
        found = [CauseCount(*row) for row in self._rows(query, p)]
        return sorted(found, key=lambda one: (-one.pods - one.restarts, one.cause))

    def unexamined(self, which: CauseFilter, limit: int) -> Unexamined:
        p = Parameters()
        in_place = " AND ".join([f"kind = '{POD}'", *_same_place(which, p)])
        # A join would have Postgres read every pod of the namespace, although few are queued.
        query = f"""
            SELECT uid, {seconds("min(since)")}, count(*) OVER () FROM (
                SELECT uid, since, at FROM cause_queue
                WHERE NOT examined AND (SELECT {in_place} FROM objects WHERE uid = cause_queue.uid)
                UNION ALL
                SELECT uid, created_at, coalesce(deleted_at, now()) FROM objects
                WHERE EXISTS (SELECT FROM cause_backfill)
                  AND {in_place} AND uid > (SELECT after_uid FROM cause_backfill)
            ) waiting
            WHERE at >= {p.time(which.since)} AND since <= {p.time(which.until)}
              AND NOT EXISTS (SELECT FROM causes WHERE id = waiting.uid)  -- it has not ended
            GROUP BY uid ORDER BY max(at) DESC, uid"""
        rows = self._rows(query, p, limit)
        return Unexamined(rows[0][2] if rows else 0, {uid: since for uid, since, _ in rows})


def _selected(which: CauseFilter, p: Parameters) -> str:
    """The FROM and WHERE clauses."""
    source, until = "causes", p.time(which.until)
    if which.unstored:
        ids = p.add([row.id for row in which.unstored])
        sent = p.add(bulk.document(msgspec.to_builtins(which.unstored)))
        source = f"""(
            SELECT {_STORED} FROM causes WHERE id <> ALL({ids}) UNION ALL
            SELECT {_SENT} FROM jsonb_to_recordset({sent}::jsonb) AS sent({_SENT_TYPES})
        ) causes"""
    found = [f"at >= {p.time(which.since)} AND (at <= {until} OR since <= {until})"]
    if which.owner:
        owner = f"({', '.join(map(p.add, which.owner))})"
        found.append(f"{owner} IN ((workload_kind, workload_name), (owner_kind, owner_name))")
    if which.selector:
        found.append(indexed("labels", which.selector, p))
    if which.cause:
        cause = p.add(which.cause)
        linked = "false" if which.first_link_only else f"chain ? {cause}"
        found.append(f"({_shown(which, p)} = {cause} OR {linked})")
    return f"FROM {source} WHERE {' AND '.join([*found, *_same_place(which, p)])}"


def _shown(which: CauseFilter, p: Parameters) -> str:
    if not which.masked:
        return "cause"
    masked = ", ".join(f"({p.add(cause)}, {p.add(sure)})" for cause, sure in which.masked)
    return f"CASE WHEN (cause, confidence) IN ({masked}) THEN 'unknown' ELSE cause END"


def _same_place(which: CauseFilter, p: Parameters) -> list[str]:
    wanted = {"name": which.name, "node": which.node}
    found = [f"{column} = {p.add(value)}" for column, value in wanted.items() if value]
    if which.namespaces is not None:
        found.append(f"namespace = {p.among(which.namespaces)}")
    return found
