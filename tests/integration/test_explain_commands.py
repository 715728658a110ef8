"""The commands that read history, on a bare API server. The tests play the kubelet."""

import json
import os
import re
import subprocess
import sys
import time
from importlib.metadata import version

import pytest
import urllib3
import yaml

from podwake.controllers.disruption import rules as disruption
from podwake.controllers.node_cleanup import rules as cleanup
from podwake.controllers.replica import order
from podwake.explain.replay.compare import ReplayDecisions
from podwake.kinds.times import micro_stamp, stamp
from podwake.sandbox.process import free_port
from tests.support import past
from tests.support.api import Api
from tests.support.installation import grant
from tests.support.past import caught_up
from tests.support.waiting import eventually

METRICS = f"127.0.0.1:{free_port()}"
MET = {"currentHealthy": 2, "desiredHealthy": 2}
SHORT = {"currentHealthy": 1, "desiredHealthy": 2}
OPEN = {"currentHealthy": 3, "desiredHealthy": 2, "disruptionsAllowed": 1}


def backlog(size):
    return {"disruptedPods": {f"p{i}": stamp(time.time()) for i in range(size)}}


EVICTIONS = {
    # By name: the pod's state, its budgets' statuses, and the API's answer.
    "pending": ("pending", [SHORT], 201),
    "finished": ("finished", [SHORT], 201),
    "terminating": ("terminating", [SHORT], 201),
    "uncovered": ("ready", [], 201),
    "overlap": ("ready", [OPEN, OPEN], 500),
    "overlap-pending": ("pending", [SHORT, SHORT], 201),
    "always-allow": ("unready", [SHORT], 201),
    "always-allow-ready": ("ready", [SHORT], 429),
    "unready-met": ("unready", [MET], 201),
    "unready-short": ("unready", [SHORT], 429),
    "unready-none-desired": ("unready", [{}], 429),
    "unobserved": ("ready", [OPEN | {"observedGeneration": 0}], 429),
    "backlog": ("ready", [OPEN | backlog(2001)], 403),
    "backlog-at-limit": ("ready", [OPEN | backlog(2000)], 201),
    "closed": ("ready", [MET], 429),
    "open": ("ready", [OPEN], 201),
}


@pytest.fixture(scope="module")
def podwake(install_for_module):
    podwake = install_for_module(stale_after="5m")
    podwake.run("ingest", "history", metrics_address=METRICS)
    return podwake


def ask(podwake, *args, code=0):
    """With neither Kafka nor a cluster to turn to."""
    done = podwake.cli(*args, kafka="", kubeconfig="/nowhere")
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout) if "-ojson" in args else done.stdout + done.stderr


def test_why_drain_predicts_each_answer_of_the_eviction_api(podwake, api):
    node, empty = api.node(), api.node()
    for name, (state, budgets, _) in EVICTIONS.items():
        api.pod(name, {"case": name}, node)
        if state != "pending":
            api.set_ready(name, state != "unready")
        if state == "finished":
            api.finish(name)
        if state == "terminating":
            api.delete("Pod", name, gracePeriodSeconds=3600)
        policy = {"unhealthyPodEvictionPolicy": "AlwaysAllow"} if "always" in name else {}
        for i, status in enumerate(budgets):
            api.budget(f"{name}-{i}", {"case": name}, minAvailable=2, **policy)
            body = {"status": {"observedGeneration": 1} | status}
            api.patch("PodDisruptionBudget", f"{name}-{i}", body, "status")
    at = micro_stamp(caught_up(podwake).now)
    real = {name: api.evict(name) for name in EVICTIONS}
    assert real == {name: case[2] for name, case in EVICTIONS.items()}
    told = ask(podwake, "why", "drain", f"node/{node}", "--at", at, "-ojson", code=1)
    assert {one["name"]: one["status"] for one in told["evictions"]} == real
    problems = {one["pods"][0]: one["problem"] for one in told["obstacles"]}
    assert (problems["overlap"], problems["backlog"]) == ("overlap", "backlog")
    assert ask(podwake, "why", "drain", empty).startswith(f"A drain of {empty} would go through")


