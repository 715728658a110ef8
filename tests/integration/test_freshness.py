"""Freshness and times stay true when a server lags, a clock is wrong or etcd is compacted."""

import asyncio
import itertools
import json
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from podwake.kinds.paths import path
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.proxy import expired, is_watch, refusal
from tests.support.relay import EtcdLink, Relay
from tests.support.skew import SkewableInstallation
from tests.support.waiting import eventually

WEB = {"app": "web"}
OPEN, CLOSED = (3, 2, 3, 1), (3, 2, 0, 0)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its first API server can lose its link to etcd. `healthy` is a second one."""
    directory = tmp_path_factory.mktemp("cluster")
    cluster = Cluster(directory / "first")
    cluster.healthy = cluster.add_api_server(directory / "second")
    with EtcdLink(cluster) as cluster.etcd_link, cluster:
        yield cluster


@pytest.fixture
def api(cluster):
    return Api(cluster.healthy).fresh_namespace()


@pytest.fixture(scope="module")
def podwake(kafka, postgres, cluster, tmp_path_factory):
    """Its consumers use the healthy server. Each test starts an ingest."""
    directory, kubeconfig = (
        tmp_path_factory.mktemp("podwake"),
        cluster.healthy.kubeconfig_for("podwake"),
    )
    given = {"kubeconfig": kubeconfig, "enforce": "disruption", "stale_after": "6s"}
    with SkewableInstallation(kafka, postgres, cluster, directory, **given) as podwake:
        podwake.start("history", "disruption")
        yield podwake


@pytest.fixture
def start_ingest(podwake, proxy):
    def start(kubeconfig=proxy.kubeconfig):
        ingest = podwake.start("ingest", kubeconfig=kubeconfig)
        fresh_after(podwake, datetime.now(UTC))
        return ingest

    yield start
    podwake.workers[-1].stop()


def fresh_at(podwake):
    return podwake.sql("SELECT min(fresh_at) FROM partitions WHERE service = 'history'")[0][0]


def fresh_after(podwake, moment, timeout=60):
    eventually(lambda: (fresh_at(podwake) or moment) > moment, timeout=timeout)


def open_budget(api):
    api.ready_pods("web", 3, WEB)
    api.budget("web", WEB, minAvailable=2)
    eventually(lambda: api.budget_status("web"), OPEN, 60)


def through(relay, cluster, directory):
    config = json.loads(cluster.kubeconfig_for("podwake").read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{relay.port}"
    (directory / "kubeconfig").write_text(json.dumps(config))
    return directory / "kubeconfig"


def test_a_server_that_has_lost_etcd_proves_nothing(api, cluster, podwake, start_ingest, tmp_path):
    servers = [cluster.port]
    with Relay(lambda: servers[next(turns) % len(servers)]) as balancer:
        turns = itertools.count()
        start_ingest(through(balancer, cluster, tmp_path))
        open_budget(api)
        with cluster.etcd_link.stalled():
            api.set_ready("web-0", False)
            api.set_ready("web-1", False)
            changed_at = datetime.now(UTC)
            eventually(lambda: api.budget_status("web"), CLOSED)
            assert api.evict("web-2") == 429
            assert fresh_at(podwake) < changed_at

            servers += [cluster.healthy.port] * 3  # the lagging one stays behind the balancer
            # Each kind must come upon the healthy server, and each miss costs it a timeout.
            fresh_after(podwake, changed_at, timeout=180)
            unready = (
                "SELECT count(DISTINCT uid) FROM versions WHERE namespace = %s AND kind = 'Pod'"
                " AND at > %s AND state -> 'ready' IS NULL"
            )
            assert podwake.sql(unready, api.namespace, changed_at) == [(2,)]
            eventually(lambda: api.budget_status("web"), (3, 2, 1, 0), 180)


def test_watches_that_end_on_time_with_events_queued_prove_nothing(
    api, podwake, proxy, start_ingest
):
    start_ingest()
    api.pod("busy")
    sent = []

    def one_event_a_watch(event):
        return event["object"].get("kind") == "Pod" and not sent.append(event)

    async def end_on_time(request, forward):
        if is_watch(request, "pods"):
            answer, _ = await asyncio.gather(forward(), asyncio.sleep(1))
            return answer
        return None

    with proxy.intercepting(end_on_time):
        proxy.last = one_event_a_watch
        for step in range(200):
            api.relabel("busy", step=str(step))
        changed_at, before = datetime.now(UTC), len(sent)
        eventually(lambda: len(sent) > before + 4)
        proxy.last, proven = (lambda event: False), fresh_at(podwake)
    assert proven < changed_at
    fresh_after(podwake, changed_at)


def test_a_clock_that_was_ahead_keeps_no_budget_open(api, podwake, start_ingest):
    ingest = start_ingest()
    open_budget(api)
    with podwake.skewed(ingest, 3600):
        early = api.pod("early", {"v": "1"})
        eventually(lambda: api.budget_status("web"), CLOSED)
        eventually(lambda: "clock" in podwake.cli("status").stdout)
    eventually(lambda: api.budget_status("web"), OPEN)
    api.relabel("early", v="2")
    fresh_after(podwake, datetime.now(UTC))
    ingest.stop()
    eventually(lambda: api.budget_status("web"), CLOSED)
    assert fresh_at(podwake) < datetime.now(UTC)
    labels = "SELECT state -> 'labels' ->> 'v' FROM versions WHERE uid = %s ORDER BY at"
    assert podwake.sql(labels, early["metadata"]["uid"]) == [("1",), ("2",)]


def test_a_consumer_whose_clock_is_set_back_closes_budgets(api, podwake, start_ingest):
    start_ingest()
    open_budget(api)
    with podwake.skewed(podwake.workers[0], -3600):
        eventually(lambda: api.budget_status("web"), CLOSED)
    eventually(lambda: api.budget_status("web"), OPEN)


def test_a_change_during_a_freeze_has_its_own_time_or_a_range(api, podwake, start_ingest):
    ingest = start_ingest()
    api.pod("victim")
    fresh_after(podwake, datetime.now(UTC))
    ingest.send_signal(signal.SIGSTOP)
    before = datetime.now(UTC)
    api.relabel("victim", v="2")
    api.delete("Pod", "victim")
    after = datetime.now(UTC)
    time.sleep(4.5)
    ingest.send_signal(signal.SIGCONT)
    fresh_after(podwake, datetime.now(UTC))
    api.pod("later")
    fresh_after(podwake, datetime.now(UTC))

    def times(items):
        parse = datetime.fromisoformat
        return {
            i["text"]: (i.get("since") and parse(i["since"]), parse(i["at"]))
            for i in items
            if i.get("at")
        }

    changes = json.loads(podwake.cli("timeline", "-n", api.namespace, "-o", "json").stdout)[
        "changes"
    ]
    lines = times(line for line in changes if line["name"] == "victim")
    why = json.loads(podwake.cli("why", "pod", "victim", "-n", api.namespace, "-o", "json").stdout)
    facts = times(why["evidence"])
    for since, at in lines["labelled v=2"], lines["gone"], facts["it was gone"]:
        assert since and since <= after < at
    assert lines["labelled v=2"][0] <= before
    for since, at in (
        lines["deletion requested"],
        facts["its deletion was requested, with no grace period"],
    ):
        assert since is None and before - timedelta(seconds=1) < at <= after
    assert why["cause"] == "direct-delete", "no change was missed, so the cause is still known"
    assert [line["since"] for line in changes if line["name"] == "later"] == [None]


def test_a_quiet_kind_has_no_gap_after_compaction(api, cluster, podwake, proxy, start_ingest):
    start_ingest()
    began = datetime.now(UTC)
    api.pod("first")
    revision = int(api.pod("second")["metadata"]["resourceVersion"])

    def resumes_from():
        urls = [url for _, url in proxy.seen if url.startswith(f"{path('Event')}?watch")]
        return int(urls[-1].partition("resourceVersion=")[2].partition("&")[0])

    eventually(lambda: resumes_from() >= revision)
    cluster.compact(revision)
    fresh_after(podwake, datetime.now(UTC) + timedelta(seconds=1.5))
    assert not podwake.sql("SELECT * FROM gaps WHERE until > %s", began)


def test_an_expiry_that_is_answered_with_no_body_leads_to_a_list(podwake, proxy, start_ingest):
    start_ingest()
    began, listed = datetime.now(UTC), []

    async def empty_until_listed(request, forward):
        if is_watch(request, "events"):
            return None if listed else web.Response()
        if request.path == path("Event"):
            listed.append(request)
        return None

    with proxy.intercepting(empty_until_listed):
        gaps = "SELECT DISTINCT kind, reason FROM gaps WHERE until > %s"
        eventually(lambda: podwake.sql(gaps, began), [("Event", "expired")])
        fresh_after(podwake, datetime.now(UTC))
    assert len(listed) == 1


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_gap_is_recorded_whole_whatever_ingests_clock_says(podwake, proxy, start_ingest, skew):
    ingest, consumers, expired_at = start_ingest(), podwake.workers[0], []
    logged = len(consumers.output())

    async def expire(request, forward):
        expired_at.append(datetime.now(UTC))
        return await expired(request, forward)

    def recorded():
        query = "SELECT since, until FROM gaps WHERE kind = 'Node' AND until >= %s"
        return podwake.sql(query, *expired_at)

    with podwake.skewed(ingest, skew):
        if skew > 0:
            eventually(lambda: "clock is ahead" in consumers.output()[logged:], timeout=60)
        else:  # an ingest whose clock is set back starts again
            eventually(lambda: ingest.output().count("event=active") > 1, timeout=60)
        assert proxy.once(lambda request: is_watch(request, "nodes"), expire).wait(60)
        since, _ = eventually(recorded, timeout=60)[0]
    assert since < expired_at[0] + timedelta(seconds=30)


def test_every_service_waits_out_throttling_at_its_start(install, proxy):
    refused = set()

    async def refuse_once(request, forward):
        call = request.headers["User-Agent"], request.path
        if call in refused:
            return None
        refused.add(call)
        return refusal(429, "TooManyRequests", **{"Retry-After": "1"})

    podwake = install(kubeconfig=proxy.kubeconfig, enforce="replica")
    with proxy.intercepting(refuse_once):
        podwake.run("ingest", "replica", "node-cleanup")
    assert any("selfsubjectaccessreviews" in path for _, path in refused)
