"""Observing beside the real kube-controller-manager, with the read-only role alone."""

import pytest

from podwake.sandbox.nodes import Nodes
from tests.support.cluster import TWINS
from tests.support.waiting import eventually, stays

CLUSTER = {"scheduler": True, "controllers": ["deployment", *TWINS]}
CONTROLLERS = "replica", "node-cleanup", "disruption"
WEB = {"app": "web"}
PATIENCE = 6


@pytest.fixture(scope="module", autouse=True)
def podwake(install_for_module, cluster):
    podwake = install_for_module(finding_after=PATIENCE, stuck_after=PATIENCE)
    podwake.run("ingest", *CONTROLLERS)
    yield podwake
    assert not [request for request in cluster.requests("podwake") if request.is_write]


@pytest.fixture(scope="module")
def nodes(cluster):
    with Nodes(cluster.kubeconfig_for("kubelet"), ["good", "full"]) as running:
        yield running


def summary(podwake, api, rule):
    query = "SELECT summary FROM findings WHERE namespace = %s AND rule = %s AND closed_at IS NULL"
    return podwake.sql(query, api.namespace, rule)[0].summary


def test_budgets_that_are_left_open_or_that_halt_a_drain_are_reported(api, podwake):
    relabelled, scaled, node = api, api.fresh_namespace(), api.node()
    halted, cordoned = api.fresh_namespace(), api.node()
    (held,) = halted.ready_pods("web", 1, WEB, node=cordoned)
    halted.budget("web", WEB, minAvailable=1)
    pods = relabelled.ready_pods("web", 3, WEB, node=node)
    relabelled.budget("web", WEB, minAvailable=2)
    # No StatefulSet controller runs here, so scaling this one makes no pod appear.
    scaled.ready_pods("web", 3, WEB, scaled.workload("web", 3, "StatefulSet"), node)
    scaled.budget("web", WEB, maxUnavailable=1)
    for each in relabelled, scaled:
        eventually(lambda each=each: each.budget_status("web"), (3, 2, 3, 1))
    podwake.catch_up()  # a cordoned node's pods are looked at only once a minute
    # The controller's own writes wake it again. It works in order, so a later budget comes after.
    later = api.fresh_namespace()
    later.budget("later", WEB, minAvailable=0)
    eventually(lambda: later.budget_status("later"))

    api.patch("Node", cordoned, {"spec": {"unschedulable": True}})
    relabelled.relabel(pods[0], app="debug")
    scaled.scale("web", 5, "StatefulSet")
    never, too_open = ("budget-never", "web"), ("budget-too-open", "web")
    eventually(lambda: set(podwake.findings(halted.namespace)), {never, ("drain-stuck", held)})
    lasting = {relabelled: {never}, scaled: set()}
    for each, more in lasting.items():
        eventually(lambda ns=each.namespace: set(podwake.findings(ns)), {too_open, *more})
        assert each.budget_status("web") == (3, 2, 3, 1)
    told = "allows 1, but {} pods are healthy and {} must be, which allows 0"
    assert summary(podwake, relabelled, "budget-too-open") == told.format("2 of 2", 2)
    assert summary(podwake, scaled, "budget-too-open") == told.format("3 of 5", 4)

    api.patch("Node", cordoned, {"spec": {"unschedulable": False}})
    for each, more in lasting.items():
        each.patch("PodDisruptionBudget", "web", {"metadata": {"labels": {"touched": "yes"}}})
        eventually(lambda ns=each.namespace: set(podwake.findings(ns)), more)
    eventually(lambda: podwake.findings(halted.namespace), [never])


def test_a_hot_loop_is_reported_with_its_reason(api, podwake, nodes):
    nodes.reject_pods("full")
    api.workload("web", 1, pod={"nodeName": "full"})
    eventually(lambda: len(api.names()) > 5)
    eventually(lambda: ("hot-loop", "web") in podwake.findings(api.namespace))
    assert summary(podwake, api, "hot-loop").endswith("OutOfcpu")
    nodes.reject_pods("full", "")
    eventually(lambda: podwake.findings(api.namespace), [])


def test_healthy_rollouts_raise_nothing(api, podwake, cluster, nodes):
    api.workload("web", 4, "Deployment", pod={"nodeSelector": {"kubernetes.io/hostname": "good"}})
    eventually(api.names)  # A budget that selects no pod is a finding.
    api.budget("web", WEB, maxUnavailable=1)
    for image in "v2", "v3", "v4":
        cluster.kubectl("-n", api.namespace, "set", "image", "deployment/web", f"app={image}")
        cluster.kubectl("-n", api.namespace, "rollout", "status", "deployment/web")
    stored = "SELECT expected, healthy, allowed FROM budgets WHERE namespace = %s"
    eventually(lambda: podwake.sql(stored, api.namespace), [(4, 4, 1)])
    ever = "SELECT summary FROM findings WHERE namespace = %s"
    stays(lambda: podwake.sql(ever, api.namespace), [], PATIENCE + 1)
