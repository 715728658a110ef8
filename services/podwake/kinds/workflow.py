"""Argo Workflows. Node names and messages can echo parameters, so they are parsed, not copied."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import msgspec

from podwake.kinds import compressed_nodes, shapes
from podwake.kinds.base import Detail, Object, Value
from podwake.kinds.bounds import LARGEST_RECORD, bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.messages import controllers
from podwake.kinds.projection import Data, common, seconds
from podwake.kinds.workflow_steps import Outcome, continuing

WORKFLOW = "Workflow"


class WorkflowNode(Value, frozen=True):
    """A node, without its full name, message or values."""

    id: str
    type: str = ""
    phase: str = ""
    template: str = ""
    boundary: str = ""
    children: tuple[str, ...] = ()
    started_at: int = 0
    finished_at: int = 0
    pod_deleted: bool = False
    step: str | None = None
    """The name of its step or task, without any loop item."""
    item: int | None = None
    """The index of its loop item, if any."""
    hooked: bool | None = None
    """True for an exit handler or hook."""
    continues: bool | None = None
    """True if it failed, and its step or task has a continueOn for that outcome."""
    pod_restarts: int | None = None
    """failedPodRestarts, if any: how often Argo replaced a pod that failed before it started."""
    detail: Detail | None = None
    """Its message, if that has a known form."""


class Workflow(Object, frozen=True, kw_only=True):
    kind = WORKFLOW
    essential = ("phase", "started_at", "finished_at")
    largest = LARGEST_RECORD

    phase: str = ""
    started_at: int = 0
    finished_at: int = 0
    suspended: bool = False
    shutdown: str = ""
    node_count: int = 0
    nodes: tuple[WorkflowNode, ...] = ()
    detail: Detail | None = None
    """status.message, if it has a known form."""


MAX_NODES = 5000
_MAX_NODE_BYTES = 2 << 20

_STEP = re.compile(r"(?:\[[0-9]+\])?\.([A-Za-z0-9][-A-Za-z0-9]{0,127})(?:\(([0-9]{1,9}):)?")


class _Flags(shapes.Shape, frozen=True):
    hooked: bool | None = None


class _TemplateRef(shapes.Shape, frozen=True):
    template: str = ""


class _Node(shapes.Shape, frozen=True):
    name: str = ""
    nodeFlag: _Flags = _Flags()
    failedPodRestarts: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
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
    message: str = ""
    nodes: dict[str, _Node] = {}
    compressedNodes: str = ""


class _Workflow(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def project_workflow(data: Data) -> Workflow:
    return bounded(Workflow, _project, data)


def _project(data: Data) -> Workflow:
    shape = msgspec.json.decode(data, type=_Workflow)
    nodes = _nodes(shape.status)
    failed = any(node.phase in ("Failed", "Error") for node in nodes.values())
    return Workflow(
        **common(shape.metadata),
        phase=shape.status.phase,
        started_at=seconds(shape.status.startedAt),
        finished_at=seconds(shape.status.finishedAt),
        suspended=bool(shape.spec.suspend),
        shutdown=shape.spec.shutdown,
        node_count=len(nodes),
        nodes=tuple(_first_nodes(nodes, continuing(data) if failed else set())),
        detail=controllers.WORKFLOW.parse(shape.status.message),
    )


def _nodes(status: _Status) -> dict[str, _Node]:
    if not status.compressedNodes:
        return status.nodes
    inflated = compressed_nodes.inflate(status.compressedNodes)
    try:
        return msgspec.json.decode(inflated, type=dict[str, _Node])
    except RecursionError as error:
        raise ValueError("compressedNodes cannot be read") from error


def _first_nodes(nodes: dict[str, _Node], tolerated: set[Outcome]) -> Iterator[WorkflowNode]:
    """Edges can outnumber nodes by far, and a record too large for Kafka would stop ingest."""
    size = 0
    for node_id, given in islice(nodes.items(), MAX_NODES):
        node = _node(node_id, given, nodes.get(given.boundaryID), tolerated)
        if (size := size + len(msgspec.json.encode(node))) > _MAX_NODE_BYTES:
            return
        yield node


def _node(
    node_id: str, node: _Node, boundary: _Node | None, tolerated: set[Outcome]
) -> WorkflowNode:
    # Not displayName: a template can set that to anything, parameters included.
    step = item = continues = None
    if boundary and node.name.startswith(boundary.name):
        named = _STEP.match(node.name, len(boundary.name)) if boundary.name else None
        step, item = named.groups() if named else (None, None)
        continues = (_template(boundary), step, node.phase) in tolerated or None
    return WorkflowNode(
        node_id,
        node.type,
        node.phase,
        _template(node),
        node.boundaryID,
        node.children,
        seconds(node.startedAt),
        seconds(node.finishedAt),
        node.message == "pod deleted",
        step,
        int(item) if item else None,
        node.nodeFlag.hooked or node.name.endswith(".onExit") or None,
        continues,
        node.failedPodRestarts or None,
        controllers.WORKFLOW.parse(node.message),
    )


def _template(node: _Node) -> str:
    return node.templateName or node.templateRef.template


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
        version=2,
        project=project_workflow,
        columns=lambda workflow: {"status": workflow.phase, "nodes": str(workflow.node_count)},
        traits=_traits,
        required=True,
        may_be_absent=True,
        keeps_every_revision=True,
    ),
)
