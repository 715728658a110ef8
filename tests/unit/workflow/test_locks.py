import pytest

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.lock_queue import LockQueues
from tests.unit.workflow.namespace import Namespace

POD = {"container": {"image": "i", "command": ["true"]}}
MUTEX = {"mutexes": [{"name": "m"}]}
SEMAPHORE = {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "k"}}]}
SINGULAR = {"mutex": {"name": "m", "namespace": "ns", "database": False}}


def locked(lock=MUTEX, name="locked", **fields):
    return {"name": name, "synchronization": lock, **(fields or POD)}


def together(*templates):
    return {"steps": [[{"name": f"s{i}", "template": t} for i, t in enumerate(templates)]]}


@pytest.fixture
def space():
    space = Namespace()
    space.put("ConfigMap", "limits", data={"k": "2", "password": "hunter2"})
    return space


@pytest.mark.parametrize("lock", [MUTEX, SINGULAR])
def test_workflows_take_a_mutex_by_priority_and_then_age(space, lock):
    space.submit("first", POD, synchronization=lock)
    space.settle()
    for name, priority in ("z-old", 0), ("a-young", 0), ("urgent", 5):
        space.submit(name, POD, synchronization=lock, priority=priority)
    assert space.run() == [["first"], ["urgent"], ["z-old"], ["a-young"]]
    for flow in space.flows.values():
        assert flow.outcome == ("Succeeded", "")
        assert "synchronization" not in flow.status
        assert names.HOLDS_LOCK not in flow.workflow["metadata"]["labels"]


def test_the_status_has_argos_format(space):
    a = space.submit("a", locked(SEMAPHORE, "main"), synchronization=MUTEX)
    b = space.submit("b", POD, synchronization=MUTEX)
    c = space.submit("c", locked(MUTEX, "main"))
    space.settle()
    assert a.status["synchronization"] == {
        "mutex": {"holding": [{"mutex": "ns/Mutex/m", "holder": "ns/a"}]},
        "semaphore": {"holding": [{"semaphore": "ns/ConfigMap/limits/k", "holders": ["ns/a/a"]}]},
    }
    waiting = ("Pending", "Waiting for ns/Mutex/m lock. Lock status: 0/1")
    assert b.outcome == c.state("c") == waiting
    assert "startedAt" not in b.status
    assert b.status["synchronization"] == {
        "mutex": {"waiting": [{"mutex": "ns/Mutex/m", "holder": "ns/a"}]}
    }
    assert c.nodes["c"]["synchronizationStatus"] == {"waiting": "ns/Mutex/m"}


def test_a_semaphore_is_shared_by_the_steps_of_all_workflows(space):
    for name in "ab":
        space.submit(name, together(*["locked"] * 3), locked(SEMAPHORE))
    rounds = space.run()
    assert max(map(len, rounds)) == 2
    assert len({node for nodes in rounds for node in nodes}) == 6


def test_a_raised_limit_is_noticed(space):
    for name in "abcd":
        space.submit(name, POD, synchronization=SEMAPHORE)
    assert space.settle().live == ["a", "b"]
    space.put("ConfigMap", "limits", data={"k": "4"})
    assert space.settle(seconds=15).live == ["a", "b", "c", "d"]


def test_a_queue_that_does_not_know_the_holder_admits_nobody(space):
    space.submit("a", POD, synchronization=MUTEX)
    space.settle().queues = LockQueues(space.woken.add)
    for name in "bc":
        space.submit(name, POD, synchronization=MUTEX)
    assert space.settle().settle(seconds=2).live == ["a"]
    assert space.finish("a").settle(seconds=2).live == ["b"]


def test_a_status_cannot_hold_another_namespaces_lock(space):
    flow = space.submit("a", POD)
    held = {"mutex": {"holding": [{"mutex": "other/Mutex/m", "holder": "ns/a"}]}}
    flow.workflow["status"] = {"synchronization": held}
    assert space.settle().queues.places("a") == {}
    assert "synchronization" not in flow.status


def test_several_locks_are_taken_at_once_so_in_any_order(space):
    for name, order in ("a", "xy"), ("b", "yx"), ("c", "y"):
        space.submit(name, POD, synchronization={"mutexes": [{"name": n} for n in order]})
    assert space.run() == [["a"], ["b"], ["c"]]


def test_a_lock_is_held_across_retries(space):
    space.submit("a", locked(MUTEX, "main", **POD, retryStrategy={"limit": 1}))
    space.submit("b", locked(MUTEX, "main"))
    assert space.settle().finish("a(0)", code=1).live == ["a(1)"]


def test_a_waiter_takes_no_slot_from_the_holder_and_then_respects_parallelism(space):
    outer = locked(MUTEX, "outer", steps=[[{"name": n, "template": "ok"}] for n in "xy"])
    space.submit("a", together("outer", "locked", "ok"), outer, locked(), parallelism=1)
    assert [len(nodes) for nodes in space.run()] == [1] * 4


def test_a_released_step_is_known_never_to_have_had_a_pod(space):
    flow = space.submit("a", locked(MUTEX, "main"))
    while not flow.created:
        space.advance("a")
    assert [request.new for request in flow.plan.pod_requests] == [True]


def test_a_suspended_waiter_holds_nobody_up(space):
    flows = [space.submit(name, locked(MUTEX, "main")) for name in "abc"]
    space.settle()
    flows[1].workflow["spec"]["suspend"] = True
    assert space.settle("b").finish("a").live == ["c"]


@pytest.mark.parametrize("level", ["workflow", "pod", "steps"])
def test_a_waiter_can_be_stopped(space, level):
    space.submit("a", POD, synchronization=MUTEX)
    main = {"workflow": POD, "pod": locked(MUTEX, "main")}.get(level)
    spec = {"synchronization": MUTEX} if level == "workflow" else {}
    flow = space.submit("b", main or locked(MUTEX, "main", **together("ok")), **spec)
    space.settle()
    flow.workflow["spec"]["shutdown"] = "Stop"
    space.settle("b")
    assert flow.outcome == ("Failed", "Stopped with strategy 'Stop'")
    assert not flow.created


@pytest.mark.parametrize(
    ("lock", "why"),
    [
        ({"mutexes": [{"name": "m", "database": True}]}, "a database lock is not supported"),
        ({"semaphores": [{"database": {"key": "k"}}]}, "semaphores[0].database is not supported"),
        ({"mutex": {"name": "m", "namespace": "other"}}, "another namespace is not supported"),
        ({"mutex": {"name": "m", "namespace": "{{workflow.name}}"}}, "another namespace"),
        ({"semaphore": {"configMapKeyRef": {"name": "no", "key": "k"}}}, "'no' not found"),
        ({"semaphore": {"configMapKeyRef": {"name": "limits", "key": "password"}}}, "not a number"),
    ],
)
def test_what_cannot_be_held_fails_the_workflow_by_name(space, lock, why):
    flow = space.submit("a", POD, synchronization=lock)
    assert space.run() == []
    assert flow.outcome[0] == "Failed"
    assert why in flow.outcome[1]
    assert "hunter2" not in flow.outcome[1]
