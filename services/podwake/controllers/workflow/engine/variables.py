"""The values of `{{workflow.…}}`, `{{steps.…}}` and `{{tasks.…}}`."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import meter, names, parameters, times
from podwake.controllers.workflow.engine.artifacts import references
from podwake.controllers.workflow.engine.cluster_state import ClusterState
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import (
    FAILED_OR_ERROR,
    SKIPPED,
    SUCCEEDED,
    Node,
    Nodes,
    Values,
)
from podwake.controllers.workflow.engine.spec import Json, Spec
from podwake.controllers.workflow.engine.substitution import Scope, as_text, variables_in

_STRFTIME = frozenset("aAbBcdHIjmMpSwxXyYzZ")
NODE_FIELDS: dict[str, Callable[[Node], str | None]] = {
    "id": lambda node: node.id,
    "status": lambda node: node.phase,
    "ip": lambda node: node.pod_ip,
    "hostNodeName": lambda node: node.host_node_name,
    "startedAt": lambda node: node.started_at,
    "finishedAt": lambda node: node.finished_at,
    "exitCode": lambda node: node.outputs.exit_code if node.outputs else None,
}
_OF_A_STEP = ("pod.", "node.", "retries", "lastRetry.", "steps.name", "tasks.name")
PARAMETER = "outputs.parameters."
ARTIFACT = "outputs.artifacts."


class Globals:
    """Resolves `{{workflow.…}}`."""

    def __init__(
        self,
        metadata: Json,
        spec: Spec,
        status: Json,
        nodes: Nodes,
        cluster: ClusterState,
        now: float,
    ) -> None:
        self.scope = Scope(self._lookup, now)
        self.outcome = "Running"
        self._metadata = metadata
        self._spec = spec
        self._status = status
        self._nodes = nodes
        self._cluster = cluster
        self._now = now
        self._arguments = {p.name: p for p in spec.arguments.parameters}
        self.late = {
            f"workflow.parameters.{name}": argument.value
            for name, argument in self._arguments.items()
            if any(used.startswith(_OF_A_STEP) for used in variables_in(argument.value))
        }
        """The text of the arguments that only a template can resolve. See `late_arguments`."""
        self._values: dict[str, str | None] = {}
        self._exported = 0

    def parameter(self, name: str) -> str | None:
        if f"workflow.parameters.{name}" in self.late:
            return None
        if name in self._arguments and name not in self._values:
            self._values[name] = None  # a parameter that refers to itself stays unresolved
            try:
                value = parameters.value_of(self._arguments[name], self.scope, self._cluster)
            finally:
                del self._values[name]
            self._values[name] = value
        return self._values.get(name)

    def export(self) -> dict[str, str]:
        """Bring `status.outputs` up to date with the nodes that have finished, and return it."""
        stored = self._status.get("outputs") or {}
        values = {entry["name"]: entry.get("value", "") for entry in stored.get("parameters") or ()}
        artifacts = {entry["name"]: entry for entry in stored.get("artifacts") or ()}
        for node in self._nodes.newly_finished[self._exported :]:
            outputs = node.outputs or Values()
            for output in outputs.parameters:
                if output.global_name and output.value is not None:
                    values[output.global_name] = as_text(output.value)
            for artifact in outputs.artifacts:
                if name := artifact.global_name:
                    renamed = msgspec.structs.replace(artifact, name=name, global_name="", path="")
                    artifacts[name] = msgspec.to_builtins(renamed)
        self._exported = len(self._nodes.newly_finished)
        entries = [{"name": name, "value": value} for name, value in values.items()]
        parts = {"parameters": entries, "artifacts": [*artifacts.values()]}
        if values or artifacts:
            self._status["outputs"] = {part: listed for part, listed in parts.items() if listed}
        return {PARAMETER + name: value for name, value in values.items()} | {
            ARTIFACT + name: as_text(artifact) for name, artifact in artifacts.items()
        }

    def _lookup(self, variable: str) -> str | None:
        match variable.split(".", 2):
            case ["workflow", "name" | "namespace" | "uid" as field]:
                return str(self._metadata[field])
            case ["workflow", "parameters"] | ["workflow", "parameters", "json"]:
                return as_text([{"name": n, "value": self.parameter(n)} for n in self._arguments])
            case ["workflow", "parameters", name]:
                return self.parameter(name)
            case ["workflow", "labels" | "annotations" as field, *key]:
                entries: dict[str, str] = self._metadata[field]
                return as_text(entries) if key in ([], ["json"]) else entries.get(key[0])
            case ["workflow", "outputs", _]:
                return self.export().get(variable.removeprefix("workflow."))
            case ["workflow", "creationTimestamp", *part]:
                return _format(self._metadata["creationTimestamp"], "".join(part))
            case ["workflow", "scheduledTime"]:
                created = self._metadata["creationTimestamp"]
                return str(self._metadata["annotations"].get(names.SCHEDULED, created))
            case ["workflow", "serviceAccountName"]:
                return self._spec.service_account_name or ""
            case ["workflow", "mainEntrypoint"]:
                return self._spec.entrypoint
            case ["workflow", "priority"]:
                return str(self._spec.priority)
            case ["workflow", "duration"]:
                return f"{self._now - times.parse_time(self._status['startedAt']):f}"
            case ["workflow", "status"]:
                return self.outcome
            case ["workflow", "failures"]:
                return msgspec.json.encode(as_text(self._failures())).decode()
        return None

    def _failures(self) -> list[Json]:
        return [
            {
                "displayName": node.display_name,
                "message": node.message,
                "templateName": node.template,
                "phase": node.phase,
                "podName": names.pod_name(self._metadata["name"], node.id, node.template),
                "finishedAt": node.finished_at,
            }
            for node in self._nodes
            if node.phase in FAILED_OR_ERROR
        ]


def _format(stamp: str, part: str) -> str | None:
    seconds = int(times.parse_time(stamp))
    if part in _STRFTIME:
        return time.strftime(f"%{part}", time.gmtime(seconds))
    return {"": stamp, "RFC3339": stamp, "s": str(seconds)}.get(part)


def of_node(node: Node, field: str) -> str | None:
    """A field of a step or task, such as `status` or `outputs.result`."""
    if field in NODE_FIELDS:
        return NODE_FIELDS[field](node)
    outputs = node.outputs or Values()
    if field == "outputs.result":
        return outputs.result
    if field.startswith(ARTIFACT):
        return references.variable(outputs.artifacts, field.removeprefix(ARTIFACT))
    values = _parameters(outputs)
    return as_text(values) if field == "outputs.parameters" else values.get(_name(field))


def of_loop(items: Sequence[Node], field: str) -> str | None:
    """The outputs of a loop's items together, as a JSON list."""
    # A pod that `argo resubmit --memoized` reuses is Skipped, and has outputs.
    good = [node.outputs for node in items if node.phase in (SUCCEEDED, SKIPPED) and node.outputs]
    if field == "outputs.result":
        return as_text([_parsed(o.result) for o in good if o.result is not None])
    if field == "outputs.parameters":
        return as_text([_parameters(outputs) for outputs in good])
    if not field.startswith(PARAMETER):
        raise Invalid(f"a looped step has no single {field}")
    values = [v for outputs in good if (v := _parameters(outputs).get(_name(field))) is not None]
    parsed = [_parsed(value) for value in values]
    return as_text(parsed if all(isinstance(v, dict | list) for v in parsed) else values)


def _name(field: str) -> str:
    return field.removeprefix(PARAMETER)


def _parameters(outputs: Values) -> dict[str, str]:
    found = ((p.name, parameters.output_value(p)) for p in outputs.parameters)
    return {name: value for name, value in found if value is not None}


def _parsed(text: str) -> Any:
    meter.charge_decoding(text)
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    return text
