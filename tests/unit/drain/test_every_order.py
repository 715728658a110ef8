"""A pass must hold for every order of evictions and every choice of the scheduler.

This plays all of them, on clusters small enough for that.
"""

from collections import Counter
from random import Random

from podwake.explain.drain.plan import PlanDrain
from podwake.explain.placement.cluster import Cluster, new_node_like
from podwake.explain.placement.demand import demand
from podwake.explain.placement.fit import Fit
from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.explain.placement.records import Records
from podwake.kinds.pod_spec import HostPort
from tests.support.objects import NOW
from tests.unit.drain.world import World, spec, spread, term

_PENDING = ""


def some_world(random, nodes):
    world, workloads = World(), {}
    for number in range(1, nodes + 1):
        world.node(f"n{number}", random.choice([2000, 3000, 4000]), random.choice("ab"))
    for name in "xyz":
        key, other = random.choice([HOSTNAME, ZONE]), random.choice([name, *workloads])
        rules = [
            {},
            {},
            {"pod_anti_affinity": term(other, key)},
            {"pod_affinity": term(other, key)},
            {"spread": spread(other, key, honors_taints=random.random() < 0.3)},
            {"spread": spread(name, ZONE) + spread(name, HOSTNAME, max_skew=2)},
            {"host_ports": (HostPort(80),)},
            {"node_selector": {ZONE: "a"}},
        ]
        pod = demand(
            "shop", {"app": name}, spec(random.choice([300, 700, 1200]), **random.choice(rules))
        )
        fit, placed = Fit(Cluster(Records(world, NOW)), pod), {}
        for _ in range(random.randint(2, 3)):
            if options := list(fit.nodes(placed)):
                placed.setdefault(random.choice([options[0], *options]).name, []).append(pod)
        homes = [node for node, pods in placed.items() for _ in pods]
        allowed = random.choice([1, 1, 1, 2, None])
        world.workload(name, homes, pod.spec, budget=allowed)
        workloads[name] = pod, allowed or 99, homes
    return world, workloads


def endings(world, workloads, starts, drained, added=(), removed=()):
    """Whether some play hangs, and the states, of (pod, node), in which the others end."""
    cluster = Cluster(Records(world, NOW), lambda _: True, drained, added, removed)
    fits = {name: Fit(cluster, pod) for name, (pod, _, _) in workloads.items()}
    seen, todo, hangs, ends = set(starts), list(starts), False, set()
    while todo:
        state, placed, moves = todo.pop(), {}, []
        for name, node in state:
            if node:
                placed.setdefault(node, []).append(workloads[name][0])
        current = next((node for node in drained if node in placed), None)
        for index, (name, node) in enumerate(state):
            if not node:
                moves += [(index, to.name) for to in fits[name].nodes(placed)]
            elif node == current and state.count((name, _PENDING)) < workloads[name][1]:
                moves.append((index, _PENDING))
        hangs |= bool(current and not moves)
        if not current:
            ends.add(state)
        for index, to in moves:
            after = tuple(sorted((*state[:index], (state[index][0], to), *state[index + 1 :])))
            if after not in seen:
                seen.add(after)
                todo.append(after)
    return hangs, ends


def start(workloads):
    return {tuple(sorted((name, n) for name, (_, _, homes) in workloads.items() for n in homes))}


def test_no_drain_that_is_passed_can_hang():
    found = Counter()
    for seed in range(250):
        random = Random(seed)
        world, workloads = some_world(random, random.randint(3, 4))
        drained = random.choice([["n1"], ["n1"], ["n1", "n2"], ["n2", "n1"]])
        verdict = world.drain(*drained).verdict
        hangs, ends = endings(world, workloads, start(workloads), drained)
        assert not (hangs and verdict in ("clear", "paced")), seed
        assert hangs or verdict != "blocked", seed
        found[verdict, hangs, bool(ends)] += 1
    assert found["paced", False, True] > 25 and found["blocked", True, False] > 25
    assert found["uncertain", True, True] > 2, "no case depended on the scheduler's choices"


def test_no_plan_that_is_passed_can_hang():
    passed = 0
    for seed in range(15):
        random = Random(seed)
        world, workloads = some_world(random, 3)
        plan = world.ask(
            PlanDrain(["n1", "n2", "n3"], None, *random.choice([(1, 0), (0, 1), (1, 1)]))
        )
        passed += plan.goes_through
        states, added, removed = start(workloads), [], []
        for batch in plan.batches if plan.goes_through else ():
            new = {name: new_node_like(world.objects["Node", name]) for name in batch.nodes}
            surge = [new[name] for name in batch.surge]
            hangs, states = endings(world, workloads, states, batch.nodes, added + surge, removed)
            assert not hangs, seed
            added, removed = added + list(new.values()), removed + batch.nodes
    assert passed > 3
