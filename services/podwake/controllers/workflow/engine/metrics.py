"""Turns the `metrics` of a workflow and its templates into samples.

A metric that cannot be computed does not fail the workflow. As in Argo, a condition says why.
"""

import math
import re
from contextlib import suppress

from podwake.controllers.workflow.engine import meter, parameters, times, variables, when
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.execution import Call, Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import RUNNING, Node
from podwake.controllers.workflow.engine.samples import Sample
from podwake.controllers.workflow.engine.spec import unsupported
from podwake.controllers.workflow.engine.spec.metrics import Metric, Metrics
from podwake.controllers.workflow.engine.substitution import TAG, Scope

CONDITION = "MetricsError"
_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]{0,127}")
_DURATION = re.compile(r"\{\{\s*(workflow\.)?duration\s*\}\}")
_TEXT_CHARS = 256
_SAMPLES_PER_PASS = 5_000


class CustomMetrics(Feature):
    def check_workflow(self) -> None:
        _check(self.evaluator.spec.metrics, "spec.metrics")

    def check_template(self, resolved: ResolvedTemplate) -> None:
        _check(resolved.template.metrics, f"{resolved.where}.metrics")

    def started(self, execution: Execution) -> None:
        self._of_node(execution.node, execution.call, execution.target)

    def finished(self, node: Node, call: Call) -> None:
        if node.type != "Skipped":
            with suppress(Invalid):  # the node has failed for the same reason
                self._of_node(
                    node, call, self.evaluator.resolve(call.invocation, call.scope, call.frame)
                )

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        self._of_workflow(RUNNING)
        return True

    def ended(self, phase: str) -> None:
        self._of_workflow(phase)

    def _of_workflow(self, phase: str) -> None:
        evaluator = self.evaluator
        if evaluator.spec.metrics:
            started = times.parse_time(evaluator.status["startedAt"])
            own = {"status": phase, "workflow.status": phase}
            own["duration"] = f"{evaluator.now - started:f}"
            scope = evaluator.globals.scope.with_values(own)
            self._emit(evaluator.spec.metrics, scope, phase != RUNNING)

    def _of_node(self, node: Node, call: Call, target: ResolvedTemplate) -> None:
        # Each attempt counts, so the Retry node that holds them does not.
        if not target.template.metrics or node.type == "Retry":
            return
        started = times.parse_time(node.started_at)
        seconds = max(times.parse_time(node.finished_at) - started, 0)
        own = {"status": node.phase, "duration": f"{seconds:f}"}
        for output in node.outputs.parameters if node.outputs else ():
            own[variables.PARAMETER + output.name] = parameters.output_value(output) or ""
        for name in ("exitCode", "outputs.result"):
            own[name] = variables.of_node(node, name) or ""
        scope = self.evaluator.scope(call, target, node).with_values(own)
        self._emit(target.template.metrics, scope, node.finished)

    def _emit(self, metrics: Metrics, scope: Scope, finished: bool) -> None:
        for metric in metrics.prometheus:
            if not finished and not (metric.gauge and metric.gauge.realtime):
                continue
            meter.tick()
            try:
                if not metric.when or when.holds(_text(metric.when, scope)):
                    sample = _sample(metric, scope)
                    if not finished:
                        since = self.evaluator.now - sample.value
                        sample = sample._replace(operation="since", value=since)
                    self._add(sample)
            except Invalid as error:
                self._report(f"metric {metric.name[:200]}: {str(error)[:500]}")

    def _add(self, sample: Sample) -> None:
        samples = self.evaluator.samples
        if len(samples) >= _SAMPLES_PER_PASS:
            raise Invalid(f"more than {_SAMPLES_PER_PASS} samples came at once")
        samples.append(sample)

    def _report(self, message: str) -> None:
        status = self.evaluator.status
        others = [c for c in status.get("conditions") or () if c.get("type") != CONDITION]
        status["conditions"] = [*others, {"type": CONDITION, "status": "True", "message": message}]


def _check(metrics: Metrics | None, where: str) -> None:
    for metric in metrics.prometheus if metrics else ():
        place = f"{where}.{metric.name}"
        if not _NAME.fullmatch(TAG.sub("x", metric.name)):
            raise Invalid(f"{place}: a name is at most 128 letters, digits and underscores")
        if sum(map(bool, (metric.counter, metric.gauge, metric.histogram))) != 1:
            raise Invalid(f"{place} needs exactly one of counter, gauge and histogram")
        if (
            metric.gauge
            and metric.gauge.realtime
            and not _DURATION.fullmatch(str(metric.gauge.value))
        ):
            raise Invalid(f"{place}: a real-time gauge shows {{{{duration}}}} or the workflow's")
        if re.search(r"resourcesDuration[.\[]", repr(metric)):
            raise unsupported(f"{place}: resourcesDuration")


def _text(text: str, scope: Scope) -> str:
    return scope.text(text, also=("status", "duration", "exitCode"))


def _sample(metric: Metric, scope: Scope) -> Sample:
    kind = metric.counter or metric.gauge or metric.histogram
    assert kind
    name, text = _text(metric.name, scope), _text(str(kind.value), scope)
    labels = {label.key: _text(label.value, scope) for label in metric.labels}
    if not _NAME.fullmatch(name):
        raise Invalid(f"'{name[:200]}' is not a name for a metric")
    if any(len(value) > _TEXT_CHARS for value in labels.values()):
        raise Invalid(f"a label's value is longer than {_TEXT_CHARS} characters")
    value = math.nan
    with suppress(ValueError):
        value = float(text)
    if not math.isfinite(value) or (metric.counter and value < 0):
        raise Invalid(f"'{text[:100]}' is not a number that it can take")
    help_text = _text(metric.help, scope)[:_TEXT_CHARS]
    sample = Sample(name, tuple(sorted(labels.items())), "add", value, help_text)
    if metric.histogram:
        return sample._replace(operation="observe", buckets=tuple(metric.histogram.buckets))
    if metric.gauge and metric.gauge.operation != "Add":
        subtract = metric.gauge.operation == "Sub"
        return sample._replace(value=-value) if subtract else sample._replace(operation="set")
    return sample
