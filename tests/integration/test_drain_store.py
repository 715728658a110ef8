"""The drain answers' own reads of stored history."""

from podwake.explain.answer import moment
from podwake.explain.drain.check import CheckBudgets
from podwake.explain.drain.why import WhyDrain
from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.explain.pod.why import WhyPod
from podwake.kinds.base import Condition
from podwake.kinds.pod import Pod
from podwake.kinds.template import Template
from podwake.kinds.workload import ReplicaSet
from podwake.model.past import Where
from tests.unit.drain.world import outcome, spec, term


def test_anti_affinity_far_from_the_drained_node_is_found_as_of_the_time_asked(story):
    for name, zone in ("n1", "a"), ("n2", "b"), ("n3", "b"):
        labels, room = {HOSTNAME: name, ZONE: zone}, {"pods": 9}
        story.node(name, labels=labels, allocatable=room, unschedulable=name == "n3")
    made = {"replicas": 2, "template": Template(spec()), "template_labels": {"app": "web"}}
    web = story.selecting(ReplicaSet, "web", **made)
    for name in "ab":
        story.pod(name, web, spec=spec())
    story.budget("web", 2, 1, 2, max_unavailable=1)
    story.pod("near", app="db", node="n3", spec=spec(pod_anti_affinity=term("web")))
    story.wait(10)
    before = moment(story.now)
    story.wait(10)
    story.pod("wide", app="db", node="n3", spec=spec(pod_anti_affinity=term("web", ZONE)))
    story.pod(
        "waits",
        node="",
        phase="Pending",
        ready=False,
        spec=spec(),
        unscheduled=Condition("PodScheduled"),
    )
    assert [p.name for p in story.context().past.states(Where(Pod, repelling=True))] == ["wide"]
    assert outcome(story.ask(WhyDrain(["n1"]))) == ("blocked", "no-room")
    assert story.ask(WhyDrain(["n1"], at=before)).verdict == "paced"
    assert "it fits n1 now" in story.ask(WhyPod("waits")).evidence[-1].text


def test_the_audit_reads_the_pods_of_many_budgets_at_once(story):
    for app in "web", "db":
        story.pod(app, story.selecting(ReplicaSet, app, app=app, replicas=1), app)
        story.budget(app, 1, 1, 1, app=app, min_available=1)
    found = story.ask(CheckBudgets("shop")).problems
    assert [(one.name, one.problem) for one in found] == [("db", "never"), ("web", "never")]
