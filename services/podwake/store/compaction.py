"""Shrinks a table's files while it is being read and written.

VACUUM gives back only the empty pages at the end of a file, which is where the newest rows are, and
VACUUM FULL locks everyone out. So those rows are first moved into the free space before them.
"""

from typing import NamedTuple

from sqlalchemy import Connection, text

TABLES = ("changes", "parts", "objects", "owners", "decisions", "causes", "audit_calls")
"""A plain UPDATE or DELETE could miss a row as it moves. Workers only insert or upsert these."""

SMALL = 1024
"""A table of fewer pages is not worth compacting."""
_PAGES_AT_ONCE = 100

_SIZE = text("""
    SELECT greatest(reltuples, 0), pg_relation_size(oid) / page, pg_indexes_size(oid) / page,
           ceil(greatest(reltuples, 0) * (40 + coalesce(width, 0)) / page)::bigint
    FROM pg_class, CAST(current_setting('block_size') AS int) page, LATERAL (
        SELECT sum(avg_width * (1 - null_frac)) AS width FROM pg_stats
        WHERE schemaname = (SELECT nspname FROM pg_namespace WHERE oid = relnamespace)
        AND tablename = relname
    ) statistics
    WHERE oid = CAST(:table AS regclass) AND pg_has_role(relowner, 'USAGE')
""")
_HALF_BUILT = text("""
    SELECT indexrelid::regclass::text FROM pg_index
    WHERE indrelid = CAST(:table AS regclass) AND NOT indisvalid
    AND indexrelid::regclass::text ~ '_cc(new|old)[0-9]*$'
""")


class Size(NamedTuple):
    rows: float
    pages: int
    index_pages: int
    needed_pages: int
    """Like `rows`, an estimate from the latest ANALYZE."""

    @property
    def mostly_empty(self) -> bool:
        return self.pages > max(SMALL, 1.5 * self.needed_pages)

    @property
    def indexes_bloated(self) -> bool:
        """Far larger than any of these tables needs, as after autovacuum has shrunk it."""
        return self.index_pages > max(SMALL, 5 * self.pages)


def size(connection: Connection, table: str) -> Size | None:
    """None if this user does not own the table, and so may not vacuum it."""
    row = connection.execute(_SIZE, {"table": table}).first()
    return Size(*row) if row else None


def compact(connection: Connection, table: str) -> None:
    """The connection must be in autocommit mode."""
    for index in connection.scalars(_HALF_BUILT, {"table": table}).all():  # by a stopped REINDEX
        connection.execute(text(f"DROP INDEX CONCURRENTLY {index}"))
    before = size(connection, table)
    connection.execute(text(f"VACUUM (ANALYZE) {table}"))
    if (found := size(connection, table)) and found.mostly_empty:
        for end in range(found.pages, found.needed_pages, -_PAGES_AT_ONCE):
            if not _move(connection, table, max(found.needed_pages, end - _PAGES_AT_ONCE), end):
                break
        connection.execute(text(f"VACUUM {table}"))
    after = size(connection, table)
    if before and after and (after.pages < 0.8 * before.pages or after.indexes_bloated):
        connection.execute(text(f"REINDEX TABLE CONCURRENTLY {table}"))


def _move(connection: Connection, table: str, start: int, end: int) -> bool:
    """Rewrite the rows of those pages. Return whether there was room for them in earlier ones."""
    first, last = f"'({start},0)'::tid", f"'({end},0)'::tid"
    # Skipping the rows that a worker has locked rules out a deadlock with it.
    moving = f"""
        WITH taken AS (
            DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM {table} WHERE ctid >= {first} AND ctid < {last}
                FOR UPDATE SKIP LOCKED
            )) RETURNING *
        ), put AS (INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE taken RETURNING ctid AS place)
        SELECT NOT EXISTS (SELECT FROM put WHERE place >= {last})
    """
    return bool(connection.scalar(text(moving)))
