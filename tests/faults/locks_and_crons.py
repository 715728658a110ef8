"""Adds workflows with a mutex, and a CronWorkflow in each namespace, to the churn and its judge."""

from collections import Counter
from contextlib import contextmanager, suppress

from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.paths import path
from tests.faults.churn import Churn
from tests.faults.judge import Judge, active, app
from tests.support.api import Refused
from tests.support.waiting import eventually

CRON = "flow-cron"
LOCKED = "locked"


class WorkflowChurn(Churn):
    def __init__(self, api, rng):
        super().__init__(api, rng)
        step = {"name": "step", "container": {"image": "step"}}
        spec = {
            "schedules": ["@every 6s"],
            "suspend": True,
            # With its Workflow gone, nothing but podwake keeps a time from firing again.
            "successfulJobsHistoryLimit": 0,
            "failedJobsHistoryLimit": 1000,
            "workflowSpec": self.workflow_spec(step),
        }
        for space in self.spaces:
            space.create("CronWorkflow", CRON, spec, labels={INSTANCE_LABEL: "podwake"})

    def __enter__(self):
        self._suspend(False)
        return super().__enter__()

    @contextmanager
    def paused(self):
        with super().paused():
            self._suspend(True)
            yield
            self._suspend(False)

    def _suspend(self, suspend):
        def patched():
            with suppress(Refused):
                body = {"spec": {"suspend": suspend}}
                return [
                    space.patch("CronWorkflow", CRON, body, merge=True) for space in self.spaces
                ]

        eventually(patched, timeout=120)

    def _workflow(self, space):
        """Its last two steps contend for the mutex, with each other and with other workflows."""
        mutex = {"synchronization": {"mutexes": [{"name": "mutex"}]}}
        super()._workflow(space, mutex | {"metadata": {"labels": {"app": LOCKED}}})


class WorkflowJudge(Judge):
    def audit(self):
        super().audit()
        submitted = Counter(
            (request.namespace, request.name)
            for request in self._world.cluster.requests("podwake")
            if (request.verb, request.resource, request.code) == ("create", "workflows", 201)
        )
        assert not [name for name, times in submitted.items() if times > 1], "fired twice"
        self.seen["firings"] = len(submitted)

    def _unsettled(self):
        crons = self._api.call("GET", path("CronWorkflow"))["items"]
        left = [entry for cron in crons for entry in cron.get("status", {}).get("active", ())]
        for flow in self._api.call("GET", path("Workflow"))["items"]:
            name, phase = flow["metadata"]["name"], flow.get("status", {}).get("phase")
            if name.startswith(CRON) and phase == "Succeeded":
                left.append(name)
        return left + super()._unsettled()

    def _pod(self, change, pod):
        super()._pod(change, pod)
        if change == "ADDED" and app(pod)[1] == LOCKED:
            holders = [p for p in self._pods.values() if app(p) == app(pod) and active(p)]
            assert len(holders) == 1, f"a mutex is held twice: {[p['metadata'] for p in holders]}"
            self.seen["holders"] += 1
