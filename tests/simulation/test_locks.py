"""No lock has too many holders, and every waiter gets its turn, whatever the ordering."""

import pytest

from podwake.errors import Unreachable
from podwake.kinds.base import INSTANCE_LABEL
from tests.simulation import test_workflows
from tests.simulation.scenario import explore, simulate
from tests.simulation.test_workflows import answer_until, workflow_of
from tests.simulation.workers import SETTINGS

MUTEX = {"synchronization": {"mutexes": [{"name": "m"}]}}


class Locks(test_workflows.Workflows):
    def check(self, verb, pod):
        super().check(verb, pod)
        if verb == "create" and workflow_of(pod) in self.workflows:
            busy = (p for p in self.pods.values() if p["status"]["phase"] != "Succeeded")
            assert not [workflow_of(other) for other in busy], "a mutex is held twice"

    def settled(self):
        phases = {name: one["status"].get("phase") for name, one in self.workflows.items()}
        return not self.sending() and set(phases.values()) <= {"Succeeded"}

    def submit(self):
        if len(self.workflows) < 3:
            work = {"name": "work", "container": {"image": "busybox", "command": ["true"]}}
            spec = {"entrypoint": "work", "templates": [work]}
            spec["priority"] = self.pick([0, 1])
            self.pick([spec, work]).update(MUTEX)
            labels = {INSTANCE_LABEL: SETTINGS.workflow_instance}
            self.cluster.create("Workflow", f"flow{next(self.numbers)}", spec, labels=labels)

    def delete_workflow(self):
        # A creation that is on its way can land arbitrarily late: a stated limit.
        if (name := self.pick(self.workflows)) and not self.sending():
            self.cluster.remove("Workflow", name)

    def reply(self):
        for _ in range(2):
            super().reply()

    uses = submit, submit, submit, test_workflows.Workflows.kubelet, delete_workflow


def test_no_mutex_is_held_twice_and_every_waiter_runs():
    explore(Locks, 60)


@pytest.mark.parametrize("order", [("Pod", "Workflow"), ("Workflow", "Pod")])
def test_a_force_deleted_pod_of_a_deleted_workflow_has_its_grace_period(order):
    async def play():
        scenario = Locks(b"")

        async def pass_time(seconds):
            for _ in range(seconds):
                scenario.wait()
                scenario.catch_up()
                await answer_until(scenario, bool)
                scenario.loop.now += 1

        scenario.set_up()
        await scenario.converge()
        await answer_until(scenario, lambda: scenario.pods)
        (holder,) = scenario.workflows
        scenario.kubelet()
        scenario.submit()
        for kind in order:
            await pass_time(2)
            scenario.cluster.remove(kind, holder)
        deleted_at = scenario.loop.now
        while not scenario.pods:
            await pass_time(1)
            assert scenario.loop.now < deleted_at + 60
        assert scenario.loop.now > deleted_at + 30

    simulate(play)


def test_a_new_worker_that_has_not_yet_read_the_holder_admits_nobody():
    async def play():
        scenario = Locks(b"")
        scenario.set_up()
        await scenario.converge()
        await answer_until(scenario, lambda: scenario.pods)
        (holder,) = scenario.workflows

        def sending(method, path):
            if path.endswith(f"/workflows/{holder}"):
                raise Unreachable("no answer")

        scenario.crash()
        api = scenario.workers[-1].context.enforcer.reader
        api.sending = sending
        scenario.submit()
        for _ in range(3):
            scenario.wait()
            scenario.catch_up()
            await answer_until(scenario, bool)
            scenario.loop.now += 2
        assert [one["status"]["phase"] for one in scenario.workflows.values()] == [
            "Running",
            "Pending",
        ]
        api.sending = lambda method, path: None
        await scenario.converge()

    simulate(play)
