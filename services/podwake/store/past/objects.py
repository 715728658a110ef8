"""Which objects history knows, without their states."""

from functools import cached_property

from podwake.kinds.base import Object
from podwake.model.past import Known, Where
from podwake.store import tables
from podwake.store.past.conditions import by_key, conditions, existed, key
from podwake.store.past.reader import Parameters, Reader, columns

_NEIGHBOURS = 50
_KNOWN = f"SELECT {columns(tables.objects, Known._fields)} FROM objects"
_EVERY_NAMESPACE = """
    WITH RECURSIVE found AS (
        SELECT min(namespace) AS namespace FROM changes
        UNION ALL
        SELECT (SELECT min(namespace) FROM changes WHERE namespace > found.namespace)
        FROM found WHERE namespace IS NOT NULL
    ) SELECT namespace FROM found WHERE namespace IS NOT NULL"""
"""Skips through an index, where a plain DISTINCT would read a row for every object."""


class ObjectReads(Reader):
    def namespaces(self, where: Where[Object]) -> list[str]:
        if where == Where(Object):
            return list(self._every_namespace)
        p = Parameters()
        query = f"SELECT DISTINCT namespace FROM objects WHERE {conditions('objects', where, p)}"
        return [namespace for (namespace,) in self._rows(query, p, prepare=by_key(where))]

    def known(self, where: Where[Object], limit: int | None = None) -> list[Known]:
        p = Parameters()
        query = f"""
            {_KNOWN} WHERE {conditions("objects", where, p)}
            ORDER BY name, created_at DESC, deleted_at DESC"""
        return [Known(*row) for row in self._rows(query, p, limit, by_key(where))]

    def neighbours(self, where: Where[Object], name: str) -> list[Known]:
        p = Parameters()
        found, name = f"{_KNOWN} WHERE {conditions('objects', where, p)}", p.add(name)
        query = f"""
            ({found} AND name >= {name} ORDER BY name LIMIT {_NEIGHBOURS}) UNION ALL
            ({found} AND name < {name} ORDER BY name DESC LIMIT {_NEIGHBOURS})"""
        return [Known(*row) for row in self._rows(query, p)]

    def existing(
        self, where: Where[Object], since: float, until: float, skip: int, limit: int | None
    ) -> tuple[list[str], int]:
        """Those that went are read apart, since sorting them needs no look at their versions."""
        p = Parameters()
        found = f"FROM objects WHERE {existed(where, since, until, p)}"
        start, end = p.time(since), p.time(until)
        versions = f"SELECT FROM changes WHERE object = {key('objects.uid')} AND at <= {end}"
        any_later = f"(SELECT max(at) FROM changes) > {end}"
        went = f"{found} AND deleted_at > {start} AND deleted_at <= {end}"
        stayed = f"""{found} AND (deleted_at IS NULL OR deleted_at > {end})
            AND (NOT {any_later} OR EXISTS ({versions}))"""
        counts = f"SELECT (SELECT count(*) {went}), (SELECT count(*) {stayed})"
        ((gone, others),) = self._rows(counts, p)
        by_name, rows = "namespace, name, uid", []
        if skip < gone:
            # Without OFFSET 0, Postgres reads a whole namespace by name to find the few that went.
            query = f"SELECT uid FROM (SELECT * {went} OFFSET 0) went ORDER BY {by_name}"
            rows = self._rows(f"{query} OFFSET {skip:d}", p, limit)
        if others and len(rows) != limit:
            changed = f"EXISTS ({versions} AND at > {start})"
            query = f"""
                SELECT uid {stayed} ORDER BY NOT {changed}, {by_name}
                OFFSET {max(0, skip - gone):d}"""
            rows += self._rows(query, p, limit and limit - len(rows))
        return [uid for (uid,) in rows], gone + others

    @cached_property
    def _every_namespace(self) -> list[str]:
        return [namespace for (namespace,) in self._rows(_EVERY_NAMESPACE, prepare=True)]
