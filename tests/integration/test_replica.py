"""The replica controller, enforcing on a bare API server. The tests play the kubelet."""

import asyncio
import signal
import threading
import time

import pytest

from tests.support.api import POD_SPEC, controller_of
from tests.support.proxy import expired, hang_up, is_watch, refusal
from tests.support.waiting import eventually, stays

COUNTS = "replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas"
HOT_LOOPS = "SELECT summary FROM findings WHERE namespace = %s AND rule = 'hot-loop'"


@pytest.fixture(scope="module", autouse=True)
def podwake(install_for_module, proxy):
    podwake = install_for_module(enforce="replica", kubeconfig=proxy.kubeconfig, stale_after="1h")
    podwake.start("ingest")
    podwake.run("replica")
    # A new installation creates nothing until the log has passed its start.
    passed, began = "SELECT min(fresh_at) > to_timestamp(%s) FROM partitions", time.time()
    eventually(lambda: podwake.sql(passed, began), [(True,)])
    return podwake


def full(api, owner, count):
    """Wait until the owner has that many active pods, and return their names."""
    eventually(lambda: len(api.active(owner)), count)
    return api.active(owner)


def creates(api, code=201):
    return sum(request.code == code for request in api.writes("create", "pods"))


def restart(podwake, how=signal.SIGTERM):
    podwake.workers[-1].stop(how)
    podwake.run("replica")


def is_create(api):
    return lambda request: (request.method, request.path) == ("POST", api.path("Pod"))


def test_pods_come_from_the_template_and_the_status_follows_them(api, podwake):
    meta = {"labels": {"app": "web"}, "annotations": {"a": "b"}, "finalizers": ["x.test/y"]}
    owner = api.workload("web", 3, template={"metadata": meta, "spec": POD_SPEC})
    names = full(api, owner, 3)
    made = api.get("Pod", names[0])["metadata"]
    assert {key: made[key] for key in meta} == meta
    assert (made["generateName"], len(made["name"])) == ("web-", 9)
    assert made["ownerReferences"][0]["blockOwnerDeletion"] is True
    eventually(lambda: api.status("ReplicaSet", "web", *COUNTS), (3, 3, 0, 0))
    api.set_ready(names[0])
    eventually(lambda: api.status("ReplicaSet", "web", *COUNTS), (3, 3, 1, 1))
    assert api.status("ReplicaSet", "web", "observedGeneration") == (1,)
    stored = "SELECT desired, active, ready FROM replicas WHERE namespace = %s"
    eventually(lambda: podwake.sql(stored, api.namespace), [(3, 3, 1)])
    (event,) = eventually(lambda: api.list("Event"))
    assert event["reason"] == "SuccessfulCreate"
    assert event["source"] == {"component": "replicaset-controller"}
    assert sorted(event["message"].removeprefix("Created pods: ").split(", ")) == names


@pytest.mark.parametrize("kind", ["ReplicaSet", "ReplicationController"])
def test_a_relabelled_pod_is_released_and_replaced(api, kind):
    owner = api.workload("web", 2, kind)
    stray = full(api, owner, 2)[0]
    api.relabel(stray, app="debug")
    eventually(lambda: controller_of(api.get("Pod", stray)) is None)
    assert stray not in full(api, owner, 2)
    assert stray in api.active()
    assert not api.writes("delete", "pods")


def test_matching_orphans_are_adopted_even_if_the_log_has_yet_to_show_them(api, proxy):
    with proxy.holding("pods"):
        api.pod("a", {"app": "web"})
        api.pod("b", {"app": "web"})
        owner = api.workload("web", 3)
        stays(api.active, ["a", "b"])
    assert {"a", "b"} < set(full(api, owner, 3))
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (3,))
    assert eventually(lambda: creates(api)) == 1


def test_a_terminating_pod_is_replaced_at_once(api):
    owner = api.workload("web", 1, pod={"nodeName": "somewhere"})
    (old,) = full(api, owner, 1)
    api.delete("Pod", old)
    assert full(api, owner, 1) != [old]
    assert "deletionTimestamp" in api.get("Pod", old)["metadata"]


def test_a_relabel_and_a_deletion_seen_as_one_change(api, proxy):
    first = api.workload("first", 1, pod={"nodeName": "somewhere"})
    second = api.workload("second", 1)
    (moved,), kept = full(api, first, 1), full(api, second, 1)
    eventually(lambda: api.status("ReplicaSet", "first", "replicas"), (1,))
    with proxy.holding("pods"):
        api.relabel(moved, app="second")
        api.delete("Pod", moved)
        relisted = proxy.once(lambda request: is_watch(request, "pods"), expired)
    assert relisted.wait(30)
    assert full(api, first, 1) != [moved]
    stays(lambda: api.active(second), kept)
    assert controller_of(api.get("Pod", moved)) == first["metadata"]["uid"]
    eventually(lambda: api.status("ReplicaSet", "second", "replicas"), (1,))
    assert creates(api) == 3


