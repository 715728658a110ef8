"""The diagnoses of `why drain`, `why replicas` and `why workflow`, on made-up histories."""

import pytest

from podwake.explain.answer import moment
from podwake.explain.drain.why import WhyDrain
from podwake.explain.workflow.why import WhyWorkflow
from podwake.explain.workload.why import WhyReplicas
from podwake.kinds.node import Node
from podwake.kinds.pod import Container
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.kinds.workload import Deployment, ReplicaSet

CRASHING = {"ready": False, "containers": (Container("app", reason="CrashLoopBackOff"),)}


@pytest.fixture
def web(story):
    story.node("n1", labels={"pool": "a"})
    story.node("n2", labels={"pool": "b"})
    return story.selecting(ReplicaSet, "web", replicas=2)


def drain(story, *nodes, at=None, **options):
    return story.ask(WhyDrain([*nodes] or ["n1"], at=at and moment(at)), **options)


def replicas(story, workload, at=None):
    return story.ask(WhyReplicas(workload.uid, at=at and moment(at)))


def outcome(answer):
    return answer.verdict, *(obstacle.problem for obstacle in answer.obstacles)


def test_waiting_helps_while_the_pod_elsewhere_starts_but_not_once_it_crashes(story, web):
    story.pod("here", web)
    other = story.pod("there", web, node="n2", ready=False)
    story.budget("web", 2, 1, 1, max_unavailable=1)
    story.wait(10)
    starting = story.now
    assert outcome(drain(story)) == ("waiting", "starting")
    story.wait(10)
    story.change(other, **CRASHING)
    answer = drain(story)
    assert outcome(answer) == ("blocked", "unhealthy") and not answer.waiting_helps
    (obstacle,) = answer.obstacles
    assert (
        obstacle.arithmetic == "maxUnavailable 1 of 2 needs 1 healthy; with 1 healthy it allows 0"
    )
    assert [(pod.name, pod.node) for pod in obstacle.unhealthy] == [("there", "n2")]
    assert (obstacle.pods, obstacle.fix) == (["here"], "get there ready")
    assert drain(story, at=starting).verdict == "waiting"


def test_a_pod_that_was_ready_once_is_not_starting(story, web):
    story.pod("here", web)
    running = (Container("app", state="running", started_at=story.now),)
    other = story.pod("there", web, node="n2", containers=running)
    story.wait(60)
    story.change(other, ready=False, ready_at=story.now)
    story.budget("web", 2, 1, 1, max_unavailable=1)
    assert outcome(drain(story)) == ("blocked", "unhealthy")


def test_broken_pods_that_guard_themselves_need_only_the_policy(story, web):
    for name in "ab":
        story.pod(name, web, **CRASHING)
    story.budget("web", 2, 1, 0, max_unavailable=1)
    assert "AlwaysAllow" in drain(story).obstacles[0].fix


@pytest.mark.parametrize(
    ("spec", "fix"),
    [
        ({"min_available": 2}, "scale its pods up to 3"),
        ({"min_available": "100%"}, "replace minAvailable 100% by maxUnavailable: 1"),
        ({"max_unavailable": 0}, "replace maxUnavailable 0 by maxUnavailable: 1"),
    ],
)
def test_a_budget_that_can_never_allow(story, web, spec, fix):
    story.pod("a", web)
    story.pod("b", web, node="n2")
    story.budget("web", 2, 2, 2, **spec)
    answer = drain(story)
    assert outcome(answer) == ("blocked", "never") and answer.obstacles[0].fix.startswith(fix)


def test_more_pods_than_allowed_go_in_turn_if_their_replacements_have_somewhere_to_go(story, web):
    for name in "ab":
        story.pod(name, web)
    story.budget("web", 2, 1, 2, min_available=1)
    assert outcome(drain(story)) == ("paced", "paced") and drain(story).goes_through
    assert outcome(drain(story, "n1", "n2")) == ("blocked", "no-room")
    assert story.ask(WhyDrain(selector="pool notin (a)")).verdict == "clear"


def test_pods_that_nothing_replaces_use_the_budget_up_for_good(story, web):
    for name in "ab":
        story.pod(name)
    story.budget("web", 2, 1, 2, min_available=1)
    assert outcome(drain(story)) == ("blocked", "unreplaced")


def test_a_drain_hangs_on_a_dead_node_and_on_a_finalizer(story, web):
    story.terminate(story.pod("held", web, finalizers=("example.com/x",)))
    story.pod("lost", web, node="n3")
    story.add(Node, "n3", ready_at=story.now)
    assert drain(story).verdict == "clear"
    story.wait(600)
    assert "would hang: shop/held, held by the finalizer" in drain(story).conclusion
    assert "would hang: node n3 is not ready" in drain(story, "n3").conclusion


def test_daemon_set_pods_stay_and_stale_history_tells_nothing(story, web):
    story.pod("agent", owner_kind="DaemonSet", owner_uid="x")
    story.budget("web", 1, 1, 1, min_available=1)
    assert (drain(story).verdict, drain(story).evictions) == ("clear", [])
    assert drain(story, fresh_at=story.now - 60).confidence == "unknown"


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
