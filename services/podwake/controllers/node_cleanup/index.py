"""Tracks which pods are on which node, and which pods a cleanup rule could apply to."""

from collections.abc import Iterable

from podwake.controllers.node_cleanup import rules
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.index import discard
from podwake.model.view import Change


class Index:
    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.missing_since: dict[str, float] = {}
        """When each node went missing, by name, for as long as pods are bound to it."""
        self._pods_on: dict[str, set[str]] = {}

    def apply(self, change: Change) -> Iterable[str]:
        """Return the pods that the change affects."""
        old, new = change.old, change.new
        if isinstance(new, Node):
            return self._apply_node(new, change)
        assert isinstance(new, Pod) and (old is None or isinstance(old, Pod))
        was_on = old.node if old else ""
        is_on = "" if change.deleted else new.node
        if was_on != is_on:
            if was_on:
                discard(self._pods_on, was_on, new.uid)
                if was_on not in self._pods_on:
                    self.missing_since.pop(was_on, None)
            if is_on:
                self._pods_on.setdefault(is_on, set()).add(new.uid)
        return (new.uid,) if self.suspect(new) or (old and self.suspect(old)) else ()

    def suspect(self, pod: Pod) -> bool:
        """Whether any rule could apply. This cheap test spares healthy pods a decision."""
        if pod.deletion_at or (pod.node and pod.node not in self.nodes):
            return True
        return pod.phase != "Running" and rules.collectable(pod)

    def pods_on(self, node: str) -> Iterable[str]:
        return self._pods_on.get(node, ())

    def _apply_node(self, node: Node, change: Change) -> Iterable[str]:
        before = self.nodes.get(node.name)
        if not change.deleted:
            self.nodes[node.name] = node
            self.missing_since.pop(node.name, None)
        elif before and before.uid == node.uid:
            del self.nodes[node.name]
            if node.name in self._pods_on:
                self.missing_since[node.name] = change.at
        if rules.node_rule(before) == rules.node_rule(self.nodes.get(node.name)):
            return ()
        return self._pods_on.get(node.name, ())
