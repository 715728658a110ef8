"""`daemon`: a step that lets later ones start once it is ready, and ends with its template."""

from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Call, Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.nodes import SUCCEEDED, Node


class Daemons(Feature):
    def finished(self, node: Node, call: Call) -> None:
        if node.type in ("Steps", "DAG"):
            self._stop(node.id)

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        if outcome:
            self._stop("")
        return True

    def _stop(self, boundary: str) -> None:
        """Finishing a node is what makes `cleanup` stop its pod."""
        nodes = self.evaluator.nodes
        for daemon in [node for node in nodes.by_boundary.get(boundary, ()) if node.daemoned]:
            nodes.finish_all([*nodes.attempts(daemon), daemon], SUCCEEDED, "")


def follow(evaluator: Evaluator, execution: Execution) -> None:
    """Mark a daemon's node once its pod is ready."""
    seen = evaluator.observed.get(execution.node.id)
    if seen and seen.pod.ready and not seen.pod.terminating and not execution.node.daemoned:
        evaluator.nodes.daemonize(execution.node)
