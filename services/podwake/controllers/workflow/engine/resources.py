"""`resource` templates: kubectl, run in the step's pod under the step's service account."""

import re

from podwake.controllers.workflow.engine import helpers, limits, names, outputs, yaml_text
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.helpers import Command, Helper
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.pod_draft import PodDraft
from podwake.controllers.workflow.engine.spec import Json, Template, unsupported
from podwake.controllers.workflow.engine.spec.pod_templates import Resource
from podwake.controllers.workflow.engine.substitution import as_text

_ACTIONS = ("get", "create", "apply", "delete", "replace", "patch")
_WORD = r"[-\w./]"
_REQUIREMENT = re.compile(
    rf"""\s*+(?P<text>(?P<absent>!)?\s*+(?P<key>{_WORD}++)
        (?:\s*+(?P<sign>==|!=|=|>|<)\s*+(?P<value>{_WORD}*+)
        |\s++(?P<set>in|notin)\s*+\((?P<values>[^()]*+)\))?)\s*+(?:,|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "in", "==": "in", "!=": "notin"}


class Resources(Feature):
    def check_template(self, resolved: ResolvedTemplate) -> None:
        resource, where = resolved.template.resource, f"{resolved.where}.resource"
        if not resource:
            return
        if "{{" not in resource.action:
            _check_action(resource.action, where)
        if resource.manifest and resource.manifest_from:
            raise Invalid(f"{where} has both manifest and manifestFrom")
        if not (resource.manifest or resource.manifest_from or resource.flags):
            raise Invalid(f"{where} needs manifest, manifestFrom or flags")
        if resource.manifest_from:
            _manifest_path(resolved.template, where)
            if resource.set_owner_reference:
                raise unsupported(f"{where}.setOwnerReference with manifestFrom")
        for condition in (resource.success_condition, resource.failure_condition):
            if "{{" not in condition:
                requirements(condition, where)


def add_container(pod: PodDraft) -> None:
    resource, scope = pod.template.resource, pod.execution.scope
    if not resource:
        return
    helper = Helper(names.MAIN, "kubectl", ["kubectl"])
    helper.commands += _act(pod, resource, f"{helper.home}/manifest.yaml")
    success, failure = (
        requirements(scope.text(condition), "resource")
        for condition in (resource.success_condition, resource.failure_condition)
    )
    if (success or failure) and scope.text(resource.action) != "delete":
        helper.commands.append(
            ["await_conditions", as_text(success), str(len(success)), as_text(failure)]
        )
    declared = pod.execution.node.outputs.parameters if pod.execution.node.outputs else []
    files = outputs.paths(declared)
    for output in declared:
        if (source := output.value_from) and (query := source.json_path or source.jq_filter):
            read = "json_path" if source.json_path else "jq_filter"
            helper.about(f"outputs.parameters.{output.name}", [[read, files[output.name], query]])
    pod.add_helper_as_main(helper)
    executor = pod.template.executor or pod.evaluator.spec.executor
    if executor and executor.service_account_name:
        account = scope.text(executor.service_account_name)
        pod.spec |= {"serviceAccountName": account, "automountServiceAccountToken": True}


def _act(pod: PodDraft, resource: Resource, file: str) -> list[Command]:
    scope = pod.execution.scope
    action = _check_action(scope.text(resource.action), "resource")
    flags = scope.render(resource.flags)
    manifest, commands = scope.text(resource.manifest), []
    if resource.manifest_from:
        file = scope.text(_manifest_path(pod.template, "resource"))
    elif manifest:
        if resource.set_owner_reference:
            manifest = _owned(manifest, pod.metadata["ownerReferences"])
        commands.append(helpers.put(file, manifest))
    names_object = bool(manifest or resource.manifest_from)
    words = ["act", action]
    if action == "patch":
        words += f"--type={resource.merge_strategy or 'strategic'}", f"--patch-file={file}"
        names_object = resource.merge_strategy != "json" and not flags
        if flags and resource.merge_strategy != "json":
            names_object = "kind" in yaml_text.mapping(manifest, "resource.manifest")
    if names_object:
        words.append(f"--filename={file}")
    if action == "delete":
        return [*commands, ["run", "kubectl", *words[1:], "--ignore-not-found", *flags]]
    return [*commands, [*words, *flags, "--output=json"]]


def _manifest_path(template: Template, where: str) -> str:
    assert template.resource and template.resource.manifest_from
    name = template.resource.manifest_from.artifact.name
    for artifact in template.inputs.artifacts:
        if artifact.name == name:
            return artifact.path
    raise Invalid(f"{where}.manifestFrom: there is no input artifact named {name}")


def _owned(manifest: str, owners: list[Json]) -> str:
    objects = yaml_text.documents(manifest, "resource.manifest")
    for one in objects:
        metadata = one.get("metadata") if isinstance(one, dict) else None
        others = isinstance(metadata, dict) and (metadata.get("ownerReferences") or [])
        if not isinstance(metadata, dict) or not isinstance(others, list):
            raise Invalid("resource.setOwnerReference needs a manifest with valid metadata")
        metadata["ownerReferences"] = others + owners
    return "\n".join(map(as_text, objects))


def _check_action(action: str, where: str) -> str:
    if action not in _ACTIONS:
        raise Invalid(f"{where}.action must be one of {', '.join(_ACTIONS)}")
    return action


def requirements(condition: str, where: str) -> list[Json]:
    """Parse a condition: a label selector whose keys are paths into the object."""
    if len(condition) > limits.EXPRESSION_CHARS:
        raise Invalid(f"{where}: a condition is longer than {limits.EXPRESSION_CHARS} characters")
    parsed, at, condition = [], 0, condition.strip()
    while at < len(condition):
        found = _REQUIREMENT.match(condition, at)
        operator = found and (found["sign"] or found["set"])
        numeric = found and (operator not in (">", "<") or re.fullmatch(r"-?\d+", found["value"]))
        if not found or not numeric or (operator and found["absent"]):
            raise Invalid(f"{where}: cannot parse the condition '{condition}'")
        operator = _OPERATORS.get(operator or "", operator or found["absent"] or "exists")
        values = [value.strip() for value in (found["value"] or found["values"] or "").split(",")]
        path, text = found["key"].split("."), " ".join(found["text"].split())
        parsed.append({"text": text, "path": path, "operator": operator, "values": values})
        at = found.end()
    return parsed
