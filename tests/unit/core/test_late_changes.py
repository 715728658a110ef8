"""Changes that were seen late, and records that are older than a seeded view."""

import pytest

from podwake.history import late_changes
from podwake.kinds.pod import Pod
from podwake.model.entries import Entry, Fence, Marker
from podwake.model.view import Change, Fold, Seen, View


def pod(uid="a", **fields):
    return Pod(name=uid, uid=uid, **{"created_at": 10, **fields})


def snapshot(at, reason, revision, *pods):
    begin, end = (Marker(1, at, edge, "Pod", reason, revision) for edge in ("BEGIN", "END"))
    return [begin, *(Entry(1, at, "LISTED", one) for one in pods), end]


def changes(log, view=None, **seeded):
    found = []
    fold = Fold("pods", view or View(), found.append)
    fold.seeded = seeded
    for offset, record in enumerate([Fence(1, 0), *log]):
        fold.apply(record, offset)
    return found


@pytest.mark.parametrize(
    ("old", "new", "deleted", "own", "earliest"),
    [
        (None, pod(created_at=150), False, 150, 150),
        (pod(), pod(labels={"a": "b"}), False, None, 100),
        (pod(), pod(deletion_at=180, deletion_grace=30), False, 150, 100),
        (pod(deletion_at=150), pod(deletion_at=150), True, None, 150),
        (pod(), pod(ready=True, ready_at=120), False, 120, 100),
        (pod(), pod(ready=True, ready_at=9999), False, None, 100),
        (pod(), pod(ready=True, ready_at=5), False, None, 100),
    ],
)
def test_an_objects_own_time_counts_only_within_the_delay(old, new, deleted, own, earliest):
    change = Change(old, new, deleted, at=200, since=100)
    assert (late_changes.own_time(change), late_changes.earliest(change)) == (own, earliest)


@pytest.mark.parametrize(
    "end",
    [[Marker(1, 9, "DELAY", "Pod", "DELAYED", 1)], [Fence(2, 9)], snapshot(9, "CHECKPOINT", 1)],
)
def test_a_delay_lasts_until_the_next_marker_or_epoch(end):
    late = [Marker(1, 8, "DELAY", "Pod", "DELAYED", 1, since=3), Entry(1, 8, "CHANGED", pod())]
    log = [*snapshot(1, "FIRST", 1), *late, *end, Entry(end[0].epoch, 9, "DELETED", pod())]
    assert [change.since for change in changes(log)] == [3, 0]


@pytest.mark.parametrize(
    "then",
    [
        [Entry(1, 30, "DELETED", pod(revision=6))],
        snapshot(30, "CHECKPOINT", 6),
        snapshot(30, "RESTORED", 2),
    ],
)
def test_a_seeded_view_skips_older_records_and_takes_newer_ones(then):
    view = View()
    view.apply(pod(revision=5))
    older = [*snapshot(10, "FIRST", 1), Entry(1, 11, "CHANGED", pod("b", revision=2))]
    found = changes([*older, *snapshot(20, "CHECKPOINT", 3), *then], view, Pod=Seen(5, 10))
    assert [(change.new.uid, change.deleted, change.at) for change in found] == [("a", True, 30)]
