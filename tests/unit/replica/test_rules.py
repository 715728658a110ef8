import pytest

from podwake.controllers.replica import rules
from podwake.controllers.replica.index import Index
from podwake.controllers.replica.rules import Pending, Plan
from podwake.kinds.workload import Deployment, ReplicaSet
from tests.support.objects import NOW, RAN, SELECTS_WEB, Cluster, make, pod

OWNER = make(ReplicaSet, "web")


def cluster(*pods, **owner):
    index = Cluster(Index, make(ReplicaSet, "web", selector=SELECTS_WEB, **owner), *pods).index
    return index, index.families["web"]


def own(count):
    return [pod(f"p{n}", OWNER) for n in range(count)]


def refused(*ages, **fields):
    fields = {"phase": "Failed", "reason": "OutOfcpu", **fields}
    return [pod(f"r{n}", OWNER, created_at=NOW - age, **fields) for n, age in enumerate(ages)]


def waiting(age):
    return pod("new", OWNER, phase="Pending", created_at=NOW - age)


@pytest.mark.parametrize(
    ("replicas", "pods", "pending", "plan"),
    [
        (2, own(2), {}, Plan()),
        (3, own(1), {}, Plan("create", 2)),
        (900, [], {}, Plan("create", 500)),
        (0, own(501), {}, Plan("delete", 500)),
        (3, own(1), {"creating": 2}, Plan()),
        (1, own(3), {"deleting": ("p0",)}, Plan("delete", 1)),
        (3, own(3), {"deleting": ("p0",)}, Plan("create", 1)),
        (1, own(2), {"creating": 1}, Plan()),  # the unseen pod may be the one to go
        (1, [pod("ending", OWNER, deletion_at=NOW)], {}, Plan("create", 1)),
        (1, [pod("done", OWNER, phase="Succeeded")], {}, Plan("create", 1)),
        (1, [pod("foreign", make(ReplicaSet, "other"))], {}, Plan("create", 1)),
        (1, [pod("far", OWNER, namespace="elsewhere")], {}, Plan("create", 1)),
        (1, [pod("orphan")], {}, Plan("claim")),
        (1, [pod("orphan", deletion_at=NOW)], {}, Plan("create", 1)),
        (1, [pod("stray", OWNER, labels={})], {}, Plan("claim")),
        # Kubelets reject pods.
        (3, refused(0), {}, Plan("create", 3)),
        (3, refused(0, 0), {}, Plan("back-off", until=NOW + 2)),
        (3, refused(2, 2), {}, Plan("create", 1)),
        (3, refused(9, 5, 0), {}, Plan("back-off", until=NOW + 5)),
        (3, refused(*range(20)), {}, Plan("back-off", until=NOW + 16)),
        (3, refused(400, 400), {}, Plan("create", 3)),
        (3, refused(9, 9), {"creating": 1}, Plan("back-off")),
        (3, [*refused(9, 9), waiting(1)], {}, Plan("back-off", until=NOW + 4)),
        (3, [*refused(9, 9), waiting(5)], {}, Plan("create", 2)),
        # Pods that failed after running.
        (3, refused(0, 0, containers=RAN), {}, Plan("create", 3)),
        (3, refused(0, 0, disruption_reason="TerminationByKubelet"), {}, Plan("create", 3)),
        (
            3,
            [*refused(2, 1), pod("ran", OWNER, phase="Failed", containers=RAN, created_at=NOW)],
            {},
            Plan("create", 3),
        ),
    ],
)
def test_plan(replicas, pods, pending, plan):
    assert rules.plan(*cluster(*pods, replicas=replicas), Pending(**pending), NOW) == plan


def test_a_terminating_owner_plans_nothing():
    ending = cluster(pod("orphan"), replicas=3, deletion_at=NOW)
    assert rules.plan(*ending, Pending(), NOW) == Plan()


@pytest.mark.parametrize(
    ("parent", "victim"), [(make(Deployment, "up"), "shared"), (None, "alone")]
)
def test_crowding_counts_only_under_a_controller(parent, victim):
    sibling = make(ReplicaSet, "sibling", parent, selector=SELECTS_WEB)
    pods = (
        pod("alone", OWNER, node="a"),
        pod("shared", OWNER, node="b"),
        pod("x", sibling, node="b"),
    )
    found = rules.victims(*cluster(sibling, *pods, owner=parent), Pending(), 1, NOW)
    assert [pod.name for pod in found] == [victim]


@pytest.mark.parametrize(
    ("pods", "owner", "found"),
    [
        (own(1), {"status_replicas": 1, "fully_labeled_replicas": 1}, []),
        (own(1), {}, ["replica-status"]),
        (own(2), {}, ["replica-count"]),
        ([], {"deletion_at": NOW}, []),
        ([pod("orphan")], {}, ["pods-unclaimed"]),
        (refused(2, 1, 0), {}, ["hot-loop"]),
        (refused(62, 61, 60), {}, ["replica-count"]),
    ],
)
def test_findings(pods, owner, found):
    index, family = cluster(*pods, replicas=1, **owner)
    plan, counts = rules.plan(index, family, Pending(), NOW), rules.counts(family, NOW)[0]
    assert [finding.rule for finding in rules.findings(family, plan, counts, NOW)] == found
