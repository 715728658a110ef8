"""Nothing that one tenant does reaches a bystander's namespace. The tests play the kubelet."""

import asyncio
import itertools
import os
import random
import re
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
import urllib3
from aiohttp import web

from podwake.kinds.api_json import MERGE
from podwake.kinds.base import CANARY_LABEL, INSTANCE_LABEL
from podwake.model.canary import CANARY
from podwake.sandbox.process import free_port
from tests.support.api import Api
from tests.support.proxy import refusal
from tests.support.waiting import eventually
from tests.unit.workflow.world import LEAVES

CONTROLLERS = "replica", "disruption", "workflow"
PDB = "PodDisruptionBudget"


@pytest.fixture(scope="module", autouse=True)
def podwake(cluster, install_for_module, proxy):
    cluster.install_crds()
    podwake = install_for_module(
        enforce=",".join(CONTROLLERS), kubeconfig=proxy.kubeconfig, stale_after="5m", partitions=1
    )
    podwake.metrics, podwake.console = (f"127.0.0.1:{free_port()}" for _ in range(2))
    podwake.worker = podwake.run(
        *("ingest", "history", *CONTROLLERS, "console"),
        metrics_address=podwake.metrics,
        console_address=podwake.console,
    )
    return podwake


@pytest.fixture
def bystander(cluster, podwake):
    """Checks that another namespace's pod is replaced, and that its history goes on."""
    api = Api(cluster).fresh_namespace()
    owner = api.workload("web", 1)
    eventually(lambda: api.active(owner))

    def is_served():
        (old,) = api.active(owner)
        api.delete("Pod", old)
        (new,) = eventually(lambda: api.active(owner), timeout=30)
        eventually(lambda: podwake.sql("SELECT 1 FROM objects WHERE name = %s", new), timeout=30)

    is_served.api = api
    return is_served


def counted(podwake, name, **labels):
    text = urllib3.request("GET", f"http://{podwake.metrics}/metrics", timeout=60).data.decode()
    samples = re.findall(rf"(?m)^podwake_{name}_total(\S*) (.*)", text)
    wanted = [f'{label}="{value}"' for label, value in labels.items()]
    return sum(float(value) for found, value in samples if all(w in found for w in wanted))


def creating(request, api):
    return (request.method, request.path) == ("POST", api.path("Pod"))


def denial(subject, action):
    message = f'{subject}: User "podwake" cannot {action}'
    return web.json_response({"reason": "Forbidden", "message": message}, status=403)


def workflow(api, name, step, *templates):
    main = {"name": "main", "steps": [[{"name": "a", "template": "ok", **step}]]}
    spec = {"entrypoint": "main", "templates": [main, *LEAVES, *templates]}
    api.create("Workflow", name, spec, labels={INSTANCE_LABEL: "podwake"})


def test_forged_signs_of_the_built_in_controller_change_nothing(api, bystander):
    api.workload("podwake-canary", 0, meta={"labels": {CANARY_LABEL: "first"}})
    api.patch("ReplicaSet", "podwake-canary", {"status": {"observedGeneration": 1}}, "status")
    owner = api.workload("web", 0, meta={"labels": {CANARY_LABEL: "first"}})
    forged = {
        "manager": "kube-controller-manager",
        "operation": "Update",
        "apiVersion": "apps/v1",
        "subresource": "status",
        "time": "2099-01-01T00:00:00Z",
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:status": {"f:readyReplicas": {}}},
    }
    patched = api.patch("ReplicaSet", "web", {"metadata": {"managedFields": [forged]}}, merge=True)
    assert patched["metadata"]["managedFields"][0]["time"] == forged["time"]
    api.scale("web", 1)
    eventually(lambda: len(api.active(owner)), 1, timeout=30)
    bystander()


