"""The states of objects: at one time, over time, and as changes."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import msgspec

from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.kinds.registry import TYPES
from podwake.model.past import FOREVER, T, Track, Transition, Version, Where
from podwake.model.selectors import Selector
from podwake.store import tables
from podwake.store.past.conditions import (
    LABELS,
    by_key,
    conditions,
    contains_any,
    existed,
    matching,
    required,
)
from podwake.store.past.reader import Parameters, Reader, columns

_DECODE = {kind: msgspec.json.Decoder(cls).decode for kind, cls in TYPES.items()}
_FIELDS = ("kind", *Version.__struct_fields__)
_V, _OLD = (columns(tables.versions, _FIELDS, alias) for alias in ("v", "old"))
_NEWEST_FIRST = "ORDER BY at DESC, revision DESC, deleted DESC"
_OWN = "SELECT * FROM versions WHERE uid = o.uid"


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
            ever = contains_any(LABELS, [one for some in options for one in some], p)
            found += f" AND uid IN (SELECT uid FROM versions WHERE {ever})"
        if all(selectors):
            wanted += f" AND ({' OR '.join(matching(LABELS, one, p) for one in set(selectors))})"
        query = f"""
            SELECT kind, state::text
            FROM (SELECT uid, namespace, name FROM objects WHERE {found}) o,
                 LATERAL ({_OWN} AND at <= {p.time(at)} {_NEWEST_FIRST} LIMIT 1) v
            WHERE {wanted} ORDER BY o.namespace, o.name"""
        rows = self._rows(query, p, limit, by_key(where) and not all(selectors))
        return [_state(*row) for row in rows]

    def unready_pods(self, where: Where[Pod]) -> list[Pod]:
        p = Parameters()
        # A field that has its default value is not stored.
        well = "(state ->> 'ready')::boolean OR state ->> 'phase' IN ('Succeeded', 'Failed')"
        query = f"""
            SELECT kind, state::text
            FROM (SELECT uid FROM objects WHERE {existed(where, FOREVER, FOREVER, p)}) o,
                 LATERAL ({_OWN} {_NEWEST_FIRST} LIMIT 1) v
            WHERE state ->> 'deletion_at' IS NOT NULL OR ({well}) IS NOT TRUE"""
        return [_state(*row) for row in self._rows(query, p)]

    def tracks(self, where: Where[T], since: float = 0, until: float = FOREVER) -> list[Track[T]]:
        p = Parameters()
        start = p.time(since)
        query = f"""
            SELECT {_V}
            FROM (SELECT uid FROM objects WHERE {existed(where, since, until, p)}) o,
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
            SELECT {_OLD}, {_V}
            FROM (SELECT * FROM versions
                  WHERE {conditions("versions", where, p)} AND reprojected IS NOT TRUE
                    AND at > {p.time(since)} AND at <= {p.time(until)}
                  {_NEWEST_FIRST}, uid DESC LIMIT {"ALL" if limit is None else int(limit)}) v
            LEFT JOIN LATERAL (
                SELECT * FROM versions
                WHERE uid = v.uid AND (at, revision, deleted) < (v.at, v.revision, v.deleted)
                {_NEWEST_FIRST} LIMIT 1
            ) old ON true
            ORDER BY v.at, v.revision, v.deleted, v.uid"""
        half, one_object = len(_FIELDS), len(where.uids or ()) == 1 and by_key(where)
        return [
            Transition(_version(row[:half]) if row[0] else None, _version(row[half:]))
            for row in self._rows(query, p, prepare=one_object)
        ]


def _state(kind: str, encoded: str) -> Any:
    return _DECODE[kind](encoded)


def _version(row: Sequence[Any]) -> Version[Any]:
    return Version(_state(row[0], row[1]), *row[2:])
