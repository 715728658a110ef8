import random

import pytest

from podwake.kinds.pod import Pod
from podwake.model.entries import Claims, Entry, Fence, Marker, Progress, Unreadable
from podwake.model.view import Fold, View


def pod(uid, revision=1):
    return Pod(name="db-0", uid=uid, revision=revision)


def snapshot(*pods, reason="FIRST", epoch=1, since=0):
    begin, end = (Marker(epoch, 9, edge, "Pod", reason, 5, since) for edge in ("BEGIN", "END"))
    return [begin, *(Entry(epoch, 9, "LISTED", p) for p in pods), end]


def changed(uid, revision=2, epoch=1):
    return Entry(epoch, 9, "CHANGED", pod(uid, revision))


def fold(*records, start=0):
    view, changes = View(), []
    folded = Fold("pods", view, changes.append)
    for offset, record in list(enumerate(records))[start:]:
        folded.apply(record, offset)
    return folded, view.pods, changes


def test_changes_before_the_first_whole_snapshot_are_passed_over():
    folded, pods, _ = fold(changed("a"), *snapshot(pod("b"))[1:], changed("c"))
    assert (folded.loaded, folded.restore_from, pods) == (False, -1, {})


def test_a_list_swaps_at_its_end_and_reports_only_differences_deletions_first():
    second = snapshot(pod("new"), pod("same"), reason="EXPIRED", since=4)
    first = snapshot(pod("old"), pod("same"))
    assert set(fold(*first, *second[:-1])[1]) == {"old", "same"}
    folded, pods, changes = fold(*first, *second)
    assert set(pods) == {"new", "same"}
    assert [(c.new.uid, c.deleted, c.since) for c in changes[2:]] == [
        ("old", True, 4),
        ("new", False, 4),
    ]
    assert folded.restore_from == len(first)


def test_a_fence_voids_an_unfinished_snapshot_and_the_deposed_writer():
    *cut, end = snapshot(reason="EXPIRED")
    late = [end, changed("ghost"), *snapshot()]
    folded, pods, _ = fold(*snapshot(pod("a")), *cut, Fence(2, 9), *late, changed("b", epoch=2))
    assert folded.loaded and set(pods) == {"a", "b"}


def test_a_reader_that_began_among_a_deposed_writers_records_finds_out():
    folded, _, _ = fold(*snapshot(pod("ghost")), changed("b", epoch=2))
    assert not folded.loaded


def test_an_unreadable_record_unloads_the_view_until_a_checkpoint():
    damaged = [*snapshot(pod("a")), Unreadable("no"), changed("b")]
    assert not fold(*damaged)[0].loaded
    folded, pods, _ = fold(*damaged, *snapshot(pod("c"), reason="CHECKPOINT"))
    assert folded.loaded and set(pods) == {"c"}


def test_a_reader_in_step_skips_a_checkpoint():
    folded, _, _ = fold(*snapshot(pod("a")), snapshot(reason="CHECKPOINT")[0])
    assert folded.skips("Pod") and not fold(*snapshot())[0].skips("Pod")


@pytest.mark.parametrize("seed", range(30))
def test_restoring_from_the_last_snapshot_gives_the_same_view(seed):
    rng, truth, epoch = random.Random(seed), {}, 1
    log = snapshot()
    for revision in range(100):
        roll, uid = rng.random(), str(rng.randrange(8))
        if roll < 0.1:
            log += snapshot(*truth.values(), reason="CHECKPOINT", epoch=epoch)
        elif roll < 0.15:
            truth.pop(uid, None)
            log += snapshot(*truth.values(), reason="EXPIRED", epoch=epoch)
        elif roll < 0.2:
            log += snapshot(pod("half"), reason=rng.choice(["FIRST", "CHECKPOINT"]), epoch=epoch)[
                :-1
            ]
            log += [Fence(epoch + 1, 9), changed("ghost", epoch=epoch)]
            epoch += 1
        elif roll < 0.4 and uid in truth:
            log.append(Entry(epoch, 9, "DELETED", truth.pop(uid)))
        else:
            truth[uid] = pod(uid, revision)
            log.append(changed(uid, revision, epoch))
    whole, pods, _ = fold(*log)
    restored, again, _ = fold(*log, start=whole.restore_from)
    assert pods == again == truth
    assert restored.restore_from == whole.restore_from


def test_progress_of_a_deposed_writer_or_of_deleted_topics_is_not_believed():
    def progress(epoch, log_id="log"):
        return Progress(epoch, 9, log_id, "cluster", "writer", {}, {})

    claims, believed = Claims("log"), []
    log = [progress(1, "old"), Fence(2, 9), progress(2), Fence(4, 9), progress(2), Fence(3, 9)]
    for record in [*log, progress(3), progress(4)]:
        claims.read(record)
        believed += [record.epoch] * (record is claims.latest)
    assert believed == [2, 4]


def test_a_fold_skips_kinds_that_it_does_not_know_or_want():
    folded = Fold("workloads", View(), lambda change: None, kinds=["ReplicaSet"])
    for kind in "Rollout", "Deployment", "ReplicaSet":
        for edge in "BEGIN", "END":
            folded.apply(Marker(1, 9, edge, kind, "FIRST", 5), folded.position)
        assert folded.skips(kind) != folded.loaded
    assert folded.snapshots == {"ReplicaSet": 4}
