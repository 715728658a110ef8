"""Scenario by scenario, the simulated kubelet writes what the real one was recorded writing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from podwake.sandbox.nodes import Nodes
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.real_node.outline import last_states, outline
from tests.support.real_node.recording import Recorder, recorded
from tests.support.real_node.scenarios import SCENARIOS, play
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A recorder, and each scenario's recording. Each is played on a node that has its name."""
    with (
        Cluster(tmp_path_factory.mktemp("cluster"), audited=False) as cluster,
        Nodes(cluster.kubeconfig_for("kubelet"), list(SCENARIOS)) as nodes,
        ThreadPoolExecutor(8) as pool,
    ):
        api, recorder = Api(cluster), Recorder(cluster)

        def run(name):
            return play(
                name, api, recorder, name, lambda: nodes.shut_down(name), 60, simulated=True
            )

        yield recorder, {name: pool.submit(run, name) for name in SCENARIOS}


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_pod_and_its_events(played, name):
    simulated, real = played[1][name].result(), recorded(name)
    assert outline(simulated) == outline(real)
    if real.versions[-1]["status"]["phase"] != "Failed":
        assert last_states(real).items() <= last_states(simulated).items()


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        (
            "memory-pressure",
            {"EvictionThresholdMet", "NodeHasInsufficientMemory", "NodeHasSufficientMemory"},
        ),
        ("shutdown", {"Shutdown", "NodeNotReady"}),
    ],
)
def test_the_node_and_its_events(played, name, reasons):
    recorder, real = played[0], recorded("node")

    def conditions(versions):
        every = (c for node in versions for c in node["status"].get("conditions", ()))
        return {(c["type"], c["status"], c["reason"], c["message"]) for c in every}

    def events(found, node):
        wanted = (e for e in found if e["reason"] in reasons)
        return {(e["type"], e["reason"], e["message"].replace(f"Node {node} ", "")) for e in wanted}

    assert {reason for _, reason, _ in events(real.events, "localhost")} == reasons
    eventually(lambda: events(recorder.events(name), name), events(real.events, "localhost"))
    # Ready and free of pressure, and the one condition that the scenario changes.
    eventually(lambda: len(conditions(recorder.versions[name])), 3)
    assert conditions(recorder.versions[name]) <= conditions(real.versions)
