"""`why pod` follows a cause back to the tool or the node behind it."""

import pytest

from podwake.kinds.base import Condition, Writer
from podwake.kinds.messages.scheduler import unschedulable
from podwake.kinds.node import Taint
from podwake.kinds.pod import Container, Termination
from podwake.kinds.pod_spec import ContainerSpec, PodSpec
from tests.support.causes import chain, evict, report, why
from tests.support.past import new_story


@pytest.fixture(scope="module")
def shared_story(postgres):
    with new_story(postgres) as made:
        yield made


@pytest.fixture
def story(shared_story):
    """One database serves all tests. Each has a day and a node `story.n1` of its own."""
    shared = shared_story
    shared.wait(86400)
    shared.n1 = shared.node()
    shared.wait(3600)
    yield shared
    shared.wait(3600)
    shared.delete(shared.n1)


def taint(story, key, effect="NoSchedule", **fields):
    story.change(story.n1, taints=(Taint(key, effect),), **fields)
    story.wait(20)


DESCHEDULED = "pod eviction from n1 node by sigs.k8s.io/descheduler"
POD_EVENTS = [
    (("karpenter", "Evicted", "Evicted pod: Drifted"), "Karpenter", "removing n1 (Drifted)"),
    (
        ("cluster-autoscaler", "ScaleDown", "deleting pod for node scale down"),
        "cluster-autoscaler",
        "removing n1",
    ),
    (
        ("vpa-updater", "EvictedByVPA", "Pod was evicted by VPA Updater"),
        "vpa-updater",
        "Vertical Pod",
    ),
    (("sigs.k8s.io.descheduler", "PodLifeTime", DESCHEDULED), "descheduler", "(PodLifeTime)"),
    (("reaper", "Reaped", "Evicting an old pod"), "reaper", "by reaper, going by its Event Reaped"),
    (("mover", "Moved", "hello"), "mover", "just as mover reported Moved"),
    (("reaper", "EvictionFailed", "no"), None, "by some client"),
    (("kubelet", "Killing", "Stopping container app"), None, "by some client"),
]


@pytest.mark.parametrize(("event", "actor", "words"), POD_EVENTS)
def test_a_tool_is_named_by_its_event_on_the_pod(story, event, actor, words):
    pod = evict(story, story.pod("web"))
    report(story, pod, *event)
    answer = why(story, pod)
    assert (answer.cause, answer.actor) == ("eviction", actor) and words in answer.conclusion


def test_an_old_event_names_nobody(story):
    pod = story.pod("web")
    report(story, pod, "vpa-updater", "EvictedByVPA")
    story.wait(60)
    assert why(story, evict(story, pod)).actor is None


@pytest.mark.parametrize(
    ("key", "mechanism", "actor"),
    [
        ("karpenter.sh/disrupted", "node-removal", "Karpenter"),
        ("ToBeDeletedByClusterAutoscaler", "node-removal", "cluster-autoscaler"),
        (
            "aws-node-termination-handler/spot-itn",
            "spot-interruption",
            "aws-node-termination-handler",
        ),
        ("example.com/repair", "node-tainted", "repairer"),
    ],
)
def test_a_tool_is_named_by_its_taint(story, key, mechanism, actor):
    pod = story.pod("web")
    taint(story, key, tainted_by=(Writer("repairer"),))
    answer = why(story, evict(story, pod))
    assert (chain(answer), answer.actor) == (["eviction", mechanism], actor)
    assert answer.chain[1].confidence == "inferred"


def test_a_taint_that_has_long_been_there_explains_nothing(story):
    taint(story, "dedicated")
    story.wait(3600)
    assert chain(why(story, evict(story, story.pod("web")))) == ["eviction", "unknown"]


def test_a_drain_chains_to_the_event_on_its_node(story):
    pod = story.pod("web")
    report(story, story.n1, "kured", "RebootRequired")
    story.change(story.n1, unschedulable=True, cordoned_by=(Writer("kured"),))
    answer = why(story, evict(story, pod))
    assert chain(answer) == ["eviction", "node-cordoned", "reported"] and answer.actor == "kured"


