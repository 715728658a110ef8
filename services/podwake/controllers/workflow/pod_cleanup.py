"""Labels, stops and deletes a workflow's pods as its latest plan asks."""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import islice

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.cleanup import CleanupPlan
from podwake.controllers.workflow.family import Family
from podwake.controllers.workflow.launcher import LENIENT
from podwake.errors import CallError, Refusal
from podwake.kinds.api_json import MERGE, Json
from podwake.kinds.paths import path_of
from podwake.kinds.pod import Pod
from podwake.model.intents import Intent
from podwake.runtime.api import AT_ONCE, MAX_BACKOFF, Call, Decision, DeletePods, Outcome, Write

_LABELS_PER_ROUND = 2 * AT_ONCE
_DELETES_PER_ROUND = 128
_LABELS_WAIT = 5.0
_LABELS_WAIT_AFTER_END = 1.0
"""Nothing waits for a finished pod's label, so steps that are ready to start go before it."""

Decide = Callable[[str, Sequence[Pod]], Decision]


class Complete(Call, frozen=True, kw_only=True):
    """Labels a pod as dealt with. One that is still running is stopped, and stays for its logs."""

    pod: Pod


class PodCleanup:
    """Its calls expect every error, since a failure here must not hold up the workflow's steps."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._to_complete: dict[str, Pod] = {}
        self._completed: set[str] = set()
        self._to_delete: dict[str, Pod] = {}
        self._retry_at = 0.0
        self._label_at = math.inf

    def follow(self, plan: CleanupPlan, now: float, ended: bool) -> None:
        wait = _LABELS_WAIT_AFTER_END if ended else _LABELS_WAIT
        self._label_at = min(self._label_at if self._to_complete else math.inf, now + wait)
        running_first = sorted(plan.label, key=lambda pod: pod.terminal)
        self._to_complete = {p.uid: p for p in running_first if p.uid not in self._completed}
        self._to_delete = {pod.uid: pod for pod in plan.delete}
        self._retry_at = 0

    def wake_at(self, now: float) -> float:
        """When more calls fall due."""
        if self._retry_at > now:
            return self._retry_at
        return self._label_at if self._to_complete else math.inf

    def calls(self, now: float, intents: Collection[Intent], decision: Decide) -> Sequence[Write]:
        if now < self._retry_at:
            return ()
        first = islice(self._to_complete.values(), _LABELS_PER_ROUND)
        if due := [pod for pod in first if now >= self._label_at or not pod.terminal]:
            return [*map(_complete, due)]
        under_way = {intent.uid for intent in intents if intent.counts}
        live = (self._family.live.get(uid) for uid in self._to_delete if uid not in under_way)
        batch = [pod for pod in live if pod and not pod.terminating][:_DELETES_PER_ROUND]
        if not batch:
            return ()
        return [DeletePods(batch, decision=decision("delete", batch), expects=(CallError,))]

    def after(self, write: Complete | DeletePods, outcome: Outcome) -> bool:
        """Return whether the write succeeded."""
        if isinstance(write, DeletePods):
            succeeded = outcome.error is None
            for pod in write.pods if succeeded else ():
                del self._to_delete[pod.uid]
        elif succeeded := outcome.error is None or _is_gone(outcome.error):
            self._completed.add(write.pod.uid)
            del self._to_complete[write.pod.uid]
        if not succeeded:
            self._retry_at = outcome.ended_at + MAX_BACKOFF
        return succeeded


def _complete(pod: Pod) -> Complete:
    body: Json = {"metadata": {"uid": pod.uid, "labels": {names.COMPLETED: "true"}}}
    if not pod.terminal:
        body["spec"] = {"activeDeadlineSeconds": 1}
    return Complete("PATCH", path_of(pod), body, MERGE, LENIENT, pod=pod, expects=(CallError,))


def _is_gone(error: CallError) -> bool:
    """Whether the pod has been deleted, and perhaps replaced by another of its name."""
    if not isinstance(error, Refusal):
        return False
    return error.status == 404 or (error.status in (409, 422) and "uid" in error.message.lower())
