"""An object that a controller fails on is set aside on the safe side, and alone."""

from dataclasses import replace

import pytest

from podwake.controllers.workflow.driver import Driver
from podwake.model.entries import Marker
from podwake.store import tables
from tests.simulation.scenario import answer, ready, simulate
from tests.simulation.test_orderings import Budgets, Replicas
from tests.simulation.test_reconciler import scale
from tests.simulation.test_workflows import Workflows, answer_until


async def start(base, broken, where):
    """`broken` holds kinds and names. `changed` fails after it has updated the indexes."""

    class Faulty(base.service.controller):
        def changed(self, change, out):
            super().changed(change, out)
            if where == "changed" and (change.new.kind, change.new.name) in broken:
                raise ValueError

        def decide(self, key, now, memory, live):
            subject = self.partition.view.find(key)
            failing = where == "decide" or (where == "decide after a read" and live.outcomes)
            if failing and subject and (subject.kind, subject.name) in broken:
                raise ValueError
            return super().decide(key, now, memory, live)

    service = replace(base.service, controller=Faulty)
    scenario = type("Scenario", (base,), {"service": service})(b"")
    scenario.set_up()
    await scenario.converge()
    return scenario


def aside(scenario):
    rows = scenario.store.rows[tables.findings].values()
    return sorted(
        row["name"] for row in rows if row["rule"] == "set-aside" and not row["closed_at"]
    )


def test_a_pod_that_cannot_be_indexed_gets_no_replacement_and_other_owners_go_on():
    async def play():
        scenario = await start(Replicas, broken := set(), "changed")
        odd, other = scenario.active("steady")
        broken.add(("Pod", odd))
        scenario.cluster.patch("Pod", odd, {"status": ready(False)})
        scale(scenario, "scaled", 3)
        await answer(scenario, seconds=6)
        assert aside(scenario) == ["steady", odd]
        assert scenario.active("steady") == [odd, other]
        assert len(scenario.active("scaled")) == 3
        scenario.cluster.remove("Pod", odd)
        await answer(scenario, seconds=2)
        assert aside(scenario) == []
        assert len(scenario.active("steady")) == 2

    simulate(play)


@pytest.mark.parametrize(
    ("where", "kind", "name"),
    [
        ("changed", "Pod", "web-0"),
        ("changed", "PodDisruptionBudget", "web"),
        ("decide", "PodDisruptionBudget", "web"),
        ("decide after a read", "PodDisruptionBudget", "web"),
    ],
)
def test_a_budget_is_closed_while_it_or_its_pod_is_set_aside(where, kind, name):
    async def play():
        scenario = await start(Budgets, broken := set(), where)
        status = scenario.budget["status"]
        broken.add((kind, name))
        scenario.cluster.patch("PodDisruptionBudget", "web", {"spec": {"maxUnavailable": 2}})
        scenario.cluster.patch(kind, name, {})
        await answer(scenario, seconds=3)
        assert aside(scenario) == sorted({"web", name})
        assert (status["disruptionsAllowed"], status["currentHealthy"]) == (0, 0)
        broken.clear()
        scenario.cluster.patch(kind, name, {})
        await answer(scenario, seconds=6)
        assert aside(scenario) == []
        assert (status["disruptionsAllowed"], status["currentHealthy"]) == (2, 3)

    simulate(play)


@pytest.mark.parametrize("kind", ["PodDisruptionBudget", "ReplicaSet"])
def test_a_budget_is_closed_while_ingest_sets_it_or_its_workload_aside(kind):
    async def play():
        scenario = await start(Budgets, set(), "nowhere")
        for odd, allowed in (["not a number"], 0), (None, 1):
            field = "minAvailable" if kind == "PodDisruptionBudget" else "minReadySeconds"
            scenario.cluster.objects[kind]["web"]["spec"].pop(field, None)
            scenario.cluster.objects[kind]["web"]["spec"] |= {field: odd} if odd else {}
            scenario.cluster.publish(kind, "web")
            await answer(scenario, seconds=3)
            assert scenario.budget["status"]["disruptionsAllowed"] == allowed
            assert aside(scenario) == (["web"] if odd and kind == "PodDisruptionBudget" else [])

    simulate(play)


@pytest.mark.parametrize("hook", ["listed", "proven"])
def test_a_controller_that_fails_on_the_logs_progress_is_replaced_and_goes_on(hook, monkeypatch):
    async def play():
        scenario = await start(Replicas, set(), "nowhere")
        shard = scenario.workers[0].shard
        broken = shard.controller
        monkeypatch.setattr(broken, hook, lambda *_: 1 / 0)
        shard.noted("pods", Marker(1, scenario.loop.now, "END", "Pod", "CHECKPOINT", 1), 0)
        scale(scenario, "scaled", 3)
        await answer(scenario, seconds=3)
        assert shard.controller is not broken
        assert (len(scenario.active("scaled")), aside(scenario)) == (3, [])

    (error,) = (line for line in simulate(play) if line["log_level"] == "error")
    assert "ZeroDivisionError" in error["error"]


def test_a_workflow_that_fails_on_a_proof_is_set_aside_alone(monkeypatch):
    async def play():
        scenario = Workflows(b"")
        scenario.set_up()
        await scenario.converge()
        scenario.submit()
        broken, other = scenario.workflows.values()
        proven = Driver.proven

        def fail_on_one(driver):
            if driver.passes.path.endswith(broken["metadata"]["name"]):
                raise ValueError
            proven(driver)

        monkeypatch.setattr(Driver, "proven", fail_on_one)
        await answer_until(scenario, scenario.sending)
        scenario.catch_up()
        scenario.loop.now += 0.1
        scenario.cluster.prove()  # while the first workflow waits for its pods
        scenario.workers[0].refresh()
        for _ in range(6):
            scenario.kubelet()
            await answer(scenario, seconds=1)
        assert aside(scenario) == [broken["metadata"]["name"]]
        assert other["status"]["phase"] == "Succeeded"

    simulate(play)
