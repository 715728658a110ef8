import json
from collections import Counter
from random import Random

import pytest

from podwake.controllers.replica import rules
from podwake.controllers.replica.index import KINDS, Index, rejected
from podwake.kinds.base import CANARY_LABEL
from podwake.kinds.pod import project_pod
from podwake.kinds.workload import ReplicaSet, ReplicationController
from tests.support import objects
from tests.support.objects import NOW, Cluster, make, pod
from tests.support.real_node.recording import recorded
from tests.support.real_node.scenarios import SCENARIOS

OWNERS = [make(ReplicaSet, "a"), make(ReplicaSet, "b"), make(ReplicationController, "c")]


def recount(view, now):
    found = {}
    for owner in (owner for kind in KINDS for owner in view.kinds[kind].values()):
        matching = objects.selected(view, owner)
        own = [p for p in view.pods.values() if (p.owner_uid, p.namespace) == (owner.uid, "shop")]
        members = [p for p in own if p.active and p in matching]
        ready, wait = [p for p in members if p.ready], owner.min_ready_seconds
        counts = (
            len(members),
            sum(owner.template_labels.items() <= p.labels.items() for p in members),
            len(ready),
            sum(not wait or 0 < p.ready_at <= now - wait for p in ready),
            sum(p.terminating and not p.terminal and p in matching for p in own),
        )
        found[owner.uid] = (
            counts,
            {p.uid for p in own if p.active and p not in matching},
            {p.uid for p in matching if p.active and not p.owner_uid},
            Counter(p.created_at for p in own if rejected(p) and not p.terminating),
            Counter(p.created_at for p in own if p.ready or p.started),
            Counter(p.created_at for p in members if not p.ready and not p.started),
        )
    return found


def tallied(index, now):
    return {
        uid: (
            rules.counts(family, now)[0],
            set(family.strays),
            {p.uid for p in index.orphans(family.owner)},
            {at: sum(reasons.values()) for at, reasons in family.rejected.items()},
            family.ran,
            family.waiting,
        )
        for uid, family in index.families.items()
    }


@pytest.mark.parametrize("seed", range(20))
def test_tallies_equal_a_recount_and_every_affected_owner_is_marked(seed):
    random, cluster = Random(seed), Cluster(Index)
    for step in range(300):
        now = NOW + step // 5
        obj = objects.some_pod(random, OWNERS, now, created_at=now - random.randrange(3))
        if random.random() < 0.15:
            owner = random.choice(OWNERS)
            obj = make(
                type(owner),
                owner.name,
                selector=objects.some_selector(random),
                template_labels=objects.some_labels(random),
                min_ready_seconds=random.choice([0, 5, 10]),
            )
        before = recount(cluster.view, now)
        marked = cluster.churn(random, obj)
        after = recount(cluster.view, now)
        assert tallied(cluster.index, now) == after
        assert {uid for uid in before | after if before.get(uid) != after.get(uid)} <= marked


def test_each_pod_becomes_available_on_time():
    owner = make(ReplicaSet, "web", selector=objects.SELECTS_WEB, min_ready_seconds=10)
    pods = (pod(f"p{at}", owner, ready=True, ready_at=NOW + at) for at in (0, 3, 6))
    family = Cluster(Index, owner, *pods).index.families["web"]
    assert [family.available(NOW + at) for at in (9.9, 10, 13, 16)] == [
        (0, NOW + 10),
        (1, NOW + 13),
        (2, NOW + 16),
        (3, None),
    ]


@pytest.mark.parametrize(("name", "managed"), [("podwake-canary", False), ("web", True)])
def test_only_a_canarys_name_and_label_together_exempt_an_owner(name, managed):
    owner = make(ReplicaSet, name, selector=(), labels={CANARY_LABEL: "first"})
    assert bool(Cluster(Index, owner).index.families) == managed


def test_of_a_real_kubelets_endings_only_a_refusal_at_admission_is_a_rejection():
    last = {name: json.dumps(recorded(name).versions[-1]).encode() for name in SCENARIOS}
    assert [name for name in last if rejected(project_pod(last[name]))] == ["out-of-cpu"]
