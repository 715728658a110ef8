"""The states of objects: at one time, over time, and as changes."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import msgspec

from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workflow import Workflow
from podwake.model.past import FOREVER, T, Track, Transition, Version, Where
from podwake.model.selectors import Selector
from podwake.store import tables
from podwake.store.past.conditions import (
    by_key,
    conditions,
    contains_any,
    ever_labelled,
    existed,
    key,
    matching,
    required,
)
from podwake.store.past.reader import Parameters, Reader, columns

_DECODE = {kind: msgspec.json.Decoder(cls).decode for kind, cls in TYPES.items()}
_FIELDS = ("kind", *Version.__struct_fields__)
_NEWEST_FIRST = "ORDER BY at DESC, revision DESC, deleted DESC"
_OWN = f"SELECT * FROM changes WHERE object = {key('o.uid')}"


class VersionReads(Reader):
    def states(
        self,
        where: Where[T],
        at: float = FOREVER,
        limit: int | None = None,
        selectors: Collection[Selector] = ((),),
    ) -> list[T]:
        if not selectors:
            return []
        p = Parameters()
        found, wanted = existed(where, at, at, p), "NOT deleted"
        if all(options := [required(selector) for selector in selectors]):
            ever = contains_any("labels", [one for some in options for one in some], p)
            found += f" AND {key('uid')} IN ({ever_labelled(ever)})"
        if all(selectors):
            matches = " OR ".join(matching("labels", one, p) for one in set(selectors))
            wanted += f" AND (SELECT {matches} FROM parts WHERE id = v.meta)"
        query = f"""
            SELECT kind, {_text("v", where.kind)}
            FROM (SELECT uid, namespace, name FROM objects WHERE {found}) o,
                 LATERAL ({_OWN} AND at <= {p.time(at)} {_NEWEST_FIRST} LIMIT 1) v
            WHERE {wanted} ORDER BY o.namespace, o.name"""
        rows = self._rows(query, p, limit, by_key(where) and not all(selectors))
        return [_state(*row) for row in rows]

    def undeleted(self, where: Where[T], condition: str = "true") -> list[T]:
        """The latest state of each object that `objects` has as live, even if that is a deletion.

        The two disagree while history reads records again, until it comes to the deletion.
        """
        p = Parameters()
        query = f"""
            SELECT kind, {_text("v", where.kind)}
            FROM (SELECT uid, name FROM objects WHERE {existed(where, FOREVER, FOREVER, p)}
                  AND {condition}) o,
                 LATERAL ({_OWN} {_NEWEST_FIRST} LIMIT 1) v"""
        return [_state(*row) for row in self._rows(query, p)]

    def unready_pods(self, where: Where[Pod]) -> list[Pod]:
        listed = self.undeleted(where, "uid IN (SELECT uid FROM unready_pods)")
        # A row can outlast its reason, as when its namespace moves to another partition.
        return [pod for pod in listed if pod.unready]

    def tracks(self, where: Where[T], since: float = 0, until: float = FOREVER) -> list[Track[T]]:
        p = Parameters()
        start = p.time(since)
        query = f"""
            SELECT {_columns("v", where.kind)}
            FROM (SELECT uid, name FROM objects WHERE {existed(where, since, until, p)}) o,
                 LATERAL (({_OWN} AND at <= {start} {_NEWEST_FIRST} LIMIT 1)
                          UNION ALL {_OWN} AND at > {start} AND at <= {p.time(until)}) v"""
        ordered = sorted(
            map(_version, self._rows(query, p, prepare=by_key(where))),
            key=lambda v: (v.state.uid, v.at, v.state.revision, v.deleted),
        )
        return [Track(list(own)) for _, own in groupby(ordered, lambda v: v.state.uid)]

    def transitions(
        self, where: Where[Object], since: float, until: float, limit: int | None
    ) -> list[Transition]:
        p = Parameters()
        # The UID gives pages the total order that they need.
        query = f"""
            SELECT {_columns("old", where.kind)}, {_columns("v", where.kind)}
            FROM (SELECT * FROM changes
                  WHERE {conditions("changes", where, p)} AND reprojected IS NOT TRUE
                    AND at > {p.time(since)} AND at <= {p.time(until)}
                  {_NEWEST_FIRST}, (SELECT uid FROM objects WHERE {key("uid")} = object) DESC
                  LIMIT {"ALL" if limit is None else int(limit)}) v
            JOIN objects o ON {key("o.uid")} = v.object
            LEFT JOIN LATERAL (
                SELECT * FROM changes
                WHERE object = v.object AND (at, revision, deleted) < (v.at, v.revision, v.deleted)
                {_NEWEST_FIRST} LIMIT 1
            ) old ON true
            ORDER BY v.at, v.revision, v.deleted, o.uid"""
        half, one_object = len(_FIELDS), len(where.uids or ()) == 1 and by_key(where)
        return [
            Transition(_version(row[:half]) if row[0] else None, _version(row[half:]))
            for row in self._rows(query, p, prepare=one_object)
        ]


@cache
def _text(row: str, classes: type[Object] | tuple[type[Object], ...]) -> str:
    """The JSON of the state in that row of `changes`, whose object is `o`. See `store.packing`."""
    nodes = f"""(
        SELECT '"nodes":[' || string_agg((SELECT members FROM parts WHERE id = run), ',' ORDER BY n)
               || ']'
        FROM unnest({row}.nodes) WITH ORDINALITY runs (run, n) WHERE {row}.nodes IS NOT NULL)"""
    return f"""'{{' || concat_ws(',',
        '"name":' || to_json(o.name), '"uid":' || to_json(o.uid), '"revision":' || {row}.revision,
        (SELECT nullif(concat_ws(',', '"labels":' || labels::text, members), '')
         FROM parts WHERE id = {row}.meta),
        (SELECT members FROM parts WHERE id = {row}.spec),
        (SELECT format(members, VARIADIC string_to_array({row}.numbers, ','))
         FROM parts WHERE id = {row}.form),
        {row}.own, {nodes if issubclass(Workflow, classes) else "NULL"}) || '}}'"""


@cache
def _columns(row: str, classes: type[Object] | tuple[type[Object], ...]) -> str:
    """What `_version` takes."""
    unpacked = {
        "state": _text(row, classes),
        "log_id": f"(SELECT log_id FROM parts WHERE id = {row}.meta)",
    }
    return ", ".join(unpacked.get(f) or columns(tables.changes, [f], row) for f in _FIELDS)


def _state(kind: str, encoded: str) -> Any:
    return _DECODE[kind](encoded)


def _version(row: Sequence[Any]) -> Version[Any]:
    return Version(_state(row[0], row[1]), *row[2:])
