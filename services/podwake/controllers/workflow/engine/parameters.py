"""Where a parameter gets its value."""

from collections.abc import Callable

from msgspec import structs

from podwake.controllers.workflow.engine import limits, meter, names
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ResourceRef
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec import Parameter, Parameters
from podwake.controllers.workflow.engine.substitution import TAG, Scope, Unresolved, as_text

Arguments = Callable[[Parameter], str | None]
"""Returns the argument that the caller passes for an input parameter, or None."""


def value_of(parameter: Parameter, scope: Scope, cluster: ClusterState) -> str | None:
    """The value of an input or argument: its `value`, else its ConfigMap key, else its default."""
    if parameter.value is not None:
        return scope.text(parameter.value)
    source = parameter.value_from
    if not source or not (ref := source.config_map_key_ref):
        return None if parameter.default is None else scope.text(parameter.default)
    name, key = scope.text(ref.name), scope.text(ref.key)
    if found := cluster.resource(ResourceRef("ConfigMap", name)):
        # The label is the owner's consent to have the content copied into workflows.
        if found["metadata"].get("labels", {}).get(names.CONFIGMAP_TYPE) != "Parameter":
            raise Invalid(f"ConfigMap '{name}' needs the label {names.CONFIGMAP_TYPE}=Parameter")
        if key in found.get("data", {}):
            value = str(found["data"][key])
            meter.charge(len(value))  # any number of parameters can name one key
            return value
    for fallback in (source.default, parameter.default):
        if fallback is not None:
            return scope.text(fallback)
    if ref.optional:
        return ""
    raise Invalid(f"parameter {parameter.name}: no ConfigMap '{name}' with the key '{key}'")


def argument_lookup(arguments: Parameters, scope: Scope, cluster: ClusterState) -> Arguments:
    def argument_for(declared: Parameter) -> str | None:
        given = next((p for p in arguments.parameters if p.name == declared.name), None)
        try:
            return value_of(given, scope, cluster) if given else None
        except Unresolved:
            # If the argument is just an output that its step did not produce, use the input's
            # default.
            whole = TAG.fullmatch(as_text(given.value)) if given else None
            if whole and ".outputs." in whole[0] and declared.default is not None:
                return None
            raise

    return argument_for


def bind(
    inputs: Parameters, arguments: Arguments, scope: Scope, cluster: ClusterState
) -> list[Parameter]:
    """Give each input its value. An input may refer to those declared before it."""
    bound: list[Parameter] = []
    for declared in inputs.parameters:
        meter.tick()
        value = arguments(declared)
        if value is None:
            value = value_of(declared, scope.with_values(input_variables(bound)), cluster)
        if value is None:
            raise Invalid(f"inputs.parameters.{declared.name} was not supplied")
        if len(value) > limits.OBJECT_BYTES:
            raise Invalid(f"inputs.parameters.{declared.name} is too large to store")
        bound.append(structs.replace(declared, value=value, value_from=None))
    return bound


def input_variables(inputs: list[Parameter]) -> dict[str, str]:
    return {f"inputs.parameters.{p.name}": as_text(p.value) for p in inputs}


def output_value(output: Parameter) -> str | None:
    """An output's value, or else its default."""
    value = output.value
    if value is None and output.value_from:
        value = output.value_from.default
    return None if value is None else as_text(value)
