import pytest

from podwake.controllers.workflow.family import Family
from podwake.controllers.workflow.observation import examine
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow, WorkflowNode


def pod(uid, phase="Running", created_at=100, **fields):
    return Pod(name="p", uid=uid, phase=phase, created_at=created_at, workflow_node="n", **fields)


@pytest.mark.parametrize(
    ("phase", "live", "gone", "rules"),
    [
        ("Running", [pod("a", deletion_at=1, deletion_grace=30)], [], []),
        ("Running", [pod("a", deletion_at=1)], [], ["step-stuck"]),
        ("Running", [pod("b")], [pod("a")], ["step-repeated"]),
        ("Running", [pod("b")], [pod("before-retry", "Failed", created_at=50)], []),
        ("Succeeded", [], [pod("a", "Succeeded")], []),
        ("Error", [], [pod("a", "Succeeded")], ["step-lost"]),
        ("Error", [], [pod("a")], []),
    ],
)
@pytest.mark.parametrize("finished_at", [0, 200])
def test_findings_and_the_deleted_pods_kept_for_them(phase, live, gone, rules, finished_at):
    node = WorkflowNode("n", "Pod", phase, started_at=100, pod_deleted=phase == "Error")
    workflow = Workflow(name="wf", uid="w", nodes=(node,), finished_at=finished_at)
    family = Family(workflow, {p.uid: p for p in live}, {p.uid: p for p in gone})
    found, spent = examine(workflow, family)
    assert [finding.rule for finding in found] == rules
    assert spent == (gone if finished_at and not rules else [])


@pytest.mark.parametrize(("replaced", "rules"), [(1, []), (2, ["step-repeated"])])
def test_a_pod_that_argo_says_it_replaced_is_no_repeat(replaced, rules):
    node = WorkflowNode("n", "Pod", "Running", started_at=100, pod_restarts=1)
    workflow = Workflow(name="wf", uid="w", nodes=(node,))
    gone = {str(n): pod(str(n), "Failed") for n in range(replaced)}
    found, _ = examine(workflow, Family(workflow, {"b": pod("b")}, gone))
    assert [finding.rule for finding in found] == rules
