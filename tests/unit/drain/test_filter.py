"""The scheduler's required rules, one by one."""

import pytest

from podwake.explain.placement.cluster import Cluster
from podwake.explain.placement.demand import demand, requests
from podwake.explain.placement.fit import Fit
from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.explain.placement.records import Records
from podwake.explain.pod.fit import fit_facts
from podwake.kinds.base import Requirement
from podwake.kinds.namespace import Namespace
from podwake.kinds.node import Taint
from podwake.kinds.pod_spec import ContainerSpec, HostPort, NodeTerm, PodSpec, Spread, Toleration
from podwake.kinds.volume import Volume
from tests.support.objects import NOW, make
from tests.unit.drain.world import World, spec, spread, term

ALL = (Toleration(operator="Exists"),)


def container(cpu, **kind):
    return ContainerSpec("c", requests={"cpu": cpu}, **kind)


MAIN, INIT, SIDECAR = (
    container(100),
    container(500, init=True),
    container(50, init=True, sidecar=True),
)


@pytest.mark.parametrize(
    ("pod", "cpu"),
    [
        (PodSpec(containers=(MAIN, MAIN)), 200),
        (PodSpec(containers=(INIT, INIT, MAIN)), 500),
        (PodSpec(containers=(SIDECAR, MAIN)), 150),
        (PodSpec(containers=(SIDECAR, INIT, MAIN)), 550),
        (PodSpec(containers=(INIT, SIDECAR, MAIN)), 500),
        (PodSpec(containers=(MAIN,), overhead={"cpu": 7}), 107),
        (PodSpec(containers=(MAIN,), requests={"cpu": 900}, overhead={"cpu": 7}), 907),
    ],
)
def test_requests(pod, cpu):
    assert requests(pod) == {"pods": 1, "cpu": cpu}


@pytest.fixture
def world():
    world = World()
    world.node("a1", labels={"disk": "ssd", "generation": "3"})
    world.node("a2", labels={"generation": "x"}, allocatable={"cpu": 4000, "pods": 9, "x/gpu": 1})
    world.node("b1", zone="b", cpu=1000)
    world.node("b2", zone="b", taints=(Taint("dedicated", "NoSchedule", value="db"),))
    world.node("c1", zone="c", unschedulable=True)
    world.workload("db", ["a1"], spec(3000, host_ports=(HostPort(80, ip="10.0.0.1"),)))
    world.pod("done", "a2", phase="Succeeded", spec=spec(4000))
    world.pod(
        "shy",
        "b1",
        namespace="other",
        spec=spec(pod_anti_affinity=term("loud", ZONE, namespace_selector=())),
    )
    world.put(make(Namespace, "shop", namespace="", labels={"team": "x"}))
    return world


def fitting(world, pod, name="web", volumes=()):
    fit = Fit(Cluster(Records(world, NOW)), demand("shop", {"app": name}, pod, volumes))
    return " ".join(node.name for node in fit.nodes({}))


def labelled(key, operator, *values):
    return (NodeTerm((Requirement(key, operator, values),)),)


@pytest.mark.parametrize(
    ("pod", "nodes"),
    [
        (spec(1000), "a1 a2 b1"),
        (spec(1001), "a2"),
        (spec(requests={"x/gpu": 1}), "a2"),
        (spec(tolerations=ALL), "a1 a2 b1 b2 c1"),
        (spec(tolerations=(Toleration("dedicated", value="db"),)), "a1 a2 b1 b2"),
        (spec(tolerations=(Toleration("dedicated", value="web"),)), "a1 a2 b1"),
        (spec(node_selector={"disk": "ssd"}), "a1"),
        (spec(node_affinity=labelled("disk", "NotIn", "ssd")), "a2 b1"),
        (spec(node_affinity=labelled("generation", "Gt", "2")), "a1"),
        (spec(node_affinity=labelled("generation", "Lt", "3")), ""),
        (spec(node_affinity=(NodeTerm(),)), ""),
        (spec(node_affinity=(NodeTerm((), (Requirement("metadata.name", "In", ("b1",)),)),)), "b1"),
        (spec(host_ports=(HostPort(80),)), "a2 b1"),
        (spec(host_ports=(HostPort(80, ip="10.0.0.2"), HostPort(80, "UDP"))), "a1 a2 b1"),
        (spec(pod_affinity=term("db")), "a1"),
        (spec(pod_affinity=term("db", ZONE)), "a1 a2"),
        (spec(pod_affinity=term("db", namespaces=("other",))), ""),
        (spec(pod_affinity=term("db", namespace_selector=(Requirement("team", "Exists"),))), "a1"),
        (spec(pod_affinity=term("web")), "a1 a2 b1"),
        (spec(pod_affinity=term("web", "rack")), ""),
        (spec(pod_anti_affinity=term("db")), "a2 b1"),
        (spec(pod_anti_affinity=term("db", ZONE)), "b1"),
        (spec(spread=spread("db")), "a1 a2 b1"),
        (spec(spread=spread("db", "disk")), "a1"),
    ],
)
def test_rules(world, pod, nodes):
    assert fitting(world, pod) == nodes


def test_the_anti_affinity_of_a_pod_in_another_namespace_counts(world):
    assert fitting(world, spec(), "loud") == "a1 a2"


@pytest.mark.parametrize(
    ("constraint", "nodes"),
    [
        (spread("web"), ""),
        (spread("web", max_skew=2), "a1 a2 b1"),
        (spread("web", honors_taints=True), "a1 a2 b1"),
        (spread("web", honors_taints=True, min_domains=3), ""),
        (spread("web", HOSTNAME), "a2"),
        ((Spread(ZONE, selector=()),), "a1 a2 b1"),
    ],
)
def test_an_empty_cordoned_zone_holds_a_spread_down(world, constraint, nodes):
    world.workload("web", ["a1", "b1"])
    assert fitting(world, spec(spread=constraint)) == nodes


def test_volumes_tie_a_pod_by_affinity_and_by_label(world):
    by_affinity = make(Volume, "v", node_affinity=labelled(ZONE, "In", "b"))
    by_label = make(Volume, "v", labels={"failure-domain.beta.kubernetes.io/zone": "a__c"})
    assert fitting(world, spec(), volumes=[by_affinity]) == "b1"
    assert fitting(world, spec(), volumes=[by_label]) == "a1 a2"


def test_a_pending_pod_is_told_why_it_fits_nowhere(world):
    facts = fit_facts(world, world.pod("big", "", spec=spec(5000)), NOW)
    assert [fact.text for fact in facts] == [
        "by the recorded rules it fits nowhere: of 5 nodes, 3 short of cpu, "
        "1 tainted dedicated, 1 cordoned",
        "it needs 5 of cpu in all; a2 has the most free, 4",
    ]
    assert "fits a2 now" in fit_facts(world, world.pod("big", "", spec=spec(2000)), NOW)[0].text