def test_the_log_shows_a_twin_whatever_it_calls_itself(cluster, podwake, proxy, bystander):
    """k3s's field manager is `k3s`. The gate's own reads of its canary are made to lag."""
    own, logged = Api(cluster), len(podwake.worker.output())
    untouched, where = own.get("ReplicaSet", CANARY), own.path("ReplicaSet", CANARY)
    writes = itertools.count(1)

    async def lagging(request, forward):
        return web.json_response(untouched) if request.path == where else None

    def noticed():
        status = {"observedGeneration": next(writes)}
        own.call("PATCH", f"{where}/status", {"status": status}, MERGE, fieldManager="k3s")
        return "the built-in controller is active" in podwake.worker.output()[logged:]

    with proxy.intercepting(lagging):
        eventually(noticed, timeout=30)
    bystander()


def test_a_budget_over_more_pods_than_its_status_can_count_is_closed(api, bystander):
    labels = {"app": "web"}
    api.ready_pods("small", 1, labels, api.workload("small", 1, "StatefulSet"))
    api.budget("web", labels, maxUnavailable=1)
    eventually(lambda: api.budget_status("web"), (1, 0, 1, 1))
    api.ready_pods("huge", 1, labels, api.workload("huge", 2**31 - 1, "StatefulSet"))
    eventually(lambda: api.condition(PDB, "web", "DisruptionAllowed")["reason"], "SyncFailed")
    assert api.evict("small-0") == 429
    bystander()


def test_rows_that_postgres_refuses_set_only_their_objects_aside(api, podwake, bystander):
    podwake.sql("ALTER TABLE budgets ADD CHECK (name <> 'odd' OR healthy < 3)")
    podwake.sql("ALTER TABLE objects ADD CHECK (name <> 'unstorable')")
    podwake.sql("ALTER TABLE intents ADD CHECK (name NOT LIKE 'unrecorded-%')")
    api.ready_pods("web", 2, {"app": "web"})
    api.budget("odd", {"app": "web"}, minAvailable=1)
    eventually(lambda: api.budget_status("odd"), (2, 1, 2, 1))
    api.pod("third", {"app": "web"}, ready=True)
    api.pod("unstorable")
    owner = api.workload("unrecorded", 1)
    aside = [("set-aside", name) for name in ("odd", "unrecorded", "unstorable")]
    eventually(lambda: podwake.findings(api.namespace), aside, timeout=30)
    eventually(lambda: api.status(PDB, "odd", "disruptionsAllowed", "currentHealthy"), (0, 0))
    assert api.evict("web-0") == 429
    assert not api.active(owner)
    assert counted(podwake, "failed_decisions", stage="store") >= 3
    bystander()
    api.delete(PDB, "odd")
    eventually(lambda: podwake.findings(api.namespace), aside[1:])


def test_a_slow_webhook_leaves_calls_for_other_namespaces(api, proxy, bystander):
    held, released = [], threading.Event()

    async def webhook(request, forward):
        if creating(request, api):
            held.append(request)
            while not released.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    with proxy.intercepting(webhook):
        try:
            with proxy.holding("replicasets"):  # so that the calls' timeouts all start after this
                for n in range(80):
                    api.workload(f"web{n}", 1)
            eventually(lambda: len(held) >= 64)
            bystander()
            assert all(request.transport for request in held), "served only after a timeout"
        finally:
            released.set()
    eventually(lambda: len(api.active()), 80)


def test_throttling_is_waited_out_and_is_no_failure(api, proxy, podwake):
    dice = random.Random(1)

    async def throttle(request, forward):
        if api.namespace in request.path and dice.random() < 0.2:
            return refusal(429, "TooManyRequests", **{"Retry-After": "1"})
        return None

    with proxy.intercepting(throttle):
        owner = api.workload("web", 200)
        eventually(lambda: len(api.active(owner)), 200, timeout=240)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (200,))
    assert "FailedCreate" not in api.reasons()
    assert len(api.writes("create", "pods")) == 200
    assert counted(podwake, "failed_calls", status=429) > 20


