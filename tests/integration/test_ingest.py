"""Ingest and history, against an API server whose watches misbehave."""

import json
import signal
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer

from podwake.log.codec import Codec
from podwake.log.topics import partition_of
from podwake.model.entries import Entry, Marker
from tests.support.past import caught_up
from tests.support.proxy import expired, is_watch, refusal
from tests.support.waiting import eventually


@pytest.fixture(scope="module", autouse=True)
def podwake(install_for_module, proxy):
    podwake = install_for_module(kubeconfig=proxy.kubeconfig, log_level="debug")
    podwake.start("history")
    podwake.start("ingest")
    podwake.wait_for("history", "observing")
    return podwake


def deletion(podwake, obj):
    return eventually(lambda: [v for v in podwake.versions(obj) if v.deleted])[0]


def stored(podwake, api, name):
    """Create a pod, and wait until history has it, and so all that came before it."""
    pod = api.pod(name)
    eventually(lambda: podwake.versions(pod))
    return pod


def pod_lists(cluster):
    asked = cluster.requests("podwake")
    return sum((r.verb, r.resource, r.namespace) == ("list", "pods", "") for r in asked)


def restart_ingest(podwake, how=signal.SIGTERM, **settings):
    podwake.workers[-1].stop(how)
    return podwake.start("ingest", **settings)


def test_every_change_is_stored_and_no_op_updates_are_dropped(api, podwake):
    pod = api.pod("quiet", {"v": "1"})
    api.patch("Pod", "quiet", {"metadata": {"annotations": {"not": "kept"}}})
    api.relabel("quiet", v="2")
    api.delete("Pod", "quiet")
    assert deletion(podwake, pod).since is None
    assert [v.state["labels"]["v"] for v in podwake.versions(pod) if not v.deleted][:2] == [
        "1",
        "2",
    ]
    dropped = f'event="dropped a no-op update" namespace={api.namespace} name=quiet'
    assert podwake.workers[-1].output().count(dropped) == 1


def test_a_crd_that_appears_later_is_followed(api, cluster, podwake):
    def absent():
        return sorted(json.loads(podwake.cli("status", "-o", "json").stdout)["absent_kinds"])

    eventually(absent, ["CronWorkflow", "Workflow"])
    cluster.install_crds()
    workflow = api.create("Workflow", "late", {"entrypoint": "main"})
    eventually(lambda: podwake.versions(workflow))
    assert not podwake.sql("SELECT * FROM gaps WHERE kind = 'Workflow'")


def test_a_namesake_behind_an_expired_watch_is_a_deletion_an_addition_and_a_gap(
    api, podwake, proxy
):
    old = stored(podwake, api, "db-0")
    with proxy.holding("pods"):
        before = datetime.now(UTC)
        api.delete("Pod", "db-0")
        new = api.pod("db-0")
        after = datetime.now(UTC)
        proxy.once(lambda request: is_watch(request, "pods"), expired)
    for version in deletion(podwake, old), eventually(lambda: podwake.versions(new))[0]:
        assert version.since <= before < after <= version.at
    gap = "SELECT DISTINCT kind, reason FROM gaps WHERE since <= %s AND until >= %s"
    eventually(lambda: podwake.sql(gap, before, after), [("Pod", "expired")])
    assert "Gap: Pod from" in podwake.cli("status").stdout


def test_a_silent_socket_shows_as_staleness_and_loses_nothing(api, podwake, proxy):
    eventually(lambda: podwake.cli("status").returncode, 0)
    with proxy.holding("pods"):
        pod = api.pod("brief")
        api.delete("Pod", "brief")
        eventually(lambda: "ingest: no news of Pod" in podwake.cli("status").stdout)
        assert podwake.cli("status").returncode == 1
    assert deletion(podwake, pod).since is None
    eventually(lambda: podwake.cli("status").returncode, 0)


def test_an_expired_list_starts_again_and_retry_after_is_obeyed(api, podwake, proxy):
    asked = []

    async def trouble(request, forward):
        if request.path != "/api/v1/pods":
            return None
        asked.append((time.monotonic(), dict(request.query)))
        if len(asked) == 1:
            return await expired(request, forward)
        if len(asked) == 2:
            page = await forward()
            body = json.loads(page.body)
            body["items"] = [{"metadata": {"name": "phantom", "uid": "phantom"}}]
            body["metadata"]["continue"] = "more"
            page.body = json.dumps(body).encode()
            return page
        if len(asked) == 3:
            return refusal(410, "Expired")
        return refusal(429, "TooManyRequests", **{"Retry-After": "2"}) if len(asked) == 4 else None

    with proxy.intercepting(trouble):
        eventually(lambda: len(asked) >= 6)
    shapes = [sorted({"watch", "continue"} & set(query)) for _, query in asked[:6]]
    assert shapes == [["watch"], [], ["continue"], [], [], ["watch"]]
    assert asked[4][0] - asked[3][0] >= 2
    stored(podwake, api, "after")
    assert not podwake.sql("SELECT * FROM objects WHERE name = 'phantom'")


def test_a_watch_that_keeps_ending_at_once_is_not_hammered(api, podwake, proxy):
    asked = []

    async def empty(request, forward):
        if is_watch(request, "pods"):
            asked.append(time.monotonic())
            answer = await expired(request, forward)
            answer.body = b""
            return answer
        return None

    with proxy.intercepting(empty):
        eventually(lambda: len(asked) >= 4)
    assert asked[3] - asked[0] > 1
    stored(podwake, api, "after")


