"""`why pod` on the histories that a churn run does not bring about."""

import pytest

from podwake.errors import PodwakeError
from podwake.explain.answer import Fact
from podwake.explain.pod import rules
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.why import WhyPod
from podwake.explain.timeline import ListChanges
from podwake.kinds.event import Event
from podwake.kinds.node import Taint
from podwake.kinds.pod import Container
from podwake.kinds.workload import Deployment, ReplicaSet, StatefulSet
from podwake.store import tables

EVICTION = {"disruption_reason": "EvictionByEvictionAPI"}


def why(story, pod, **options):
    return story.ask(WhyPod(pod.uid), **options)


def verdict(story, pod):
    answer = why(story, pod)
    return answer.cause, answer.confidence


def evidence(answer):
    return "\n".join(fact.text for fact in answer.evidence)


def unlogged(kind):
    return {"owner_api": "apps/v1", "owner_kind": kind, "owner_name": "agent", "owner_uid": "x"}


def reported_deleting(story, pod):
    about = {"subject_uid": pod.owner_uid, "pods": (pod.name,), "last_at": story.now}
    story.add(Event, f"{pod.name}.1", reason="SuccessfulDelete", source="reporter", **about)


def test_a_pod_that_went_in_a_gap_has_a_time_range_and_no_cause(story):
    pod = story.pod("web")
    story.wait(100)
    story.lose(pod, 600)
    answer = why(story, pod)
    assert (answer.cause, answer.confidence) == ("unknown", "unknown")
    (gone,), (gap,) = [fact for fact in answer.evidence if fact.since], answer.coverage.gaps
    assert (gone.at - gone.since).total_seconds() == 600
    assert (gap.since, gap.until, gap.kinds) == (gone.since, gone.at, ["Pod"])


def chain(answer):
    return [(link.mechanism, link.confidence, link.actor) for link in answer.chain]


def test_an_eviction_chains_back_to_the_cordon_if_there_was_one(story):
    node, early, late = story.node(), story.pod("early"), story.pod("late")
    story.terminate(early, disruption_at=story.now, **EVICTION)
    story.change(node, unschedulable=True)
    story.terminate(late, disruption_at=story.now, **EVICTION)
    alone, drained = why(story, early), why(story, late)
    assert chain(alone) == [("eviction", "observed", None), ("unknown", "unknown", None)]
    assert alone.conclusion.startswith("shop/early was evicted through the Eviction API by some")
    assert chain(drained) == [("eviction", "observed", None), ("node-cordoned", "inferred", None)]
    assert "Eviction API while n1 was cordoned, as in a drain." in drained.conclusion
    assert "node n1 was cordoned\nit was marked DisruptionTarget" in evidence(drained)


def test_one_more_row_extends_the_chain_and_rows_cannot_loop(story, monkeypatch):
    root = Cause("node-pressure", "observed", "by a tool", [Fact("the tool said so")], "tool")
    rows = (
        rules.Because(["node-cordoned"], lambda ending: root),
        rules.Because(["node-pressure"], rules.by_mark.evicted),
    )
    monkeypatch.setattr(rules, "BECAUSE", (*rules.BECAUSE, *rows))
    story.node(unschedulable=True)
    answer = why(story, story.terminate(story.pod("web"), disruption_at=story.now, **EVICTION))
    assert [link.actor for link in answer.chain] == [None, None, "tool"]
    assert "as in a drain by a tool." in answer.conclusion and "said so" in evidence(answer)


@pytest.mark.parametrize(
    ("status", "mechanism", "actor"),
    [
        (
            {"phase": "Failed", "reason": "Evicted", "disruption_reason": "TerminationByKubelet"},
            "node-pressure",
            "kubelet",
        ),
        ({"phase": "Failed", "reason": "Preempting"}, "preemption", "kubelet"),
        ({"disruption_reason": "PreemptionByScheduler"}, "preemption", "scheduler"),
        ({"disruption_reason": "DeletionByTaintManager"}, "taint", "taint-eviction-controller"),
        ({"disruption_reason": "DeletionByPodGC"}, "node-missing", "pod-garbage-collector"),
    ],
)
def test_a_mark_on_the_pod_names_the_actor(story, status, mechanism, actor):
    pod = story.terminate(story.pod("web"), disruption_at=story.now, **status)
    assert chain(why(story, pod)) == [(mechanism, "observed", actor)]


def test_a_mark_that_led_to_no_deletion_is_not_the_cause(story):
    pod = story.change(story.pod("web"), disruption_at=story.now, **EVICTION)
    story.wait(90)
    story.terminate(pod)
    assert verdict(story, pod) == ("direct-delete", "inferred")


def test_an_eviction_is_only_inferred_if_the_owner_reports_the_deletion_too(story):
    pod = story.pod("web-a", story.add(ReplicaSet, "web", replicas=1))
    reported_deleting(story, story.terminate(pod, disruption_at=story.now, **EVICTION))
    assert verdict(story, pod) == ("eviction", "inferred")
    assert "ReplicaSet web reported deleting it" in evidence(why(story, pod))


