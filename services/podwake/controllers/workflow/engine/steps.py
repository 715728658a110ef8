"""A steps template: groups in order, the steps of a group together."""

from podwake.controllers.workflow.engine.calls import Calls
from podwake.controllers.workflow.engine.nodes import BAD, FAILED, SUCCEEDED, Node
from podwake.controllers.workflow.engine.run import Frame, Run
from podwake.controllers.workflow.engine.spec import Step


def evaluate(run: Run, frame: Frame) -> None:
    nodes = run.nodes
    groups = frame.resolved.template.steps or []
    group_of = {s.name: f"{frame.node.name}[{i}]" for i, steps in enumerate(groups) for s in steps}
    calls = Calls(run, frame, lambda name: (f"{group_of[name]}.{name}", group_of[name]))
    previous: Node | None = None

    def members(group: Node | None) -> list[Node]:
        """Its steps. An empty group leads straight to the next."""
        children = nodes.children(group) if group else ()
        return [child for child in children if child.type != "StepGroup"]

    for index, steps in enumerate(groups):
        name = f"{frame.node.name}[{index}]"
        group = nodes.named(name)
        if group is None:
            after = nodes.outbounds(members(previous)) or [previous or frame.node]
            group = run.add(name, "StepGroup", frame, after)
        if not group.finished:
            over = [_step(calls, step, group) for step in steps]
            if calls.failed_fast() or not all(over) or not all(n.finished for n in members(group)):
                return
            nodes.finish(group, *_outcome(group, steps, members(group)))
        if group.phase in BAD:
            calls.conclude(FAILED, group.message, members(group))
            return
        previous = group
    calls.conclude(SUCCEEDED, "", members(previous))


def _step(calls: Calls, step: Step, group: Node) -> bool:
    name = f"{group.name}.{step.name}"
    if step.loops:
        return calls.loop(step, name, calls.expand(step, name, [group]), group)
    return calls.single(step, name, [group], calls.scope)


def _outcome(group: Node, steps: list[Step], members: list[Node]) -> tuple[str, str]:
    by_name = {step.name: step for step in steps}
    for node in members:
        if node.phase in BAD:
            step = by_name.get(node.name[len(group.name) + 1 :].partition("(")[0])
            if not (step and step.continues_after(node.phase)):
                # A step that could not even start has a cause worth showing at the top.
                unstarted = node.type == "Skipped"
                return FAILED, node.message if unstarted else f"child '{node.id}' failed"
    return SUCCEEDED, ""
