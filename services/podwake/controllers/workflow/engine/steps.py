"""Evaluates a steps template: groups run in order, and the steps of a group in parallel."""

from podwake.controllers.workflow.engine.calls import Calls
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.nodes import FAILED, FAILED_OR_ERROR, SUCCEEDED, Node
from podwake.controllers.workflow.engine.spec import Step


def evaluate(evaluator: Evaluator, execution: Execution) -> None:
    frame = execution.frame()
    nodes = evaluator.nodes
    groups = frame.resolved.template.steps or []
    group_of = {s.name: f"{frame.node.name}[{i}]" for i, steps in enumerate(groups) for s in steps}
    calls = Calls(evaluator, frame, lambda name: (f"{group_of[name]}.{name}", group_of[name]))
    previous: Node | None = None

    def members(group: Node | None) -> list[Node]:
        """The group's step nodes. The child of an empty group is the next group, so omit that."""
        children = nodes.children(group) if group else ()
        return [child for child in children if child.type != "StepGroup"]

    def serving(group: Node) -> bool:
        return any(node.daemoned for node in nodes.children(group))

    for index, steps in enumerate(groups):
        name = f"{frame.node.name}[{index}]"
        group = nodes.named(name)
        if group is None:
            after = nodes.outbounds(members(previous)) or [previous or frame.node]
            group = evaluator.add(name, "StepGroup", frame, after)
        if group.finished:
            for step in steps if serving(group) else ():
                _step(calls, step, group)  # a daemon that has exited may be retried
        else:
            over = [_step(calls, step, group) for step in steps]
            if calls.failed_fast() or not all(over) or not all(n.fulfilled for n in members(group)):
                return
            nodes.finish(group, *_outcome(group, steps, members(group)))
        if group.phase in FAILED_OR_ERROR:
            calls.finish_template(FAILED, group.message, members(group))
            return
        previous = group
    calls.finish_template(SUCCEEDED, "", members(previous))


def _step(calls: Calls, step: Step, group: Node) -> bool:
    name = f"{group.name}.{step.name}"
    if step.loops:
        return calls.run_loop(step, name, calls.expand(step, name, [group]), group)
    return calls.run_step(step, name, [group], calls.scope)


def _outcome(group: Node, steps: list[Step], members: list[Node]) -> tuple[str, str]:
    by_name = {step.name: step for step in steps}
    for node in members:
        if node.phase in FAILED_OR_ERROR:
            step = by_name.get(node.name[len(group.name) + 1 :].partition("(")[0])
            if not (step and step.continues_after(node.phase)):
                # For a step that could not start, pass its own message up: it names the cause.
                unstarted = node.type == "Skipped"
                return FAILED, node.message if unstarted else f"child '{node.id}' failed"
    return SUCCEEDED, ""
