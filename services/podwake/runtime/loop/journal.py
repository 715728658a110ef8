"""What one partition has to store with its next commit."""

import asyncio
from collections.abc import Callable

from podwake.store import bulk
from podwake.store.bulk import Row, Table
from podwake.store.ownership import Batch


class Journal:
    """It adds the service and partition to each row. The last write of a primary key wins."""

    def __init__(self, service: str, partition: int, hurry: Callable[[], None]) -> None:
        self.writes = 0
        """How many rows have been written since the last `cut`."""
        self._owner_columns = {"service": service, "partition": partition}
        self._hurry = hurry
        self._batch = Batch()
        self._stored: asyncio.Future[None] | None = None
        self._keys: dict[Table, list[str]] = {}

    @property
    def awaited(self) -> bool:
        """Whether anything is waiting in `durable`."""
        return self._stored is not None

    @property
    def size(self) -> int:
        return self._batch.size

    def put(self, table: Table, row: Row) -> None:
        row = row | self._owner_columns
        self._count(row)
        key = self._key(table, row)
        self._batch.deletes[table].pop(key, None)
        self._batch.puts[table][key] = row

    def delete(self, table: Table, row: Row) -> None:
        row = row | self._owner_columns
        self._count(row)
        key = self._key(table, row)
        self._batch.puts[table].pop(key, None)
        self._batch.deletes[table][key] = row

    def append(self, table: Table, row: Row) -> None:
        row.update(self._owner_columns)
        self._count(row)
        self._batch.appends[table].append(row)

    async def durable(self) -> None:
        """Wait until all written so far is committed under this worker's token."""
        if self._stored is None:
            self._stored = asyncio.get_running_loop().create_future()
            self._hurry()
        await asyncio.shield(self._stored)

    def cut(self) -> tuple[Batch, asyncio.Future[None] | None]:
        """Start a new batch. Return the old one, and the future to resolve once it is committed."""
        taken = self._batch, self._stored
        self._batch, self._stored, self.writes = Batch(), None, 0
        return taken

    def _count(self, row: Row) -> None:
        """A row that cannot be encoded raises here, while it is known whose it is."""
        self._batch.size += bulk.size(row)
        self.writes += 1

    def _key(self, table: Table, row: Row) -> tuple[object, ...]:
        if table not in self._keys:
            self._keys[table] = [column.name for column in table.primary_key]
        return tuple([row[name] for name in self._keys[table]])
