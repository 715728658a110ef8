"""Finds the errors in a workflow's spec that can be found before its first pod is created."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import depends, expression_checks, meter, times
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import (
    ResolvedTemplate,
    TemplateLibrary,
    is_dynamic,
)
from podwake.controllers.workflow.engine.spec import (
    Invocation,
    Json,
    Parameter,
    Spec,
    Step,
    Task,
    Template,
    handlers,
    parse,
    unsupported,
)
from podwake.controllers.workflow.engine.substitution import (
    Scope,
    Unresolved,
    as_text,
    variables_in,
)
from podwake.controllers.workflow.engine.variables import ARTIFACT, NODE_FIELDS, PARAMETER

IsDefined = Callable[[str], bool]

_STEP_NAME = re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,127}")
_LOCALS = ("node.name", "pod.name", "retries", "steps.name", "tasks.name", "inputs.parameters")
_CHECKED_APART = ("steps", "dag", "outputs", "metrics")
_OUTPUT_SOURCE = {"Pod": "path", "Steps": "parameter", "DAG": "parameter", "Suspend": "supplied"}


class Validator:
    def __init__(
        self, spec: Spec, library: TemplateLibrary, workflow: Scope, features: Sequence[Feature]
    ) -> None:
        self._features = features
        self._spec = spec
        self._library = library
        self._workflow = workflow
        self._checked: dict[str, IsDefined] = {}
        """The variables of each template that has been checked."""

    def check_workflow(self, raw: Json) -> None:
        spec = self._spec
        expression_checks.check({k: v for k, v in raw.items() if k != "templates"}, "spec")
        parse(spec.template_defaults, Template, "spec.templateDefaults")
        times.parse_duration(
            str(spec.pod_gc.delete_delay_duration), "spec.podGC.deleteDelayDuration"
        )
        _check_parameters(spec.arguments.parameters, "spec.arguments", "configMapKeyRef")
        for argument in spec.arguments.parameters:
            value = self._workflow.lookup(f"workflow.parameters.{argument.name}")
            where = f"spec.arguments.parameters.{argument.name}"
            if value is None and argument.value is None:
                raise Invalid(f"{where} needs a value")
            if argument.enum and value is not None and value not in map(as_text, argument.enum):
                raise Invalid(f"{where} has a value that is not in its enum")
        template_names = [str(template.get("name") or "") for template in spec.templates]
        _check_unique(template_names, "spec.templates")
        for name in template_names:
            self.check_template(self._library.named(name, self._library.home))
        if not spec.entrypoint:
            raise Invalid("spec.entrypoint is required")
        _check_hooks(spec, "spec")
        for call in (Invocation(template=spec.entrypoint), *handlers(spec).values()):
            _check_variables(msgspec.to_builtins(call), self._is_global, "spec")
            self._check_call(call, None, "spec", spec.arguments.parameters)
        for feature in self._features:
            feature.check_workflow()

    def check_template(self, resolved: ResolvedTemplate, outer: IsDefined | None = None) -> None:
        """Check a template and all that it calls. An inline one sees its caller's variables."""
        if resolved.where in self._checked:
            return
        template, where = resolved.template, resolved.where
        expression_checks.check(resolved.raw, where)
        _check_parameters(template.inputs.parameters, f"{where}.inputs", "configMapKeyRef")
        _check_outputs(template, f"{where}.outputs")
        own = {*_LOCALS, *(f"inputs.parameters.{p.name}" for p in template.inputs.parameters)}

        def known(name: str) -> bool:
            if name in own or (outer or self._is_global)(name):
                return True
            return any(feature.defines(name, resolved) for feature in self._features)

        self._checked[where] = known
        rest = {k: v for k, v in resolved.raw.items() if k not in _CHECKED_APART}
        # An input's own value is checked with each call that leaves it in force.
        rest["inputs"] = msgspec.to_builtins(template.inputs.artifacts)
        _check_variables(rest, known, where)
        for feature in self._features:
            feature.check_template(resolved)
        steps = {step.name: step for step in template.calls}
        _check_unique([step.name for step in template.calls], f"{where}.{resolved.call_prefix}")
        precedes = _order(template, where)

        def knows(visible: Callable[[str], bool]) -> IsDefined:
            return lambda name: known(name) or self._is_output(name, resolved, steps, visible)

        for step in steps.values():
            before = knows(partial(precedes, step.name))
            self._check_step(step, resolved, before, knows(step.name.__eq__))
        _check_variables(resolved.raw.get("outputs"), knows(steps.__contains__), where)

    def _is_global(self, name: str) -> bool:
        return (
            name.startswith((f"workflow.{PARAMETER}", f"workflow.{ARTIFACT}"))
            or self._workflow.lookup(name) is not None
        )

    def _is_output(
        self,
        name: str,
        caller: ResolvedTemplate,
        steps: dict[str, Step],
        visible: Callable[[str], bool],
    ) -> bool:
        call_prefix, step_name, field = (*name.split(".", 2), "", "")[:3]
        if call_prefix != caller.call_prefix or step_name not in steps or not visible(step_name):
            return False
        if field in NODE_FIELDS or field == "outputs.parameters" or is_dynamic(steps[step_name]):
            return True
        target = self._library.resolve(steps[step_name], caller).template
        if field == "outputs.result":
            return target.type == "Pod"
        if field.startswith(ARTIFACT):
            return any(field == ARTIFACT + output.name for output in target.outputs.artifacts)
        return any(field == PARAMETER + output.name for output in target.outputs.parameters)

    def _check_step(
        self, step: Step, caller: ResolvedTemplate, before: IsDefined, itself: IsDefined
    ) -> None:
        where = f"{caller.where}.{caller.call_prefix}.{step.name}"
        if not _STEP_NAME.fullmatch(step.name):
            raise Invalid(f"{where}: a name is at most 128 letters, digits and hyphens")
        if (step.with_items is not None) + bool(step.with_param) + bool(step.with_sequence) > 1:
            raise Invalid(f"{where} has more than one of withItems, withParam and withSequence")
        if step.on_exit and "exit" in step.hooks:
            raise Invalid(f"{where} has both onExit and hooks.exit")

        def known(name: str) -> bool:
            return (step.loops and name.partition(".")[0] == "item") or before(name)

        fields = msgspec.to_builtins(step)
        _check_variables(fields.pop("hooks", None), lambda name: known(name) or itself(name), where)
        fields.pop("inline", None)
        target = self._check_call(step, caller, where, outer=known)
        if target:
            fields["arguments"] = _used_arguments(step, target.template)
        _check_variables(fields, known, where)
        for feature in self._features:
            feature.check_step(step, caller, target)
        _check_hooks(step, where)
        for name, handler in handlers(step).items():
            self._check_call(handler, caller, f"{where}.hooks.{name}")

    def _check_call(
        self,
        call: Invocation,
        caller: ResolvedTemplate | None,
        where: str,
        inherited: Iterable[Parameter] = (),
        outer: IsDefined | None = None,
    ) -> ResolvedTemplate | None:
        meter.tick()
        inline = isinstance(call, Step) and call.inline is not None
        if bool(call.template) + bool(call.template_ref) + inline != 1:
            raise Invalid(f"{where} needs exactly one of template, templateRef and inline")
        _check_parameters(call.arguments.parameters, f"{where}.arguments", "configMapKeyRef")
        if is_dynamic(call):
            return None
        target = self._library.resolve(call, caller)
        self.check_template(target, outer if inline else None)
        given = {argument.name for argument in (*inherited, *call.arguments.parameters)}
        for declared in target.template.inputs.parameters:
            if declared.name in given:
                continue
            sources = (declared.value, declared.default, declared.value_from)
            if sources == (None, None, None):
                raise Invalid(f"{where}: inputs.parameters.{declared.name} was not supplied")
            own = msgspec.to_builtins(sources)
            _check_variables(own, self._checked[target.where], target.where)
        return target


