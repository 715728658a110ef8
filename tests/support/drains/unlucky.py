"""Looks for an order of evictions and a choice of nodes with which a drain would hang.

It tells a drain that only went through by luck from one that podwake need not have doubted. Each
play keeps to the scheduler's filter, favours some nodes, and places one budget's pods last.
"""

from collections import defaultdict
from random import Random

from podwake.explain.drain import assess, owners
from podwake.explain.drain.flags import Flags
from podwake.explain.drain.survey import Survey, pods_on
from podwake.explain.placement.fit import Fit
from podwake.explain.placement.records import Records
from podwake.model.past import FOREVER

_PLAYS = 150


def can_hang(context, nodes, surge):
    """False only means that no play hung."""
    records = Records(context.past, FOREVER)
    survey = Survey(context, records, pods_on(records, nodes), Flags())
    cluster, evictions = assess.drained(survey, nodes, surge), survey.predictions(nodes)
    demands = {one.pod.uid: survey.replacements.of(one.pod).pod for one in evictions}
    fits = {pod: Fit(cluster, pod) for pod in demands.values()}
    budgets = {one.pod.uid: one.budgets[0] for one in evictions if one.charged}
    earlier = {one.pod.uid: list(_made_before(records, one.pod, evictions)) for one in evictions}

    def hangs(random):
        on = {one.pod.uid: one.pod.node for one in evictions}
        last = random.choice(list(budgets.values()))
        noise, leak = random.choice([0, 0.3, 3]), random.choice([0, 0, 0.1, 0.3])
        favour = defaultdict(random.random)

        def place_one():
            placed = defaultdict(list)
            for uid, node in on.items():
                if node:
                    placed[node].append(demands[uid])
            made = [uid for uid in on if not on[uid] and all(map(on.get, earlier[uid]))]
            for uid in sorted(made, key=place_in_queue):
                if options := [node.name for node in fits[demands[uid]].nodes(placed)]:
                    on[uid] = max(options, key=liking)
                    return True
            return False

        def liking(thing):
            return favour[thing] + random.random() * noise

        def place_in_queue(uid):
            return budgets.get(uid) == last and random.random() > leak, liking(demands[uid])

        def allowed(uid):
            budget = budgets.get(uid)
            away = sum(not on[other] and own == budget for other, own in budgets.items())
            return budget is None or away < budget.disruptions_allowed

        for node in nodes:
            while left := [uid for uid in on if on[uid] == node]:
                if going := [uid for uid in left if allowed(uid)]:
                    on[random.choice(going)] = ""
                elif not place_one():
                    return True
        return False

    return bool(budgets) and any(hangs(Random(seed)) for seed in range(_PLAYS))


def _made_before(records, pod, evictions):
    """The evicted pods that a StatefulSet must have ready again before it makes this one."""
    owner = owners.owner_of(records, pod)
    for other, *_ in evictions if owner and owners.keeps_order(owner) else ():
        if other.owner_uid == owner.uid and _ordinal(other) < _ordinal(pod):
            yield other.uid


def _ordinal(pod):
    return int(pod.name.rpartition("-")[2])
