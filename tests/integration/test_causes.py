"""The table of causes, and `gone`."""

import random

import msgspec
import psutil
import pytest
from sqlalchemy import text

from podwake.errors import Outage, PodwakeError
from podwake.explain import causes
from podwake.explain.answer import moment
from podwake.explain.gone import ListGone
from podwake.explain.shared_reads import SharedReads
from podwake.kinds.base import Detail
from podwake.kinds.event import Event
from podwake.kinds.pod import Container, Pod, Termination
from podwake.kinds.workload import Deployment, ReplicaSet
from podwake.model.audit import Batch, Call, Minute
from podwake.model.past import Where
from podwake.store import audit, cause_queue, history
from tests.support.past import ask, store_causes
from tests.support.waiting import eventually

EVICTED = {"disruption_reason": "EvictionByEvictionAPI"}


def sql(story, query):
    with story.database.transaction() as connection:
        result = connection.execute(text(query))
        return [tuple(row) for row in result] if result.returns_rows else None


def evict(story, pod):
    story.wait(1)
    story.terminate(pod, **EVICTED, disruption_at=story.now)
    story.delete(pod)


def running(story, name, **fields):
    container = Container("app", state="running", started_at=story.now, restarts=0)
    return story.pod(name, containers=(container,), **fields)


def restart(story, pod, count, reason="OOMKilled", code=137):
    story.wait(20)
    last = Termination(reason, code, 0, story.now - 15, story.now)
    container = Container("app", state="running", started_at=story.now, restarts=count, last=last)
    story.change(pod, containers=(container,), restarts=count)


def test_gone_is_the_same_before_and_after_causes_are_stored_and_filters(story):
    story.node(), story.node("n2")
    owner = story.selecting(ReplicaSet, "web-1", story.selecting(Deployment, "web"), replicas=1)
    evict(story, story.pod("web-1-a", owner))
    hungry = running(story, "hungry", app="db", node="n2", namespace="data")
    restart(story, hungry, 1)
    middle = moment(story.now + 1)
    restart(story, hungry, 4)
    story.wait(100)
    for stored in False, True:
        context = store_causes(story) if stored else story.context()
        assert sql(story, "SELECT count(*) FROM causes") == [(3 if stored else 0,)]

        def names(context=context, **fields):
            return [one.name for one in ask(context, ListGone(**fields)).gone]

        found = ask(context, ListGone())
        assert [(one.cause, one.times, one.actor) for one in found.gone] == [
            ("oom-killed", 3, "kernel"),
            ("oom-killed", 1, "kernel"),
            ("eviction", 1, None),
        ]
        counts = [*map(msgspec.structs.astuple, found.counts)]
        assert counts == [("oom-killed", 0, 4), ("eviction", 1, 0)] and not found.unexamined
        for fields in (
            *({"name": name} for name in ("deploy/web", "rs/web-1", "web-1-a", "node/n1")),
            {"namespace": " Shop"},
            {"selector": "app=web"},
            {"selector": "app!=db"},
            {"node": "n1"},
            {"cause": "Eviction"},
        ):
            assert names(**fields) == ["web-1-a"], fields
        assert names(since=middle) == ["hungry"] and names(until=middle) == ["hungry", "web-1-a"]
    assert not sql(story, "SELECT * FROM cause_queue")
    for fields, problem in (
        ({"cause": "evicted"}, "eviction"),
        ({"after": "nonsense"}, "previous page"),
        ({"node": "n3"}, "no Node n3"),
    ):
        with pytest.raises(PodwakeError, match=problem):
            names(**fields)
    history.prune(story.database, middle.timestamp())
    assert sql(story, "SELECT name, times FROM causes") == [("hungry", 3)]


def test_gone_counts_what_it_lacks_and_pages_through_endings_of_one_instant(story):
    pods = [story.pod(f"web-{n}") for n in range(13)]
    story.wait(0.1234567)
    for pod in pods:
        story.delete(pod)
    found = story.ask(ListGone())
    assert (len(found.gone), found.unexamined) == (10, 3) and "3 more pods" in found.warning()
    context, seen, cursor = store_causes(story), [], ""
    for _ in range(3):
        page = ask(context, ListGone(limit=5, after=cursor))
        seen, cursor = seen + [one.name for one in page.gone], page.after
        assert page.counts[0].pods == 13 and not page.unexamined
    assert sorted(seen) == sorted(pod.name for pod in pods) and not cursor


