"""Nodes."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Condition, Object, Value, Writer
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Scope, Texts
from podwake.kinds.messages import kubelet
from podwake.kinds.projection import Data, common, condition, conditions, find_condition, seconds
from podwake.kinds.quantities import Resources, resources
from podwake.kinds.wording import listed
from podwake.kinds.writers import writers

NODE = "Node"


class Taint(Value, frozen=True):
    """An entry of spec.taints."""

    key: str
    effect: str = ""
    added_at: int = 0
    value: str | None = None
    """Its value."""


class Node(Object, frozen=True, kw_only=True):
    kind = NODE
    essential = ("ready", "ready_at", "unschedulable", "kubelet_version")

    ready: bool = False
    ready_at: int = 0
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    pressures: tuple[str, ...] = ()
    kubelet_version: str = ""
    allocatable: Resources | None = None
    """status.allocatable, with `pods`: CPU in millicores, all else in whole units."""
    readiness: Condition | None = None
    """The Ready condition, whose status tells a silent kubelet (Unknown) from a failing one."""
    problems: tuple[Condition, ...] | None = None
    """The other conditions that are True, such as those of node-problem-detector."""
    cordoned_by: tuple[Writer, ...] | None = None
    """The field managers of spec.unschedulable."""
    tainted_by: tuple[Writer, ...] | None = None
    """The field managers of spec.taints. Whoever last changed any taint owns the whole list."""
    boot_id: str | None = None
    """status.nodeInfo.bootID, which changes at a reboot."""


class _Taint(shapes.Shape, frozen=True):
    key: str = ""
    effect: str = ""
    value: str = ""
    timeAdded: shapes.Time = None


class _NodeSpec(shapes.Shape, frozen=True):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _NodeInfo(shapes.Shape, frozen=True):
    kubeletVersion: str = ""
    bootID: str = ""


class _NodeStatus(shapes.Shape, frozen=True):
    conditions: tuple[shapes.Condition, ...] = ()
    allocatable: dict[str, str] = {}
    nodeInfo: _NodeInfo = _NodeInfo()


class _Node(shapes.Shape, frozen=True):
    metadata: shapes.ManagedMeta
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


_node = msgspec.json.Decoder(_Node).decode


def project_node(data: Data) -> Node:
    return bounded(Node, _project, data)


def _project(data: Data) -> Node:
    shape = _node(data)
    meta, spec, status = shape.metadata, shape.spec, shape.status
    ready = find_condition(status.conditions, "Ready")
    holding = tuple(c for c in status.conditions if c.status == "True" and c.type != "Ready")
    return Node(
        **common(meta),
        ready=ready.status == "True",
        ready_at=seconds(ready.lastTransitionTime),
        unschedulable=spec.unschedulable,
        taints=tuple(Taint(t.key, t.effect, seconds(t.timeAdded), t.value) for t in spec.taints),
        pressures=tuple(c.type for c in holding if c.type.endswith("Pressure")),
        kubelet_version=status.nodeInfo.kubeletVersion,
        allocatable=resources(status.allocatable),
        readiness=condition(ready, kubelet.NODE_READY.details(ready.message)),
        problems=conditions(holding),
        cordoned_by=writers(meta, "spec", "unschedulable") if spec.unschedulable else (),
        tainted_by=writers(meta, "spec", "taints") if spec.taints else (),
        boot_id=status.nodeInfo.bootID,
    )


def node_state(node: Node) -> str:
    cordoned = ["cordoned"] if node.unschedulable else []
    return ", ".join(["Ready" if node.ready else "NotReady", *cordoned, *node.pressures])


def _columns(node: Node) -> Texts:
    taints = ",".join(f"{taint.key}:{taint.effect}" for taint in node.taints)
    return {"status": node_state(node), "taints": taints, "version": node.kubelet_version}


def _traits(node: Node) -> Texts:
    keys = sorted({taint.key for taint in node.taints})
    return {"state": node_state(node), "taints": f"tainted {listed(keys)}" if keys else ""}


KINDS = (
    Kind(
        record=Node,
        api_version="v1",
        plural="nodes",
        short_names=("no",),
        scope=Scope.CLUSTER,
        topic="nodes",
        schema="node",
        version=2,
        explanatory=("allocatable", "readiness", "problems", "cordoned_by", "tainted_by"),
        project=project_node,
        columns=_columns,
        traits=_traits,
        required=True,
    ),
)
