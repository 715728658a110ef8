"""Drains whose verdict turns on one rule of the scheduler or of a controller."""

import pytest

from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.kinds.base import Condition
from podwake.kinds.pod_spec import HostPort, Toleration
from podwake.kinds.volume import Volume, VolumeClaim
from podwake.kinds.workload import StatefulSet
from tests.support.objects import NOW, make
from tests.unit.drain.world import World, outcome, spec, term, two_nodes

PAIR = ["n1", "n1"]
UNSCHEDULABLE = {"phase": "Pending", "ready": False, "unscheduled": Condition("PodScheduled")}


def pin(world, pod, node):
    world.change(pod, spec=spec(node_selector={HOSTNAME: node}))


@pytest.mark.parametrize(("replicas", "verdict"), [(1, "paced"), (4, "uncertain")])
def test_pods_that_wait_behind_a_pending_one_may_take_the_new_node(replicas, verdict):
    world = World()
    world.node("n1")
    world.workload("web", PAIR, spec(1600), budget=1)
    world.workload("db", [""], spec(1000), StatefulSet, replicas=replicas, ready_replicas=0)
    world.change("db-0", **UNSCHEDULABLE)
    assert world.drain(surge=1).verdict == verdict


def test_a_claim_that_another_workload_mounts_too_is_a_doubt():
    world = two_nodes()
    world.put(make(Volume, "pv", namespace=""))
    world.put(make(VolumeClaim, "data", volume="pv", access_modes=("ReadWriteOnce",)))
    world.workload("db", PAIR, kind=StatefulSet, budget=1)
    world.change("db-0", spec=spec(claims=("data",)))
    assert world.drain().verdict == "paced"
    world.workload("backup", ["n1"], spec(claims=("data",)))
    assert "share the claim data" in world.drain().conclusion


def test_a_terminating_pod_frees_its_room_unless_it_has_yet_to_be_replaced():
    world = two_nodes()
    world.workload("web", PAIR, spec(2000), budget=1)
    world.workload("db", ["n2"], spec(3000))
    world.change("db-0", deletion_at=NOW + 10)
    assert world.drain().verdict == "paced"
    world.change("db-0", owner_kind="StatefulSet")
    assert not world.drain().goes_through


@pytest.mark.parametrize(("policy", "passes"), [("Parallel", True), ("OrderedReady", False)])
def test_a_budget_that_allows_two_outlasts_one_pod_with_no_node(policy, passes):
    world = two_nodes()
    world.workload("db", ["n1"] * 3, kind=StatefulSet, budget=2, pod_management=policy)
    pin(world, "db-0", "n1")
    assert world.drain().goes_through == passes
    pin(world, "db-1", "n1")
    assert not world.drain().goes_through


@pytest.mark.parametrize(("policy", "passes"), [("Parallel", True), ("OrderedReady", False)])
def test_a_followed_pod_may_never_be_made_if_one_before_it_has_no_node(policy, passes):
    world = two_nodes()
    world.workload("db", PAIR, kind=StatefulSet, pod_management=policy)
    pin(world, "db-0", "n1")
    world.workload("web", PAIR, spec(pod_affinity=term("db")), budget=1)
    assert world.drain().goes_through == passes


def test_a_pod_that_ignores_the_cordon_may_be_refused_on_a_later_node():
    world = World()
    world.node("n1", cpu=2000)
    world.node("n2", cpu=1000, zone="b")
    anywhere = (Toleration(operator="Exists"),)
    world.workload("web", PAIR, spec(1000, tolerations=anywhere), budget=1)
    assert world.drain("n1", "n2").verdict == "paced"
    # With a web pod on n2, these can fill n1. With one on n1, they leave the other a place.
    only_n1 = spec(1500, tolerations=anywhere, node_selector={HOSTNAME: "n1"})
    world.workload("batch", [""], only_n1)
    world.change("batch-0", **UNSCHEDULABLE)
    assert not world.drain("n1", "n2").goes_through


def test_a_pod_may_preempt_while_its_predecessor_terminates():
    world = World()
    for name, zone in ("n1", "a"), ("n2", "a"), ("n3", "b"):
        world.node(name, zone=zone)
    world.workload("web", [*PAIR, "n3"], spec(1000), budget=1)
    world.workload("filler", ["n3"], spec(3000, priority=9))
    world.workload("db", ["n1"], spec(1000, priority=9))
    assert world.drain().verdict == "paced"
    world.workload("db", ["n1"], spec(1000, priority=9, pod_anti_affinity=term("db", ZONE)))
    assert "preempt" in world.drain().conclusion


def test_a_pod_that_no_victim_would_make_room_for_preempts_nothing():
    world = two_nodes()
    world.workload("web", PAIR, budget=1)
    world.workload("proxy", ["n1", "n2"], spec(priority=9, host_ports=(HostPort(80),)))
    assert outcome(world.drain()) == ("paced", "paced")
    world.change("proxy-1", spec=spec(host_ports=(HostPort(80),)))
    assert "preempt" in world.drain().conclusion


def test_preemption_after_a_budget_has_let_its_pods_go_does_not_halt_it():
    world = two_nodes()
    world.node("spare")
    world.workload("web", PAIR, spec(1000), budget=1)
    world.workload("db", ["n2"], spec(3000, priority=9))
    assert world.drain("n1", "n2").verdict == "paced"
    assert not world.drain("n2", "n1").goes_through


def test_a_pending_daemon_does_not_upset_the_order_of_the_nodes():
    world = two_nodes()
    world.node("spare")
    world.workload("db", ["n1", "n2"], kind=StatefulSet, budget=1)
    pin(world, "db-1", "n2")
    world.pod("agent", "", spec=spec(tolerations=(Toleration(operator="Exists"),)), **UNSCHEDULABLE)
    assert world.drain("n1", "n2").verdict == "paced"
    assert not world.drain("n2", "n1").goes_through


def test_a_nominated_pod_holds_its_room_even_if_it_no_longer_fits():
    world = two_nodes()
    world.workload("web", PAIR, spec(1000), budget=1)
    world.workload("db", ["n2"], spec(1000))
    world.pod("large", "", spec=spec(3500), **UNSCHEDULABLE)
    assert world.drain().verdict == "paced"
    world.change("large", nominated_node="n2")
    assert not world.drain().goes_through
