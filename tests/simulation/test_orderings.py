"""Thousands of orderings of lag, duplicates, lost replies and crashes, each judged as it runs."""

import asyncio

import pytest
from msgspec import structs

from podwake.controllers.disruption.service import SERVICE as DISRUPTION
from podwake.controllers.node_cleanup.service import SERVICE as NODE_CLEANUP
from podwake.controllers.replica.service import SERVICE as REPLICA
from podwake.errors import Outage
from podwake.kinds.times import stamp
from tests.simulation.scenario import Scenario, answer, explore, ready, simulate
from tests.simulation.workers import Loop


class Replicas(Scenario):
    service = REPLICA

    def set_up(self):
        self.owners = {name: self.replica_set(name, 2) for name in ("steady", "scaled")}

    def wanted(self, app):
        return self.owners[app]["spec"]["replicas"]

    def check(self, verb, pod):
        app = pod["metadata"]["labels"]["app"]
        if verb == "create":
            assert len(self.active(app)) < self.wanted(app), "a surplus pod"
        elif pod["metadata"]["name"] in self.active(app):
            assert len(self.active(app)) > self.wanted(app), "a wrong deletion"

    def settled(self):
        return all(
            len(self.active(app)) == owner["status"].get("readyReplicas", 0) == self.wanted(app)
            for app, owner in self.owners.items()
        )

    def lose_pod(self):
        # A repeat that is still on its way would bring the pod back: a stated limit.
        if (name := self.pick(self.active("steady"))) and not self.sending():
            stray = {"metadata": {"labels": {"app": "stray"}}}
            self.pick(
                [
                    lambda: self.cluster.terminate(name),
                    lambda: self.cluster.remove("Pod", name),
                    lambda: self.cluster.patch("Pod", name, stray),
                ]
            )()

    def scale(self):
        if len(self.active("scaled")) == self.wanted("scaled") and not self.sending():
            self.cluster.patch("ReplicaSet", "scaled", {"spec": {"replicas": self.pick(range(5))}})

    uses = lose_pod, lose_pod, scale, scale, Scenario.kubelet


class Budgets(Scenario):
    service = DISRUPTION

    def set_up(self):
        self.owner = self.replica_set("web", 3)
        spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
        self.budget = self.cluster.create("PodDisruptionBudget", "web", spec)

    def check(self, verb, pod):
        raise AssertionError("it must not create or delete pods")

    def settled(self):
        status, wanted = self.budget["status"], self.owner["spec"]["replicas"]
        found = status.get("expectedPods"), status.get("disruptionsAllowed")
        return found == (wanted, 1) and not status.get("disruptedPods")

    def kubelet(self):
        """It also plays a StatefulSet, whose pods come back under their old names."""
        super().kubelet()
        self.loop.now += 1
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
        owner["uid"] = self.owner["metadata"]["uid"]
        for name in (f"web-{n}" for n in range(self.owner["spec"]["replicas"])):
            if name not in self.pods:
                meta = {"labels": {"app": "web"}, "ownerReferences": [owner]}
                self.cluster.create("Pod", name, {"nodeName": "node"}, ready(True), **meta)

    def evict(self):
        allowed = self.budget["status"].get("disruptionsAllowed", 0)
        if allowed and (name := self.pick(self.active("web"))):
            status = {
                "disruptionsAllowed": allowed - 1,
                "disruptedPods": {name: stamp(self.loop.now)},
            }
            self.cluster.patch("PodDisruptionBudget", "web", {"status": status})
            self.cluster.terminate(name)
            assert len(self.active("web")) >= self.owner["spec"]["replicas"] - 1, "budget exceeded"

    def grow(self):
        if len(self.active("web")) == self.owner["spec"]["replicas"] < 6:
            self.cluster.patch(
                "ReplicaSet", "web", {"spec": {"replicas": len(self.active("web")) + 1}}
            )
            self.kubelet()

    uses = evict, evict, evict, kubelet, grow


