"""What one tenant writes is no evidence about another, and stored causes tell it no more."""

from functools import partial

import msgspec
import pytest
from msgspec import structs

from podwake.errors import Outage
from podwake.explain import causes
from podwake.explain.gone import ListGone
from podwake.explain.scoped import ScopedPast
from podwake.explain.workload.why import WhyReplicas
from podwake.kinds.node import Taint
from podwake.kinds.pod import Container
from podwake.kinds.workload import Deployment, ReplicaSet
from podwake.model.causes import CauseFilter
from podwake.store import cause_queue
from tests.support.causes import chain, evict, report, why
from tests.support.past import ask, store_causes


class Tenant:
    """The rights of a caller who may list pods in shop alone."""

    def lists_everywhere(self, kind):
        return False

    def lists_pods_in(self, namespaces):
        return {"shop"} & set(namespaces)


def as_tenant(context):
    return context._replace(past=ScopedPast(context.past, Tenant()))


def test_an_event_from_another_namespace_is_no_evidence(story):
    node, pod = story.node(), story.pod("web")
    story.wait(10)
    report(story, structs.replace(node, uid=node.name), "x", "SpotInterrupted", within="other")
    report(story, pod, "x", "EvictedByVPA", within="other")
    evict(story, pod)
    assert chain(why(story, pod)) == ["eviction", "unknown"]
    report(story, node, "karpenter", "SpotInterrupted")
    assert chain(why(story, pod)) == ["eviction", "spot-interruption"]


def test_an_owner_in_another_namespace_is_no_owner(story):
    """As when a manifest is copied to another namespace with its ownerReferences."""
    story.node()
    payroll = story.selecting(Deployment, "payroll", namespace="other", replicas=1)
    owner = story.selecting(ReplicaSet, "web-1", payroll, namespace="other", replicas=1)
    pod = story.pod("copy", owner)
    assert story.ask(WhyReplicas("deploy/payroll", "other")).active == 0
    story.wait(10)
    story.delete(payroll), story.delete(owner), story.terminate(pod)
    story.wait(100)
    found = ask(as_tenant(store_causes(story)), ListGone())
    assert [one.name for one in found.gone] == ["copy"]
    assert b"payroll" not in msgspec.json.encode(found)


def test_a_stored_cause_tells_a_tenant_no_taint_of_a_node(story):
    story.node(taints=(Taint("example.com/payroll", "NoExecute"),))
    pod = story.pod("web")
    story.wait(10)
    evict(story, pod, "DeletionByTaintManager")
    story.wait(100)
    context = store_causes(story)
    assert "payroll" in ask(context, ListGone()).gone[0].summary
    found = ask(as_tenant(context), ListGone(cause="taint"))
    assert found.gone and b"payroll" not in msgspec.json.encode(found)


def test_no_pods_status_stops_the_causes_of_others(story):
    def restarted(name, *counts):
        before, after = (
            [Container("app", restarts=n) for n in both] for both in zip(*counts, strict=True)
        )
        story.change(story.pod(name, containers=tuple(before)), containers=tuple(after))

    def examine(past, uid, since):
        rows = causes.examine(past, uid, since)
        return [structs.replace(r, summary=None) if r.name == "refused" else r for r in rows]

    restarted("twice", (0, 1), (0, 1))
    restarted("overflow", (-5, 2**31 - 1))
    restarted("refused", (0, 1))
    restarted("plain", (0, 1))
    story.wait(100)
    assert len(story.ask(ListGone()).gone) == 4
    while cause_queue.work(story.database, lambda past: partial(examine, past)):
        pass
    found = story.context().past.causes(CauseFilter(0, story.now), None)
    assert sorted(row.name for row in found) == ["overflow", "plain", "twice"]


def test_a_review_that_fails_amid_the_rules_fails_the_answer(story, monkeypatch):
    def unreviewed(*args):
        raise Outage("Kubernetes could not be asked")

    story.delete(story.pod("web"))
    monkeypatch.setattr(causes, "chain_of", unreviewed)
    with pytest.raises(Outage):
        story.ask(ListGone())
