"""`replay` gives one answer, however its work is cut up and spread over processes."""

import io
from functools import partial

import pytest

from podwake.cli import parallel
from podwake.explain import queries
from podwake.explain.answer import Task
from podwake.explain.replay import compare
from podwake.kinds.pod import Pod
from podwake.kinds.workload import ReplicaSet
from podwake.model.past import Where
from podwake.store import tables
from podwake.store.past import snapshot


@pytest.fixture(autouse=True)
def always_in_processes(monkeypatch):
    monkeypatch.setattr(parallel, "_WORTH_PROCESSES", 0)


@pytest.mark.parametrize("terminal", [False, True])
def test_pieces_in_processes_give_the_answer_of_one_pass(story, monkeypatch, terminal):
    owner = story.selecting(ReplicaSet, "web", replicas=50)
    for n in range(1, 21):
        story.wait(200)
        offset = story.pod(f"web-{n}", owner).revision + 1
        about = {"kind": owner.kind, "namespace": "shop", "name": "web", "uid": owner.uid}
        decided = {"rule": "create", "given": {}, "outcome": {"pods": 50 - n + (n % 7 == 0)}}
        where = {"log_id": "log", "position": {"pods": offset, "workloads": offset}}
        row = {**about, **decided, **where, "at": story.now, "enforced": False}
        story.journal.append(tables.decisions, row)
        row["service"] = "replica"
    whole = story.ask(compare.ReplayDecisions())
    assert whole.checked == {"replica": 20}
    assert [one.derived["pods"] for one in whole.differences] == [43, 36]

    errors = io.StringIO()
    errors.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", errors)
    monkeypatch.setattr(compare, "_LEAST_PIECE", 3)
    with snapshot(story.database) as past:
        spread = partial(parallel.run_tasks, story.database, past)
        context = queries.new_context(past, story.now, 30)._replace(spread=spread)
        assert queries.ask(context, compare.ReplayDecisions()) == whole
    assert "100%" in errors.getvalue() if terminal else not errors.getvalue()


def test_every_process_reads_the_same_snapshot(story):
    first = story.pod("first")
    story.context()
    with snapshot(story.database) as past:
        assert past.states(Where(Pod)) == [first]
        story.pod("later")
        story.context()
        tasks = [Task(lambda past: past.states(Where(Pod)), 1)] * 3
        assert parallel.run_tasks(story.database, past, tasks) == [[first]] * 3