def test_a_watch_that_a_busy_server_drops_is_resumed_and_is_no_outage(api, podwake, proxy):
    def outages():
        return podwake.workers[-1].output().count("waiting out an outage")

    stored(podwake, api, "before")
    eventually(lambda: podwake.workers[-1].output().count("outage is over") == outages())
    before = outages()
    proxy.last = lambda event: event["object"]["metadata"].get("name") == "last"
    stored(podwake, api, "last")
    stored(podwake, api, "next")
    assert outages() == before


def test_a_rotated_token_is_picked_up(api, cluster, podwake, proxy):
    config = proxy.kubeconfig.read_text()
    old, new = cluster.tokens["podwake"], cluster.tokens["admin"]

    async def revoked(request, forward):
        return refusal(401, "Unauthorized") if old in request.headers["Authorization"] else None

    with proxy.intercepting(revoked):
        proxy.kubeconfig.write_text(config.replace(old, new))
        eventually(lambda: any(r.user_agent == "podwake" for r in cluster.requests("admin")))
        stored(podwake, api, "after")
    proxy.kubeconfig.write_text(config)
    assert old not in podwake.workers[-1].output()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_lists_nothing_and_repeats_nothing(api, cluster, podwake, how):
    pod, lists = stored(podwake, api, "busy"), pod_lists(cluster)
    for step in range(40):
        api.relabel("busy", step=str(step))
        if step == 20:
            restart_ingest(podwake, how)
    stored(podwake, api, "after")
    entries = [
        r.object for r in podwake.records("pods") if isinstance(r, Entry) and r.op != "LISTED"
    ]
    steps = [p.labels.get("step") for p in entries if p.uid == pod["metadata"]["uid"]]
    assert steps == [None, *map(str, range(40))]
    assert pod_lists(cluster) == lists


def test_an_unreadable_record_is_set_aside_and_the_view_is_mended(api, podwake):
    stored(podwake, api, "before")
    producer = Producer({"bootstrap.servers": podwake.given["kafka"]})
    topic = f"{podwake.given['topic_prefix']}.pods"
    producer.produce(topic, b"not avro", partition=partition_of(api.namespace, 2))
    assert producer.flush(10) == 0
    eventually(lambda: podwake.sql("SELECT topic FROM rejects"), [("pods",)])
    stored(podwake, api, "after")
    assert eventually(lambda: podwake.sql("SELECT * FROM gaps WHERE reason = 'unread'"))
    assert "Set aside: pods" in podwake.cli("status").stdout


def test_a_long_tail_gets_a_checkpoint_that_adds_no_history(api, podwake):
    def checkpoints():
        markers = [record for record in podwake.records("pdbs") if isinstance(record, Marker)]
        return [marker for marker in markers if marker.reason == "CHECKPOINT"]

    budget = api.budget("busy", {"app": "none"}, minAvailable=1)
    for step in range(1010):
        api.patch("PodDisruptionBudget", "busy", {"metadata": {"annotations": {"n": str(step)}}})
    eventually(lambda: len(checkpoints()), 2)  # its beginning and its end
    api.delete("PodDisruptionBudget", "busy")
    deletion(podwake, budget)
    assert len(podwake.versions(budget)) == 2


def test_the_periodic_list_finds_a_lost_deletion_and_gives_it_a_range(api, podwake, proxy):
    lost, kept = stored(podwake, api, "lost"), stored(podwake, api, "kept")
    proxy.lose = lambda resource, event: event["object"]["metadata"].get("name") == "lost"
    before = datetime.now(UTC)
    api.delete("Pod", "lost")
    stored(podwake, api, "later")
    restart_ingest(podwake, relist_every="2s")
    found = deletion(podwake, lost)
    assert found.since < before < found.at
    for step in range(100):  # changes during a list are not mistaken for losses
        api.relabel("kept", step=str(step))
        time.sleep(0.05)
    eventually(lambda: len(podwake.versions(kept)), 101)
    assert podwake.sql("SELECT kind FROM gaps WHERE reason = 'repair'") == [("Pod",)]


def test_an_ingest_that_writes_into_recreated_topics_does_not_shut_out_its_successor(api, podwake):
    stored(podwake, api, "before")
    earlier = podwake.records("pods")[-1]
    podwake.workers[-1].stop()
    podwake.delete_topics()
    eventually(lambda: podwake.cli("migrate").returncode, 0)
    producer = Producer({"bootstrap.servers": podwake.given["kafka"]})
    topic = f"{podwake.given['topic_prefix']}.pods"
    producer.produce(topic, Codec().encode(earlier), partition=partition_of(api.namespace, 2))
    assert producer.flush(10) == 0
    podwake.start("ingest")
    stored(podwake, api, "after")


def test_new_topics_with_more_partitions_leave_history_whole_but_for_a_gap(api, podwake):
    spaces = [api.fresh_namespace(f"spread-{n}") for n in range(6)]
    spaces.sort(key=lambda space: -partition_of(space.namespace, 5))
    assert partition_of(spaces[0].namespace, 5) >= 2, "it must move to a partition that is new"
    gone, *kept = (stored(podwake, space, "old") for space in spaces)
    for worker in podwake.workers:
        worker.stop()
    podwake.delete_topics()
    before = datetime.now(UTC)
    spaces[0].delete("Pod", "old")
    podwake.given["partitions"] = 5
    eventually(lambda: podwake.cli("migrate").returncode, 0)
    podwake.run("ingest", "history")
    assert deletion(podwake, gone).since < before
    caught_up(podwake)
    assert [len(podwake.versions(pod)) for pod in kept] == [1] * 5
    gap = "SELECT 1 FROM gaps WHERE kind = 'Pod' AND since < %s AND until > %s"
    eventually(lambda: podwake.sql(gap, before, before))
