"""The real gate never lets two controllers write: not beside a twin, nor another installation."""

from collections import defaultdict
from functools import partial

import pytest

from podwake.controllers.replica.service import SERVICE
from podwake.kinds import times
from podwake.runtime.writes.gate import CANARY
from tests.simulation.scenario import Scenario, explore, simulate
from tests.simulation.workers import Store, Worker

NOTICES_TWIN_WITHIN = 8


class Writers(Scenario):
    """Two installations are told to enforce, and the built-in controller comes and goes."""

    service = SERVICE

    def __init__(self, choices):
        self.stores, self.twin_since, self.faults = defaultdict(Store), None, []
        super().__init__(choices)

    def new_worker(self, installation="ours"):
        store = self.store if installation == "ours" else self.stores[installation]
        worker = Worker(self.service, self.cluster, store, installation)
        worker.started_at = self.loop.now
        worker.api.sending = partial(self.sent, worker)
        return worker

    def set_up(self):
        self.owner = self.replica_set("web", 1)

    def sent(self, worker, method, path):
        if method != "GET" and ("/pods" in path or path.endswith("/status")):
            self.judge(worker)

    def judge(self, worker):
        """Note a fault unless the worker is the only controller that may write now."""
        lease = self.cluster.objects["Lease"].get("podwake-replica", {}).get("spec")
        if not lease or lease["holderIdentity"] != worker.gate.installation:
            self.faults.append("it does not hold the Lease")
        elif self.loop.now > times.parse(lease["renewTime"]) + lease["leaseDurationSeconds"]:
            self.faults.append("its Lease has expired")
        if (since := self.twin_since) is not None and (
            since < worker.started_at or self.loop.now > since + NOTICES_TWIN_WITHIN
        ):
            self.faults.append("the twin is running")

    def observe(self):
        if self.twin_since is not None:
            for kind in self.service.canaries:
                canary = self.cluster.objects[kind].get(CANARY)
                if canary and not canary["status"]:
                    self.cluster.patch(kind, CANARY, {"status": {"observedGeneration": 1}})
        for worker in self.workers:
            if worker.alive and not worker.gate.closed():
                self.judge(worker)
        assert not self.faults

    def check(self, verb, pod):
        """Writes are judged as they are sent, since the gate cannot recall one that has left."""

    async def converge(self):
        self.twin_since = None
        await super().converge()

    def settled(self):
        self.observe()
        wanted = self.owner["spec"]["replicas"]
        return len(self.active("web")) == self.owner["status"].get("readyReplicas") == wanted

    def catch_up(self):
        for worker in self.workers:
            for fold in worker.folds:
                worker.read(fold, 10**6)

    def reply(self):
        """Gates call all the time, so more are answered at each step."""
        for _ in range(3):
            super().reply()

    def scale(self):
        self.cluster.patch("ReplicaSet", "web", {"spec": {"replicas": self.pick([1, 2, 3])}})
        self.catch_up()

    def toggle_twin(self):
        self.twin_since = self.loop.now if self.twin_since is None else None

    def install_another(self):
        if not self.stores:
            self.workers.insert(0, self.new_worker("theirs"))

    def stop_sibling(self):
        """Another worker of our installation shuts down, and so releases the Lease."""

        sibling = Worker(self.service, self.cluster, Store(), "ours")
        self.loop.call_soon(sibling.stop)

    uses = scale, scale, toggle_twin, install_another, stop_sibling, Scenario.wait


def test_there_are_never_two_writers():
    explore(Writers, 200)


def test_a_released_lease_outlasts_the_last_check_of_a_worker_that_is_cut_off():
    async def play():
        scenario = Writers(b"")
        scenario.set_up()
        await scenario.converge()
        unanswered = list(scenario.loop.calls)
        scenario.stop_sibling()
        await scenario.loop.rest()
        while calls := [call for call in scenario.loop.calls if call not in unanswered]:
            scenario.loop.calls.remove(calls[0])
            calls[0].reply()
            await scenario.loop.rest()
        (lease,) = scenario.cluster.objects["Lease"].values()
        assert lease["spec"]["leaseDurationSeconds"] < 15, "it was not released"
        assert not scenario.workers[0].gate.closed()
        for _ in range(15):
            scenario.loop.now += 1
            scenario.observe()

    simulate(play)


@pytest.mark.parametrize("holder_lives", [True, False])
def test_a_lease_dated_in_the_future_lasts_as_long_as_its_holder(holder_lives):
    async def play():
        scenario = Writers(b"")
        scenario.set_up()
        await scenario.converge()
        spec = {"renewTime": times.micro_stamp(scenario.loop.now + 3600)}
        spec["holderIdentity"] = "ours" if holder_lives else "one that has crashed"
        scenario.cluster.patch("Lease", "podwake-replica", {"spec": spec})
        if holder_lives:
            scenario.install_another()
        holders = []
        for _ in range(40):
            scenario.loop.now += 1
            await scenario.loop.rest()
            while scenario.loop.calls:
                scenario.loop.calls.pop(0).reply()
                await scenario.loop.rest()
            (lease,) = scenario.cluster.objects["Lease"].values()
            holders.append(lease["spec"]["holderIdentity"])
        assert set(holders[:14]) == {spec["holderIdentity"]}
        assert set(holders[20:]) == {"ours"}

    simulate(play)


def test_a_write_is_withheld_if_the_gate_closes_while_its_intent_is_being_committed():
    async def play():
        scenario = Writers(b"")
        scenario.set_up()
        await scenario.converge()
        (worker,) = scenario.workers
        scenario.cluster.patch("ReplicaSet", "web", {"spec": {"replicas": 2}})
        scenario.catch_up()
        await scenario.loop.rest()
        while scenario.loop.calls:
            if worker.shard.intents.keys():
                worker.gate.twin_wrote(scenario.loop.now)
            scenario.loop.calls.pop(0).reply()
            await scenario.loop.rest()
        assert worker.gate.closed()
        assert len(scenario.active("web")) == 1

    simulate(play)
