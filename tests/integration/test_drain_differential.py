"""podwake's drain answers, against `kubectl drain` beside the real scheduler and controllers."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest

from podwake.explain.drain.plan import PlanDrain
from podwake.explain.drain.why import WhyDrain
from podwake.sandbox.nodes import Nodes
from tests.support.api import Api
from tests.support.drains import generate, site
from tests.support.drains.site import HOSTNAME, Site, is_ready
from tests.support.drains.unlucky import can_hang
from tests.support.past import ask, caught_up
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(1200)
CLUSTER = site.CLUSTER
FIRST_SEED = int(os.environ.get("PODWAKE_TEST_SEED", "0"))
SEEDS = int(os.environ.get("PODWAKE_TEST_DRAINS", "200"))
"""How many the long run plays, from the first on."""
AT_ONCE = 14
SURE = 20
"""The seconds of rest after which a drain that podwake passed is taken to hang."""
PATIENCE = 120


@pytest.fixture(scope="module")
def podwake(install_for_module):
    installation = install_for_module()
    installation.run("ingest", "history")
    return installation


@pytest.fixture(scope="module")
def new_site(cluster):
    generate.create_classes(Api(cluster))
    with Nodes(cluster.kubeconfig_for("kubelet"), (), events=False) as kubelets:
        yield lambda: closing(Site(cluster, kubelets))


@pytest.fixture(scope="module")
def answer(podwake):
    return lambda request: ask(caught_up(podwake), request)


def each(play, cases):
    """kubectl sleeps for 5 s after each refusal, so the cases are played side by side."""
    with ThreadPoolExecutor(AT_ONCE) as threads:
        played = [threads.submit(play, case) for case in cases]
    # Unlike `map`, this lets a long run finish its other cases before it raises for one.
    return [one.result() for one in played]


def report(seed, told, outcome, here):
    problems = [f"{o.budgets[0]}: {o.explanation}" for o in told.obstacles if o.verdict != "paced"]
    print(seed, told.verdict, outcome, here.name, *problems, flush=True)
    return told.verdict, outcome


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("clusters", [7, pytest.param(SEEDS, marks=pytest.mark.long)])
def test_no_drain_that_is_passed_hangs(new_site, podwake, answer, clusters):
    results = []

    def play(seed):
        random = Random(seed)
        with new_site() as here:
            generate.populate(here, random)
            busiest = sorted(here.nodes, key=lambda name: -len(here.pods(name)))
            nodes = sorted(random.sample(busiest[:2], random.choice([1, 1, 2])))
            surge = random.choice([0, 0, 0, 1])
            told = answer(WhyDrain(nodes, surge=surge))
            risky = told.verdict == "uncertain" and can_hang(caught_up(podwake), nodes, surge)
            for name in nodes[:surge]:
                here.node_like(name)
            here.settle()
            outcome = here.drain(*nodes, **({"quiet": SURE} if told.goes_through else {}))
            results.append((*report(seed, told, outcome, here), "can hang" if risky else ""))
            print(f"tally of {len(results)}:", sorted(Counter(results[:]).items()), flush=True)

    each(play, range(FIRST_SEED, FIRST_SEED + clusters))
    found = Counter(results)
    passed = {case: n for case, n in found.items() if case[0] in ("clear", "paced")}
    assert {outcome for _, outcome, _ in passed} == {"drained"}
    drained = sum(n for (_, outcome, _), n in found.items() if outcome == "drained")
    if clusters >= 200 and (share := sum(passed.values()) / drained) < 0.95:
        assert share > 0.75, "far fewer were passed than docs/drain.md says"
        pytest.xfail(f"passed {share:.0%} of the drains that went through; the aim is 95%")


def carry_out(here, plan):
    for batch in plan.batches:
        for name in batch.surge:
            here.node_like(name)
        if (outcome := here.drain(*batch.nodes, quiet=SURE)) != "drained":
            return outcome
        for name in batch.nodes:
            here.remove(name)
            if name not in batch.surge:
                here.node_like(name)
    return "drained"


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_plans_that_are_called_workable_work(new_site, answer):
    def play(seed):
        random = Random(seed)
        with new_site() as here:
            generate.populate(here, random)
            surge, unavailable = random.choice([(1, 0), (1, 0), (2, 0), (1, 1), (0, 1)])
            told = answer(PlanDrain([], f"site={here.name}", surge, unavailable))
            return report(seed, told, carry_out(here, told) if told.goes_through else "", here)

    found = Counter(each(play, range(FIRST_SEED + 1000, FIRST_SEED + 1028)))
    print(sorted(found.items()))
    assert {outcome for _, outcome in found} - {""} == {"drained"}


# Each of these makes a drain of the site's first node fail, and names the problem to expect.


def pinned(here, node):
    here.workload("web", 2, pod={"nodeSelector": {HOSTNAME: node}})
    here.api.budget("web", {"app": "web"}, maxUnavailable=1)
    return "no-room"


def no_spare_node(here, node):
    here.workload("web", 2, pod={"nodeSelector": {"first": "yes"}})
    here.api.budget("web", {"app": "web"}, maxUnavailable=1)
    return "no-room"


def single_replica(here, node):
    here.workload("web", 1)
    here.api.budget("web", {"app": "web"}, minAvailable=1)
    return "never"


def none_unavailable(here, node):
    here.workload("web", 2)
    here.api.budget("web", {"app": "web"}, maxUnavailable=0)
    return "never"


def overlapping(here, node):
    here.workload("web", 2)
    here.api.budget("web", {"app": "web"}, maxUnavailable=1)
    here.api.budget("all", {}, maxUnavailable=2)
    return "overlap"


def only_the_primary(here, node):
    here.workload("db", 3, "StatefulSet")
    here.settle_on_nodes()
    here.api.relabel("db-0", role="primary")
    here.api.budget("db", {"role": "primary"}, minAvailable=1)
    return "partial"


def no_controller(here, node):
    here.api.pod("bare", {"app": "bare"}, spec=here.spec())
    here.api.budget("bare", {"app": "bare"}, maxUnavailable=1)
    return "unmanaged"


def never_replaced(here, node):
    for name in "ab":
        here.api.pod(name, {"app": "bare"}, spec=here.spec())
    here.api.budget("bare", {"app": "bare"}, minAvailable=1)
    return "unreplaced"


def never_ready(here, node):
    meta = {"labels": {"app": "web"}, "annotations": {"sandbox.podwake.io/ready": "false"}}
    spec = here.spec(containers=[{"name": "app", "image": "app"}])
    here.workload("web", 1, template={"metadata": meta, "spec": spec})
    here.api.budget("web", {"app": "web"}, minAvailable=1)
    return "unhealthy"


def unknown_scale(here, node):
    owner = {"apiVersion": "example.com/v1", "kind": "Db", "metadata": {"name": "db", "uid": "x"}}
    here.api.pod("db", {"app": "db"}, owner=owner, spec=here.spec())
    here.api.budget("db", {"app": "db"}, maxUnavailable=1)
    return "broken"


def test_each_kind_of_fix_lets_the_drain_go_through(new_site, answer):
    def play(fault):
        with new_site() as here:
            node = here.node(labels={"first": "yes"})
            problem = fault(here, node)
            here.settle_on_nodes()
            here.node()

            def problems():
                return [(o.verdict, o.problem) for o in answer(WhyDrain([node])).obstacles]

            eventually(problems, [("blocked", problem)], PATIENCE)
            (obstacle,) = answer(WhyDrain([node])).obstacles
            if fault is no_spare_node:
                assert "--surge" in obstacle.fix and answer(WhyDrain([node], surge=1)).goes_through
                here.node_like(node)
            else:
                here.run(obstacle.command)
            here.settle()
            eventually(lambda: answer(WhyDrain([node])).goes_through, timeout=PATIENCE)
            assert here.drain(node, quiet=SURE) == "drained", fault

    budgets = single_replica, none_unavailable, overlapping, only_the_primary, never_ready
    each(play, (*budgets, pinned, no_spare_node, no_controller, never_replaced, unknown_scale))


def test_the_gate_agrees_with_kubectl_on_its_flags_and_on_a_pinned_pair(new_site, podwake):
    with new_site() as here:
        node = here.node()
        here.workload("cache", 1, pod={"volumes": [{"name": "scratch", "emptyDir": {}}]})
        here.settle_on_nodes()
        caught_up(podwake)
        gate = podwake.cli("why", "drain", node, "--ignore-daemonsets", stale_after=300)
        assert gate.returncode == 1 and "for want of --delete-emptydir-data" in gate.stdout
        assert here.drain(node, flags=["--ignore-daemonsets"]) == "refused"
        here.uncordon(node)
        here.node()
        pinned(here, node)
        here.settle_on_nodes()
        caught_up(podwake)
        gate = podwake.cli("why", "drain", node, *site.CONSENTS, stale_after=300)
        assert gate.returncode == 1 and "a replacement fits nowhere" in gate.stdout
        assert here.drain(node) == "hangs"


def test_a_pool_that_is_the_whole_cluster_is_replaced_in_turn(new_site, answer):
    with new_site() as here:
        for _ in range(2):
            here.node()
        here.workload("web", 2)
        here.api.budget("web", {"app": "web"}, maxUnavailable=1)
        here.settle_on_nodes()
        pool = f"site={here.name}"
        assert answer(WhyDrain(selector=pool)).verdict == "blocked"
        plan = answer(PlanDrain(selector=pool))
        assert plan.goes_through and carry_out(here, plan) == "drained"
        here.settle_on_nodes()
        on = {pod["spec"]["nodeName"] for pod in here.pods() if is_ready(pod)}
        assert on and on.isdisjoint(plan.nodes)
