"""When a pod may be created, and how soon a workflow is looked at again."""

import pytest

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.cleanup import CleanupPlan
from podwake.controllers.workflow.engine.cluster_state import ObservedPod
from podwake.controllers.workflow.engine.execution import PodRequest
from podwake.controllers.workflow.engine.nodes import Node
from podwake.controllers.workflow.family import Family
from podwake.controllers.workflow.launches import Launches, State
from podwake.controllers.workflow.pacing import Pacing
from podwake.controllers.workflow.pod_cleanup import PodCleanup
from podwake.kinds.pod import Pod
from podwake.kinds.times import stamp

STARTED, READ = 100, 200


def inherited(manifest):
    """A node that another worker saved, and whose pod a live read did not find."""
    launches = Launches()
    node = Node(name="n", type="Pod", phase="Pending", started_at=stamp(STARTED))
    launches.follow({"n": node}, [PodRequest("n", "pod", manifest, new=False)])
    [launch] = launches.due(READ)
    assert launch.state is State.UNSURE
    launch.move(State.ABSENT, READ)
    return launches, launch


@pytest.mark.parametrize(
    ("manifest", "uid", "proven_at", "blind_until", "expected"),
    [
        ({}, "", READ, 0, State.ABSENT),
        ({}, "", READ + 1, STARTED, State.CLEAR),
        ({}, "", READ + 1, STARTED + 1, State.FAILED),
        (None, "", READ + 1, 0, State.FAILED),
        ({}, "never-shown", READ + 1, 0, State.FAILED),
        ({}, "void", READ + 1, 0, State.CLEAR),
    ],
)
def test_a_pod_is_created_only_once_none_can_have_run(
    manifest, uid, proven_at, blind_until, expected
):
    launches, launch = inherited(manifest)
    launch.uid = uid
    failed = launches.settle(proven_at, blind_until, "void".__eq__)
    assert (launch.state, failed) == (expected, expected is State.FAILED)


@pytest.mark.parametrize(
    ("phase", "run", "ends"),
    [("Succeeded", "0", True), ("Pending", "0", False), ("Failed", "1", False)],
)
def test_a_deleted_pod_ends_the_search_if_it_ran_in_this_run(phase, run, ends):
    launches, _ = inherited({})
    pod = Pod(name="pod", uid="u", phase=phase, workflow_node="n", labels={names.RUN: run})
    launches.shown(ObservedPod(pod, gone=True))
    assert launches.awaited() == (set() if ends else {"n"})


def test_a_costly_workflow_is_paced_unless_it_has_nothing_else_running():
    pacing = Pacing()
    pacing.passed(pacing.news, 10, 11, wake_at=60)
    assert pacing.due_at(busy=False) == 60
    pacing.progress()
    assert pacing.due_at(busy=False) == 21
    before_the_outcome = pacing.news
    pacing.outcome()
    assert (pacing.due_at(busy=True), pacing.due_at(busy=False)) == (14, 11)
    assert pacing.due_at(busy=True, backlog=True) == 21
    pacing.passed(before_the_outcome, 20, 21, wake_at=60)
    assert pacing.due_at(busy=False) == 21


def test_a_running_pod_is_stopped_at_once_and_a_finished_ones_label_waits():
    running, finished = (Pod(name=phase, uid=phase, phase=phase) for phase in ("Running", "Failed"))
    cleanup = PodCleanup(Family())

    def called(now):
        return [call.pod.name for call in cleanup.calls(now, (), None)]

    for now in (100, 104):
        cleanup.follow(CleanupPlan(label=[finished, running]), now, ended=False)
    assert (called(104), cleanup.wake_at(104)) == (["Running"], 105)
    assert called(105) == ["Running", "Failed"]
    cleanup = PodCleanup(Family())
    cleanup.follow(CleanupPlan(label=[finished]), 100, ended=True)
    assert (called(100), called(101)) == ([], ["Failed"])
