"""`plan drain`, `check budgets`, and the findings that share their rules."""

from random import Random

import pytest

from podwake.controllers.disruption import faults, rules
from podwake.controllers.disruption.index import Index
from podwake.controllers.node_cleanup.drains import Drains
from podwake.errors import PodwakeError
from podwake.explain.answer import moment
from podwake.explain.drain.check import CheckBudgets
from podwake.explain.drain.plan import PlanDrain
from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.kinds.workload import ReplicaSet
from tests.support import objects
from tests.support.objects import NOW, Cluster, make
from tests.unit.drain.world import World, app, outcome, spec, spread, term, two_nodes


def pool(size, zones="abc"):
    world = World()
    names = [f"n{number}" for number in range(size)]
    for number, name in enumerate(names):
        world.node(name, zone=zones[number * len(zones) // size])
    return world, names


@pytest.mark.parametrize(("surge", "unavailable"), [(1, 0), (0, 1), (2, 1)])
def test_a_whole_cluster_is_replaced_in_batches(surge, unavailable):
    world, names = pool(6)
    world.workload("web", names * 2, spec(500), budget=1)
    world.workload("db", names[:3], spec(500, pod_anti_affinity=term("db")), budget=1)
    assert world.drain(*names).verdict == "blocked"
    plan = world.ask(PlanDrain(names, None, surge, unavailable))
    assert plan.goes_through and not plan.obstacles and not plan.costs
    assert sorted(name for batch in plan.batches for name in batch.nodes) == names
    assert {(len(b.nodes), len(b.surge)) for b in plan.batches} == {(surge + unavailable, surge)}
    assert len({name[1] for name in plan.batches[0].nodes} & {"0", "1"}) <= 1


def test_a_large_pool_is_planned_within_the_effort():
    (world, names), random = pool(120), Random(0)
    for number in range(150):
        name = f"w{number}"
        rule = [{}, {"pod_anti_affinity": term(name)}, {"spread": spread(name, ZONE)}][number % 3]
        homes = [random.choice(names[start : start + 20]) for start in range(0, 120, 20)]
        world.workload(name, homes, spec(random.choice([50, 100, 200]), **rule), budget=1)
    assert world.ask(PlanDrain(names)).goes_through


def test_a_full_pool_needs_surge():
    world, names = pool(2, "a")
    world.workload("web", names * 2, spec(2000), budget=1)
    assert outcome(world.ask(PlanDrain(names, None, 0, 1))) == ("blocked", "no-room")
    assert world.ask(PlanDrain(names)).goes_through
    with pytest.raises(PodwakeError, match="at least 1"):
        world.ask(PlanDrain(names, None, 0, 0))


def test_a_plan_says_what_to_mend_first_and_what_is_left_without_a_node():
    world, names = pool(3)
    world.workload("web", names, budget=0)
    world.workload("local", ["n0", "n1"], spec(node_selector={HOSTNAME: "n0"}))
    plan = world.ask(PlanDrain(names))
    assert outcome(plan) == ("blocked", "never") and len(plan.batches) == 3
    assert [cost.kind for cost in plan.costs] == ["stranded"]


def test_the_estimate_comes_from_how_long_the_pods_took_to_turn_ready():
    world = two_nodes()
    world.workload("web", ["n1"] * 3, budget=1)
    for number in range(3):
        world.change(f"web-{number}", created_at=NOW - 500, ready_at=NOW - 400)
    assert world.ask(PlanDrain(["n1"])).seconds == 3 * 100 + 2 * 5


@pytest.fixture
def faulty():
    world = two_nodes()
    for name in "fine", "never", "shared", "closed", "dipping":
        world.workload(name, ["n1", "n2"], budget=int(name != "never"))
    for name, since in ("closed", NOW - 7200), ("dipping", NOW - 60):
        world.change(f"{name}-0", ready=False)
        world.budget(name, max_unavailable=1, condition_at=since)
    world.change("shared-0", labels={"app": "shared", "tier": "front"})
    front = (objects.Requirement("tier", "Exists"),)
    world.budget("front", selector=front, min_available=0, created_at=NOW - 5)
    world.budget("typo", min_available=1)
    world.pod("bare", "n1", labels={"app": "bare"})
    world.budget("bare", max_unavailable=1)
    world.workload("broken", ["n1"])
    world.budget("broken", max_unavailable="many")
    return world


FAULTS = {
    "broken": "broken",
    "front": "overlap",
    "shared": "overlap",
    "never": "never",
    "bare": "unmanaged",
    "closed": "closed",
    "typo": "no-pods",
}


def test_the_audit_lists_each_fault_with_since_when(faulty):
    audit = faulty.ask(CheckBudgets())
    assert [(one.name, one.problem) for one in audit.problems] == list(FAULTS.items())
    since = {one.name: one.since for one in audit.problems}
    assert (since["closed"], since["shared"]) == (moment(NOW - 7200), moment(NOW - 5))
    assert audit.checked == 9 and all(one.fix for one in audit.problems)


def test_the_same_faults_become_findings_once_they_last(faulty):
    index = Cluster(Index, *(o for o in faulty.objects.values() if not isinstance(o, Node))).index
    found = {}
    for tally in index.tallies.values():
        status = rules.assess(index, tally, rules.Given(120), NOW).status
        for one in faults.findings(index, tally, status, 900):
            found[one.subject.name] = one.rule
            assert one.after == (3600 if one.rule == "budget-closed" else 900)
    lasting = {name: f"budget-{problem}" for name, problem in FAULTS.items() if name != "broken"}
    assert found == lasting | {"dipping": "budget-closed"}


@pytest.mark.parametrize("seed", range(10))
def test_overlaps_are_kept_up_and_their_changes_reported(seed):
    random, cluster, owner, before = Random(seed), Cluster(Index), make(ReplicaSet, "web"), set()
    for _ in range(200):
        budget = make(Budget, f"b{random.randrange(4)}", selector=objects.some_selector(random))
        marked = cluster.churn(random, random.choice([budget, objects.some_pod(random, [owner])]))
        budgets = [tally.budget for tally in cluster.index.tallies.values()]
        pods = {b.uid: {pod.uid for pod in objects.selected(cluster.view, b)} for b in budgets}
        now = {a for a in pods for b in pods if a != b and pods[a] & pods[b]}
        assert {b.uid for b in budgets if cluster.index.overlaps(b)} == now
        assert now ^ before <= marked
        before = now


def test_what_holds_a_cordoned_node_becomes_a_finding():
    world, drains = two_nodes(), Drains()
    closed = make(Budget, "web", selector=app("web"))
    drains.apply(closed, False)
    pods = [world.pod(name, "n1", labels={"app": name[:3]}) for name in ("web-1", "web-0", "free")]
    pods.append(world.pod("held", "n1", deletion_at=NOW - 1))
    held, web = drains.findings(pods, NOW, 900)
    assert (held.subject.name, web.subject.name, web.after) == ("held", "web-0", 900)
    assert web.summary == (
        "halts a drain of the cordoned node n1, with 1 other: its budget allows no disruption (web)"
    )
    drains.apply(world.put(closed, disruptions_allowed=1), False)
    assert drains.findings(pods, NOW, 900) == [held]
