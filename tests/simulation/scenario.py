"""Plays one service through an ordering of faults, which a tape of random choices selects."""

import asyncio
import math
import random
from itertools import count
from unittest import mock

import structlog
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from podwake.runtime.loop import work_queue
from tests.simulation.cluster import Cluster
from tests.simulation.workers import Loop, Store, Worker

SESSION_TIMEOUT = 6
STEPS = 70


def ready(flag):
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": str(flag)}]}


def replica_set_spec(name, replicas):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"nodeName": "node"}}
    return {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}


class Scenario:
    """A service under faults. A subclass adds what users do, and what must hold."""

    def __init__(self, choices):
        self._choices = iter(choices)
        self.loop = asyncio.get_running_loop()
        self.cluster = Cluster(self.loop.time, self.check)
        self.pods = self.cluster.objects["Pod"]
        self.numbers = count()
        self.store, self._late = Store(), []
        self.workers = [self.new_worker()]

    def new_worker(self):
        return Worker(self.service, self.cluster, self.store)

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
            self.observe()
        await self.converge()

    def observe(self):
        """Called after each step."""

    async def converge(self):
        self.land_late_calls()
        for _ in range(40):
            self.kubelet()
            self.cluster.prove()
            worker = self.workers[-1]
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
        worker = self.pick(worker for worker in self.workers if worker.alive)
        worker.read(self.pick(worker.folds), self.pick([1, 1, 2, 99]))

    def catch_up(self):
        for fold in self.workers[-1].folds:
            self.workers[-1].read(fold, 10**6)

    def wait(self):
        self.loop.now += self.pick([0.1, 1, 3])
        self.cluster.prove()
        for worker in self.workers:
            worker.refresh()

    def crash(self):
        self.workers[-1].crash()
        self.take_over()

    def take_over(self):
        """The old owner, unless it has crashed, runs on unaware."""
        self.loop.now += SESSION_TIMEOUT
        self.workers.append(self.new_worker())

    def rewind(self):
        offsets = self.store.heads[0]["offsets"]
        self.store.heads[0]["offsets"] = {topic: {"next": 0, "restore": 0} for topic in offsets}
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

    def sending(self):
        return any(call.outcome is None and call.changes_pods for call in self.loop.calls)

    def active(self, app):
        return [
            name
            for name, pod in self.pods.items()
            if pod["metadata"]["labels"] == {"app": app}
            and "deletionTimestamp" not in pod["metadata"]
        ]

    def replica_set(self, name, replicas):
        return self.cluster.create("ReplicaSet", name, replica_set_spec(name, replicas))

    def kubelet(self):
        for name, pod in list(self.pods.items()):
            if "deletionTimestamp" in pod["metadata"] and pod["spec"]["nodeName"] == "node":
                self.cluster.remove("Pod", name)
            elif pod["status"]["phase"] == "Pending":
                self.cluster.patch("Pod", name, {"status": ready(True)})


async def answer(scenario, seconds=0):
    """Answer every call, and let time pass. It fails if the calls never stop."""
    for second in range(seconds + 1):
        scenario.loop.now += bool(second)
        scenario.cluster.prove()
        for _ in range(100):
            scenario.catch_up()
            await scenario.loop.rest()
            if not scenario.loop.calls:
                break
            scenario.loop.calls.pop(0).reply()
        else:
            raise AssertionError("a busy loop")


def simulate(play):
    """Run a coroutine function on the simulated loop, and return what was logged."""
    random.seed(0)
    with (
        mock.patch.object(work_queue, "_TURN", math.inf),  # real time must not affect the ordering
        structlog.testing.capture_logs() as logs,
        asyncio.Runner(loop_factory=Loop) as runner,
    ):
        try:
            runner.run(play())
        finally:
            runner.get_loop().ended = True
    return logs


def explore(scenario, examples):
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

        logs = simulate(play)
        assert not [entry for entry in logs if entry["log_level"] == "error"]

    run()
