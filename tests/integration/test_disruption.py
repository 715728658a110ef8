"""The disruption controller, enforcing on a bare API server. The tests play all other parts."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from podwake.kinds.times import stamp
from podwake.sandbox.stack import Stack
from tests.support.api import Api, reference
from tests.support.installation import Installation
from tests.support.proxy import hang_up, refusal
from tests.support.waiting import eventually, stays

BUDGET = "PodDisruptionBudget"
WEB = {"app": "web"}


@pytest.fixture(scope="module")
def podwake(install_for_module, proxy):
    podwake = install_for_module(
        enforce="disruption", kubeconfig=proxy.kubeconfig, stale_after="5m", disruption_timeout="4s"
    )
    podwake.start("ingest")
    podwake.run("disruption")
    return podwake


@pytest.fixture
def api(api, podwake):
    return api


def reaches(api, *status):
    """Wait for the budget's expected, desired, healthy and allowed."""
    eventually(lambda: api.budget_status("web"), status)


def condition(api):
    return api.condition(BUDGET, "web", "DisruptionAllowed")


def disrupted(api):
    return sorted(api.get(BUDGET, "web")["status"].get("disruptedPods", ()))


def replica_set(api, name, deployment, pods=3):
    owner = api.workload(name, pods, meta={"ownerReferences": [reference(deployment)]})
    return owner, api.ready_pods(name, pods, WEB, owner)


def deployment(api, name="web"):
    """A Deployment of 3, its ReplicaSet of the same name, and their ready pods."""
    made = api.workload(name, 3, "Deployment")
    return made, *replica_set(api, name, made)


def retire(api, name, pods):
    """As a rollout does with revisionHistoryLimit 0: the pods outlast their ReplicaSet."""
    for pod in pods:
        api.delete("Pod", pod)
    api.delete("ReplicaSet", name)


def test_a_deleted_replica_sets_last_pods_count_toward_their_deployment(api, podwake):
    parent, _, old = deployment(api)
    replica_set(api, "new", parent)
    api.budget("web", WEB, maxUnavailable=1)
    reaches(api, 3, 2, 6, 4)
    for pod in old:
        api.delete("Pod", pod)
    reaches(api, 3, 2, 3, 1)
    api.delete("ReplicaSet", "web")
    eventually(lambda: podwake.sql("SELECT 1 FROM tombstones"))
    podwake.workers[-1].stop(signal.SIGTERM)
    podwake.run("disruption")
    api.scale("web", 2, "Deployment")
    reaches(api, 2, 1, 3, 2)
    assert "CalculateExpectedPodCountFailed" not in api.reasons()
    for pod in old:
        api.delete("Pod", pod, gracePeriodSeconds=0)
    eventually(lambda: podwake.sql("SELECT 1 FROM tombstones"), [])


def test_one_deployments_lost_pods_close_a_budget_over_two(api):
    deployment(api)
    *_, pods = deployment(api, "other")
    api.budget("web", WEB, maxUnavailable=1)
    reaches(api, 6, 5, 6, 1)
    retire(api, "other", pods)
    reaches(api, 6, 5, 3, 0)
    eventually(lambda: condition(api)["reason"], "InsufficientPods")
    stays(lambda: api.evict("web-0"), 429, 0.5)


def test_a_pod_with_no_owner_is_healthy_but_not_expected(api):
    deployment(api)
    api.ready_pods("bare", 1, WEB)
    api.budget("web", WEB, minAvailable="50%")
    reaches(api, 3, 2, 4, 2)
    api.set_ready("bare-0", False)
    reaches(api, 3, 2, 3, 1)
    eventually(lambda: api.reasons().count("UnmanagedPods"), 1)
    assert (condition(api)["status"], condition(api)["reason"]) == ("True", "SufficientPods")


def test_a_storm_of_evictions_takes_exactly_what_is_allowed(api):
    pods = api.ready_pods("web", 12, WEB)
    api.budget("web", WEB, minAvailable=9)
    reaches(api, 12, 9, 12, 3)
    with ThreadPoolExecutor(12) as threads:
        for _ in range(12):
            list(threads.map(api.evict, pods))
    reaches(api, 12, 9, 9, 0)
    assert len(api.active()) == 9
    eventually(lambda: disrupted(api), [])
    assert condition(api)["reason"] == "InsufficientPods"


def test_a_status_that_meets_an_eviction_is_worked_out_again(api, proxy, podwake):
    async def evict_first(request, forward):
        assert api.evict("web-0") == 201

    api.ready_pods("web", 3, WEB)
    api.budget("web", WEB, minAvailable=2)
    reaches(api, 3, 2, 3, 1)
    with proxy.holding("poddisruptionbudgets"):
        proxy.once(lambda r: r.path == api.path(BUDGET, "web", "status"), evict_first)
        api.pod("unready", WEB)
        reaches(api, 4, 2, 2, 0)
    assert 409 in [write.code for write in api.writes("patch")]
    query = "SELECT 1 FROM decisions WHERE namespace = %s AND outcome ? 'error'"
    assert not podwake.sql(query, api.namespace)