def test_get_shows_the_past_and_no_text_of_the_cluster_steers_the_terminal(podwake, api):
    api.pod("old", {"app": "a"})
    api.pod("other", {"app": "b"})
    api.finish("old", "Failed", reason="\x1b[2Jboo")
    at = micro_stamp(caught_up(podwake).now)
    api.delete("Pod", "old")
    caught_up(podwake)
    now = ask(podwake, "get", "po", "-n", api.namespace, "-ojson")
    assert [item["name"] for item in now["items"]] == ["other"] and not now["coverage"]["stale"]
    then = ask(podwake, "get", "Pods", "-n", api.namespace, "-l", "app!=b", "--at", at)
    assert r"Failed (\x1b[2Jboo)" in then and "other" not in then
    both = ask(podwake, "get", "po", "old", "other", "-n", api.namespace, "--at", at, "-ojson")
    assert [item["name"] for item in both["items"]] == ["old", "other"]
    assert f"podwake why pod/{api.namespace}/old" in ask(podwake, "get", f"po/{api.namespace}/old")
    assert "one at a time" in ask(podwake, "get", "pods,nodes", code=2)
    told = ask(podwake, "why", f"pod/{api.namespace}/old")
    assert told.splitlines()[1] == "disruption (observed)"
    assert r"\x1b[2Jboo" in told and "\x1b" not in told


def test_kubectl_habits_get_the_same_answers(podwake, api):
    node, ns = api.node(), api.namespace
    api.pod("habit", {"app": "a"})
    caught_up(podwake)
    told = ask(podwake, "why", "pod", f"{ns}/habit").splitlines()[0]
    for typed in f"-n {ns} WHY po habit", f"why --namespace={ns} Pod habit", "why po habit -Anx":
        assert ask(podwake, *typed.split()).splitlines()[0] == told
    flags = "--ignore-daemonsets", "--delete-emptydir-data", "--force"
    assert "would go through" in ask(podwake, "why", "Drain", node, *flags)
    as_yaml = yaml.safe_load(ask(podwake, f"-n{ns}", "get", "pods", "-oyaml"))
    assert as_yaml["items"] == ask(podwake, "get", "pods", "-n", ns, "-ojson")["items"] != []
    assert ask(podwake, "get", "pods", "-n", ns, "-owide").startswith("NAMESPACE")
    assert "did you mean default?" in ask(podwake, "get", "po", "-ndefualt", code=2)
    assert "did you mean drain?" in ask(podwake, "why", "drian", "n1", code=2)
    assert ask(podwake, "--version") == f"podwake {version('podwake')}\n"


