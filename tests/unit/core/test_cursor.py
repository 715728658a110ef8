import pytest

from podwake.model.entries import KindProgress, Marker, Progress, TopicProgress
from podwake.model.view import View
from podwake.runtime.loop.cursor import Cursor
from podwake.store.ownership import StoredPartition

PODS = ("pods", 0)


def read(log, offsets=None):
    cursor = Cursor(StoredPartition(0, "token", offsets and "log", offsets or {}), "log", View())
    cursor.open({PODS: 0}, {PODS: 0}, lambda change: None, lambda *noted: None)
    fold = cursor.folds[PODS]
    for offset in range(fold.position, len(log)):
        fold.apply(log[offset], offset)
    return cursor


@pytest.mark.parametrize(("reason", "since"), [("EXPIRED", 15), ("REPAIR", 10), ("FIRST", 0)])
def test_a_successor_knows_of_a_gap_from_before_the_snapshot_that_it_starts_at(reason, since):
    log = [
        Marker(1, at, edge, "Pod", why, 5, gap)
        for at, why, gap in [(10, "FIRST", 0), (20, reason, since), (30, "CHECKPOINT", 0)]
        for edge in ("BEGIN", "END")
    ]
    offsets = read(log).offsets()
    assert offsets["pods"]["restore"] == 4
    assert read(log, offsets).blind_until == {"pods": 20}


def test_a_topic_that_an_upgrade_adds_loses_nothing_and_is_not_waited_for():
    jobs, stored = ("jobs", 0), {"pods": {"next": 2, "restore": 0}}
    cursor = Cursor(StoredPartition(0, "token", "log", stored, 5), "log", View())
    cursor.select(["Pod", "Job"], {"pods": "a", "jobs": "b"})
    starts = {PODS: 0, jobs: 0}
    cursor.open(starts, starts, lambda change: None, lambda *noted: None)
    cursor.aim({PODS: 2, jobs: 0}, {})
    for offset, edge in enumerate(("BEGIN", "END")):
        cursor.folds[PODS].apply(Marker(1, 1, edge, "Pod", "FIRST", 5), offset)
    kinds, topics = {"Pod": KindProgress(proven_at=8)}, {"pods": TopicProgress([2], [0])}
    cursor.advance([Progress(1, 9, "log", "cluster", "old ingest", kinds, topics)])
    assert (cursor.caught_up, cursor.continuous, cursor.fresh_at) == (True, True, 8)
    assert not cursor.lost_since and cursor.offsets()["jobs"]["restore"] == 0
