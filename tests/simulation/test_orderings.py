"""Thousands of orderings of lag, duplicates, lost replies and crashes, each judged as it runs."""

import asyncio
import random
from itertools import count

import pytest
import structlog
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from podwake.controllers.disruption.service import SERVICE as DISRUPTION
from podwake.controllers.node_cleanup.service import SERVICE as NODE_CLEANUP
from podwake.controllers.replica.service import SERVICE as REPLICA
from podwake.errors import Outage
from podwake.kinds.times import stamp
from tests.simulation.cluster import Cluster
from tests.simulation.workers import Loop, Store, Worker

SESSION_TIMEOUT = 6
STEPS = 70


def ready(flag):
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": str(flag)}]}


class Scenario:
    """A service under faults. A subclass adds what users do, and what must hold."""

    def __init__(self, choices):
        self._choices = iter(choices)
        self.loop = asyncio.get_running_loop()
        self.cluster = Cluster(self.loop.time, self.check)
        self.pods = self.cluster.objects["Pod"]
        self.numbers = count()
        self._store, self._late = Store(), []
        self._workers = [Worker(self.service, self.cluster, self._store)]

    def pick(self, options):
        options = list(options)
        return options[next(self._choices, 0) % len(options)] if options else None

    async def play(self):
        self.set_up()
        await self.converge()
        faults = [self.land, self.lose_answer, self.crash, self.take_over, self.rewind, self.wait]
        moves = [self.reply] * 10 + [self.read] * 8 + faults + [self.use] * 5
        for _ in range(STEPS):
            self.pick(moves)()
            await self.loop.rest()
        await self.converge()

    async def converge(self):
        self.land_late_calls()
        for _ in range(40):
            self.kubelet()
            self.cluster.prove()
            worker = self._workers[-1]
            while self.loop.calls or any(
                f.position < len(self.cluster.log[f.topic]) for f in worker.folds
            ):
                self.catch_up()
                while self.loop.calls:
                    self.loop.calls.pop(0).reply()
                await self.loop.rest()
            if self.settled():
                return
            self.loop.now += 4
            worker.refresh()
            await self.loop.rest()
        raise AssertionError(f"never settled: {dict(self.cluster.objects)}")

    def reply(self):
        if call := self.pick(self.loop.calls):
            self.loop.calls.remove(call)
            call.reply()

    def land(self):
        if call := self.pick(self.loop.calls + self._late):
            call.land()

    def lose_answer(self):
        if call := self.pick(self.loop.calls):
            self.loop.calls.remove(call)
            self._late.append(call)
            call.time_out()

    def read(self):
        worker = self.pick(worker for worker in self._workers if worker.alive)
        worker.read(self.pick(worker.folds), self.pick([1, 1, 2, 99]))

    def catch_up(self):
        for fold in self._workers[-1].folds:
            self._workers[-1].read(fold, 10**6)

    def wait(self):
        self.loop.now += self.pick([0.1, 1, 3])
        self.cluster.prove()
        for worker in self._workers:
            worker.refresh()

    def crash(self):
        self._workers[-1].crash()
        self.take_over()

    def take_over(self):
        """The old owner, unless it has crashed, runs on unaware."""
        self.loop.now += SESSION_TIMEOUT
        self._workers.append(Worker(self.service, self.cluster, self._store))

    def rewind(self):
        offsets = self._store.head["offsets"]
        self._store.head["offsets"] = {topic: {"next": 0, "restore": 0} for topic in offsets}
        self.crash()

    def use(self):
        self.land_late_calls()
        self.pick(self.uses)(self)

    def land_late_calls(self):
        """A call that outlives its sender's knowledge of it may still land, but not for ever."""
        for call in self._late + [call for call in self.loop.calls if call.answer.done()]:
            if self.pick([True, False]):
                call.land()
            call.outcome = call.outcome or (None, None)
        self._late.clear()

    def active(self, app):
        return [
            name
            for name, pod in self.pods.items()
            if pod["metadata"]["labels"] == {"app": app}
            and "deletionTimestamp" not in pod["metadata"]
        ]

    def replica_set(self, name, replicas):
        template = {"metadata": {"labels": {"app": name}}, "spec": {"nodeName": "node"}}
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template,
        }
        return self.cluster.create("ReplicaSet", name, spec)

    def kubelet(self):
        for name, pod in list(self.pods.items()):
            if "deletionTimestamp" in pod["metadata"] and pod["spec"]["nodeName"] == "node":
                self.cluster.remove("Pod", name)
            elif pod["status"]["phase"] == "Pending":
                self.cluster.patch("Pod", name, {"status": ready(True)})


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

    def sending(self):
        return any(call.outcome is None and call.changes_pods for call in self.loop.calls)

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
    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        phases=[Phase.generate],  # shrinking a tape of choices takes minutes and tells little
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.binary(min_size=4 * STEPS, max_size=4 * STEPS))
    def run(choices):
        async def play():
            await scenario(choices).play()

        random.seed(0)
        with structlog.testing.capture_logs() as logs, asyncio.Runner(loop_factory=Loop) as runner:
            runner.run(play())
        assert not [entry for entry in logs if entry["log_level"] == "error"]

    run()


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