@pytest.mark.parametrize("typed", ["status", "why drain {}", "get nodes -ojson"])
def test_a_closed_pipe_does_not_read_as_the_answer_no(podwake, api, typed):
    command = [sys.executable, "-m", "podwake", *typed.format(api.node()).split()]
    caught_up(podwake)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, env=podwake.env(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_timeline_follows_without_repeating(podwake, api, tmp_path):
    api.pod("first")
    caught_up(podwake)
    out = tmp_path / "lines"

    def lines():
        whole = [line for line in out.read_text().split("\n")[:-1] if '"Namespace"' not in line]
        return [
            (line["name"], re.split(r";| \d", line["text"])[0]) for line in map(json.loads, whole)
        ]

    command = [sys.executable, "-m", "podwake", "timeline", "-n", api.namespace, "-f", "-ojson"]
    with out.open("w") as file, subprocess.Popen(command, env=podwake.env(), stdout=file) as child:
        try:
            eventually(lines, [("first", "created")])
            api.relabel("first", app="x")
            eventually(lambda: len(lines()), 2)
            api.pod("second")
            expected = [("first", "created"), ("first", "labelled app=x"), ("second", "created")]
            eventually(lines, expected)
        finally:
            child.terminate()


def test_findings_come_from_the_observing_controllers(podwake, api):
    worker = podwake.run("replica")
    api.workload("web", 2)
    eventually(lambda: podwake.findings(api.namespace))
    worker.stop()
    told = ask(podwake, "findings", "-n", api.namespace)
    assert f"replica-count  replicaset/{api.namespace}/web  wants 2 pods and has 0" in told
    gauge = re.compile(rb'podwake_findings_open\{cluster="[-\w]+",rule="replica-count"\} 1.0')
    metrics = f"http://{METRICS}/metrics"
    eventually(lambda: gauge.search(urllib3.request("GET", metrics, timeout=60).data))
    answer = ask(podwake, "why", "rs/web", "-n", api.namespace, "-ojson")
    assert (answer["desired"], answer["active"]) == (2, 0)
    assert answer["evidence"][0]["text"].startswith("replica-count")


@pytest.fixture(scope="module")
def decided(podwake, cluster):
    """A namespace in which each controller has acted."""
    api = Api(cluster).fresh_namespace()
    controllers = "replica", "node-cleanup", "disruption"
    grant(cluster, controllers)
    worker = podwake.run(*controllers, enforce=",".join(controllers), node_quarantine="0")
    node = api.node()
    api.pod("orphan", {"app": "web"}, node)
    api.budget("web", {"app": "web"}, maxUnavailable="30%")
    owner = api.workload("web", 4, pod={"nodeName": node})
    eventually(lambda: len(api.active(owner)), 4)
    for name in api.active(owner)[:3]:
        api.set_ready(name)
    eventually(lambda: api.budget_status("web"), (4, 2, 3, 1))
    api.scale("web", 3)
    eventually(lambda: api.budget_status("web"), (3, 2, 3, 1))
    api.pod("stranded", node="no-such-node")
    eventually(lambda: api.get("Pod", "stranded") is None and len(api.active(owner)) == 3)
    podwake.catch_up()  # a worker that stops does not wait long for its last commit
    worker.stop()
    return caught_up(podwake), ReplayDecisions(api.namespace)


def test_replay_finds_no_difference(podwake, decided):
    told = ask(podwake, "replay", "-ojson")
    assert told["checked"].keys() == {"replica", "node-cleanup", "disruption"}
    assert (told["differences"], told["skipped"]) == ([], {})


@pytest.mark.parametrize(
    ("service", "module", "rule", "altered"),
    [
        ("replica", order, "compare", lambda a, b, *_: (b.ready - a.ready, "")),
        ("disruption", disruption, "desired_healthy", lambda budget, expected: expected),
        ("node-cleanup", cleanup, "node_rule", lambda node: ""),
    ],
)
def test_replay_finds_an_altered_rule(decided, monkeypatch, service, module, rule, altered):
    monkeypatch.setattr(module, rule, altered)
    assert {one.service for one in past.ask(*decided).differences} == {service}


def test_replay_fails_on_a_decision_that_the_record_does_not_bear_out(podwake, decided):
    forge = "UPDATE decisions SET rule = %s WHERE rule = %s"
    podwake.sql(forge, "old-kubelet", "node-missing")
    told = ask(podwake, "replay", code=1)
    podwake.sql(forge, "node-missing", "old-kubelet")
    assert 'stored   {"rule":"old-kubelet"}\n  derived  {"rule":"node-missing"}' in told


def test_the_history_service_prunes_all_but_the_live(install, api):
    podwake = install(history_retention="2s")
    podwake.run("ingest", "history")
    api.pod("gone")
    api.delete("Pod", "gone")
    api.pod("live")
    api.relabel("live", app="x")
    query = "SELECT state->>'name' a, state->'labels' b FROM versions WHERE namespace = %s"
    eventually(lambda: podwake.sql(query, api.namespace), [("live", {"app": "x"})])
