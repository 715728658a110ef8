"""kubectl and Kubernetes' other controllers, on top of podwake in place of the built-in four."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from podwake.sandbox.cluster import COMPANIONS
from podwake.sandbox.nodes import Nodes
from tests.support.api import controller_of
from tests.support.waiting import eventually, stays

CLUSTER = {"scheduler": True, "controllers": COMPANIONS}
CONTROLLERS = "replica", "node-cleanup", "disruption"
WEB = {"app": "web"}


@pytest.fixture(scope="module", autouse=True)
def podwake(install_for_module):
    podwake = install_for_module(enforce=",".join(CONTROLLERS))
    podwake.run("ingest", *CONTROLLERS)
    return podwake


@pytest.fixture(scope="module", autouse=True)
def nodes(cluster):
    with Nodes(cluster.kubeconfig_for("kubelet"), ["node-1", "node-2"]) as running:
        yield running


@pytest.fixture
def kubectl(cluster, api):
    return lambda *args: cluster.kubectl("-n", api.namespace, *args)


def images(api):
    return [pod["spec"]["containers"][0]["image"] for pod in api.list("Pod")]


def ready(api, kind, count):
    eventually(lambda: api.status(kind, "web", "replicas", "readyReplicas"), (count, count))


def test_a_rolling_update_and_its_rollback(api, kubectl):
    api.workload("web", 4, "Deployment")
    ready(api, "Deployment", 4)
    for change, image in ("set image deploy/web app=v2", "v2"), ("rollout undo deploy/web", "app"):
        kubectl(*change.split())
        assert "successfully rolled out" in kubectl("rollout", "status", "deploy/web")
        eventually(lambda: images(api), [image] * 4)
    assert len(api.writes("create", "pods")) == 12


def test_a_rollout_that_keeps_no_history_leaves_its_budget_working(api, kubectl):
    slow = {"labels": WEB, "annotations": {"sandbox.podwake.io/stop-seconds": "inf"}}
    api.workload("web", 3, "Deployment", revisionHistoryLimit=0)
    template = {"metadata": slow, "spec": {"terminationGracePeriodSeconds": 3600}}
    api.patch("Deployment", "web", {"spec": {"template": template}})
    kubectl("rollout", "status", "deploy/web")
    api.budget("web", WEB, maxUnavailable=1)
    kubectl("set", "image", "deploy/web", "app=v2")
    kubectl("rollout", "status", "deploy/web")
    eventually(lambda: len(api.list("ReplicaSet")), 1)
    eventually(lambda: api.budget_status("web"), (3, 2, 3, 1))
    stays(lambda: api.budget_status("web"), (3, 2, 3, 1))
    eventually(lambda: sorted(images(api)), ["app"] * 3 + ["v2"] * 3)


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "ReplicationController"])
def test_kubectl_scale(api, kubectl, kind):
    api.workload("web", 1, kind)
    for count in 5, 0:
        kubectl("scale", f"{kind}/web", f"--replicas={count}")
        ready(api, kind, count)
    eventually(api.names, [])


@pytest.mark.parametrize("cascade", ["foreground", "background", "orphan"])
def test_kubectl_delete(api, kubectl, cascade):
    api.workload("web", 3)
    ready(api, "ReplicaSet", 3)
    kept = api.names() if cascade == "orphan" else []
    kubectl("delete", "replicaset/web", f"--cascade={cascade}")
    eventually(api.names, kept)
    assert not any(map(controller_of, api.list("Pod")))
    assert len(api.writes("create", "pods")) == 3
    heir = api.workload("web", 3)
    ready(api, "ReplicaSet", 3)
    assert set(kept) <= set(api.active(heir))


def test_deleting_a_namespace(api, kubectl):
    api.workload("web", 3, "Deployment")
    api.workload("old", 2, "ReplicationController")
    api.budget("web", WEB, maxUnavailable=0)
    ready(api, "Deployment", 3)
    eventually(lambda: len(api.active()), 5)
    kubectl("delete", "namespace", api.namespace)
    assert api.get("Namespace", api.namespace) is None
    assert sum(call.code == 201 for call in api.writes("create", "pods")) == 5


def test_a_drain_waits_for_the_budget(api, kubectl, nodes):
    def on_drained():
        return [pod for pod in api.list("Pod") if pod["spec"].get("nodeName") == "drained"]

    nodes.add("drained", {"pool": api.namespace})
    api.workload("web", 2, "Deployment", pod={"nodeSelector": {"pool": api.namespace}})
    api.budget("web", WEB, maxUnavailable=1)
    eventually(lambda: api.budget_status("web"), (2, 1, 2, 1))
    with ThreadPoolExecutor() as threads:
        drain = threads.submit(kubectl, "drain", "drained", "--pod-selector=app=web")
        eventually(lambda: len(on_drained()), 1)
        stays(lambda: len(on_drained()), 1)  # the replacement has nowhere to run
        nodes.add("spare", {"pool": api.namespace})
        assert "node/drained drained" in drain.result()
    eventually(lambda: api.budget_status("web"), (2, 1, 2, 1))
    assert not on_drained()


@pytest.mark.parametrize("seconds", [2, pytest.param(60, marks=pytest.mark.long)])
def test_a_cluster_at_rest_gets_no_call_and_no_decision(api, cluster, podwake, seconds):
    def calls():
        ours = (call for call in cluster.requests("podwake") if call.namespace == api.namespace)
        query = "SELECT count(*) FROM decisions WHERE namespace = %s"
        return len(list(ours)), podwake.sql(query, api.namespace)

    api.workload("web", 3, "Deployment")
    api.budget("web", WEB, maxUnavailable=1)
    ready(api, "Deployment", 3)
    eventually(lambda: api.budget_status("web"), (3, 2, 3, 1))
    eventually(lambda: (calls(), podwake.catch_up())[0] == calls())
    before = calls()
    time.sleep(seconds)
    assert calls() == before


@pytest.mark.long
def test_half_a_minute_of_rejected_pods_costs_few(api, podwake, nodes):
    nodes.add("full")
    nodes.reject_pods("full")
    api.workload("web", 3, pod={"nodeName": "full"})
    time.sleep(30)
    made = len(api.names())
    assert made <= 15
    assert podwake.findings(api.namespace) == [("hot-loop", "web")]
    nodes.reject_pods("full", "")
    began = time.monotonic()
    eventually(lambda: api.status("ReplicaSet", "web", "readyReplicas"), (3,), 30)
    print(f"{made} pods; recovered in {time.monotonic() - began:.1f} s")


@pytest.mark.long
def test_a_quota_that_frees_after_fifty_seconds(api):
    api.create("ResourceQuota", "pods", {"hard": {"pods": "0"}})
    eventually(lambda: api.get("ResourceQuota", "pods")["status"].get("used"))
    api.workload("web", 1)
    eventually(lambda: api.condition("ReplicaSet", "web", "ReplicaFailure"))
    stays(lambda: api.condition("ReplicaSet", "web", "ReplicaFailure")["status"], "True", 50)
    api.patch("ResourceQuota", "pods", {"spec": {"hard": {"pods": "1"}}})
    began = time.monotonic()
    eventually(api.names)
    print(f"the pod came after {time.monotonic() - began:.1f} s")
    eventually(lambda: api.condition("ReplicaSet", "web", "ReplicaFailure"), {})
