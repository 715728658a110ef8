"""Argo Workflows. Node names and messages can echo parameters, so they are not copied."""

import base64
import zlib
from collections.abc import Iterator
from itertools import islice

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Object, Value
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import (
    Data,
    common,
    seconds,
)

WORKFLOW = "Workflow"


class WorkflowNode(Value, frozen=True):
    id: str
    type: str = ""
    phase: str = ""
    template: str = ""
    boundary: str = ""
    children: tuple[str, ...] = ()
    started_at: int = 0
    finished_at: int = 0
    pod_deleted: bool = False


class Workflow(Object, frozen=True, kw_only=True):
    kind = WORKFLOW

    phase: str = ""
    started_at: int = 0
    finished_at: int = 0
    suspended: bool = False
    shutdown: str = ""
    node_count: int = 0
    nodes: tuple[WorkflowNode, ...] = ()


MAX_NODES = 5000
_MAX_NODE_BYTES = 2 << 20
_MAX_INFLATED = 64 << 20


class _TemplateRef(shapes.Shape, frozen=True):
    template: str = ""


class _Node(shapes.Shape, frozen=True):
    type: str = ""
    phase: str = ""
    message: str = ""
    templateName: str = ""
    templateRef: _TemplateRef = _TemplateRef()
    boundaryID: str = ""
    children: tuple[str, ...] = ()
    startedAt: shapes.Time = None
    finishedAt: shapes.Time = None


class _Spec(shapes.Shape, frozen=True):
    suspend: bool | None = None
    shutdown: str = ""


class _Status(shapes.Shape, frozen=True):
    phase: str = ""
    startedAt: shapes.Time = None
    finishedAt: shapes.Time = None
    nodes: dict[str, _Node] = {}
    compressedNodes: str = ""


class _Bare(shapes.Shape, frozen=True):
    metadata: shapes.Meta


class _Workflow(_Bare, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_workflow(data: Data) -> Workflow:
    try:
        shape = msgspec.json.decode(data, type=_Workflow)
        nodes = _nodes(shape.status)
    except (ValueError, zlib.error):
        # The CRD checks no types, and one malformed Workflow must not stop the watch.
        return Workflow(**common(msgspec.json.decode(data, type=_Bare).metadata))
    return Workflow(
        **common(shape.metadata),
        phase=shape.status.phase,
        started_at=seconds(shape.status.startedAt),
        finished_at=seconds(shape.status.finishedAt),
        suspended=bool(shape.spec.suspend),
        shutdown=shape.spec.shutdown,
        node_count=len(nodes),
        nodes=tuple(_bounded(nodes)),
    )


def _nodes(status: _Status) -> dict[str, _Node]:
    if not status.compressedNodes:
        return status.nodes
    packed = base64.b64decode(status.compressedNodes)
    inflated = zlib.decompressobj(wbits=31).decompress(packed, _MAX_INFLATED)
    return msgspec.json.decode(inflated, type=dict[str, _Node])


def _bounded(nodes: dict[str, _Node]) -> Iterator[WorkflowNode]:
    """Edges can outnumber nodes by far, and a record too large for Kafka would stop ingest."""
    size = 0
    for item in islice(nodes.items(), MAX_NODES):
        node = _node(*item)
        if (size := size + len(msgspec.json.encode(node))) > _MAX_NODE_BYTES:
            return
        yield node


def _node(node_id: str, node: _Node) -> WorkflowNode:
    return WorkflowNode(
        node_id,
        node.type,
        node.phase,
        node.templateName or node.templateRef.template,
        node.boundaryID,
        node.children,
        seconds(node.startedAt),
        seconds(node.finishedAt),
        node.message == "pod deleted",
    )


def _traits(workflow: Workflow) -> Texts:
    steps = [node for node in workflow.nodes if node.type == "Pod"]
    ended = sum(node.finished_at > 0 for node in steps)
    return {
        "phase": workflow.phase,
        "steps": f"{ended} of {len(steps)} steps ended" if steps else "",
        "suspension": "suspended" if workflow.suspended else "",
        "shutdown": workflow.shutdown,
    }


KINDS = (
    Kind(
        record=Workflow,
        api_version="argoproj.io/v1alpha1",
        plural="workflows",
        short_names=("wf",),
        topic="workflows",
        schema="workflow",
        project=project_workflow,
        columns=lambda workflow: {"status": workflow.phase, "nodes": str(workflow.node_count)},
        traits=_traits,
        required=True,
        may_be_absent=True,
        keeps_every_revision=True,
    ),
)