def test_a_late_event_and_a_late_audit_log_revise_a_cause(story):
    story.node()
    probed, deleted = running(story, "probed"), story.pod("deleted")
    restart(story, probed, 1, "Completed", 0)
    at = story.now
    story.terminate(deleted)
    query = "SELECT cause, actor, settled FROM causes ORDER BY name"
    store_causes(story)
    assert sql(story, query) == [("direct-delete", None, False), ("container-exited", None, False)]
    story.wait(30)
    about = {"subject_kind": "Pod", "subject_name": "probed", "subject_uid": probed.uid}
    told = (Detail("probe-restart", {"probe": "liveness"}),)
    story.add(Event, "e", reason="Killing", last_at=at - 1, details=told, **about)
    story.wait(3600)
    store_causes(story)
    assert sql(story, query) == [("direct-delete", None, True), ("liveness-probe", "kubelet", True)]
    named = {"kind": "Pod", "namespace": "shop", "name": "deleted", "cluster": "c"}
    call = Call(at=at + 0.1, done_at=at + 0.2, verb="delete", username="admin", **named)
    batch = Batch([call], [Minute("c", at // 60 * 60, at, at + 1)])
    assert audit.add(story.database, batch) == 1
    store_causes(story)
    assert sql(story, query)[0] == ("direct-delete", "admin", True)
    assert audit.add(story.database, batch) == 0 and not sql(story, "SELECT * FROM cause_reviews")
    audit.forget(story.database, ["c"])
    store_causes(story)
    assert sql(story, query)[0] == ("direct-delete", None, True)


def test_history_from_before_the_upgrade_is_listed_and_filled_in(story):
    story.pod("ancient", phase="Failed", created_at=story.now - 9000), story.pod("steady")
    evict(story, story.pod("old"))
    story.wait(100)
    story.context()
    sql(story, "DELETE FROM cause_queue; INSERT INTO cause_backfill VALUES ('')")
    assert [one.name for one in story.ask(ListGone()).gone] == ["old"]
    store_causes(story)  # the worker of a story has no heartbeat, like one of the earlier release
    assert sql(story, "SELECT * FROM cause_backfill")
    sql(story, "UPDATE partitions SET token = NULL")
    while cause_queue.work(story.database, causes.examiner):
        pass
    assert sql(story, "SELECT name, cause FROM causes") == [("old", "eviction")]
    assert not sql(story, "SELECT * FROM cause_backfill")


def test_a_pod_that_fails_the_rules_or_a_query_stops_no_other(story, monkeypatch):
    for name in "bad-rule", "bad-query", "good":
        evict(story, story.pod(name))
    story.wait(100)
    chain_of = causes.chain_of

    def failing(past, track, incident):
        if track.state.name == "bad-rule":
            raise KeyError
        if track.state.name == "bad-query":
            past._connection.execute(text("SELECT 1 / 0"))
        return chain_of(past, track, incident)

    monkeypatch.setattr(causes, "chain_of", failing)
    store_causes(story)
    query = "SELECT name, cause FROM causes ORDER BY name"
    assert sql(story, query) == [("bad-rule", "unknown"), ("good", "eviction")]
    monkeypatch.undo()
    assert len(story.ask(ListGone()).gone) == 3
    story.wait(100)
    store_causes(story)
    assert sql(story, query)[0] == ("bad-query", "eviction")


def test_a_connection_that_is_lost_inside_a_rule_is_an_outage(story, monkeypatch):
    evict(story, story.pod("web"))
    story.wait(100)

    def cut_off(past, track, incident):
        past._connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    monkeypatch.setattr(causes, "chain_of", cut_off)
    with pytest.raises(Outage, match="was lost"):
        store_causes(story)
    monkeypatch.undo()
    store_causes(story)
    assert sql(story, "SELECT name, cause FROM causes") == [("web", "eviction")]


def test_an_ending_is_examined_twice_however_many_versions_follow_it(story):
    pod, examined = story.pod("slow"), []

    def counting(past):
        examine = causes.examiner(past)
        return lambda uid, since: examined.append(story.now - began) or examine(uid, since)

    began = story.now
    steps = {
        0: lambda: story.terminate(pod),
        20: lambda: story.change(pod, phase="Succeeded"),
        30: lambda: story.delete(pod),
    }
    for second in range(0, 120, 10):
        steps.get(second, lambda: None)()
        story.context()
        while cause_queue.has_work(story.database):
            assert cause_queue.work(story.database, counting)
        story.wait(10)
    assert examined == [0, 100]
    assert sql(story, "SELECT settled FROM causes") == [(True,)]


def test_shared_reads_give_what_a_read_of_their_own_would(story):
    rng, live, began = random.Random(1), [], story.now
    for n in range(200):
        story.wait(rng.choice([0, 0.25, 1, 20]))
        if not live or rng.random() < 0.3:
            live.append(story.pod(f"p{n}", created_at=int(story.now) + rng.choice([0, 0, 100])))
        elif rng.random() < 0.3:
            story.delete(live.pop(rng.randrange(len(live))))
        else:
            story.change(rng.choice(live), restarts=n)
    past = story.context().past
    shared = SharedReads(past)
    times = [began - 90, *(v.at for track in past.tracks(Where(Pod)) for v in track.versions)]
    for _ in range(100):
        since, until = sorted(rng.choice(times) + rng.choice([0, 0.1]) for _ in range(2))
        assert shared.tracks(Where(Pod), since, until) == past.tracks(Where(Pod), since, until)


@pytest.mark.long
def test_status_tells_of_a_process_for_causes_that_keeps_ending(install):
    podwake = install()
    worker = psutil.Process(podwake.run("ingest", "history").pid)
    for _ in range(3):
        (child,) = eventually(lambda: [c for c in worker.children() if c.nice() == 19])
        child.kill()
        eventually(lambda child=child: not child.is_running())
    told = "history: its process that stores causes keeps ending, last on signal 9"
    eventually(lambda: told in podwake.cli("status").stdout)


def test_the_history_service_stores_causes(install, api):
    podwake = install()
    podwake.run("ingest", "history")
    api.pod("doomed", {"app": "web"})
    eventually(lambda: podwake.sql("SELECT 1 FROM objects WHERE name = 'doomed'"))
    api.delete("Pod", "doomed")
    query = "SELECT cause FROM causes WHERE name = 'doomed'"
    assert eventually(lambda: podwake.sql(query), timeout=120) == [("direct-delete",)]
    listed = podwake.cli("gone", "-n", api.namespace)
    assert f"{api.namespace}/doomed  direct-delete" in listed.stdout, listed.stderr
