"""Pruning keeps every live object, and all that a question about the time since needs."""

import psycopg
import pytest

from podwake.explain.answer import NoRecord, coverage
from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.kinds.workload import ReplicaSet
from podwake.model.past import Where
from podwake.store import compaction, history
from tests.support.waiting import eventually


def test_pruning_changes_no_answer_about_the_time_that_is_kept(story):
    owner = story.selecting(ReplicaSet, "web")
    quiet, busy, early, late = (story.pod(name, owner) for name in "abcd")
    for restarts in 1, 2:
        story.wait(10)
        story.change(busy, restarts=restarts)
    story.lose(early, 10)
    cutoff = story.now + 5
    story.wait(10)
    story.change(busy, restarts=3)
    story.delete(late)
    context = story.context()

    def answers():
        return [context.past.states(Where(Object), at) for at in (cutoff, story.now)]

    before = answers()
    for _ in range(2):
        history.prune(story.database, cutoff)
    assert answers() == before
    assert {state.uid for state in before[1]} == {owner.uid, quiet.uid, busy.uid}
    kept = {
        t.state.name: [v.state.restarts for v in t.versions]
        for t in context.past.tracks(Where(Pod))
    }
    assert kept == {"a": [0], "b": [2, 3], "d": [0, 0]}
    assert not context.past.known(Where(Pod, names=["c"])) and not context.past.gaps(0, story.now)
    with psycopg.connect(story.url) as connection:
        assert connection.execute("SELECT count(*) FROM owners").fetchone() == (3,)
    with pytest.raises(NoRecord, match="history begins at"):
        coverage(context, cutoff - 1, cutoff - 1)


def test_a_new_owner_inherits_a_pod_whose_deletion_has_yet_to_be_read_again(story):
    live, gone, reread = (story.pod(name) for name in "abc")
    story.wait(10)
    story.delete(gone)
    story.delete(reread)
    story.context()
    with psycopg.connect(story.url) as connection:
        connection.execute("UPDATE objects SET deleted_at = NULL WHERE uid = %s", [reread.uid])
    seeded = history.live_objects(story.database, lambda namespace: True)
    assert {one.uid for one in seeded} == {live.uid, reread.uid}


def test_pruning_gives_the_disk_back_and_keeps_the_parts_that_are_in_use(story, monkeypatch):
    monkeypatch.setattr(history, "BATCH", 700)
    monkeypatch.setattr(compaction, "SMALL", 4)
    quiet = story.add(Workflow, "quiet", nodes=(WorkflowNode("n"),), phase="Running")
    for n in range(2000):
        story.delete(story.pod(f"old-{n}", app=f"app-{n}"))
    story.wait(20)
    recent = [story.pod(f"new-{n}") for n in range(100)]
    past = story.context().past
    sizes = "SELECT pg_total_relation_size(t) FROM unnest('{changes,parts,objects}'::regclass[]) t"
    with psycopg.connect(story.url, autocommit=True) as connection:
        before = connection.execute(sizes).fetchall()
        connection.execute("UPDATE parts SET used_at = used_at - interval '2 days'")

        def shrunk():  # A transaction in any database of the server can delay VACUUM's work.
            connection.execute("DELETE FROM horizon")
            history.prune(story.database, story.now - 10)
            after = connection.execute(sizes).fetchall()
            return all(new < old / 4 for (new,), (old,) in zip(after, before, strict=True))

        eventually(shrunk)
    assert {one.uid: one for one in past.states(Where(Object))} == {
        one.uid: one for one in (quiet, *recent)
    }
