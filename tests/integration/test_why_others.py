"""The diagnoses of `why replicas` and `why workflow`, on made-up histories."""

import pytest

from podwake.explain.answer import moment
from podwake.explain.workflow.why import WhyWorkflow
from podwake.explain.workload.why import WhyReplicas
from podwake.kinds.pod import Container
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.kinds.workload import Deployment, ReplicaSet

CRASHING = {"ready": False, "containers": (Container("app", reason="CrashLoopBackOff"),)}


@pytest.fixture
def web(story):
    story.node("n1")
    return story.selecting(ReplicaSet, "web", replicas=2)


def replicas(story, workload, at=None):
    return story.ask(WhyReplicas(workload.uid, at=at and moment(at)))


def test_replicas_name_the_refusal_and_the_state_of_the_pods(story):
    story.node()
    deployment = story.add(Deployment, "web", replicas=1)
    owner = story.selecting(ReplicaSet, "web-1", deployment, replicas=1)
    story.pod("a", owner)
    before = story.now + 5
    story.wait(10)
    story.change(deployment, replicas=3)
    story.change(owner, replicas=3, failure="FailedCreate")
    story.pod("b", owner, **CRASHING)
    answer = replicas(story, deployment)
    assert (answer.settled, answer.desired, answer.active, answer.ready) == (False, 3, 2, 1)
    assert "FailedCreate" in answer.conclusion and "CrashLoopBackOff" in answer.conclusion
    assert answer.evidence[0].text == "it was scaled from 1 to 3"
    assert replicas(story, deployment, before).settled
    story.wait(10)
    story.delete(deployment)
    assert "has since been deleted" in replicas(story, deployment, before).conclusion
    story.wait(60)
    answer = replicas(story, deployment)
    assert answer.conclusion.startswith("Deployment shop/web was deleted 1m ago.")
    assert (answer.label, answer.settled) == ("deleted", False)


def test_replicas_at_a_time_in_a_gap_are_not_observed(story, web):
    story.pod("a", web)
    pod = story.pod("b", web)
    story.wait(10)
    began = story.now
    story.lose(pod, 100)
    story.pod("c", web)
    story.wait(10)
    answers = (replicas(story, web, began + after) for after in (-5, 50, 105))
    assert [answer.confidence for answer in answers] == ["observed", "unknown", "observed"]


def test_a_step_whose_pod_its_kubelet_ended_gets_that_cause(story):
    nodes = (WorkflowNode("crunch", "Pod", "Failed", "crunch"),)
    workflow = story.add(Workflow, "report", phase="Failed", finished_at=story.now, nodes=nodes)
    ended = {"phase": "Failed", "containers": (Container("main", exit_code=143),)}
    marked = {"reason": "Terminated", "disruption_reason": "TerminationByKubelet"}
    story.pod("p", workflow, workflow_node="crunch", **ended, **marked)
    story.wait(10)
    answer = story.ask(WhyWorkflow("report"))
    assert answer.conclusion.endswith("p was stopped because its node n1 was shutting down.")


def test_a_workflow_blames_the_step_that_no_retry_saved(story):
    def node(name, kind, phase, *children, template=None):
        template, boundary = template or name, "" if name == "main" else "main"
        return WorkflowNode(name, kind, phase, template, boundary, children, story.now, story.now)

    nodes = (
        node("crunch", "Pod", "Failed"),
        node("main", "DAG", "Failed", "fetch"),
        node("fetch", "Retry", "Succeeded", "try-1", "try-2"),
        node("try-1", "Pod", "Failed", template="fetch"),
        node("try-2", "Pod", "Succeeded", "crunch", template="fetch"),
    )
    workflow = story.add(Workflow, "report", phase="Failed", finished_at=story.now, nodes=nodes)
    killed = (Container("main", state="terminated", reason="OOMKilled", exit_code=137),)
    story.pod("p", workflow, phase="Failed", workflow_node="crunch", containers=killed)
    story.wait(10)
    story.delete(workflow)
    answer = story.ask(WhyWorkflow("report"))
    assert answer.conclusion.endswith(
        "failed: step crunch exited with 137 (OOMKilled) in pod p. It was deleted 0s ago."
    )
    tree = [("main", 0), ("fetch", 1), ("try-1", 2), ("try-2", 2), ("crunch", 1)]
    assert [(step.id, step.depth) for step in answer.steps] == tree
