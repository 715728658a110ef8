"""Adds to the log's pods what the log does not hold: free-text messages, and large outputs."""

import math
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from podwake.controllers.workflow.engine import names, outputs
from podwake.controllers.workflow.engine.assessment import needs_status
from podwake.controllers.workflow.engine.cluster_state import ObservedPod
from podwake.controllers.workflow.family import Family
from podwake.errors import CallError, Refusal
from podwake.kinds.api_json import Json
from podwake.kinds.paths import path_of
from podwake.kinds.pod import Pod
from podwake.runtime.api import Get, Outcome

_LOG_PATIENCE = 120.0
_RETRY_LOG = 1.0
_LINES_AFTER_OUTPUTS = (100, 65536)
"""What a pipe still held of the other stream can follow the outputs in the log."""
_LOG_READS = 16
_LOG_BYTES = 16 * 1024 * 1024
"""How many logs are read for one pass, and how much of each. They are held until it ends."""
_UNSCHEDULED_AFTER = 5.0
_UNSCHEDULED_READS = 16
"""Per pass. The log does not say why a pod has no node, and thousands may have none."""


class ReadStatus(Get, frozen=True, kw_only=True):
    uid: str
    revision: int


class ReadLog(Get, frozen=True, kw_only=True):
    uid: str
    outputs: str


class Snapshot(NamedTuple):
    pods: list[ObservedPod]
    waiting: set[str]
    """The nodes whose pods are left out, because something of them has yet to be read."""
    wake_at: float


class PodDetails:
    def __init__(self, family: Family, settled: Collection[str]) -> None:
        self._family = family
        self._settled = settled
        self._statuses: dict[tuple[str, int], Json] = {}
        self._logs: dict[str, bytes | None] = {}
        self._long_logs: set[str] = set()
        self._log_failing_since: dict[str, float] = {}

    def reads(self, now: float) -> list[ReadStatus | ReadLog]:
        pods = self._unsettled()
        unread = [pod for pod in pods if (pod.uid, pod.revision) not in self._statuses]
        overdue = [p for p in unread if _unscheduled(p) and now > p.created_at + _UNSCHEDULED_AFTER]
        statuses = [
            ReadStatus(path_of(pod), uid=pod.uid, revision=pod.revision)
            for pod in (*filter(needs_status, unread), *overdue[:_UNSCHEDULED_READS])
        ]
        # Those that have not failed go first, so that one node's dead kubelet delays no other's.
        logs = sorted(filter(self._lacks_log, pods), key=lambda p: p.uid in self._log_failing_since)
        return [*statuses, *map(self._read_log, logs[:_LOG_READS])]

    def snapshot(self, now: float) -> Snapshot:
        waiting, wake_at = {}, math.inf
        for pod in self._unsettled():
            unread = (pod.uid, pod.revision) not in self._statuses
            if self._lacks_log(pod) or (unread and needs_status(pod)):
                waiting[pod.uid] = pod.workflow_node
                wake_at = min(wake_at, now + _RETRY_LOG * (pod.uid in self._log_failing_since))
            elif unread and _unscheduled(pod):
                wake_at = min(wake_at, now + _UNSCHEDULED_AFTER)
        pods = [seen for seen in self._family.observed() if seen.pod.uid not in waiting]
        for seen in pods:
            seen.status = self._statuses.get((seen.pod.uid, seen.pod.revision))
            seen.log = self._logs.get(seen.pod.uid)
        return Snapshot(pods, set(waiting.values()), wake_at)

    def after(self, read: ReadStatus | ReadLog, outcome: Outcome) -> None:
        if isinstance(read, ReadLog):
            self._after_log(read, outcome)
        elif not outcome.error:
            live = msgspec.json.decode(outcome.result) if outcome.result else None
            same = live and live["metadata"]["uid"] == read.uid
            self._statuses[read.uid, read.revision] = live["status"] if live and same else {}

    def prune(self) -> None:
        """Drop what no later pass can use."""
        current = {(pod.uid, pod.revision) for pod in self._unsettled()} if self._statuses else ()
        self._statuses = {key: status for key, status in self._statuses.items() if key in current}
        self._logs = {uid: log for uid, log in self._logs.items() if uid not in self._settled}

    def _unsettled(self) -> list[Pod]:
        live = (pod for uid, pod in self._family.live.items() if uid not in self._settled)
        return [pod for pod in live if pod.labels.get(names.COMPLETED) != "true"]

    def _lacks_log(self, pod: Pod) -> bool:
        return pod.uid not in self._logs and outputs.lines_in_log(pod.outputs) > 0

    def _read_log(self, pod: Pod) -> ReadLog:
        slack = _LINES_AFTER_OUTPUTS[pod.uid in self._long_logs]
        params = (
            ("container", names.MAIN),
            ("tailLines", outputs.lines_in_log(pod.outputs) + slack),
            ("limitBytes", _LOG_BYTES),
        )
        where = path_of(pod, "log")
        return ReadLog(where, params, uid=pod.uid, outputs=pod.outputs, expects=(CallError,))

    def _after_log(self, read: ReadLog, outcome: Outcome) -> None:
        uid, log, error = read.uid, outcome.result, outcome.error
        if error:
            hopeless = isinstance(error, Refusal) and error.status in (403, 404)
            since = self._log_failing_since.setdefault(uid, outcome.began_at)
            if hopeless or outcome.began_at > since + _LOG_PATIENCE:
                self._logs[uid] = None
        elif log and uid not in self._long_logs and outputs.find_in_log(read.outputs, log) is None:
            self._long_logs.add(uid)
        else:
            self._logs[uid] = log


def _unscheduled(pod: Pod) -> bool:
    return pod.phase == "Pending" and not pod.node
