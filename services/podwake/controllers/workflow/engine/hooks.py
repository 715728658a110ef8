"""Lifecycle hooks and exit handlers, of a step, a task or the workflow."""

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Call, Frame
from podwake.controllers.workflow.engine.nodes import ERROR, RUNNING, Node
from podwake.controllers.workflow.engine.spec import Hook, Spec, Step, handlers
from podwake.controllers.workflow.engine.substitution import Scope


def run(
    evaluator: Evaluator, owner: Step | Spec, node: Node, frame: Frame | None, scope: Scope
) -> bool:
    """Run the handlers that are due. Returns whether the node and all of them have finished.

    The exit handler waits for the node and for the other hooks.
    """
    hooks = _Hooks(evaluator, node, frame, scope)
    found = handlers(owner)
    on_exit = found.pop("exit", None)
    status = (
        f"{frame.resolved.call_prefix}.{owner.name}"
        if frame and isinstance(owner, Step)
        else "workflow"
    )
    # A step can start and end between two passes. A hook that waits for Running still fires then.
    ran = node.type != "Pod" or bool(node.outputs and node.outputs.exit_code)
    earlier = scope.with_values({f"{status}.status": RUNNING}) if node.finished and ran else None
    over = [hooks.fire(f"{node.name}.hooks.{name}", hook, earlier) for name, hook in found.items()]
    if not node.fulfilled or not all(over):
        return False
    if on_exit is None:
        return True
    # The workflow's exit handler is a second root of the graph.
    return hooks.fire(names.handler_name(node.name), on_exit, linked=frame is not None)


class _Hooks:
    def __init__(self, evaluator: Evaluator, node: Node, frame: Frame | None, scope: Scope) -> None:
        self._evaluator = evaluator
        self._node = node
        self._frame = frame
        self._scope = scope

    def fire(
        self, name: str, hook: Hook, earlier: Scope | None = None, linked: bool = True
    ) -> bool:
        """Start or continue a hook. Returns False while it is running, or waiting to start."""
        evaluator, after = self._evaluator, [self._node] if linked else []
        call = Call(name, hook, self._scope, self._frame, after, hooked=True)
        if hook.expression and evaluator.nodes.named(name) is None:
            try:
                scopes = filter(None, (self._scope, earlier))
                if not any(scope.holds(scope.text(hook.expression)) for scope in scopes):
                    return True
            except Invalid as error:
                # Until the node has finished, the expression may only be lacking its outputs.
                if self._node.finished:
                    failed = evaluator.add(name, "Skipped", self._frame, after, call)
                    evaluator.nodes.finish(failed, ERROR, str(error))
                return True
        return evaluator.handle_exit(call)
