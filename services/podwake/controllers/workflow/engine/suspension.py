"""Evaluates a suspend template."""

from podwake.controllers.workflow.engine import parameters, times
from podwake.controllers.workflow.engine.evaluator import Evaluator, Execution
from podwake.controllers.workflow.engine.nodes import SUCCEEDED


def evaluate(evaluator: Evaluator, execution: Execution) -> None:
    node, suspend = execution.node, execution.target.template.suspend
    assert suspend
    duration = execution.scope.text(suspend.duration)
    started = times.parse_time(node.started_at)
    if duration and evaluator.due(started + times.parse_duration(duration, "suspend.duration")):
        for output in node.outputs.parameters if node.outputs else ():
            output.value = parameters.output_value(output)
        evaluator.nodes.finish(node, SUCCEEDED)
