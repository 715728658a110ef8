"""What node-cleanup asks the API server before it deletes, and the patch that it sends."""

import asyncio

import msgspec

from podwake.controllers.node_cleanup import rules
from podwake.kinds.api_json import Json
from podwake.kinds.node import NODE, Node, project_node
from podwake.kinds.paths import path
from podwake.kinds.pod import Pod
from podwake.kinds.times import stamp
from podwake.kinds.workflow import WORKFLOW, project_workflow
from podwake.kube.client import Client
from podwake.runtime.writes.status_writes import conditional

_WAITING_OWNERS = (("batch", "Job"), ("argoproj.io", WORKFLOW))


class Reads:
    """The pods of one node or owner fall due together, so they share a read that is under way."""

    def __init__(self, api: Client) -> None:
        self._api = api
        self._under_way: dict[str, asyncio.Task[bytes | None]] = {}

    async def node(self, name: str) -> Node | None:
        found = await self._find(path(NODE, "", name))
        return project_node(found) if found else None

    async def owner_needs(self, pod: Pod) -> bool:
        """Whether the pod's Job or Workflow is unfinished."""
        if (pod.owner_api.rpartition("/")[0], pod.owner_kind) not in _WAITING_OWNERS:
            return False
        found = await self._find(path(pod.owner_kind, pod.namespace, pod.owner_name))
        if found is None:
            return False
        if pod.owner_kind == WORKFLOW:
            workflow = project_workflow(found)
            return workflow.uid == pod.owner_uid and not workflow.finished_at
        job = msgspec.json.decode(found)
        holding = {c["type"] for c in job["status"].get("conditions", ()) if c["status"] == "True"}
        return job["metadata"]["uid"] == pod.owner_uid and not holding & {"Complete", "Failed"}

    async def _find(self, where: str) -> bytes | None:
        if where not in self._under_way:
            self._under_way[where] = asyncio.create_task(self._api.find(where))
            self._under_way[where].add_done_callback(lambda _: self._under_way.pop(where))
        return await asyncio.shield(self._under_way[where])


def failing(pod: Pod, rule: str, now: float) -> Json:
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
    return conditional(pod, status)
