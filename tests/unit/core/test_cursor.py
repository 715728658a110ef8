import pytest

from podwake.model.entries import Marker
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