class Cleanups(Scenario):
    service = NODE_CLEANUP

    def set_up(self):
        self.cluster.create("Node", "good", {}, ready(True))

    def check(self, verb, pod):
        assert pod["metadata"]["labels"] == {"app": "doomed"}, "a wrong deletion"

    def settled(self):
        return all(pod["metadata"]["labels"] != {"app": "doomed"} for pod in self.pods.values())

    def pod(self, name, app, node):
        self.cluster.create("Pod", name, {"nodeName": node}, ready(True), labels={"app": app})

    def lose_node(self):
        name = str(next(self.numbers))
        self.cluster.create("Node", name, {}, ready(True))
        self.pod(name, "doomed", name)
        if self.pick([True, False]):
            self.cluster.patch("Pod", name, {"status": {"phase": "Succeeded"}})
        self.cluster.remove("Node", name)
        self.loop.now += self.pick([0, 2])
        if self.pick([True, False]):
            self.catch_up()

    def flap_node(self):
        name = str(next(self.numbers))
        taint = {"key": "node.kubernetes.io/out-of-service"}
        self.cluster.create("Node", name, {"taints": [taint]}, ready(False))
        self.cluster.patch("Node", name, {"status": ready(True)})
        self.pod(name, "spared", name)
        self.cluster.terminate(name)

    def replace_by_namesake(self):
        if name := self.pick(self.active("doomed")):
            self.cluster.remove("Pod", name)
            self.pod(name, "spared", "good")

    uses = lose_node, lose_node, flap_node, replace_by_namesake, Scenario.wait


@pytest.mark.parametrize(
    ("scenario", "examples"), [(Replicas, 1200), (Budgets, 500), (Cleanups, 500)]
)
def test_no_ordering_does_harm(scenario, examples):
    explore(scenario, examples)


@pytest.mark.parametrize("replicas", [0, 4])
def test_a_decision_that_waited_out_a_postgres_outage_is_taken_afresh(replicas):
    async def play():
        scenario = Replicas(b"")
        scenario.set_up()
        await scenario.converge()
        for wanted in replicas, 2:
            scenario.cluster.patch("ReplicaSet", "scaled", {"spec": {"replicas": wanted}})
            scenario.catch_up()
            await scenario.loop.rest()
            while answered := [call for call in scenario.loop.calls if call.lost is not Outage]:
                scenario.loop.calls.remove(answered[0])
                answered[0].reply()
                await scenario.loop.rest()
        assert scenario.loop.calls, "no commit is waiting"
        scenario.loop.now += 600
        await scenario.converge()

    with asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(play())


def misdate_last(log, seconds):
    log[-1] = structs.replace(log[-1], at=log[-1].at + seconds)


def test_a_node_whose_deletion_is_dated_in_the_future_loses_its_pods_on_time():
    async def play():
        scenario = Cleanups(b"")
        scenario.set_up()
        scenario.cluster.create("Node", "lost", {}, ready(True))
        scenario.pod("stranded", "doomed", "lost")
        scenario.catch_up()
        scenario.cluster.remove("Node", "lost")
        misdate_last(scenario.cluster.log["nodes"], 3600)
        await scenario.converge()
        assert "stranded" not in scenario.pods

    simulate(play)


def test_a_node_whose_deletion_is_dated_in_the_past_gets_its_whole_quarantine():
    async def play():
        scenario = Cleanups(b"")
        scenario.set_up()
        scenario.cluster.create("Node", "lost", {}, ready(True))
        scenario.pod("stranded", "doomed", "lost")
        await answer(scenario, seconds=10)
        scenario.cluster.remove("Node", "lost")
        misdate_last(scenario.cluster.log["nodes"], -5)
        await answer(scenario)
        assert "stranded" in scenario.pods
        await answer(scenario, seconds=2)
        assert "stranded" not in scenario.pods

    simulate(play)


def test_a_shared_read_of_a_node_is_as_old_for_the_pod_that_joined_it_late():
    async def play():
        scenario = Cleanups(b"")
        cluster, loop, worker = scenario.cluster, scenario.loop, scenario.workers[-1]

        async def read_pods_for(seconds):
            for _ in range(seconds):
                loop.now += 1
                worker.read(worker.folds[0], 99)
                await loop.rest()
                for commit in [call for call in loop.calls if call.lost is Outage]:
                    loop.calls.remove(commit)
                    commit.reply()
                await loop.rest()

        def finished_pod(name):
            scenario.pod(name, "spared", "late")
            cluster.patch("Pod", name, {"status": {"phase": "Succeeded"}})

        scenario.set_up()
        await answer(scenario)
        finished_pod("first")
        await read_pods_for(4)
        (read_node,) = loop.calls
        read_node.land()
        cluster.create("Node", "late", {}, ready(True))
        await read_pods_for(8)
        finished_pod("second")
        await read_pods_for(4)
        assert loop.calls == [read_node]
        loop.calls.pop().reply()
        await read_pods_for(2)
        await answer(scenario)
        assert {"first", "second"} <= scenario.pods.keys()

    simulate(play)
