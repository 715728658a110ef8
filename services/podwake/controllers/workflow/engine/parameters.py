"""Where a parameter gets its value."""

from collections.abc import Callable

from msgspec import structs

from podwake.controllers.workflow.engine import limits, names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.facts import Facts, Ref
from podwake.controllers.workflow.engine.spec import Parameter, Parameters
from podwake.controllers.workflow.engine.substitution import TAG, Scope, Unresolved, as_text

Arguments = Callable[[Parameter], str | None]
"""The argument for an input, if there is one."""


def value_of(parameter: Parameter, scope: Scope, facts: Facts) -> str | None:
    """Of an input or an argument."""
    if parameter.value is not None:
        return scope.text(parameter.value)
    source = parameter.value_from
    if not source or not (ref := source.config_map_key_ref):
        return None if parameter.default is None else scope.text(parameter.default)
    name, key = scope.text(ref.name), scope.text(ref.key)
    if found := facts.resource(Ref("ConfigMap", name)):
        # The label is the owner's consent to have the content copied into workflows.
        if found["metadata"].get("labels", {}).get(names.CONFIGMAP_TYPE) != "Parameter":
            raise Invalid(f"ConfigMap '{name}' needs the label {names.CONFIGMAP_TYPE}=Parameter")
        if key in found.get("data", {}):
            return str(found["data"][key])
    for fallback in (source.default, parameter.default):
        if fallback is not None:
            return scope.text(fallback)
    if ref.optional:
        return ""
    raise Invalid(f"parameter {parameter.name}: no ConfigMap '{name}' with the key '{key}'")


def passed(arguments: Parameters, scope: Scope, facts: Facts) -> Arguments:
    def argument_for(wanted: Parameter) -> str | None:
        given = next((p for p in arguments.parameters if p.name == wanted.name), None)
        try:
            return value_of(given, scope, facts) if given else None
        except Unresolved:
            # The output of a step that produced none gives way to the input's default.
            whole = TAG.fullmatch(as_text(given.value)) if given else None
            if whole and ".outputs." in whole[1] and wanted.default is not None:
                return None
            raise

    return argument_for


def bind(inputs: Parameters, arguments: Arguments, scope: Scope, facts: Facts) -> list[Parameter]:
    bound: list[Parameter] = []
    for wanted in inputs.parameters:
        value = arguments(wanted)
        if value is None:
            value = value_of(wanted, scope.with_values(input_variables(bound)), facts)
        if value is None:
            raise Invalid(f"inputs.parameters.{wanted.name} was not supplied")
        if len(value) > limits.OBJECT_BYTES:
            raise Invalid(f"inputs.parameters.{wanted.name} is too large to store")
        bound.append(structs.replace(wanted, value=value, value_from=None))
    return bound


def input_variables(inputs: list[Parameter]) -> dict[str, str]:
    return {f"inputs.parameters.{p.name}": as_text(p.value) for p in inputs}


def produced(output: Parameter) -> str | None:
    """An output's value, or else its default."""
    value = output.value
    if value is None and output.value_from:
        value = output.value_from.default
    return None if value is None else as_text(value)
