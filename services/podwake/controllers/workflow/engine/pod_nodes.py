"""Evaluates a Pod node: applies its timeout, and asks for its pod."""

import msgspec

from podwake.controllers.workflow.engine import daemons, http_requests, meter, names, pods, times
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution, PodRequest
from podwake.controllers.workflow.engine.nodes import FAILED, PENDING


def evaluate(evaluator: Evaluator, execution: Execution) -> None:
    node, call, target, scope, new = execution
    if target.template.daemon:
        daemons.follow(evaluator, execution)
    http_requests.judge(evaluator, execution)
    if node.finished:
        return
    deadline = call.deadline if call.in_handler else min(call.deadline, evaluator.deadline)
    if timeout := scope.text(target.template.timeout):
        expiry = times.parse_time(node.started_at) + times.parse_duration(timeout, "timeout")
        deadline = min(deadline, expiry)
        if node.phase == PENDING and evaluator.due(expiry):
            evaluator.nodes.finish(node, FAILED, "timeout")
            return
    if node.id in evaluator.has_pod:
        return
    manifest = None
    if node.phase == PENDING:
        built = pods.build(evaluator, execution, deadline - evaluator.now)
        manifest = msgspec.Raw(msgspec.json.encode(built))
        meter.charge(len(manifest))
        evaluator.unsent_bytes += len(manifest)
    pod = names.pod_name(evaluator.name, node.id, node.template)
    evaluator.pod_requests[node.id] = PodRequest(node.id, pod, manifest, new)
    evaluator.has_pod.add(node.id)
