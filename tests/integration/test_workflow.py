"""The workflow controller on a bare API server, under faults. The tests play the kubelet."""

import signal
import threading
import time

import pytest

from podwake.controllers.workflow.engine import limits, names
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.times import stamp
from tests.support.api import POD_SPEC, Refused, reference
from tests.support.proxy import expired, hang_up, is_watch, refusal
from tests.support.waiting import eventually, stays
from tests.unit.workflow.world import LEAVES, report, say

GC = {"strategy": "OnPodCompletion", "deleteDelayDuration": "0s"}


@pytest.fixture(scope="module", autouse=True)
def podwake(cluster, install_for_module, proxy):
    cluster.install_crds()
    podwake = install_for_module(enforce="workflow", kubeconfig=proxy.kubeconfig, stale_after="5m")
    podwake.start("ingest", "history")
    podwake.run("workflow")
    return podwake


class Flow:
    """A workflow named `wf` of one step after another: `a`, `b` and so on."""

    def __init__(self, api, *steps, name="wf", instance="podwake", **spec):
        self.api, self.name = api, name
        calls = [{"template": step} if isinstance(step, str) else step for step in steps]
        main = {
            "name": "main",
            "steps": [[{"name": chr(97 + i), **c}] for i, c in enumerate(calls)],
        }
        spec = {"entrypoint": "main", "templates": [main, *LEAVES, *spec.pop("more", ())], **spec}
        labels = {INSTANCE_LABEL: instance} if instance else {}
        self.created = api.create("Workflow", name, spec, labels=labels)

    def status(self):
        return self.api.get("Workflow", self.name).get("status", {})

    def node(self, step):
        nodes = self.status().get("nodes", {}).values()
        node = next((node for node in nodes if node["displayName"] == step), {})
        return node.get("phase"), node.get("message", "")

    def pods(self):
        return self.api.list("Pod", labelSelector=f"{names.WORKFLOW}={self.name}")

    def pod(self, step):
        def its(pod):
            return pod["metadata"]["annotations"][names.NODE_NAME].endswith(f".{step}")

        return eventually(lambda: next(filter(its, self.pods()), None))["metadata"]["name"]

    def start(self, step):
        self.api.set_ready(pod := self.pod(step))
        eventually(lambda: self.node(step)[0], "Running")
        return pod

    def finish(self, step, message=None):
        finish(self.api, pod := self.pod(step), message=message)
        return pod

    def outcome(self):
        eventually(lambda: self.status().get("finishedAt"))
        return self.status()["phase"]


def finish(api, pod, code=0, message=None):
    ended = {"exitCode": code, "reason": "Error" if code else "Completed", "message": message}
    main = {"name": "main", "image": "i", "state": {"terminated": ended}}
    status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [main]}
    api.patch("Pod", pod, {"status": status}, "status")


def creates(api):
    return sum(request.code == 201 for request in api.writes("create", "pods"))


def is_create(api):
    return lambda request: (request.method, request.path) == ("POST", api.path("Pod"))


def stop(podwake, how=signal.SIGKILL):
    podwake.workers[-1].stop(how)


def test_steps_run_in_order_and_each_is_stored(api, podwake):
    flow = Flow(api, "ok", "ok")
    first, second = flow.finish("a"), flow.finish("b")
    assert flow.outcome() == "Succeeded"
    eventually(
        lambda: [p["metadata"]["labels"][names.COMPLETED] for p in flow.pods()], ["true"] * 2
    )

    def stored(columns, table):
        query = f"SELECT {columns} FROM {table} WHERE namespace = %s"
        return lambda: {tuple(row) for row in podwake.sql(query, api.namespace)}

    eventually(stored("name, ours, phase", "workflows"), {("wf", True, "Succeeded")})
    attempts = {(first, "Succeeded", 0), (second, "Succeeded", 0)}
    eventually(stored("pod, phase, exit_code", "workflow_attempts"), attempts)
    eventually(stored("rule", "decisions"), {("create",), ("step-succeeded",), ("end",)})


@pytest.mark.parametrize("finalizers", [[], ["test.example/hold"]])
def test_a_force_deleted_step_ends_in_error(api, finalizers):
    flow = Flow(api, "ok", "ok")
    pod = flow.start("a")
    api.patch("Pod", pod, {"metadata": {"finalizers": finalizers}})
    api.delete("Pod", pod, gracePeriodSeconds=0)
    assert (flow.outcome(), flow.node("a")) == ("Failed", ("Error", "pod deleted"))
    eventually(lambda: creates(api), 1)


def test_a_force_deleted_step_is_retried_on_error(api):
    flaky = LEAVES[0] | {"name": "t", "retryStrategy": {"limit": 1, "retryPolicy": "OnError"}}
    flow = Flow(api, "t", more=[flaky])
    for attempt in ("a(0)", "a(1)"):
        api.delete("Pod", flow.start(attempt), gracePeriodSeconds=0)
    assert (flow.outcome(), flow.node("a")) == ("Failed", ("Error", "No more retries left"))
    eventually(lambda: creates(api), 2)


