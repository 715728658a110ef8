"""No step's pod runs twice, and every workflow ends, whatever the ordering."""

from collections import Counter

from podwake.controllers.workflow.service import SERVICE
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.times import stamp
from tests.simulation.scenario import Scenario, explore, simulate
from tests.simulation.workers import SETTINGS

STAGES = [["left", "right"], ["last"]]


def workflow_of(pod):
    return pod["metadata"]["ownerReferences"][0]["name"]


class Workflows(Scenario):
    service = SERVICE

    def set_up(self):
        self.workflows = self.cluster.objects["Workflow"]
        self.runs, self.harmed = Counter(), set()

    async def converge(self):
        await super().converge()
        if not self.workflows:
            self.submit()
            self.catch_up()

    def check(self, verb, pod):
        name = pod["metadata"]["name"]
        if verb == "create":
            assert not self.runs[name], "a second pod for a step that has run"
        else:
            assert pod["status"]["phase"] != "Running", "a running step was deleted"

    def settled(self):
        phases = {name: one["status"].get("phase") for name, one in self.workflows.items()}
        if self.sending() or not set(phases.values()) <= {"Succeeded", "Failed", "Error"}:
            return False
        for name in phases.keys() - self.harmed:
            assert phases[name] == "Succeeded", self.workflows[name]["status"]
            assert sum(n for pod, n in self.runs.items() if pod.startswith(f"{name}-")) == 3
        return True

    def submit(self):
        if len(self.workflows) >= 2:
            return
        steps = [[{"name": name, "template": "work"} for name in stage] for stage in STAGES]
        work = {"name": "work", "container": {"image": "busybox", "command": ["true"]}}
        spec = {"entrypoint": "main", "templates": [{"name": "main", "steps": steps}, work]}
        spec |= self.pick([{}, {"podGC": {"strategy": "OnPodCompletion"}}])
        labels = {INSTANCE_LABEL: SETTINGS.workflow_instance}
        self.cluster.create("Workflow", f"flow{next(self.numbers)}", spec, labels=labels)

    def kubelet(self):
        for name in list(self.pods):
            self.advance(name)

    def advance(self, name):
        """Take a pod one phase further."""
        pod = self.pods[name]
        if "deletionTimestamp" in pod["metadata"]:
            self.cluster.remove("Pod", name)
        elif pod["status"]["phase"] == "Pending":
            self.runs[name] += 1
            self.report(name, "Running", {"running": {"startedAt": stamp(self.loop.now)}})
        elif pod["status"]["phase"] == "Running" and not self.sending():
            # A repeat that is still on its way could land after the pod has gone: a stated limit.
            ended = {"exitCode": 0, "finishedAt": stamp(self.loop.now)}
            self.report(name, "Succeeded", {"terminated": ended})

    def report(self, name, phase, state):
        self.pods[name]["spec"]["nodeName"] = "node"
        containers = [{"name": "main", "state": state}]
        self.pods[name]["status"] = {"phase": phase, "containerStatuses": containers}
        self.cluster.publish("Pod", name)

    def run_and_collect(self):
        """Pods run and are deleted so quickly that a live read finds no trace of them."""
        if not self.sending():
            self.kubelet()
            self.kubelet()
            for name in list(self.pods):
                self.cluster.remove("Pod", name)

    def delete_pod(self):
        if (name := self.pick(self.pods)) and not self.sending():
            if self.pods[name]["status"]["phase"] != "Succeeded":
                self.harmed.add(workflow_of(self.pods[name]))
            self.cluster.remove("Pod", name)

    def reply(self):
        """A workflow makes many more calls for each pod than other controllers, so answer more."""
        for _ in range(2):
            super().reply()

    def lose_creation_answers(self):
        for call in [call for call in self.loop.calls if call.changes_pods]:
            self.loop.calls.remove(call)
            call.land()
            call.time_out()
        self.run_and_collect()
        self.loop.now += 1

    uses = submit, kubelet, kubelet, run_and_collect, delete_pod, lose_creation_answers


def test_no_step_runs_twice_and_every_workflow_ends():
    explore(Workflows, 250)


async def answer_until(scenario, condition):
    """Answer calls one by one, while the workers read nothing more of the log."""
    await scenario.loop.rest()
    while not condition() and scenario.loop.calls:
        scenario.loop.calls.pop(0).reply()
        await scenario.loop.rest()


async def submitted():
    scenario = Workflows(b"")
    scenario.set_up()
    await scenario.converge()
    return scenario


def test_a_pod_that_a_live_read_misses_is_not_created_again_before_the_log_passes_that_read():
    async def play():
        scenario = await submitted()
        await answer_until(scenario, scenario.sending)
        scenario.catch_up()
        scenario.loop.now += 0.1
        scenario.cluster.prove()  # from before the pods, and heard only after the live read
        scenario.lose_creation_answers()
        for _ in range(3):
            await answer_until(scenario, bool)
            scenario.loop.now += 0.2
        assert len(scenario.runs) == 2
        scenario.workers[0].refresh()
        await answer_until(scenario, bool)
        await scenario.converge()

    simulate(play)


def test_a_deposed_worker_whose_save_is_answered_late_creates_no_pod():
    async def play():
        scenario = await submitted()
        (workflow,) = scenario.workflows.values()
        await scenario.loop.rest()
        while True:
            call = scenario.loop.calls.pop(0)
            call.land()
            if workflow["status"]:
                break
            call.reply()
            await scenario.loop.rest()
        scenario.take_over()
        # The old worker cannot reach Postgres, so it does not learn that it is deposed.
        scenario.workers[0].committer.commit = lambda shards: scenario.loop.create_future()
        await scenario.converge()
        scenario.run_and_collect()
        call.reply()
        await answer_until(scenario, bool)
        assert scenario.workers[0].shard.journal.awaited, "it did not try to confirm its ownership"

    simulate(play)


def test_a_pass_that_waits_long_for_its_turn_is_still_saved():
    async def play():
        scenario = Workflows(b"")
        computing = scenario.workers[0].context.computing
        run = computing.run

        async def late(*given):
            scenario.loop.now += 100
            return await run(*given)

        computing.run = late
        scenario.set_up()
        await scenario.converge()

    simulate(play)


def test_a_workflow_that_waits_long_for_each_turn_is_not_read_again_to_create_its_pods():
    async def play():
        scenario = Workflows(b"")
        context, calls = scenario.workers[0].context, []
        hold = context.acts.hold

        def late(namespace):
            scenario.loop.now += 2
            return hold(namespace)

        context.acts.hold = late
        scenario.set_up()
        await scenario.converge()
        context.enforcer.reader.sending = lambda method, path: calls.append((method, path))
        await answer_until(scenario, lambda: scenario.pods)
        assert scenario.pods
        assert len([1 for method, path in calls if method == "GET" and "/workflows/" in path]) == 1

    simulate(play)