def test_an_eviction_is_only_inferred_if_the_deletion_came_seconds_after_its_mark(story):
    pod = story.change(story.pod("web"), disruption_at=story.now, **EVICTION)
    story.wait(4)
    assert verdict(story, story.terminate(pod)) == ("eviction", "inferred")


def test_an_eviction_is_only_inferred_if_another_write_followed_its_mark(story):
    alone, disturbed = (
        story.change(story.pod(n), disruption_at=story.now, **EVICTION) for n in "ab"
    )
    story.change(disturbed, ready=False)
    found = [verdict(story, story.terminate(pod)) for pod in (alone, disturbed)]
    assert found == [("eviction", "observed"), ("eviction", "inferred")]


def test_evicting_a_pod_that_is_going_anyway_is_not_the_cause(story):
    pod = story.terminate(story.pod("web"))
    story.change(pod, disruption_at=story.now, **EVICTION)
    assert verdict(story, pod) == ("direct-delete", "inferred")


@pytest.mark.parametrize("kind", ["Job", "DaemonSet"])
def test_an_owner_that_is_not_on_record_leaves_the_cause_open(story, kind):
    pod = story.terminate(story.pod("agent-a", **unlogged(kind)))
    assert verdict(story, pod) == ("unknown", "unknown")


def test_a_daemon_set_rollout_shows_in_the_successors_revision(story):
    def agent(name, revision, node="n1"):
        labels = {"controller-revision-hash": revision}
        return story.pod(name, labels=labels, node=node, **unlogged("DaemonSet"))

    old = story.terminate(agent("agent-a", "1"))
    reported_deleting(story, old)
    story.delete(old)
    agent("agent-elsewhere", "2", "n2")
    new = agent("agent-b", "2")
    assert chain(why(story, old)) == [("rollout", "observed", "reporter")]
    assert why(story, old).replacement.uid == new.uid


def test_a_scale_down_says_why_this_pod_even_if_a_peer_is_released_later(story):
    owner = story.selecting(ReplicaSet, "web", replicas=2)
    kept, cheap = story.pod("a", owner), story.pod("b", owner, deletion_cost=-1)
    story.change(owner, replicas=1)
    story.terminate(cheap)
    story.wait(5)
    story.change(kept, owner_uid="", labels={})
    answer = why(story, cheap)
    assert (answer.cause, answer.confidence, answer.replacement) == ("scale-down", "inferred", None)
    assert "lower deletion cost" in evidence(answer)


def test_a_scale_down_that_left_no_surplus_gives_no_order_as_evidence(story):
    owner = story.selecting(ReplicaSet, "web", replicas=5)
    cheap, *_ = (
        story.pod("a", owner, deletion_cost=-1),
        story.pod("b", owner),
        story.pod("c", owner),
    )
    story.change(owner, replicas=4)
    story.pod("d", owner), story.pod("e", owner)
    story.terminate(cheap)
    answer = why(story, cheap)
    assert answer.cause == "scale-down" and "scale-down order" not in evidence(answer)


def test_a_scale_down_in_mid_rollout_is_not_observed_as_either(story):
    deployment = story.add(Deployment, "web", replicas=2, generation=2)
    old = story.selecting(ReplicaSet, "web-1", deployment, replicas=1, rollout="1")
    story.selecting(ReplicaSet, "web-2", deployment, replicas=2, rollout="2")
    pod = story.pod("a", old)
    story.change(deployment, replicas=1, generation=3)
    story.change(old, replicas=0)
    reported_deleting(story, story.terminate(pod))
    assert verdict(story, pod) == ("rollout", "inferred")


def test_a_deployment_that_undoes_a_change_to_its_replica_set_was_not_scaled(story):
    deployment = story.add(Deployment, "web", replicas=1)
    owner = story.selecting(ReplicaSet, "web-1", deployment, replicas=1, rollout="1")
    story.pod("a", owner)
    story.change(owner, replicas=2)
    pod = story.pod("b", owner)
    story.change(owner, replicas=1)
    reported_deleting(story, story.terminate(pod))
    answer = why(story, pod)
    assert "was deleted because ReplicaSet web-1 was scaled to 1." in answer.conclusion
    assert answer.confidence == "inferred"


def test_pods_that_go_together_are_paired_with_their_replacements_in_order(story):
    owner = story.selecting(ReplicaSet, "web", replicas=2)
    old = [story.pod(name, owner) for name in "ab"]
    for pod in old:
        story.terminate(pod)
    new = [story.pod(name, owner) for name in "cd"]
    assert [why(story, pod).replacement.uid for pod in old] == [pod.uid for pod in new]