def test_a_pod_deleted_before_it_ran_is_created_again(api):
    flow = Flow(api, "ok")
    api.delete("Pod", flow.pod("a"))
    flow.finish("a")
    assert flow.outcome() == "Succeeded"


def test_a_step_that_ends_and_goes_while_the_service_is_down_keeps_its_outputs(api, podwake):
    flow = Flow(api, say("x"), say("{{steps.a.outputs.result}}"))
    flow.pod("a")
    stop(podwake, signal.SIGTERM)
    api.delete("Pod", flow.finish("a", report("kept\n")))
    # An owner that only observes reads past the deletion, so the next never sees it in the log.
    podwake.run("workflow", enforce="none")
    query = "SELECT 1 FROM tombstones WHERE state->>'namespace' = %s"
    eventually(lambda: podwake.sql(query, api.namespace))
    stop(podwake, signal.SIGTERM)
    podwake.run("workflow")
    assert api.get("Pod", flow.finish("b"))["spec"]["containers"][0]["args"] == ["kept"]
    assert flow.outcome() == "Succeeded"
    eventually(lambda: creates(api), 2)
    eventually(lambda: podwake.sql(query, api.namespace), [])


def test_reading_the_log_again_from_the_start_runs_nothing(api, podwake):
    flow = Flow(api, "ok", "ok", podGC=GC)
    flow.finish("a"), flow.finish("b")
    assert flow.outcome() == "Succeeded"
    query = "SELECT 1 FROM workflow_attempts WHERE namespace = %s AND deleted_at IS NOT NULL"
    eventually(lambda: len(podwake.sql(query, api.namespace)), 2)
    stop(podwake, signal.SIGTERM)
    written = len(api.writes())
    start = '{"next": 0, "restore": 0}'
    podwake.sql(
        "UPDATE partitions SET offsets = %s WHERE service = 'workflow'",
        f'{{"pods": {start}, "workflows": {start}}}',
    )
    podwake.run("workflow")
    stays(lambda: len(api.writes()), written)


def test_with_workflow_events_held_a_new_owner_carries_on(api, podwake, proxy):
    flow = Flow(api, "ok", "ok", podGC=GC)
    flow.pod("a")
    with proxy.holding("workflows"):
        first = flow.finish("a")
        flow.start("b")
        eventually(lambda: api.get("Pod", first), None)
        stop(podwake, signal.SIGTERM)
        podwake.run("workflow")
        stays(lambda: (flow.node("a")[0], flow.node("b")[0]), ("Succeeded", "Running"))
        flow.finish("b")
        assert flow.outcome() == "Succeeded"
    stays(lambda: creates(api), 2)


def test_a_new_owner_does_not_repeat_a_step_that_the_log_has_yet_to_show(api, podwake, proxy):
    with proxy.holding("pods"):
        flow = Flow(api, "ok")
        api.delete("Pod", flow.finish("a"))
        stop(podwake, signal.SIGTERM)
        podwake.run("workflow")
        stays(lambda: (flow.node("a")[0], flow.pods()), ("Pending", []), seconds=2)
    assert (flow.outcome(), creates(api)) == ("Succeeded", 1)


def test_a_worker_killed_between_saving_a_step_and_creating_its_pod(api, podwake, proxy):
    async def kill(request, forward):
        stop(podwake)
        return hang_up(request)

    killed = proxy.once(is_create(api), kill)
    flow = Flow(api, "ok")
    assert killed.wait(30)
    podwake.run("workflow")
    flow.finish("a")
    assert (flow.outcome(), creates(api)) == ("Succeeded", 1)


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_write_with_no_answer(api, proxy, method, landed):
    async def lose(request, forward):
        if landed:
            await forward()
        return hang_up(request)

    lost = proxy.once(lambda r: r.method == method and api.namespace in r.path, lose)
    flow = Flow(api, "ok")
    assert lost.wait(30)
    flow.finish("a")
    assert (flow.outcome(), creates(api)) == ("Succeeded", 1)


def test_a_step_whose_whole_life_fell_in_a_gap_is_not_run_again(api, proxy, monkeypatch):
    def is_its_pod(resource, event):
        return resource == "pods" and api.namespace in str(event)

    monkeypatch.setattr(proxy, "lose", is_its_pod)  # from a watch that begins as the hold ends
    with proxy.holding("pods"):
        flow = Flow(api, "ok")
        api.delete("Pod", flow.finish("a"))
        proxy.once(lambda request: is_watch(request, "pods"), expired)
    assert (flow.outcome(), flow.node("a")[0], creates(api)) == ("Failed", "Error", 1)