def test_scaling_down_takes_the_least_valuable_pods(api, podwake):
    owner = api.workload("web", 4)
    dear, plain, cheap, unready = full(api, owner, 4)
    for name, cost in (dear, "9"), (plain, "0"), (cheap, "-9"):
        notes = {"controller.kubernetes.io/pod-deletion-cost": cost}
        api.patch("Pod", name, {"metadata": {"annotations": notes}})
        api.set_ready(name)
    eventually(lambda: api.status("ReplicaSet", "web", "readyReplicas"), (3,))
    api.scale("web", 2)
    assert full(api, owner, 2) == [dear, plain]
    query = "SELECT * FROM decisions WHERE namespace = %s AND rule = 'delete'"
    (decision,) = podwake.sql(query, api.namespace)
    assert decision.outcome["names"] == [unready, cheap]
    assert decision.enforced and set(decision.position) == {"pods", "workloads"}


@pytest.mark.parametrize("leaves", ["deleted", "relabelled"])
def test_a_pod_that_has_left_unseen_counts_toward_a_scale_down(api, proxy, leaves):
    owner = api.workload("web", 4)
    gone, unready, *kept = full(api, owner, 4)
    for name in gone, *kept:
        api.set_ready(name)
    eventually(lambda: api.status("ReplicaSet", "web", "readyReplicas"), (3,))
    with proxy.holding("pods"):
        api.delete("Pod", gone) if leaves == "deleted" else api.relabel(gone, app="debug")
        api.scale("web", 2)
        eventually(lambda: api.get("Pod", unready), None)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (2,))
    assert full(api, owner, 2) == kept
    assert [call.name for call in api.writes("delete", "pods")] == [unready]


def test_a_refused_deletion_shows_as_a_condition_while_it_lasts(api, proxy):
    async def refuse(request, forward):
        return refusal(403, "Forbidden") if request.method == "DELETE" else None

    def failure():
        return api.condition("ReplicationController", "web", "ReplicaFailure").get("reason")

    full(api, api.workload("web", 1, "ReplicationController"), 1)
    with proxy.intercepting(refuse):
        api.scale("web", 0, "ReplicationController")
        eventually(failure, "FailedDelete")
    eventually(failure, None)
    eventually(api.reasons, ["FailedDelete", "SuccessfulCreate", "SuccessfulDelete"])
    assert {e["source"]["component"] for e in api.list("Event")} == {"replication-controller"}


def test_a_terminating_owner_keeps_only_its_status(api):
    owner = api.workload("web", 2, meta={"finalizers": ["x.test/y"]})
    gone = full(api, owner, 2)[0]
    api.delete("ReplicaSet", "web")
    api.pod("orphan", {"app": "web"})
    api.delete("Pod", gone)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas", "observedGeneration"), (1, 2))
    stays(lambda: len(api.active(owner)), 1)


def test_pods_that_kubelets_reject_are_retried_ever_more_rarely(api, podwake):
    owner = api.workload("web", 3)
    full(api, owner, 3)
    until = time.monotonic() + 6
    while time.monotonic() < until:
        for name in api.active(owner):
            api.patch("Pod", name, {"status": {"phase": "Failed", "reason": "OutOfcpu"}}, "status")
        time.sleep(0.02)
    assert creates(api) <= 8
    assert eventually(lambda: podwake.sql(HOT_LOOPS, api.namespace))[0].summary.endswith("OutOfcpu")
    api.set_ready(eventually(lambda: api.active(owner))[0])
    full(api, owner, 3)
    eventually(lambda: podwake.findings(api.namespace), [])


def test_pods_that_fail_after_running_are_replaced_without_a_pause(api, podwake):
    owner = api.workload("web", 1)
    for _ in range(6):
        api.finish(full(api, owner, 1)[0], "Failed", reason="Evicted")
    full(api, owner, 1)
    assert not podwake.sql(HOT_LOOPS, api.namespace)


def limit_pods(api, count, **status):
    api.patch("ResourceQuota", "pods", {"status": {"hard": {"pods": count}, **status}}, "status")


def test_a_quota_costs_few_refused_calls_and_shows_as_a_condition(api):
    api.create("ResourceQuota", "pods", {"hard": {"pods": "5"}})
    limit_pods(api, "0", used={"pods": "0"})  # only a refusal shows that admission has seen it
    eventually(lambda: "exceeded quota" in api.admission_refusal())
    limit_pods(api, "5")
    eventually(api.admission_refusal, "")
    owner = api.workload("web", 500)
    failure = eventually(lambda: api.condition("ReplicaSet", "web", "ReplicaFailure"))
    assert (failure["status"], failure["reason"]) == ("True", "FailedCreate")
    assert "exceeded quota" in failure["message"]
    full(api, owner, 5)
    stays(lambda: len(api.active(owner)), 5)
    assert creates(api, 403) <= 20
    eventually(lambda: "FailedCreate" in api.reasons())
    api.scale("web", 6)
    limit_pods(api, "6")
    full(api, owner, 6)
    eventually(lambda: api.condition("ReplicaSet", "web", "ReplicaFailure"), {})


