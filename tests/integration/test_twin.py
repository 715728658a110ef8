"""Never two writers: beside the real kube-controller-manager, and beside another installation."""

import json

import pytest

from podwake.runtime.writes.gate import CANARY
from tests.support.api import Api
from tests.support.waiting import eventually, stays

CONTROLLERS = "replica", "disruption"
TWIN = "the built-in controller is active"


def standing(podwake):
    """By controller, its mode and note in `podwake status`."""
    services = json.loads(podwake.cli("status", "-o", "json").stdout)["services"]
    return {s["service"]: (s["mode"], s["note"]) for s in services if s["service"] != "ingest"}


def creators(api, count):
    """Make a ReplicaSet and its budget, and return who created each pod."""
    owner = api.workload("web", count)
    api.budget("web", {"app": "web"}, maxUnavailable=1)
    eventually(lambda: api.status("ReplicaSet", "web", "replicas"), (count,))
    eventually(lambda: api.budget_status("web"), (count, count - 1, 0, 0))
    stays(lambda: len(api.active(owner)), count, 0.5)
    made = [r for r in api.cluster.requests() if (r.verb, r.resource) == ("create", "pods")]
    return [request.user for request in made if request.namespace == api.namespace]


@pytest.fixture
def cluster(new_cluster):
    return new_cluster()


def test_podwake_waits_for_a_twin_to_go_and_stands_down_when_it_returns(cluster, install):
    def beside_the_twin():
        for controller in CONTROLLERS:
            podwake.wait_for(controller, "observing")
        eventually(lambda: standing(podwake), dict.fromkeys(CONTROLLERS, ("observing", TWIN)))
        api = Api(cluster).fresh_namespace()
        assert creators(api, 20) == ["kube-controller-manager"] * 20
        assert not api.writes()

    twin = cluster.controller_manager()
    podwake = install(enforce=",".join(CONTROLLERS), twin_wait="2s")
    twin.start()
    warm = Api(cluster).fresh_namespace()
    assert creators(warm, 2)
    podwake.start("ingest", *CONTROLLERS)
    beside_the_twin()
    assert f"replica: {TWIN}" in podwake.cli("status").stdout

    twin.stop()
    for controller in CONTROLLERS:
        podwake.wait_for(controller, "enforcing")
    assert creators(Api(cluster).fresh_namespace(), 20) == ["podwake"] * 20

    twin.start()
    beside_the_twin()


def test_a_second_installation_waits_for_the_first(cluster, install):
    first, second = install(enforce="replica"), install(enforce="replica", user="bob")
    worker = first.run("ingest", "replica")
    second.start("ingest", "replica")
    held = "another installation holds the Lease default/podwake-replica"
    second.wait_for("replica", "observing")
    eventually(lambda: standing(second), {"replica": ("observing", held)})
    api = Api(cluster).fresh_namespace()
    owner = api.workload("web", 20)
    eventually(lambda: len(api.active(owner)), 20)
    assert not api.writes(user="bob")

    worker.stop()
    api.scale("web", 21)
    eventually(lambda: len(api.active(owner)), 21)
    assert len(api.writes("create", "pods")) == 20
    assert eventually(lambda: len(api.writes("create", "pods", "bob"))) == 1
    assert not Api(cluster).get("ReplicaSet", CANARY)["status"].get("observedGeneration")