def test_a_server_that_has_yet_to_load_its_roles_fails_no_step(api, proxy, podwake):
    denied, logged = [], len(podwake.worker.output())

    async def starting(request, forward):
        if request.path == "/readyz":
            return denial("forbidden", 'get path "/readyz"')
        if creating(request, api) or request.path.endswith("/jobs"):
            denied.append(request.method)
            return denial("pods is forbidden", 'create resource "pods"')
        return None

    with proxy.intercepting(starting):
        workflow(api, "flow", {})
        eventually(lambda: denied.count("POST") > 1 and denied.count("GET") > 1)
    eventually(api.names)
    assert "grant" not in podwake.worker.output()[logged:]


def test_a_refusal_that_repeats_is_one_decision(api, proxy, podwake):
    refused = []

    async def quota(request, forward):
        if not creating(request, api):
            return None
        refused.append(request)
        return refusal(403, "Forbidden")

    def decided():
        query = "SELECT outcome FROM decisions WHERE namespace = %s ORDER BY id"
        return [row.outcome["names"] for row in podwake.sql(query, api.namespace)]

    with proxy.intercepting(quota):
        owner = api.workload("web", 1)
        eventually(lambda: len(refused) >= 4)
        assert len(decided()) == 1
        assert counted(podwake, "failed_calls", call="write", status=403) >= 3
    made = eventually(lambda: api.active(owner))
    eventually(lambda: decided()[1:], [made])


def test_slow_workflows_hold_up_no_one_and_end_with_their_objects(api, podwake, bystander):
    def cpu_seconds():
        fields = Path(f"/proc/{podwake.worker.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def cpu_in_a_second():
        before = cpu_seconds()
        time.sleep(1)
        return cpu_seconds() - before

    at_rest = cpu_in_a_second()
    slow = {"withSequence": {"count": "5000"}, "when": " || ".join(["{{item}} == x"] * 4000)}
    for n in range(32):
        workflow(api, f"slow{n}", slow)
    bystander()
    workflow(bystander.api, "quick", {})
    eventually(lambda: any(name.startswith("quick") for name in bystander.api.names()), timeout=30)
    api.call("DELETE", api.path("Workflow"))
    eventually(lambda: cpu_in_a_second() < at_rest + 0.15)


def test_the_console_can_hang_or_die_and_controllers_go_on(podwake, bystander):
    def console():
        worker, port = psutil.Process(podwake.worker.pid), int(podwake.console.split(":")[1])
        for process in (worker, *worker.children()):
            if any(one.laddr.port == port for one in process.net_connections("tcp")):
                return process.pid
        return None

    def answers():
        try:
            url = f"http://{podwake.console}/"
            return urllib3.request("GET", url, retries=False, timeout=30).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    eventually(answers)
    pid = console()
    os.kill(pid, signal.SIGSTOP)
    bystander()
    os.kill(pid, signal.SIGKILL)
    eventually(answers)


def test_budgets_that_cannot_be_closed_are_an_error(api, podwake, proxy, bystander):
    async def deny(request, forward):
        if request.method == "PATCH" and request.path.startswith(api.path(PDB)):
            return refusal(403, "Forbidden")
        return None

    for one in (api, bystander.api):
        one.ready_pods("db", 2, {"app": "db"})
        one.budget("db", {"app": "db"}, minAvailable=1)
        eventually(lambda one=one: one.budget_status("db"), (2, 1, 2, 1))
    podwake.worker.stop()
    with proxy.intercepting(deny):
        podwake.start("disruption", stale_after="4s", metrics_address=podwake.metrics)
        eventually(lambda: bystander.api.status(PDB, "db", "disruptionsAllowed"), (0,))
        eventually(lambda: "cannot close budgets" in podwake.cli("status").stdout, timeout=30)
        assert counted(podwake, "failed_calls", call="write", status=403)
        assert 'level=error event="cannot close budgets"' in podwake.workers[-1].output()
    eventually(lambda: api.status(PDB, "db", "disruptionsAllowed"), (0,))
