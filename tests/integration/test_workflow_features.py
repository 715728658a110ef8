"""Claims, locks, memoize and CronWorkflows, with the real argo CLI and steps that really run."""

import json

import pytest

from podwake.kinds.base import INSTANCE_LABEL
from tests.integration.test_workflow_cli import Argo, podwake
from tests.support.waiting import eventually

__all__ = ["podwake"]

CLUSTER = {"scheduler": True}
ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/podwake-workflow"
OURS = {INSTANCE_LABEL: "podwake"}
WAIT = {"entrypoint": "wait", "templates": [{"name": "wait", "suspend": {}}]}
STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
CLAIMS = [{"metadata": {"name": "work", "creationTimestamp": None}, "spec": STORAGE, "status": {}}]


@pytest.fixture
def argo(api, tmp_path):
    return Argo(api, tmp_path)


def config_map(api, name, data):
    api.call("POST", api.path("ConfigMap"), {"metadata": {"name": name}, "data": data})


def test_steps_share_a_claim_under_a_semaphore_and_a_repeat_is_memoized(api, argo):
    config_map(api, "limits", {"work": "1"})
    templates = """
    - name: main
      steps:
        - - {name: add, template: add, withItems: [1, 2]}
        - - {name: count, template: count}
        - - {name: again, template: count}
    - name: add
      synchronization: {semaphores: [{configMapKeyRef: {name: limits, key: work}}]}
      container:
        image: busybox
        command: [sh, -c, "mkdir /w/busy && sleep 0.5 && echo >> /w/log && rmdir /w/busy"]
        volumeMounts: [{name: work, mountPath: /w}]
    - name: count
      memoize: {key: count, cache: {configMap: {name: cache}}}
      container:
        image: busybox
        command: [sh, -c, "wc -l < /w/log > /tmp/lines"]
        volumeMounts: [{name: work, mountPath: /w}]
      outputs: {parameters: [{name: lines, valueFrom: {path: /tmp/lines}}]}
    """
    argo.submit(templates, volumeClaimTemplates=CLAIMS)
    assert argo.wait() == ("Succeeded", "")
    again = next(n for n in argo.status()["nodes"].values() if n["displayName"] == "again")
    assert again["outputs"]["parameters"][0]["value"] == "2"
    assert len(api.list("Pod")) == 3
    assert [*api.get("ConfigMap", "cache")["data"]] == ["count"]
    eventually(lambda: api.list("PersistentVolumeClaim"), [])


def test_a_mutex_passes_on_when_its_holder_is_deleted_or_ends(api, argo):
    spec = WAIT | {"synchronization": {"mutexes": [{"name": "m"}]}}
    for name, phase in ("a", "Running"), ("b", "Pending"), ("c", "Pending"):
        api.create("Workflow", name, spec, labels=OURS)
        eventually(lambda name=name: argo.status(name).get("phase"), phase)
    assert f"Waiting for {api.namespace}/Mutex/m lock" in argo("get", "b")
    argo("delete", "a")
    eventually(lambda: argo.status("b")["phase"], "Running")
    assert argo.status("c")["phase"] == "Pending"
    argo("resume", "b")
    eventually(lambda: argo.status("c")["phase"], "Running")


def test_a_mutex_stays_with_the_pod_of_a_deleted_holder(api, argo):
    mutex = {"mutexes": [{"name": "m"}]}
    argo.submit("[{name: main, steps: [[{name: a, template: forever}]]}]", synchronization=mutex)
    eventually(lambda: argo.phase("a"), "Running")
    api.create("Workflow", "next", WAIT | {"synchronization": mutex}, labels=OURS)
    [pod] = argo.pods()
    argo("delete", "wf")  # this cluster has no garbage collector
    eventually(lambda: f"The pod {pod} of an earlier" in argo.status("next").get("message", ""))
    api.patch("Pod", pod, {"spec": {"activeDeadlineSeconds": 1}})
    eventually(lambda: argo.status("next")["phase"], "Running")
    assert api.get("Pod", pod)["status"]["phase"] == "Failed"


def test_argo_cron(api, argo, tmp_path):
    def status():
        return api.get("CronWorkflow", "tick").get("status", {})

    spec = {"schedules": ["@every 2s"], "concurrencyPolicy": "Replace", "workflowSpec": WAIT}
    spec["workflowMetadata"] = {"labels": {"team": "a"}}
    cron = {"apiVersion": "argoproj.io/v1alpha1", "kind": "CronWorkflow", "spec": spec}
    (file := tmp_path / "cron.json").write_text(json.dumps(cron | {"metadata": {"name": "tick"}}))
    argo("cron", "create", file)
    eventually(lambda: status().get("failed", 0) >= 2)
    argo("cron", "suspend", "tick")
    last = status()["lastScheduledTime"]

    def phases():
        return [flow.get("status", {}).get("phase") for flow in api.list("Workflow")]

    eventually(phases, ["Failed", "Running"])
    (running,) = eventually(lambda: len(status()["active"]) == 1 and status()["active"])
    assert running["name"] in argo("cron", "get", "tick")
    assert "tick" in argo("cron", "list")
    assert status()["lastScheduledTime"] == last
    argo("cron", "resume", "tick")
    eventually(lambda: status()["lastScheduledTime"] > last)
    argo("cron", "delete", "tick")
    assert not api.list("CronWorkflow")


def test_an_older_role_runs_workflows_and_says_what_to_grant(api, argo, podwake):
    rules = api.call("GET", ROLE)["rules"]
    newer = {"cronworkflows", "persistentvolumeclaims"}
    older = [rule for rule in rules if not newer & set(rule["resources"])]
    api.call("PUT", ROLE, api.call("GET", ROLE) | {"rules": older})
    review = "auth", "can-i", "--list", "--as=podwake"
    eventually(lambda: "cronworkflows.argoproj.io/finalizers" not in api.cluster.kubectl(*review))
    spec = {"schedules": ["@every 1s"], "concurrencyPolicy": "Forbid", "workflowSpec": WAIT}
    api.create("CronWorkflow", "tick", spec, labels=OURS)
    api.create("Workflow", "claims", WAIT | {"volumeClaimTemplates": CLAIMS}, labels=OURS)
    argo.submit("[{name: main, steps: [[{name: a, template: ok}]]}]")
    assert argo.wait() == ("Succeeded", "")
    assert "grant that to podwake's workflow service" in argo.wait("claims")[1]
    eventually(lambda: podwake.findings(api.namespace), [("cron-forbidden", "tick")])
    api.call("PUT", ROLE, api.call("GET", ROLE) | {"rules": rules})
    eventually(lambda: len(api.list("Workflow")), 3)
    eventually(lambda: podwake.findings(api.namespace), [])