def test_a_stuck_pod_says_what_holds_it_until_its_node_is_out_of_service(story):
    node, owner = story.node(), story.add(StatefulSet, "db", replicas=1)
    pod = story.pod("db-0", owner, finalizers=("example.com/backup",))
    story.change(node, ready=False)
    story.terminate(pod)
    story.wait(600)
    answer = why(story, pod)
    assert answer.state == "terminating" and "still Terminating after 10m" in answer.conclusion
    finalizer, kubelet = answer.held_by
    assert "example.com/backup" in finalizer and "n1 is not ready" in kubelet
    assert any("a second db-0" in risk for risk in answer.force_risks)
    story.change(node, taints=(Taint("node.kubernetes.io/out-of-service", "NoExecute"),))
    story.change(pod, phase="Failed", deletion_grace=0)
    answer = why(story, pod)
    assert (answer.cause, answer.confidence) == ("node-out-of-service", "inferred")
    assert "begun for another cause: direct-delete" in evidence(answer)
    assert [hold.startswith(finalizer) for hold in answer.held_by] == [True]


@pytest.mark.parametrize(("delay", "confidence"), [(1, "observed"), (60, "inferred")])
def test_a_decision_is_evidence_only_if_the_pod_went_soon_after(story, delay, confidence):
    story.node(ready=False, taints=(Taint("node.kubernetes.io/out-of-service", "NoExecute"),))
    pod = story.terminate(story.pod("db-0"))
    about = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    grounds = {"given": {}, "outcome": {}, "log_id": "log", "position": {}}
    made = {"at": story.now, "rule": "node-out-of-service", "enforced": True}
    story.journal.append(tables.decisions, about | grounds | made)
    story.wait(delay)
    story.delete(pod)
    assert verdict(story, pod) == ("node-out-of-service", confidence)


def test_the_timeline_does_not_date_a_creation_by_when_it_was_first_seen(story):
    story.pod("listed", created_at=story.now - 6), story.pod("watched")
    changes = story.ask(ListChanges()).changes
    assert [line.text.partition(";")[0] for line in changes] == ["created 6s earlier", "created"]


def test_a_finished_pod_of_a_deleted_node_goes_for_the_node(story):
    node, pod = story.node(), story.pod("job", phase="Succeeded")
    story.delete(node)
    story.wait(50)
    story.delete(pod)
    assert verdict(story, pod) == ("node-missing", "inferred")


def test_an_emptied_namespace_alone_raises_only_a_doubt(story):
    owner = story.selecting(ReplicaSet, "web", replicas=1)
    pod = story.pod("a", owner)
    story.wait(100)
    story.delete(owner)
    story.delete(pod)
    answer = why(story, pod)
    assert answer.cause == "owner-deleted" and "may itself have been deleted" in evidence(answer)


def test_a_deletion_shortly_before_its_namespaces_is_its_own(story):
    owner = story.selecting(ReplicaSet, "web", replicas=1)
    early, late = story.pod("bare"), story.pod("a", owner)
    story.wait(100)
    story.delete(early)
    story.wait(6)
    story.delete(late)
    story.delete(owner)
    assert verdict(story, early) == ("direct-delete", "inferred")
    assert verdict(story, late) == ("namespace-deleted", "inferred")


def test_no_deletion_is_called_direct_while_other_kinds_lag(story):
    pod = story.terminate(story.pod("web"))
    answer = why(story, pod, fresh_at=story.now - 300)
    assert answer.cause == "unknown" and answer.coverage.stale


def test_namesakes_are_told_apart_and_the_latest_to_go_leads(story):
    first = story.delete(story.terminate(story.pod("db-0")))
    story.wait(100)
    second = story.delete(story.terminate(story.pod("db-0"), disruption_at=story.now, **EVICTION))
    story.wait(1)
    live = story.pod("db-0")
    answer = story.ask(WhyPod("db-0"))
    assert (answer.uid, answer.cause, answer.replacement.uid) == (second.uid, "eviction", live.uid)
    others = [(one.uid, one.cause) for one in answer.namesakes]
    assert others == [(live.uid, None), (first.uid, "direct-delete")]
    assert story.ask(WhyPod("db-0", limit=2)).namesakes_omitted == 1
    story.change(live, restarts=1, containers=(Container("app", restarts=1),))
    assert story.ask(WhyPod("db-0")).uid == live.uid


@pytest.mark.parametrize(
    ("namespace", "name", "said"),
    [
        (None, "web-abcde", "ambiguous: give one of pod/bank/web-abcde, pod/shop/web-abcde"),
        ("bank", "ledger-0", "near matches: pod/shop/ledger-0$"),
        (None, "dger", "near matches: pod/shop/ledger-0$"),
        ("shop", "legder-0", "near matches: pod/shop/ledger-0$"),
        (None, "%", r"no Pod % is on record since \S+$"),
    ],
)
def test_a_name_that_fits_none_or_several_says_so(story, namespace, name, said):
    story.pod("web-abcde")
    story.pod("web-abcde", namespace="bank")
    story.delete(story.pod("ledger-0"))
    with pytest.raises(PodwakeError, match=said):
        story.ask(WhyPod(name, namespace))
