"""Adds workflows with a mutex, and a CronWorkflow in each namespace, to the churn and its judge."""

import json
from collections import Counter
from contextlib import contextmanager, suppress

from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.paths import path
from tests.faults.churn import ON_NODE, Churn
from tests.faults.judge import Judge, active, app
from tests.support.api import Refused
from tests.support.waiting import eventually

CRON = "flow-cron"
LOCKED = "locked"
MOST_UNFINISHED = 5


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

    def workflow_spec(self, main, *templates):
        """Its pods name their node, since the cluster has no scheduler."""
        return super().workflow_spec(main, *templates) | {"podSpecPatch": json.dumps(ON_NODE)}

    def submit(self, space, spec, **labels):
        """The backlog is bounded, or a slow machine would fall further behind with each fault."""
        unfinished = space.list("Workflow", labelSelector="workflows.argoproj.io/completed!=true")
        if (
            sum(not one["metadata"]["name"].startswith(CRON) for one in unfinished)
            < MOST_UNFINISHED
        ):
            super().submit(space, spec, **labels)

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
        if left := super()._unsettled():
            return left
        crons = self._api.call("GET", path("CronWorkflow"))["items"]
        left = [entry for cron in crons for entry in cron.get("status", {}).get("active", ())]
        for flow in self._api.call("GET", path("Workflow"))["items"]:
            name, phase = flow["metadata"]["name"], flow.get("status", {}).get("phase")
            if name.startswith(CRON) and phase == "Succeeded":
                left.append(name)
        return left

    def _pod(self, change, pod):
        super()._pod(change, pod)
        if change == "ADDED" and app(pod)[1] == LOCKED:
            holders = [p for p in self._pods.values() if app(p) == app(pod) and active(p)]
            assert len(holders) == 1, f"a mutex is held twice: {[p['metadata'] for p in holders]}"
            self.seen["holders"] += 1
