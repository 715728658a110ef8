import asyncio
from types import SimpleNamespace

import pytest

from podwake.runtime.loop.committer import Committer
from podwake.runtime.loop.journal import Journal
from podwake.store import tables


@pytest.mark.parametrize("write", [Journal.put, Journal.delete, Journal.append])
@pytest.mark.parametrize(("rows", "size"), [(10_001, 1), (20, 500_000)])
def test_reading_stops_while_too_much_of_any_sort_waits_for_postgres(write, rows, size):
    async def run():
        journal = Journal("workflow", 0, lambda: None)
        context = SimpleNamespace(shards={0: SimpleNamespace(journal=journal)})
        for n in range(rows):
            write(journal, tables.tombstones, {"uid": str(n), "state": "x" * size})
        reading = asyncio.create_task(Committer(context, None, None).room())
        await asyncio.sleep(0)
        assert not reading.done()

    asyncio.run(run())
