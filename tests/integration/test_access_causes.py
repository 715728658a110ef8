"""Stored causes, for a caller who may list one namespace's pods and no nodes."""

from types import SimpleNamespace

import pytest

from podwake.errors import Denied
from podwake.explain.gone import ListGone
from podwake.explain.pod.why import WhyPod
from podwake.explain.scoped import ScopedPast
from podwake.kinds.node import Taint
from tests.support.past import ask, new_story, store_causes

SHOP_ONLY = SimpleNamespace(
    lists_everywhere=lambda kind: False, lists_pods_in=lambda names: {"shop"} & set(names)
)


@pytest.fixture(scope="module")
def callers(postgres):
    """`collected` bears the collector's mark. Only its node's taint explains `fenced`."""
    with new_story(postgres) as story:
        missing, tainted = story.node("n1"), story.node("n2")
        collected, fenced = story.pod("collected"), story.pod("fenced", node="n2")
        story.wait(600)
        story.delete(missing)
        taints = (Taint("node.kubernetes.io/out-of-service", "NoExecute"),)
        story.change(tainted, ready=False, ready_at=story.now, taints=taints)
        story.wait(60)
        story.terminate(fenced)
        story.wait(60)
        story.delete(fenced)
        story.change(collected, phase="Failed", disruption_reason="DeletionByPodGC")
        story.delete(collected)
        story.wait(600)
        admin = store_causes(story)
        yield admin, admin._replace(past=ScopedPast(admin.past, SHOP_ONLY))


def causes(context, **filters):
    found = ask(context, ListGone(namespace="shop", **filters))
    by_pod = {one.name: one.cause for one in found.gone}
    assert {one.cause: one.pods for one in found.counts} == dict.fromkeys(by_pod.values(), 1)
    return by_pod


def test_gone_names_no_cause_that_only_a_nodes_record_shows(callers):
    admin, tenant = callers
    assert causes(admin) == {"collected": "node-missing", "fenced": "node-out-of-service"}
    assert causes(tenant) == {"collected": "node-missing", "fenced": "unknown"}
    assert ask(tenant, WhyPod("collected")).cause == "node-missing"
    assert "service" not in repr(ask(tenant, ListGone(namespace="shop")))


def test_nor_does_a_filter_by_cause(callers):
    admin, tenant = callers
    assert causes(admin, cause="node-out-of-service") == {"fenced": "node-out-of-service"}
    assert causes(tenant, cause="node-out-of-service") == {}
    assert causes(tenant, cause="unknown") == {"fenced": "unknown"}
    assert causes(tenant, cause="node-missing") == {"collected": "node-missing"}
    with pytest.raises(Denied, match="list nodes"):
        causes(tenant, cause="node-failed")