def test_karpenter_acts_on_a_spot_interruption(story):
    pod = story.pod("web")
    report(story, story.n1, "karpenter", "SpotInterrupted")
    taint(story, "karpenter.sh/disrupted")
    report(story, evict(story, pod), "karpenter", "Evicted", "Evicted pod")
    assert chain(why(story, pod)) == ["eviction", "node-removal", "spot-interruption"]


def test_the_story_of_a_failed_node_starts_at_the_failure(story):
    pod, silent = story.pod("web"), Condition("Ready", "Unknown")
    story.wait(10)
    taint(
        story,
        "node.kubernetes.io/unreachable",
        "NoExecute",
        ready=False,
        ready_at=story.now,
        readiness=silent,
    )
    story.change(pod, ready=False)
    assert "because its node n1 is not: its kubelet stopped" in why(story, pod).conclusion
    story.wait(280)
    evict(story, pod, "DeletionByTaintManager")
    assert chain(why(story, pod)) == ["taint", "node-failed"]
    story.wait(7200)
    story.delete(story.n1)
    story.wait(50)
    story.delete(story.change(pod, phase="Failed", disruption_reason="DeletionByPodGC"))
    answer, story.n1 = why(story, pod), story.node()
    assert chain(answer) == ["node-missing", "node-failed"]
    assert "n1 had failed 2h5m earlier: its kubelet stopped reporting" in answer.conclusion
    assert any(fact.text.startswith("node n1 failed") for fact in answer.evidence[1:3])


def test_a_crashing_pod_that_the_collector_fails_went_for_its_node(story):
    pod = story.pod("web", containers=(Container("app", False, "terminated", "Error", 1),))
    story.change(pod, phase="Failed", disruption_reason="DeletionByPodGC")
    assert why(story, story.delete(pod)).cause == "node-missing"


def test_a_reason_that_podwake_does_not_know_is_given(story):
    answer = why(story, evict(story, story.pod("web"), "DeletionByDeviceTaintManager"))
    assert (answer.cause, answer.confidence) == ("disruption", "observed")
    assert "DeletionByDeviceTaintManager" in answer.conclusion


SPEC = PodSpec(
    containers=(ContainerSpec("app", requests={"cpu": 8000}),),
    node_selector={"disk": "ssd"},
    claims=("data",),
)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (
            "1 node(s) had untolerated taint {gpu: true}, 2 Insufficient cpu.",
            "1 has a taint that it does not tolerate (gpu); "
            "2 have too little cpu (its containers request 8)",
        ),
        ("3 node(s) didn't match Pod's node affinity/selector.", "selector or affinity (disk=ssd)"),
        ("pod has unbound immediate PersistentVolumeClaims.", "PersistentVolumeClaim (data)"),
    ],
)
def test_a_pending_pod_gets_the_schedulers_counts(story, message, words):
    details = unschedulable(f"0/3 nodes are available: {message} preemption: 0/3 nodes")
    condition = Condition("PodScheduled", "False", "Unschedulable", story.now, details)
    pending = {"node": "", "phase": "Pending", "ready": False}
    answer = why(story, story.pod("web", spec=SPEC, unscheduled=condition, **pending))
    assert (answer.label, answer.cause) == ("unschedulable", None)
    assert "none of 3 nodes" in answer.conclusion and words in answer.conclusion


def test_a_gate_is_named_and_an_unrecorded_reason_is_not_guessed(story):
    pending = {"node": "", "phase": "Pending", "ready": False}
    gated = why(story, story.pod("a", spec=PodSpec(gates=("example.com/quota",)), **pending))
    assert gated.label == "scheduling-gate" and "example.com/quota" in gated.conclusion
    assert why(story, story.pod("b", **pending)).confidence == "unknown"


def test_a_probe_whose_event_was_dropped_is_only_inferred(story):
    def running(restarts, last=None):
        return (Container("app", False, "running", "", 0, story.now, 0, restarts, True, last),)

    pod = story.pod("web", containers=running(0))
    for count in 1, 2:
        started = story.now
        story.wait(30)
        if count == 1:
            killing = "Container app failed liveness probe, will be restarted"
            report(story, pod, "kubelet", "Killing", killing, "app")
        story.change(
            pod, containers=running(count, Termination("Completed", 0, 0, started, story.now))
        )
    causes = [(r.cause.mechanism, r.cause.confidence) for r in why(story, pod).restarts]
    assert causes == [("liveness-probe", "observed"), ("liveness-probe", "inferred")]
