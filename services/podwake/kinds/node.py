"""Nodes."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Object, Value
from podwake.kinds.declaration import Kind, Scope, Texts
from podwake.kinds.projection import Data, common, find_condition, seconds
from podwake.kinds.wording import listed

NODE = "Node"


class Taint(Value, frozen=True):
    key: str
    effect: str = ""
    added_at: int = 0


class Node(Object, frozen=True, kw_only=True):
    kind = NODE

    ready: bool = False
    ready_at: int = 0
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    pressures: tuple[str, ...] = ()
    kubelet_version: str = ""


class _Taint(shapes.Shape, frozen=True):
    key: str = ""
    effect: str = ""
    timeAdded: shapes.Time = None


class _NodeSpec(shapes.Shape, frozen=True):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _NodeInfo(shapes.Shape, frozen=True):
    kubeletVersion: str = ""


class _NodeStatus(shapes.Shape, frozen=True):
    conditions: tuple[shapes.Condition, ...] = ()
    nodeInfo: _NodeInfo = _NodeInfo()


class _Node(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


_node = msgspec.json.Decoder(_Node).decode


def project_node(data: Data) -> Node:
    shape = _node(data)
    conditions = shape.status.conditions
    ready = find_condition(conditions, "Ready")
    return Node(
        **common(shape.metadata),
        ready=ready.status == "True",
        ready_at=seconds(ready.lastTransitionTime),
        unschedulable=shape.spec.unschedulable,
        taints=tuple(Taint(t.key, t.effect, seconds(t.timeAdded)) for t in shape.spec.taints),
        pressures=tuple(
            c.type for c in conditions if c.status == "True" and c.type.endswith("Pressure")
        ),
        kubelet_version=shape.status.nodeInfo.kubeletVersion,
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
        project=project_node,
        columns=_columns,
        traits=_traits,
        required=True,
    ),
)