def test_an_eviction_that_the_log_has_yet_to_show_stays_charged(api, proxy):
    api.ready_pods("web", 3, WEB)
    api.budget("web", WEB, minAvailable=2)
    reaches(api, 3, 2, 3, 1)
    with proxy.holding("pods"):
        assert api.evict("web-0") == 201
        stays(lambda: (api.evict("web-1"), disrupted(api)), (429, ["web-0"]), 5.5)
    eventually(lambda: disrupted(api), [])
    reaches(api, 3, 2, 2, 0)


def test_an_eviction_that_never_deletes_is_undone(api):
    api.ready_pods("web", 3, WEB)
    api.budget("web", WEB, minAvailable=2)
    reaches(api, 3, 2, 3, 1)
    now = stamp(time.time())
    for pod, reason in ("web-0", "EvictionByEvictionAPI"), ("web-1", "TerminationByKubelet"):
        target = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "go"}
        conditions = [{**target, "lastTransitionTime": now}]
        api.patch("Pod", pod, {"status": {"conditions": conditions}}, "status")
    charge = {"disruptionsAllowed": 0, "disruptedPods": {"web-0": now}}
    api.patch(BUDGET, "web", {"status": charge}, "status")
    eventually(lambda: disrupted(api), [])
    reaches(api, 3, 2, 3, 1)
    eventually(lambda: "NotDeleted" in api.reasons())
    eventually(lambda: api.condition("Pod", "web-0", "DisruptionTarget")["status"], "False")
    assert not {"reason", "message"} & api.condition("Pod", "web-0", "DisruptionTarget").keys()
    assert api.condition("Pod", "web-1", "DisruptionTarget")["status"] == "True"


def test_a_pod_that_leaves_the_selector_closes_the_budget(api):
    api.ready_pods("web", 3, WEB)
    api.budget("web", WEB, minAvailable=2)
    reaches(api, 3, 2, 3, 1)
    api.relabel("web-0", app="debug")
    reaches(api, 2, 2, 2, 0)


def test_a_scale_up_closes_the_budget_before_any_pod_appears(api):
    deployment(api)
    api.budget("web", WEB, maxUnavailable=1)
    reaches(api, 3, 2, 3, 1)
    api.scale("web", 5, "Deployment")
    reaches(api, 5, 4, 3, 0)


def test_a_scale_up_that_the_log_has_yet_to_show_opens_nothing(api, proxy, podwake):
    _, owner, _ = deployment(api)
    api.budget("web", WEB, maxUnavailable=1)
    reaches(api, 3, 2, 3, 1)
    with proxy.holding("deployments", "replicasets"):
        api.scale("web", 6, "Deployment")
        api.ready_pods("more", 3, WEB, owner)
        reaches(api, 6, 5, 6, 1)
    query = "SELECT max((outcome->'allowed')::int) FROM decisions WHERE namespace = %s"
    eventually(lambda: podwake.sql(query, api.namespace), [(1,)])


@pytest.mark.parametrize("answer", [hang_up, lambda _: refusal(500, "InternalError")])
def test_a_failed_read_closes_the_budget_only_while_it_fails(api, proxy, answer):
    async def fail(request, forward):
        return answer(request) if request.path.endswith("/scale") else None

    deployment(api)
    with proxy.intercepting(fail):
        api.budget("web", WEB, maxUnavailable=1)
        eventually(lambda: condition(api).get("reason"), "SyncFailed")
        time.sleep(0.3)  # for the log to fall quiet
    reaches(api, 3, 2, 3, 1)


def test_an_empty_selector_takes_every_pod_and_none_takes_none(api):
    api.ready_pods("web", 2, {})
    api.budget("web", {}, minAvailable=1)
    api.budget("none", None, minAvailable=1)
    reaches(api, 2, 1, 2, 1)
    eventually(lambda: api.budget_status("none"), (0, 1, 0, 0))
    eventually(lambda: "NoPods" in api.reasons())


def test_a_pod_under_two_budgets_is_warned_about(api):
    for name in "other", "web":
        api.budget(name, WEB, minAvailable=0)
        eventually(lambda name=name: api.budget_status(name))
    api.pod("web", WEB)
    eventually(lambda: "MultiplePodDisruptionBudgets" in api.reasons())


