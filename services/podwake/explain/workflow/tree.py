"""Arranges a workflow's nodes as the tree that a reader expects."""

from collections import defaultdict

from podwake.kinds.workflow import WorkflowNode


def parents(nodes: dict[str, WorkflowNode]) -> dict[str, str]:
    """For each node, the steps, DAG or retry node that contains it, or else "".

    In Argo's status `children` mostly means "runs after", so a node's parent is its boundary.
    """
    retry_of = {c: n.id for n in nodes.values() if n.type == "Retry" for c in n.children}
    found = {}
    for node in nodes.values():
        retry = nodes.get(retry_of.get(node.id, ""))
        parent = retry.id if retry and retry.template == node.template else node.boundary
        found[node.id] = parent if parent in nodes else ""
    return found


def depth_first(nodes: dict[str, WorkflowNode]) -> list[tuple[WorkflowNode, int]]:
    """Each node with its depth, after its parent."""
    parent_of, position = parents(nodes), _run_order(nodes)
    below: defaultdict[str, list[WorkflowNode]] = defaultdict(list)
    for node in sorted(nodes.values(), key=lambda n: (n.started_at, position[n.id]), reverse=True):
        if node.type != "StepGroup":
            below[parent_of[node.id]].append(node)
    found, todo = [], [(node, 0) for node in below.pop("", ())]
    while todo:
        found.append(todo.pop())
        todo += ((child, found[-1][1] + 1) for child in below.pop(found[-1][0].id, ()))
    return found


def _run_order(nodes: dict[str, WorkflowNode]) -> defaultdict[str, int]:
    """Times are whole seconds, so the edges must order steps that start close together."""
    order: defaultdict[str, int] = defaultdict(int)
    queue = sorted(nodes.keys() - {c for node in nodes.values() for c in node.children})
    for name in queue:
        if name in nodes and name not in order:
            order[name] = len(order)
            queue += nodes[name].children
    return order