def test_a_namespace_that_is_going_is_no_failure(api):
    api.workload("web", 0)
    api.delete("Namespace", api.namespace)
    eventually(lambda: "being terminated" in api.admission_refusal())
    api.scale("web", 3)
    eventually(lambda: api.status("ReplicaSet", "web", "observedGeneration"), (2,))
    assert eventually(lambda: creates(api, 403))
    assert not api.condition("ReplicaSet", "web", "ReplicaFailure")


def test_a_template_without_labels_makes_no_pod(api):
    selector = {"matchExpressions": [{"key": "debug", "operator": "DoesNotExist"}]}
    api.workload("web", 1, selector=selector, template={"spec": POD_SPEC})
    failure = eventually(lambda: api.condition("ReplicaSet", "web", "ReplicaFailure"))
    assert (failure["message"], api.names()) == ("the template has no labels", [])


def test_an_owner_deleted_unseen_adopts_nothing_and_is_not_asked_for_in_a_loop(api, proxy):
    api.workload("web", 0)
    eventually(lambda: api.status("ReplicaSet", "web", "observedGeneration"), (1,))
    read = "GET", api.path("ReplicaSet", "web")
    with proxy.holding("replicasets"):
        began = time.monotonic()
        api.delete("ReplicaSet", "web")
        api.pod("orphan", {"app": "web"})
        eventually(lambda: read in proxy.seen)
        stays(lambda: controller_of(api.get("Pod", "orphan")), None)
        assert proxy.seen.count(read) <= 2 + time.monotonic() - began


def test_a_new_owner_of_an_old_name_ignores_the_old_pods(api):
    old = api.workload("web", 3)
    left = full(api, old, 3)
    api.delete("ReplicaSet", "web", propagationPolicy="Background")
    new = api.workload("web", 3)
    assert not set(full(api, new, 3)) & set(left)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (3,))
    assert api.active(old) == left


@pytest.mark.parametrize("lands", ["never", "before", "late"])
def test_a_create_that_gets_no_answer_makes_no_extra_pod(api, proxy, lands):
    async def lose_answer(request, forward):
        if lands == "before":
            await forward()
        answer = hang_up(request)
        if lands == "late":
            await asyncio.sleep(0.5)
            await forward()
        return answer

    with proxy.holding("pods"):
        done = proxy.once(is_create(api), lose_answer)
        owner = api.workload("web", 3)
        assert done.wait(30)
        full(api, owner, 3)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (3,))
    eventually(lambda: creates(api), 3)
    stays(lambda: creates(api), 3, 0.5)
    assert "FailedCreate" not in api.reasons()


def test_a_delete_that_gets_no_answer_takes_no_extra_pod(api, proxy):
    async def lose_answer(request, forward):
        await forward()
        return hang_up(request)

    owner = api.workload("web", 3)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (3,))
    with proxy.holding("pods"):
        done = proxy.once(lambda request: request.method == "DELETE", lose_answer)
        api.scale("web", 2)
        assert done.wait(30)
        stays(lambda: len(api.active(owner)), 2)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (2,))
    assert len({request.name for request in api.writes("delete", "pods")}) == 1


def test_a_slow_call_holds_up_no_other_owner(api, proxy):
    stalled, released = threading.Event(), threading.Event()

    async def stall(request, forward):
        stalled.set()
        await asyncio.to_thread(released.wait, 30)

    proxy.once(is_create(api), stall)
    slow = api.workload("slow", 1)
    assert stalled.wait(30)
    full(api, api.workload("quick", 1), 1)
    assert not api.active(slow)
    released.set()
    full(api, slow, 1)


@pytest.mark.parametrize("seconds", [1, pytest.param(600, marks=pytest.mark.long)])
def test_held_events_and_a_moved_partition_make_no_extra_pod(api, proxy, podwake, seconds):
    with proxy.holding("pods"):
        owner = api.workload("web", 5)
        full(api, owner, 5)
        time.sleep(seconds - 1)
        restart(podwake)
        stays(lambda: creates(api), 5)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (5,))
    assert len(api.writes("create", "pods")) == 5
    eventually(lambda: podwake.sql("SELECT * FROM intents"), [])


def test_pods_become_available_by_the_clock_across_a_restart(api, podwake):
    owner = api.workload("web", 3, minReadySeconds=600)
    names, start = full(api, owner, 3), int(time.time())
    for name, delay in zip(names, (-5, 6, 8), strict=True):
        api.set_ready(name, at=start - 600 + delay)
    restart(podwake)
    while True:
        (available,) = api.status("ReplicaSet", "web", "availableReplicas")
        assert available <= sum(time.time() >= start + delay for delay in (-5, 6, 8))
        if available == 3:
            break
        time.sleep(0.05)
