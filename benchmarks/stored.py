"""Puts generated changes through history's controller and its commit, with no Kafka."""

import time
from collections import defaultdict
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from podwake.history.service import History
from podwake.kinds.base import Object
from podwake.model.view import View
from podwake.runtime.loop.journal import Journal
from podwake.store.database import Database
from podwake.store.ownership import Ownership


def store(database: Database, changes: Iterable[tuple[Object, float, bool]]) -> None:
    """Each change is a state, its time, and whether it is a deletion."""
    journal, view = Journal("history", 0, lambda: None), View()
    shard: Any = SimpleNamespace(
        partition=0,
        journal=journal,
        settings=None,
        context=SimpleNamespace(log_id="log", clock=time.time),
        cursor=SimpleNamespace(handled=defaultdict(int), lost_since={}),
    )
    history, ownership = History(shard), Ownership(database, "history", "benchmark")
    (taken,) = ownership.take([0], 1)
    head = {"service": "history", "partition": 0, "token": taken.token, "commits": 0}

    def commit() -> None:
        batch, _ = journal.cut()
        head["commits"] += 1
        batch.head = head | {"log_id": "log", "offsets": {}, "fresh_at": time.time()}
        ownership.commit([batch])

    for offset, (state, at, deleted) in enumerate(changes):
        history.changed(view.apply(state, deleted, at, offset), shard)
        if journal.writes > 5000:
            commit()
    commit()
