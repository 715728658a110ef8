"""Evaluates a suspend template."""

from podwake.controllers.workflow.engine import parameters, times
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.nodes import SUCCEEDED, Node


def evaluate(evaluator: Evaluator, execution: Execution) -> None:
    node, suspend = execution.node, execution.target.template.suspend
    assert suspend
    _default_to_inputs(node)
    duration = execution.scope.text(suspend.duration)
    started = times.parse_time(node.started_at)
    if duration and evaluator.due(started + times.parse_duration(duration, "suspend.duration")):
        for output in node.outputs.parameters if node.outputs else ():
            output.value = parameters.output_value(output)
        evaluator.nodes.finish(node, SUCCEEDED)


def _default_to_inputs(node: Node) -> None:
    """A supplied output takes the default of the input that has its name.

    `argo resume` reads the default from the node, and refuses an output that has none.
    """
    inputs = {p.name: p for p in node.inputs.parameters} if node.inputs else {}
    for output in node.outputs.parameters if node.outputs else ():
        source, given = output.value_from, inputs.get(output.name)
        if source and source.default is None and given and given.default is not None:
            source.default = given.default
