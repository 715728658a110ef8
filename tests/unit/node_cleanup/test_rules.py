from random import Random

import pytest

from podwake.controllers.node_cleanup import rules
from podwake.controllers.node_cleanup.index import Index
from podwake.controllers.node_cleanup.rules import Given
from podwake.kinds.node import Node, Taint
from podwake.kinds.pod import Container
from tests.support import objects
from tests.support.objects import NOW, Cluster, make, pod

TAINTED = (Taint("node.kubernetes.io/out-of-service"),)
UP, DOWN, DEAD = ({"ready": True}, {}, {"taints": TAINTED})
ENDING = {"deletion_at": NOW + 30, "deletion_grace": 30}
DONE = {"phase": "Succeeded", "containers": (Container("a", finished_at=NOW - 7),)}


@pytest.mark.parametrize(
    ("fields", "node", "given", "due"),
    [
        ({}, UP, {}, None),
        ({}, DEAD, {}, None),
        ({"node": ""}, None, {}, None),
        ({"node": "", **ENDING}, None, {}, ("unscheduled", NOW)),
        ({"node": "", "deletion_at": NOW}, None, {}, ("unscheduled", NOW + 2)),
        ({"node": "", "deletion_at": NOW, "finalizers": ("a/b",)}, None, {}, ("unscheduled", NOW)),
        ({"deletion_at": NOW}, DEAD, {}, ("node-out-of-service", NOW + 2)),
        ({"deletion_at": NOW}, None, {}, ("node-missing", NOW + 2)),
        (ENDING, UP, {}, None),
        (ENDING, DOWN, {}, None),
        (ENDING, UP | DEAD, {}, None),
        (ENDING, DEAD, {}, ("node-out-of-service", NOW)),
        (ENDING, {"kubelet_version": "v1.0.7"}, {}, ("old-kubelet", NOW)),
        ({}, None, {}, ("node-missing", NOW + 40)),
        (DONE, None, {}, ("node-missing", NOW + 40)),
        (ENDING, None, {}, ("node-missing", NOW + 30)),
        ({**ENDING, "deletion_at": NOW + 600}, None, {}, ("node-missing", NOW + 40)),
        ({"created_at": NOW + 100}, None, {}, ("node-missing", NOW + 140)),
        ({**DONE, "deletion_at": NOW}, None, {"over_threshold": True}, None),
        (DONE, UP, {}, None),
        (DONE, UP, {"max_age": 60}, ("finished-too-old", NOW + 53)),
        (DONE, UP, {"over_threshold": True}, ("finished-over-threshold", NOW - 7)),
        ({"phase": ""}, UP, {"over_threshold": True}, ("finished-over-threshold", 0)),
        ({"phase": "Unknown"}, UP, {"over_threshold": True, "max_age": 1}, None),
        ({**DONE, "mirror": True}, UP, {"over_threshold": True, "max_age": 1}, None),
    ],
)
def test_due(fields, node, given, due):
    node = None if node is None else make(Node, "n", **node)
    given = Given(40, missing_since=NOW, **given)
    assert rules.due(pod("p", **{"node": "n", **fields}), node, given) == due


@pytest.mark.parametrize(
    ("version", "old"),
    [
        *((v, True) for v in ("v1.0.7", "v1.0.0-beta")),
        *(
            (v, False)
            for v in (
                "v1.1.0",
                "v1.10.0-eks-1",
                "v10.0.0",
                "v0.0.0-master",
                "0.5.1",
                "v0.5.1",
                "custom",
                "",
            )
        ),
    ],
)
def test_old_kubelets(version, old):
    assert bool(rules.node_rule(make(Node, "n", kubelet_version=version))) == old


def test_a_virtual_kubelet_is_not_old_whatever_its_version():
    node = make(Node, "n", kubelet_version="v1.0.0", labels={"type": "virtual-kubelet"})
    assert not rules.node_rule(node)


@pytest.mark.parametrize("seed", range(10))
def test_every_pod_whose_fate_changes_is_marked(seed):
    random, cluster, before = Random(seed), Cluster(lambda view: Index()), {}
    for _ in range(400):
        name = random.choice("xyz")
        obj = objects.some_pod(random, [], node=random.choice(["", name]), deletion_grace=30)
        if random.random() < 0.3:
            obj = make(Node, name, **random.choice([UP, DOWN, DEAD]))
        marked, nodes = cluster.churn(random, obj), cluster.view.of(Node)
        pods = cluster.view.pods
        after = {uid: rules.due(p, nodes.get(p.node), Given(40, 60)) for uid, p in pods.items()}
        assert {uid for uid in before | after if before.get(uid) != after.get(uid)} <= marked
        assert all(cluster.index.suspect(pods[uid]) for uid, due in after.items() if due)
        assert cluster.index.missing_since.keys() <= {p.node for p in pods.values()} - nodes.keys()
        before = after
