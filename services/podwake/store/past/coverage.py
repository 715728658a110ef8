"""Which cluster and which times history covers. Most answers ask that several times."""

from functools import cached_property

from podwake.model.past import Extent, Gap, Recording
from podwake.model.roster import Roster
from podwake.store import health, tables
from podwake.store.past.reader import Parameters, Reader, columns, seconds

_BEGINS_AT = "greatest((SELECT min(at) FROM changes), (SELECT at FROM horizon))"
_EXTENT = f"""
    SELECT partition, log_id, offsets, {seconds("fresh_at")}, {seconds(_BEGINS_AT)}
    FROM partitions WHERE service = 'history'"""
_RECORDINGS = f"""
    SELECT {columns(tables.recordings, Recording._fields)} FROM recordings ORDER BY since"""


class CoverageReads(Reader):
    """What takes no argument is read once, since it cannot change within a snapshot."""

    def cluster(self) -> str:
        return self._installation[0]

    def cluster_name(self) -> str:
        return self._installation[1]

    def extent(self) -> Extent:
        return self._extent

    def recordings(self) -> list[Recording]:
        return list(self._recordings)

    def rosters(self) -> dict[str, Roster]:
        return health.rosters(self._connection)

    def gaps(self, since: float, until: float) -> list[Gap]:
        p = Parameters()
        query = f"""
            SELECT {seconds("since")}, {seconds("max(until)")}, reason, array_agg(DISTINCT kind)
            FROM gaps WHERE until > {p.time(since)} AND since <= {p.time(until)}
            GROUP BY since, reason ORDER BY since"""
        return [Gap(*row) for row in self._rows(query, p, prepare=True)]

    @cached_property
    def _installation(self) -> tuple[str, str]:
        rows = self._rows("SELECT cluster, coalesce(name, '') FROM installation", prepare=True)
        return rows[0] if rows else ("", "")

    @cached_property
    def _extent(self) -> Extent:
        rows = self._rows(_EXTENT, prepare=True)
        return Extent(
            max((row[4] or 0 for row in rows), default=0),
            min((row[3] or 0 for row in rows), default=0),
            {
                (log_id, topic, partition): offset["next"]
                for partition, log_id, offsets, *_ in rows
                for topic, offset in (offsets or {}).items()
            },
        )

    @cached_property
    def _recordings(self) -> list[Recording]:
        return [Recording(*row) for row in self._rows(_RECORDINGS, prepare=True)]
