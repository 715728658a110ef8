"""`artifactGC`: deletes a workflow's artifacts once it has ended, or when it is deleted.

A finalizer keeps the workflow until that is done. Pods do the deleting, one at a time, since only
they have the credentials. A pod's name follows from what it deletes, so a later pass finds it, and
running it twice does no harm.
"""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import (
    helpers,
    limit_ranges,
    meter,
    names,
    pod_patch,
    times,
    yaml_text,
)
from podwake.controllers.workflow.engine.artifacts import stores
from podwake.controllers.workflow.engine.artifacts.repository import Repository
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ObjectWrite, ResourceRef
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.helpers import Helper
from podwake.controllers.workflow.engine.nodes import Nodes
from podwake.controllers.workflow.engine.spec import Json, Spec, parse
from podwake.controllers.workflow.engine.spec.artifacts import (
    Artifact,
    ArtifactGC,
    Bucket,
    WorkflowArtifactGC,
)
from podwake.controllers.workflow.engine.variables import Globals

_PER_POD = 100
_RECHECK = 2.0
_RECHECK_AFTER_FAILURE = 60.0
_STEPS_STOP_WITHIN = 90.0
_CONDITION = "ArtifactGCError"
_RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 65534,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
_RESOURCES = {"limits": dict.fromkeys(("cpu", "memory"))}


def strategy_of(artifact: Artifact, default: ArtifactGC) -> str:
    """Empty if the artifact is kept. Only what is in a bucket can be deleted."""
    strategy = (artifact.artifact_gc and artifact.artifact_gc.strategy) or default.strategy
    return strategy if strategy != "Never" and isinstance(artifact.place, Bucket) else ""