def test_a_quota_keeps_the_step_pending_and_an_invalid_pod_fails_it(api):
    api.create("ResourceQuota", "q", {"hard": {"pods": "0"}})
    api.patch(
        "ResourceQuota", "q", {"status": {"hard": {"pods": 0}, "used": {"pods": 0}}}, "status"
    )

    def quota_applies():
        try:
            api.call("POST", api.path("Pod"), trial, dryRun="All")
        except Refused as refused:
            return "exceeded quota" in str(refused)

    trial = {"metadata": {"name": "trial"}, "spec": POD_SPEC}
    eventually(quota_applies)
    misspelt = {"image": "i", "resources": {"limit": {}}}
    flow = Flow(api, "ok", {"inline": {"container": misspelt}})
    eventually(lambda: "exceeded quota" in flow.node("a")[1])
    api.delete("ResourceQuota", "q")
    flow.finish("a")
    assert flow.outcome() == "Failed"
    assert flow.node("b")[0] == "Error" and "resources.limit" in flow.node("b")[1]


def test_a_namesake_waits_for_the_pod_of_the_deleted_workflow(api):
    pod = Flow(api, "ok").finish("a")
    api.delete("Workflow", "wf")
    flow = Flow(api, "ok")
    eventually(lambda: flow.node("a"), ("Pending", f"waiting for another pod named {pod} to go"))
    api.delete("Pod", pod)
    flow.finish("a")
    assert flow.outcome() == "Succeeded"


def test_bad_workflows_do_not_hold_up_a_good_one(api, proxy):
    refused = threading.Event()
    too_many = {"inline": {"suspend": {}}, "withSequence": {"count": limits.NODES}}

    async def refuse(request, forward):
        if request.method == "PUT" and request.path.endswith("/unwritable"):
            refused.set()
            return refusal(500, "InternalError")
        return None

    with proxy.intercepting(refuse):
        unwritable = Flow(api, "ok", name="unwritable")
        bad = [
            Flow(
                api,
                "ok",
                name="unsupported",
                synchronization={"mutex": {"name": "m", "database": True}},
            ),
            Flow(api, too_many, name="huge"),
            Flow(api, "ok", name="mislabelled", workflowMetadata={"labels": {"a": "not a label"}}),
        ]
        assert refused.wait(30)
        good = Flow(api, "ok")
        good.finish("a")
        assert good.outcome() == "Succeeded"
        assert [flow.outcome() for flow in bad] == ["Failed", "Error", "Error"]
        assert [flow.pods() for flow in (unwritable, *bad)] == [[]] * 4


def test_an_ended_workflow_expires(api):
    Flow(api, "ok", ttlStrategy={"secondsAfterSuccess": 1}).finish("a")
    eventually(lambda: api.get("Workflow", "wf"), None)


def test_parameters_and_messages_stay_in_the_cluster(api, podwake):
    marker = "marker-7f3a"
    flow = Flow(api, say("{{item}}", withItems=[marker]))
    finish(api, flow.pod(f"a(0:{marker})"), code=2, message=marker)
    assert flow.outcome() == "Failed"
    assert flow.node(f"a(0:{marker})") == ("Failed", f"main: Error (exit code 2): {marker}")
    query = "SELECT 1 FROM versions WHERE namespace = %s AND state->>'finished_at' > '0'"
    eventually(lambda: podwake.sql(query, api.namespace))
    tables = podwake.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = [podwake.sql(f"SELECT * FROM {table}") for (table,) in tables]
    logs = [worker.output() for worker in podwake.workers]
    assert marker not in repr((rows, logs, podwake.records()))


def test_a_workflow_that_nothing_picks_up_is_a_finding(api, podwake):
    Flow(api, "ok", instance=None)
    eventually(lambda: podwake.findings(api.namespace), [("workflow-unclaimed", "wf")])
    [(summary,)] = podwake.sql("SELECT summary FROM findings WHERE namespace = %s", api.namespace)
    assert "ARGO_INSTANCEID=podwake" in summary
    assert api.writes() == []


def test_the_faults_of_another_controller_are_findings(api, podwake):
    """The test plays Argo too."""

    def argo_runs(name, *pods, phase="Running", message=""):
        owner = Flow(api, "ok", name=name, instance=None).created
        node = {"type": "Pod", "phase": phase, "message": message}
        node["startedAt"] = stamp(time.time() - 1)
        status = {"phase": "Running", "nodes": {name: node}}
        api.patch("Workflow", name, {"status": status}, merge=True)
        for fate in pods:
            notes = {names.NODE_ID: name}
            api.pod(name, ready=True, annotations=notes, ownerReferences=[reference(owner)])
            if "succeeds" in fate:
                finish(api, name)
            if "goes" in fate:
                api.delete("Pod", name)

    argo_runs("fine", "runs")
    argo_runs("honest", "goes", phase="Error", message="pod deleted")
    argo_runs("stuck", "goes")
    argo_runs("twice", "succeeds and goes", "runs")
    argo_runs("lost", "succeeds and goes", phase="Error", message="pod deleted")
    expected = [("step-lost", "lost"), ("step-repeated", "twice"), ("step-stuck", "stuck")]
    eventually(lambda: podwake.findings(api.namespace), expected)
    query = "SELECT phase FROM workflow_attempts WHERE workflow = 'twice' ORDER BY phase"
    assert [row.phase for row in podwake.sql(query)] == ["Running", "Succeeded"]
    api.delete("Workflow", "stuck")
    eventually(lambda: podwake.findings(api.namespace), expected[:2])
    assert api.writes() == []
