"""No scheduled time fires twice, and a saved firing is not lost, whatever the ordering."""

from collections import Counter

from podwake.controllers.workflow.service import SERVICE
from podwake.kinds.base import INSTANCE_LABEL
from tests.simulation.scenario import Scenario, explore, simulate
from tests.simulation.test_workflows import answer_until
from tests.simulation.workers import SETTINGS

WAIT = {"entrypoint": "wait", "templates": [{"name": "wait", "suspend": {}}]}


class Crons(Scenario):
    service = SERVICE

    def set_up(self):
        self.workflows, self.fired = self.cluster.objects["Workflow"], Counter()
        self.policy = self.pick(["Allow", "Forbid"])
        spec = {"schedules": ["@every 7s"], "workflowSpec": WAIT, "concurrencyPolicy": self.policy}
        labels = {INSTANCE_LABEL: SETTINGS.workflow_instance}
        self.cron = self.cluster.create("CronWorkflow", "cron", spec, labels=labels)

    def check(self, verb, workflow):
        name = workflow["metadata"]["name"]
        self.fired[name] += 1
        assert self.fired[name] == 1, "a scheduled time fired twice"
        assert self.policy == "Allow" or not self.workflows, "two ran at once under Forbid"

    def settled(self):
        status = self.cron["status"]
        if (
            self.sending()
            or not status
            or {one["name"] for one in status["active"]} != {*self.workflows}
        ):
            return False
        assert not status["failed"], status
        return True

    def delete_workflows(self):
        # A repeat that is still on its way could land after the workflow has gone: a stated limit.
        for name in () if self.sending() else list(self.workflows):
            self.cluster.remove("Workflow", name)

    def lose_creation_answers(self):
        for call in [call for call in self.loop.calls if call.changes_pods]:
            self.loop.calls.remove(call)
            call.land()
            call.time_out()
        self.delete_workflows()
        self.loop.now += 1

    def reply(self):
        for _ in range(2):
            super().reply()

    uses = delete_workflows, lose_creation_answers, Scenario.wait


def test_no_time_fires_twice():
    explore(Crons, 80)


async def about_to_submit():
    scenario = Crons(b"")
    scenario.set_up()
    await scenario.converge()
    scenario.loop.now += 7
    await answer_until(scenario, scenario.sending)
    assert scenario.sending()
    return scenario


def test_a_workflow_that_is_deleted_as_its_submitter_crashes_is_not_submitted_again():
    async def play():
        scenario = await about_to_submit()
        scenario.workers[0].crash()
        scenario.lose_creation_answers()
        scenario.take_over()
        await scenario.converge()
        assert len(scenario.fired) == 2

    simulate(play)


def test_a_firing_that_was_saved_just_before_a_crash_is_submitted_by_the_next_worker():
    async def play():
        scenario = await about_to_submit()
        (saved,) = scenario.cron["status"]["active"]
        scenario.loop.calls.clear()
        scenario.crash()
        await scenario.converge()
        assert saved["name"] in scenario.workflows

    simulate(play)


def test_a_deposed_workers_late_submission_is_not_repeated_by_a_successor_whose_log_lags():
    async def play():
        scenario = await about_to_submit()
        (late,) = [call for call in scenario.loop.calls if call.changes_pods]
        scenario.loop.calls.remove(late)
        scenario.crash()
        scenario.cluster.prove()
        scenario.catch_up()
        late.land()
        scenario.delete_workflows()
        await answer_until(scenario, bool)
        await scenario.converge()

    simulate(play)