@dataclass
class Collection:
    """One pass over a workflow that has ended. It edits `metadata`, `status` and `nodes`."""

    spec: Json
    metadata: Json
    status: Json
    nodes: Nodes
    cluster: ClusterState
    now: float
    writes: list[ObjectWrite] = field(default_factory=list)
    wake_at: float = math.inf

    def advance(self) -> None:
        gc, problem = WorkflowArtifactGC(), ""
        try:
            gc = self._settings(self.spec.get("artifactGC"))
            while (batch := self._next_batch(gc)) and self._delete(batch):
                for artifact in batch:
                    artifact.deleted = True
            done = not any(self._remaining(gc))
        except Invalid as error:
            problem = str(error)
            # A namespace that is going takes no pods, and must not be kept for ever.
            done = gc.force_finalizer_removal or "being terminated" in problem
            self.wake_at = self.now + _RECHECK_AFTER_FAILURE
        others = [c for c in self.status.get("conditions", ()) if c.get("type") != _CONDITION]
        error_condition = {"type": _CONDITION, "status": "True", "message": problem[:1000]}
        self.status["conditions"] = [*others, error_condition] if problem else others
        if done:
            kept = [name for name in self.metadata["finalizers"] if name != names.ARTIFACT_GC]
            self.metadata["finalizers"], self.wake_at = kept, math.inf

    def _settings(self, raw: object) -> WorkflowArtifactGC:
        return parse(raw or {}, WorkflowArtifactGC, "spec.artifactGC")

    def _rendered(self, field: str) -> Any:
        """A field of the spec, with the workflow's variables substituted."""
        if "{{" not in str(value := self.spec.get(field)):
            return value
        spec = parse(self.spec, Spec, "spec")
        known = Globals(self.metadata, spec, self.status, self.nodes, self.cluster, self.now)
        return known.scope.render(value)

    def _remaining(self, gc: ArtifactGC) -> Iterator[Artifact]:
        for node in self.nodes:
            meter.tick()
            # The artifacts of a memoized step are those of another workflow.
            reused = node.memoization_status and node.memoization_status.hit
            if node.type == "Pod" and node.outputs and not reused:
                yield from (
                    a for a in node.outputs.artifacts if strategy_of(a, gc) and not a.deleted
                )

    def _next_batch(self, gc: ArtifactGC) -> list[Artifact]:
        deleting = "deletionTimestamp" in self.metadata
        due = [
            a for a in self._remaining(gc) if deleting or strategy_of(a, gc).endswith("Completion")
        ]
        due.sort(key=lambda artifact: msgspec.json.encode(artifact.place))
        return [a for a in due if a.artifact_gc == due[0].artifact_gc][:_PER_POD]

    def _delete(self, batch: list[Artifact]) -> bool:
        """Returns whether these artifacts are gone."""
        what = msgspec.json.encode([self.metadata["uid"], self.status.get("finishedAt"), batch])
        ref = ResourceRef(
            "Pod", f"{self.metadata['name']}-artgc-{hashlib.sha256(what).hexdigest()[:10]}"
        )
        pod = self.cluster.resource(ref)
        state = (pod or {}).get("status", {})
        if pod and state.get("phase") == "Succeeded":
            uid = {"preconditions": {"uid": pod["metadata"]["uid"]}}
            self.writes.append(ObjectWrite("delete", ref, uid))
            return True
        if state.get("phase") == "Failed":
            ends = (c["state"].get("terminated", {}) for c in state.get("containerStatuses", ()))
            why = state.get("message") or "".join(end.get("message", "") for end in ends)
            raise Invalid(f"pod {ref.name} failed; delete it to try again: {why}")
        if pod is None and self._may_start():
            if (problem := self.cluster.write_problems.get(ref)) and problem.final:
                raise Invalid(f"cannot create pod {ref.name}: {problem.message}")
            self.writes.append(ObjectWrite("create", ref, self._manifest(ref.name, batch)))
        created = times.parse_time(pod["metadata"].get("creationTimestamp")) if pod else self.now
        pause = max(_RECHECK, (self.now - created) / 10)
        self.wake_at = self.now + min(pause, _RECHECK_AFTER_FAILURE)
        return False

    def _may_start(self) -> bool:
        """Not while a step could still store an artifact, nor while new pods would be deleted."""
        ended = times.parse_time(self.status.get("finishedAt"))
        idle = all(seen.gone or seen.pod.terminal for seen in self.cluster.pods)
        in_foreground = "foregroundDeletion" in self.metadata["finalizers"]
        return (idle or self.now > ended + _STEPS_STOP_WITHIN) and not in_foreground

    def _manifest(self, name: str, batch: list[Artifact]) -> Json:
        gc = self._settings(self._rendered("artifactGC"))
        repository = Repository(None, self.metadata["namespace"], self.status, self.cluster)
        helper = Helper(names.MAIN, "rclone", ["rclone"])
        for artifact in batch:
            place = repository.complete(artifact).place
            assert isinstance(place, Bucket)
            helper.about(f"artifact {artifact.name}", stores.delete(place, helper))
        shared = helpers.admissible({"securityContext": _RESTRICTED, "resources": _RESOURCES}, {})
        shared = limit_ranges.fit(shared, self.cluster)
        own = batch[0].artifact_gc or ArtifactGC()
        account = own.service_account_name or gc.service_account_name
        spec = {
            "restartPolicy": "Never",
            "serviceAccountName": account or self._rendered("serviceAccountName") or "",
            "imagePullSecrets": self._rendered("imagePullSecrets") or [],
            "initContainers": [helpers.installer(self.cluster.image("busybox")) | shared],
            "containers": [helper.container(self.cluster.image("rclone")) | shared],
            "volumes": helpers.volumes(
                m["name"] for m in (helpers.BIN_MOUNT, helpers.PRIVATE_MOUNT)
            ),
        }
        patch = yaml_text.mapping(gc.pod_spec_patch, "spec.artifactGC.podSpecPatch")
        metadata = {
            "name": name,
            "labels": gc.pod_metadata.labels | own.pod_metadata.labels,
            "annotations": gc.pod_metadata.annotations | own.pod_metadata.annotations,
            "ownerReferences": [names.owner_reference("Workflow", self.metadata)],
        }
        return {"metadata": metadata, "spec": pod_patch.merge(spec, patch)}
