"""The live reads that must confirm a pod's removal, and the writes that remove it."""

from collections.abc import Sequence

import msgspec

from podwake.controllers.node_cleanup import rules
from podwake.kinds.api_json import Json
from podwake.kinds.node import NODE, project_node
from podwake.kinds.paths import path, path_of
from podwake.kinds.pod import Pod, project_pod
from podwake.kinds.times import stamp
from podwake.kinds.workflow import WORKFLOW, project_workflow
from podwake.runtime.api import Decision, DeletePods, Effect, Get, Live, patch, status_patch

_WAITING_OWNERS = (("batch", "Job"), ("argoproj.io", WORKFLOW))


def read_owner(pod: Pod) -> Get | None:
    """The read of the pod's Job or Workflow, which needs its finished pods until it ends."""
    if (pod.owner_api.rpartition("/")[0], pod.owner_kind) not in _WAITING_OWNERS:
        return None
    return Get(path(pod.owner_kind, pod.namespace, pod.owner_name), shared=True)


def owner_is_unfinished(pod: Pod, found: bytes | None) -> bool:
    if found is None:
        return False
    if pod.owner_kind == WORKFLOW:
        workflow = project_workflow(found)
        return workflow.uid == pod.owner_uid and not workflow.finished_at
    job = msgspec.json.decode(found)
    holding = {c["type"] for c in job["status"].get("conditions", ()) if c["status"] == "True"}
    return job["metadata"]["uid"] == pod.owner_uid and not holding & {"Complete", "Failed"}


def effects(pod: Pod, rule: str, given: rules.Given, live: Live, now: float) -> Sequence[Effect]:
    """The reads that are still needed, the removal, or nothing if a read disagrees with the log."""
    # A node's pods fall due together, so they share its read.
    read_node, read_pod = Get(path(NODE, "", pod.node), shared=True), Get(path_of(pod))
    reads, outcome = [], {}
    if rule in rules.NODE_RULES:
        if live.missing(read_node):
            return [read_node]
        reads.append(read_node)
        node = project_node(found) if (found := live[read_node]) else None
        if rules.node_rule(node) != rule:
            return ()
        outcome = {"node": node} if node else {}
    decision = Decision(pod, rule, now, given, outcome)
    if not pod.terminal:
        if live.missing(read_pod):
            return [read_pod]
        current = project_pod(found) if (found := live[read_pod]) else None
        if current is None or current.uid != pod.uid:
            return ()
        if not current.terminal:
            # Fail it first, for whoever holds a finalizer on it and waits for its end.
            fail = patch(
                path_of(pod, "status"),
                _failed(current, rule, now),
                confirmed_by=(*reads, read_pod),
                decision=decision,
                commit_first=True,
                then=DeletePods([pod], force=True),
            )
            return [fail]
    return [DeletePods([pod], force=True, confirmed_by=reads, decision=decision)]


def _failed(pod: Pod, rule: str, now: float) -> Json:
    """Fails the pod if it is still as it was read, so that no real outcome is overwritten."""
    status: Json = {"phase": "Failed"}
    if rule == rules.NODE_MISSING:
        status["conditions"] = [
            {
                "type": "DisruptionTarget",
                "status": "True",
                "reason": "DeletionByPodGC",
                "message": "The pod's node no longer exists.",
                "lastTransitionTime": stamp(now),
            }
        ]
    return status_patch(pod, status)
