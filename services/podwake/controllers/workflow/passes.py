"""Passes over one Workflow object: read it, evaluate it, and save it unless it has changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import msgspec
import structlog

from podwake.controllers.workflow import references
from podwake.controllers.workflow.engine import lock_holders
from podwake.controllers.workflow.engine.advance import Plan, advance, end_in_error, is_completed
from podwake.controllers.workflow.engine.cluster_state import (
    LOCK_HOLDERS,
    ClusterState,
    ResourceNeeded,
    ResourceRef,
)
from podwake.controllers.workflow.engine.lock_holders import Census, Record
from podwake.controllers.workflow.engine.names import HOLDS_LOCK
from podwake.controllers.workflow.launcher import LENIENT
from podwake.controllers.workflow.live_copy import LiveCopy
from podwake.controllers.workflow.references import Fetch, Found
from podwake.errors import ApiError
from podwake.kinds.api_json import Json
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.paths import path
from podwake.kinds.pod import POD
from podwake.kinds.projection import Data
from podwake.kinds.workflow import Workflow
from podwake.runtime.api import Call, Compute, Effect, List, Live, Outcome
from podwake.telemetry import describe

log = structlog.get_logger()


class Evaluate(Compute[Plan | ResourceRef], frozen=True, kw_only=True):
    at: float
    news: tuple[int, int]
    """See `Pacing.news`."""
    wake_at: float


class Save(Call, frozen=True, kw_only=True):
    evaluation: Evaluate
    plan: Plan


class ListHolders(List[Record], frozen=True):
    """The workflows that may hold a lock."""


class ListLockedPods(List[Record], frozen=True):
    """The pods that may run under a lock."""


class Passes(LiveCopy):
    def __init__(self, subject: Workflow, instance: str) -> None:
        super().__init__(subject, instance)
        self._resources: dict[ResourceRef, Found | Census] = {}
        self._listed: list[Record] = []
        self._fatal = ""
        """Why the workflow must end in Error, since the API server refuses its update."""

    def evaluate(
        self, cluster: ClusterState, now: float, news: tuple[int, int], wake_at: float
    ) -> Evaluate:
        cluster = replace(cluster, resources={**cluster.resources, **self._resources})
        assert self.copy is not None
        function = partial(_evaluate, self.copy, cluster, now, self._fatal)
        # It may wait long for its turn. If it could expire meanwhile it might never be saved, and
        # the save is conditional on the revision anyway.
        return Evaluate(function, at=now, news=news, wake_at=wake_at, valid_for=math.inf)

    def continuation(self, live: Live) -> Sequence[Effect]:
        """What must follow, if the latest read was an evaluation."""
        read = next(reversed(list(live.outcomes)), None)
        if isinstance(read, ListHolders):
            # In this order, a holder whose record goes meanwhile is still seen by its pod.
            return [ListLockedPods(*self._holders(POD), _pod_record, lock_holders.UNFINISHED_PODS)]
        if not isinstance(read, Evaluate):
            return ()
        result = live[read]
        if result == LOCK_HOLDERS:
            return [ListHolders(*self._holders(self._subject.kind), _workflow_record)]
        if isinstance(result, ResourceRef):
            return [references.fetch(result, self._subject.namespace)]
        if not result.changed:
            return ()
        save = Save(
            "PUT",
            self.path,
            result.workflow,
            evaluation=read,
            plan=result,
            params=LENIENT,
            confirmed_by=[read],
            # After a wait, the plan's pods would need another read to confirm the workflow.
            keeps_turn=bool(result.pod_requests),
            expects=(ApiError,),
        )
        return [save]

    def adopt(self, outcome: Outcome) -> None:
        """A list of holders is void if it is older than the copy, which may have a reservation."""
        self._resources.pop(LOCK_HOLDERS, None)
        super().adopt(outcome)

    def _holders(self, kind: str) -> tuple[str, str]:
        ours = f"{INSTANCE_LABEL}={self._instance}" if self._instance else f"!{INSTANCE_LABEL}"
        return path(kind, self._subject.namespace), f"{HOLDS_LOCK}=true,{ours}"

    def listed(self, listing: ListHolders | ListLockedPods, outcome: Outcome) -> None:
        workflows, self._listed = self._listed, []
        if outcome.error:
            return
        if isinstance(listing, ListHolders):
            self._listed = outcome.result
        else:
            census = lock_holders.census(
                self._subject.uid, workflows, outcome.result, outcome.began_at
            )
            self._resources[LOCK_HOLDERS] = census

    def fetched(self, fetch: Fetch, outcome: Outcome) -> None:
        if references.answered(outcome):
            self._resources[fetch.ref] = references.found(outcome)

    def saved(self, outcome: Outcome) -> bool:
        """Return whether the save landed. If not, another pass is due."""
        error, was_fatal, self._fatal = outcome.error, self._fatal, ""
        if error is None:
            self.adopt(outcome)
            return True
        self.distrust()
        self._resources.clear()
        if isinstance(error, ApiError) and not error.outdated:
            unacceptable = error.status in (400, 413, 422) or "too large" in error.message
            if was_fatal or not unacceptable:
                raise error
            self._fatal = f"the API server refused the workflow's update: {error.message}"
        return False

    def ended(self, plan: Plan) -> None:
        self._resources.clear()
        if is_completed(plan.workflow):
            self.copy = None  # completed workflows can be many, and are seldom looked at again


def _workflow_record(data: Data) -> Record:
    return lock_holders.of_workflow(msgspec.json.decode(data))


def _pod_record(data: Data) -> Record:
    return lock_holders.of_pod(msgspec.json.decode(data))


def _evaluate(
    workflow: Json, cluster: ClusterState, now: float, fatal: str, checkpoint: Callable[[], None]
) -> Plan | ResourceRef:
    """A plan, or the object that must be fetched first."""
    while not fatal:
        try:
            return advance(workflow, cluster, now, checkpoint)
        except ResourceNeeded as needed:
            if needed.ref.name not in ("", ".", ".."):  # no object has such a name, or path
                return needed.ref
            cluster = replace(cluster, resources={**cluster.resources, needed.ref: None})
        except Exception as error:  # ending it is better than leaving it Running for ever
            where = describe(error)
            log.error("cannot evaluate a workflow", name=workflow["metadata"]["name"], error=where)
            fatal = f"podwake cannot evaluate this workflow ({where}); please report it"
    return end_in_error(workflow, cluster, now, fatal)
