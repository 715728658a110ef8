"""Names that the argo CLI computes for itself, and the labels and annotations that it reads."""

from podwake.kinds.api_json import Json

_ARGO = "workflows.argoproj.io/"
PHASE = _ARGO + "phase"
COMPLETED = _ARGO + "completed"
WORKFLOW = _ARGO + "workflow"
ON_EXIT = _ARGO + "on-exit"
NODE_ID = _ARGO + "node-id"
NODE_NAME = _ARGO + "node-name"
DISPLAY_NAME = _ARGO + "display-name"
POD_NAME_FORMAT = _ARGO + "pod-name-format"
SCHEDULED = _ARGO + "scheduled-time"
ARTIFACT_GC = _ARGO + "artifact-gc"
"""The finalizer of a workflow that has artifacts to delete."""
DEFAULT_REPOSITORY = _ARGO + "default-artifact-repository"
CONFIGMAP_TYPE = _ARGO + "configmap-type"

OUTPUTS = "podwake.io/outputs"
SCRIPT = "podwake.io/script"
HOLDS_LOCK = "podwake.io/holds-lock"
"""The label of a workflow that holds or has reserved any lock, and of a pod that runs under one."""
LOCKS = "podwake.io/locks"
WORKFLOW_UID = "podwake.io/workflow-uid"
"""Annotations of such a pod. Its owner reference goes if its workflow is deleted without it."""
GRACE = "podwake.io/grace-seconds"
"""A label of such a pod, since a controller's view has no `terminationGracePeriodSeconds`."""
RUN = "podwake.io/run"
"""The run number: how many times the workflow has ended.

It is an annotation on the workflow, and a label on each pod. `argo retry` reuses the workflow's UID
and its pods' names, so only this number tells the runs apart.
"""

MAIN = "main"
HELPER = "podwake-"
"""The start of the names of the containers and volumes that podwake adds to a pod."""
INIT = HELPER + "init"
LOADER = HELPER + "load-"
SAVER = HELPER + "save-"
RESPONSE = "podwake.io/response"
"""An output that an `http` template's node has until its `successCondition` has been applied."""
MAX_WORKFLOW_NAME = 63
_MAX_POD_PREFIX = 242


def node_id(workflow: str, node_name: str) -> str:
    if node_name == workflow:
        return workflow
    digest = 0x811C9DC5  # FNV-1a
    for byte in node_name.encode():
        digest = ((digest ^ byte) * 0x01000193) & 0xFFFFFFFF
    return f"{workflow}-{digest}"


def pod_name(workflow: str, node: str, template: str) -> str:
    """The name of the pod for the node whose ID is `node`."""
    if node == workflow or not template:
        return node
    return f"{workflow}-{template}"[:_MAX_POD_PREFIX] + node[len(workflow) :]


def owner_reference(kind: str, metadata: Json) -> Json:
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "name": metadata["name"]}
    return owner | {"uid": metadata["uid"], "controller": True, "blockOwnerDeletion": True}


def awaits_artifact_gc(metadata: Json) -> bool:
    return ARTIFACT_GC in (metadata.get("finalizers") or ())


def handler_name(node_name: str) -> str:
    return f"{node_name}.onExit"
