from random import Random

import pytest

from podwake.controllers.disruption import rules
from podwake.controllers.disruption.index import Index
from podwake.kinds.budget import Budget
from podwake.kinds.workload import Deployment, ReplicaSet, StatefulSet
from tests.support import objects
from tests.support.objects import NOW, Cluster, make

PARENTS = [make(Deployment, "x"), make(Deployment, "y")]
OWNERS = [make(ReplicaSet, "a"), make(ReplicaSet, "b"), make(StatefulSet, "c")]


def recount(view, budget):
    """Expected and healthy pods, or None if an owner is missing."""
    pods, scales = objects.selected(view, budget), {}
    for uid in {pod.owner_uid for pod in pods if pod.owner_uid and budget.max_unavailable}:
        owner = view.workload(uid)
        if owner and owner.kind == "ReplicaSet" and owner.owner_uid:
            owner = view.workload(owner.owner_uid)
        if owner is None:
            return None
        scales[owner.uid] = owner.replicas
    expected = sum(scales.values()) if budget.max_unavailable else len(pods)
    return expected, sum(pod.ready and not pod.terminating for pod in pods)


def tallied(index, tally):
    status = rules.assess(index, tally, rules.Given(120), NOW).status
    return status and (status.expected, status.healthy)


def something(random):
    if (draw := random.random()) < 0.1:
        selector = None if draw < 0.01 else objects.some_selector(random)
        name, form = random.choice([("p", "max_unavailable"), ("q", "min_available")])
        return make(Budget, name, selector=selector, **{form: 1})
    if draw < 0.35:
        one = random.choice(PARENTS + OWNERS)
        parent = random.choice([None, *PARENTS]) if one in OWNERS else None
        return make(type(one), one.name, parent, replicas=random.randrange(9))
    return objects.some_pod(random, OWNERS)


@pytest.mark.parametrize("seed", range(20))
def test_tallies_equal_a_recount_and_every_affected_budget_is_marked(seed):
    random, cluster, before = Random(seed), Cluster(Index), {}
    view, index = cluster.view, cluster.index
    for _ in range(400):
        marked = cluster.churn(random, something(random))
        after = {uid: recount(view, budget) for uid, budget in view.budgets.items()}
        assert {uid: tallied(index, tally) for uid, tally in index.tallies.items()} == after
        assert {uid for uid in before | after if before.get(uid) != after.get(uid)} <= marked
        before = after
    for obj in [obj for kind in view.kinds.values() for obj in kind.values()]:
        cluster.put(obj, deleted=True)
    assert not [held for held in vars(index).values() if isinstance(held, dict) and held]
