"""Adds to the log's pods what it does not hold: free-text messages, and large outputs."""

import math
from collections.abc import Collection

from podwake.controllers.workflow.engine import names, outputs
from podwake.controllers.workflow.engine.assessment import needs_status
from podwake.controllers.workflow.engine.cluster_state import ObservedPod
from podwake.controllers.workflow.family import Family
from podwake.controllers.workflow.pod_calls import PodCalls, each
from podwake.errors import ApiError, CallError
from podwake.kinds.api_json import Json
from podwake.kinds.pod import Pod

_LOG_PATIENCE = 120.0
_RETRY_LOG = 1.0
_UNSCHEDULED_AFTER = 5.0
_UNSCHEDULED_READS = 16
"""Per pass. The log does not say why a pod has no node, and thousands may have none."""


class Sightings:
    def __init__(self, family: Family, calls: PodCalls) -> None:
        self.wake_at = math.inf
        self._family = family
        self._calls = calls
        self._statuses: dict[tuple[str, int], Json] = {}
        self._logs: dict[str, bytes | None] = {}
        self._log_failing_since: dict[str, float] = {}

    async def gather(
        self, settled: Collection[str], now: float
    ) -> tuple[list[ObservedPod], set[str]]:
        """The pods, and the nodes that must wait because their outputs cannot be read just now."""
        seen = self._family.sightings()
        live = (s.pod for s in seen if not s.gone and s.pod.uid not in settled)
        open_ = [pod for pod in live if pod.labels.get(names.COMPLETED) != "true"]
        current = {(pod.uid, pod.revision) for pod in open_}
        self._statuses = {key: s for key, s in self._statuses.items() if key in current}
        self._logs = {uid: log for uid, log in self._logs.items() if uid not in settled}
        unread = [pod for pod in open_ if (pod.uid, pod.revision) not in self._statuses]
        unplaced = [pod for pod in unread if pod.phase == "Pending" and not pod.node]
        overdue = [pod for pod in unplaced if now > pod.created_at + _UNSCHEDULED_AFTER]
        self.wake_at = now + _UNSCHEDULED_AFTER if unplaced else math.inf

        async def read_status(pod: Pod) -> None:
            self._statuses[pod.uid, pod.revision] = await self._calls.status(pod)

        async def read_log(pod: Pod) -> None:
            try:
                self._logs[pod.uid] = await self._calls.log(pod)
            except CallError as error:
                hopeless = isinstance(error, ApiError) and error.status in (403, 404)
                if (
                    hopeless
                    or now > self._log_failing_since.setdefault(pod.uid, now) + _LOG_PATIENCE
                ):
                    self._logs[pod.uid] = None

        await each([*filter(needs_status, unread), *overdue[:_UNSCHEDULED_READS]], read_status)
        in_log = [pod for pod in open_ if pod.terminal and outputs.lines_in_log(pod.outputs)]
        await each((pod for pod in in_log if pod.uid not in self._logs), read_log)
        waiting = {pod.uid: pod.workflow_node for pod in in_log if pod.uid not in self._logs}
        if waiting:
            self.wake_at = now + _RETRY_LOG
        for sighting in seen:
            sighting.status = self._statuses.get((sighting.pod.uid, sighting.pod.revision))
            sighting.log = self._logs.get(sighting.pod.uid)
        return [s for s in seen if s.pod.uid not in waiting], set(waiting.values())
