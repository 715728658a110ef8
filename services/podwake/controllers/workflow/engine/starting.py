"""Adds the node of a call, with its inputs bound and its outputs declared."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from podwake.controllers.workflow.engine import limits, meter, names, parameters
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.execution import Call
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import Node, Values
from podwake.controllers.workflow.engine.spec import Invocation, Parameter
from podwake.controllers.workflow.engine.substitution import Scope

if TYPE_CHECKING:
    from podwake.controllers.workflow.engine.evaluator import Evaluator

LEAVES = ("Pod", "Suspend")


def start(evaluator: Evaluator, call: Call, target: ResolvedTemplate, kind: str) -> Node:
    if call.frame and call.frame.depth >= limits.DEPTH:
        raise Invalid(f"Maximum recursion depth exceeded: the limit is {limits.DEPTH}")
    template = target.template
    scope = evaluator.scope(call, target, None)
    # A variable that the caller does not define, such as {{pod.name}}, resolves in the scope of
    # the called template.
    given = parameters.argument_lookup(
        call.invocation.arguments, scope.with_lookup(call.scope.lookup), evaluator.cluster
    )

    def argument(declared: Parameter) -> str | None:
        value = given(declared)
        if value is None and call.frame is None:
            return scope.lookup(f"workflow.parameters.{declared.name}")
        return value

    inputs = parameters.bind(template.inputs, argument, scope, evaluator.cluster)
    scope = scope.with_values(parameters.input_variables(inputs))
    display_name = scope.text(template.annotations.get(names.DISPLAY_NAME, ""))
    declared = None
    if kind in LEAVES and (template.outputs.parameters or (call.result and kind == "Pod")):
        rendered = {"parameters": scope.render(msgspec.to_builtins(template.outputs.parameters))}
        declared = msgspec.convert(rendered, Values)
    node = evaluator.add(call.name, kind, call.frame, call.after, call)
    if node.template_ref:
        node.template_ref = rendered_target(call.invocation, call.scope).template_ref
    else:
        node.template_name = template.name
    node.display_name = display_name or node.display_name
    node.inputs = Values(inputs) if inputs else None
    node.outputs = declared
    meter.charge_for([display_name, inputs, declared])
    return node


def rendered_target(invocation: Invocation, scope: Scope) -> Invocation:
    """The invocation's `template` and `templateRef`, with their variables substituted."""
    ref = invocation.template_ref
    if ref:
        ref = msgspec.structs.replace(
            ref, name=scope.text(ref.name), template=scope.text(ref.template)
        )
    return Invocation(template=scope.text(invocation.template), template_ref=ref)