def test_another_writers_condition_survives(api):
    api.budget("web", WEB, minAvailable=1)
    reaches(api, 0, 1, 0, 0)
    theirs = {"type": "Audited", "status": "True", "reason": "Fine", "message": ""}
    theirs["lastTransitionTime"] = stamp(time.time())
    api.patch(BUDGET, "web", {"status": {"conditions": [theirs]}}, "status")
    api.ready_pods("web", 2, WEB)
    reaches(api, 2, 1, 2, 1)
    assert api.condition(BUDGET, "web", "Audited") == theirs


@pytest.mark.parametrize("kind", ["StatefulSet", "ReplicationController", "ReplicaSet"])
def test_percentages_round_up_for_each_kind_of_owner(api, kind):
    api.ready_pods("web", 1, WEB, api.workload("web", 7, kind))
    api.budget("web", WEB, minAvailable="50%")
    reaches(api, 7, 4, 1, 0)
    api.patch(BUDGET, "web", {"spec": {"minAvailable": None, "maxUnavailable": "50%"}})
    reaches(api, 7, 3, 1, 0)


@pytest.mark.parametrize("new_pods", [1, pytest.param(0, marks=pytest.mark.long)])
def test_any_kind_with_a_scale_can_own_the_pods(api, cluster, new_pods):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"scale": scale}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "geese.example.test"},
        "spec": {
            "group": "example.test",
            "scope": "Namespaced",
            "names": {"kind": "Goose", "plural": "geese"},
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        },
    }
    cluster.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(definition))
    # Waiting for a condition fails at once on a CRD that has none yet.
    for wanted in "jsonpath={.status.acceptedNames.kind}", "condition=Established":
        cluster.kubectl("wait", f"--for={wanted}", "crd/geese.example.test")
    geese = f"/apis/example.test/v1/namespaces/{api.namespace}/geese"
    goose = {"apiVersion": "example.test/v1", "kind": "Goose", "metadata": {"name": "web"}}
    owner = api.call("POST", geese, {**goose, "spec": {"size": 3}})
    api.ready_pods("web", 3, WEB, owner)
    api.budget("web", WEB, maxUnavailable=1)
    reaches(api, 3, 2, 3, 1)
    api.call("PATCH", f"{geese}/web", {"spec": {"size": 4}}, "application/merge-patch+json")
    api.ready_pods("more", new_pods, WEB, owner)  # with none, only polling finds the new scale
    reaches(api, 4, 3, 3 + new_pods, new_pods)


@pytest.mark.parametrize(
    ("claimed", "why"),
    [
        ({"apiVersion": "batch/v1", "kind": "Job"}, "Job web has no scale subresource"),
        ({"apiVersion": "none.test/v1", "kind": "Swan"}, "Swan web is of an unknown kind"),
        ({"apiVersion": "v1"}, "ReplicaSet web has no scale subresource"),
        ({"metadata": {"name": "web", "uid": "another"}}, "ReplicaSet web is gone"),
    ],
)
def test_an_owner_without_a_scale_closes_the_budget(api, claimed, why):
    owner = api.workload("web", 2)
    api.ready_pods("web", 2, WEB, owner | claimed)
    api.budget("web", WEB, maxUnavailable=1)
    eventually(lambda: condition(api).get("message"), why)
    assert (condition(api)["reason"], api.evict("web-0")) == ("SyncFailed", 429)
    eventually(lambda: "CalculateExpectedPodCountFailed" in api.reasons())


def closes_and_reopens(api, outage):
    api.ready_pods("web", 3, WEB)
    api.budget("web", WEB, minAvailable=2)
    reaches(api, 3, 2, 3, 1)
    with outage:
        api.set_ready("web-0", False)
        eventually(lambda: api.budget_status("web"), (3, 2, 0, 0), 60)
        assert (api.evict("web-0"), api.evict("web-1")) == (429, 429)
        assert "stale" in condition(api)["message"]
        api.set_ready("web-0")
    eventually(lambda: api.budget_status("web"), (3, 2, 3, 1), 120)
    assert api.evict("web-1") == 201


def test_a_stale_log_closes_budgets_until_it_is_fresh(api, podwake, proxy):
    podwake.workers[-1].stop()
    podwake.run("disruption", stale_after="5s")
    try:
        closes_and_reopens(api, proxy.holding("pods"))
    finally:
        podwake.workers[-1].stop()
        podwake.start("disruption")


@pytest.mark.long
def test_budgets_close_while_kafka_is_down(new_cluster, postgres, tmp_path):
    @contextmanager
    def stopped(broker):
        broker.kill()
        try:
            yield
        finally:
            broker.start()

    cluster = new_cluster()
    with (
        Stack(tmp_path / "stack", postgres=False) as stack,
        Installation(stack.kafka, postgres, cluster, tmp_path, base={}, enforce="disruption") as it,
    ):
        it.run("ingest", "disruption")
        closes_and_reopens(Api(cluster).fresh_namespace(), stopped(stack.broker))