def _used_arguments(call: Invocation, template: Template) -> Any:
    """The arguments for which the template has an input. The others are never evaluated."""
    given, inputs = call.arguments, template.inputs
    parameters, artifacts = {p.name for p in inputs.parameters}, {a.name for a in inputs.artifacts}
    used = [p for p in given.parameters if p.name in parameters]
    return msgspec.to_builtins([used, [a for a in given.artifacts if a.name in artifacts]])


def _order(template: Template, where: str) -> Callable[[str, str], bool]:
    """Returns a function of (step, other): whether `other` finishes before `step` starts."""
    if template.dag is None:
        group = {step.name: i for i, steps in enumerate(template.steps or ()) for step in steps}
        return lambda step, other: group[other] < group[step]
    try:
        graph = depends.Graph(template.dag)
        if "{{" not in template.dag.target:
            graph.targets(template.dag.target)
        for task in template.dag.tasks:
            _check_depends(task, graph)
    except Invalid as error:
        raise Invalid(f"{where}: {error}") from None
    needs = graph.needs
    return lambda task, other: other in needs[task] or other in graph.with_ancestors(needs[task])


def _check_depends(task: Task, graph: depends.Graph) -> None:
    if task.depends and (task.dependencies or task.continue_on):
        raise Invalid(f"task {task.name} cannot mix depends with dependencies or continueOn")
    for name, result in depends.terms(task):
        if result in depends.LOOP_RESULTS and not graph.tasks[name].loops:
            raise Invalid(f"task {task.name} depends on {name}.{result}, but {name} has no loop")


def _check_hooks(owner: Step | Spec, where: str) -> None:
    for name, hook in owner.hooks.items():
        if name != "exit" and not hook.expression:
            raise Invalid(f"{where}.hooks.{name} needs an expression")


def _check_outputs(template: Template, where: str) -> None:
    source = _OUTPUT_SOURCE[template.type]
    others = ("expression",) if source == "parameter" else ()
    if template.resource:
        source, others = "jsonPath", ("jqFilter",)
    _check_parameters(template.outputs.parameters, where, source, *others)
    for output in template.outputs.parameters:
        if (output.value is None) == (output.value_from is None):
            raise Invalid(f"{where}.parameters.{output.name} needs value or valueFrom.{source}")


def _check_parameters(parameters: list[Parameter], where: str, *sources: str) -> None:
    _check_unique([parameter.name for parameter in parameters], f"{where}.parameters")
    for parameter in parameters:
        if parameter.value_from:
            place = f"{where}.parameters.{parameter.name}.valueFrom"
            fields = msgspec.to_builtins(parameter.value_from).keys()
            for field in sorted(fields - {*sources, "default"}):
                raise unsupported(f"{place}.{field}")
            if len(fields & set(sources)) != 1:
                raise Invalid(f"{place} needs {' or '.join(sources)}")


def _check_unique(names: list[str], where: str) -> None:
    for name, count in Counter(names).items():
        if not name or count > 1:
            raise Invalid(f"{where}: the name '{name}' is empty or not unique")


def _check_variables(value: Any, known: IsDefined, where: str) -> None:
    for name in (*variables_in(value), *expression_checks.required_variables(value)):
        meter.tick()
        if not known(name):
            raise Invalid(f"{where}: {Unresolved(name)}")
