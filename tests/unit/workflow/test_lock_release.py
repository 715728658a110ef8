"""A lock does not pass on while a pod that ran under it may still run."""

import pytest

from podwake.controllers.workflow.engine import lock_holders, names
from tests.unit.workflow.test_locks import MUTEX, POD, SEMAPHORE, locked, space, together

__all__ = ["space"]

LEVELS = pytest.mark.parametrize("level", ["workflow", "pod", "steps", "retried"])


def holder_and_waiter(space, level, **spec):
    main = {
        "workflow": POD,
        "pod": locked(MUTEX, "main"),
        "steps": locked(MUTEX, "main", **together("ok")),
        "retried": locked(MUTEX, "main", **together("ok"), retryStrategy={"limit": 0}),
    }[level]
    flow = space.submit("a", main, **spec, synchronization=MUTEX if level == "workflow" else {})
    [node] = space.settle().live
    flow.update(node, phase="Running", node="node-1")
    return flow, node, space.submit("b", POD, synchronization=MUTEX)


@LEVELS
@pytest.mark.parametrize("seconds", [1, 1000])
def test_a_stopped_holder(space, level, seconds):
    flow, node, waiter = holder_and_waiter(space, level)
    flow.workflow["spec"]["shutdown"] = "Terminate"
    space.settle("a")
    assert [pod.uid for pod in flow.plan.cleanup.label] == [flow.pods[node].pod.uid]
    space.settle(seconds=seconds).settle(seconds=2)
    assert not waiter.created
    assert flow.outcome[0] == ("Running" if seconds < 90 else "Failed")
    assert space.finish(node, code=143).settle(seconds=2).live == ["b"]
    assert flow.outcome == ("Failed", "Stopped with strategy 'Terminate'")


@LEVELS
def test_a_deleted_workflow(space, level):
    flow, node, waiter = holder_and_waiter(space, level)
    space.settle().delete("a")
    for _ in range(3):
        space.settle(seconds=2)
    assert not waiter.created and not waiter.plan.changed
    assert f"The pod {flow.pods[node].pod.name} of an earlier holder" in waiter.outcome[1]
    flow.finish(node, code=143)
    assert space.settle(seconds=2).live == ["b"]


def test_a_deleted_workflows_namesake_waits_for_its_pod(space):
    space.submit("a", POD, synchronization=MUTEX)
    space.settle().delete("a")
    namesake = space.submit("a", POD, synchronization=MUTEX)
    namesake.workflow["metadata"]["uid"] = "another"
    assert not space.settle().settle(seconds=2).live


def test_a_pod_that_outlasts_its_holder_takes_one_place_of_a_semaphore(space):
    space.submit("a", together("ok", "ok"), synchronization=SEMAPHORE)
    space.settle().delete("a")
    for name in "bcd":
        space.submit(name, POD, synchronization=SEMAPHORE)
    for name in "bcd":
        assert space.settle().settle(seconds=2).settle(seconds=2).live == [name]
        space.finish(name)


@LEVELS
def test_a_force_deleted_pod_has_its_grace_period(space, level):
    patch = "terminationGracePeriodSeconds: 200"
    flow, node, waiter = holder_and_waiter(space, level, podSpecPatch=patch)
    flow.update(node, deletion_at=space.now).pods[node].gone = True
    assert not space.settle("a").settle(seconds=200).live
    assert not flow.plan.cleanup.settled, "the deleted pod's record is still needed"
    assert space.settle(seconds=3).live == ["b"]
    assert flow.outcome[0] in ("Error", "Failed") and waiter.outcome[0] == "Running"


def test_a_force_deleted_pod_that_a_finalizer_keeps_holds_only_for_its_grace_period(space):
    flow, node, _ = holder_and_waiter(space, "pod")
    deleted = {"deletionTimestamp": "1970-01-01T00:01:00Z", "deletionGracePeriodSeconds": 0}
    record = lock_holders.of_pod({"metadata": flow.manifests[node]["metadata"] | deleted})
    assert lock_holders.census("b", [], [record], 92).pods == {"ns/Mutex/m": ["a"]}
    assert not lock_holders.census("b", [], [record], 93).pods


@pytest.mark.parametrize("on_workflow", [True, False])
def test_a_daemon_that_is_being_stopped(space, on_workflow):
    main = locked({} if on_workflow else MUTEX, "main", **together("serve"))
    serve = {"name": "serve", "daemon": True, **POD}
    flow = space.submit("a", main, serve, synchronization=MUTEX if on_workflow else {})
    [node] = space.settle().live
    space.submit("b", POD, synchronization=MUTEX)
    flow.update(node, phase="Running", ready=True)
    assert space.settle("a").settle(seconds=30).live == [node]
    assert flow.state(node)[0] == "Succeeded" and flow.plan.cleanup.label
    assert space.finish(node, code=143).live == ["b"]
    assert flow.outcome == ("Succeeded", "")


def test_only_the_pods_under_a_lock_are_marked(space):
    flow = space.submit("a", together("locked", "ok"), locked())
    space.settle()
    marked = [
        n for n, pod in flow.manifests.items() if names.HOLDS_LOCK in pod["metadata"]["labels"]
    ]
    assert marked == ["a[0].s0"] and len(flow.manifests) == 2


@pytest.mark.parametrize("notes", [{}, {names.LOCKS: "["}, {names.LOCKS: '{"a": 1}'}])
def test_a_pod_whose_record_is_malformed_holds_nothing(notes):
    pod = {"metadata": {"name": "p", "labels": {}, "annotations": notes}}
    assert lock_holders.of_pod(pod).holders == {}
