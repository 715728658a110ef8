"""Evaluates a Retry node: runs attempts until one succeeds or `retry.Policy` gives up."""

from dataclasses import replace

from podwake.controllers.workflow.engine import retry, times
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Call, Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import FAILED_OR_ERROR, SUCCEEDED


class LastRetry(Feature):
    """Gives each attempt the variables that describe the one before it."""

    def defines(self, name: str, resolved: ResolvedTemplate) -> bool:
        return name in retry.last_retry(None) and bool(self.evaluator.retry_strategy(resolved))

    def variable(self, name: str, call: Call, target: ResolvedTemplate) -> str | None:
        if not name.startswith("lastRetry.") or not self.evaluator.retry_strategy(target):
            return None
        previous = None
        if call.attempt:
            parent = call.name.rpartition("(")[0]
            previous = self.evaluator.nodes.named(f"{parent}({call.attempt - 1})")
        return retry.last_retry(previous).get(name)


def evaluate(evaluator: Evaluator, execution: Execution) -> None:
    node, call, target, scope, _ = execution
    strategy = evaluator.retry_strategy(target)
    assert strategy
    policy = retry.Policy(strategy, scope, evaluator.cluster.transient_pattern)
    attempts = evaluator.nodes.attempts(node)
    index = int(attempts[-1].name[len(node.name) + 1 : -1]) if attempts else 0
    deadline = policy.deadline(times.parse_time((attempts or [node])[0].started_at))
    while True:
        name = f"{node.name}({index})"
        last = evaluator.execute(
            replace(call, name=name, after=[node], attempt=index, deadline=deadline)
        )
        if last is None or not last.finished:
            node.message = ""
            if last and last.daemoned:
                node.pod_ip = last.pod_ip
                evaluator.nodes.daemonize(node)
            return
        if last.phase not in FAILED_OR_ERROR:
            evaluator.nodes.finish(node, SUCCEEDED)
        elif not evaluator.interrupt(node, call.in_handler, last.phase):
            match policy.after(last, index, deadline, evaluator.now):
                case retry.GiveUp(message):
                    evaluator.nodes.finish(node, last.phase, message)
                case retry.RetryAt(at, wait) if wait and not evaluator.due(at):
                    node.message = f"Backoff for {wait:g} seconds"
                    return
        if node.finished:
            node.outputs = last.outputs
            return
        index += 1
