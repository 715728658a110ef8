"""What steps and DAG tasks have in common: `when`, loops, handlers and outputs."""

from collections.abc import Callable, Sequence

from msgspec import structs

from podwake.controllers.workflow.engine import hooks, loops, meter, parameters, variables, when
from podwake.controllers.workflow.engine.artifacts import references
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Call, Frame
from podwake.controllers.workflow.engine.nodes import (
    ERROR,
    FAILED,
    SKIPPED,
    SUCCEEDED,
    Node,
    Values,
)
from podwake.controllers.workflow.engine.spec import Parameter, Step, handlers
from podwake.controllers.workflow.engine.substitution import Scope, Unresolved

_FAILED_FAST = "template has failed or errored children and failFast enabled"


class Calls:
    """Runs the steps of one Steps node, or the tasks of one DAG node.

    `locate` maps the name of a step or task to two node names: its own, and that of the group that
    holds its items if it loops.
    """

    def __init__(
        self, evaluator: Evaluator, frame: Frame, locate: Callable[[str], tuple[str, str]]
    ) -> None:
        self._evaluator = evaluator
        self._nodes = evaluator.nodes
        self._frame = frame
        self._locate = locate
        self._steps = {step.name: step for step in frame.resolved.template.calls}
        self._values: dict[str, str | None] = {}
        self.scope = frame.scope.with_lookup(self._cached)

    def run_step(self, step: Step, name: str, after: Sequence[Node], scope: Scope) -> bool:
        """Run a step or one loop item. Returns whether it and its handlers have finished."""
        meter.tick()
        result = self._frame.resolved.uses_result_of(step)
        call = Call(name, step, scope, self._frame, after, result=result)
        node = self._nodes.named(name)
        if node is None and step.when:
            try:
                if not when.holds(condition := scope.text(step.when)):
                    node = self.skip(call, SKIPPED, f"when '{condition}' evaluated false")
            except Invalid as error:
                node = self.skip(call, ERROR, str(error))
        node = self._evaluator.execute(call)
        if node is None or node.type == "Skipped" or not handlers(step):
            return node is not None and node.fulfilled
        own, subject = f"{self._frame.resolved.call_prefix}.{step.name}.", node

        def of_itself(name: str) -> str | None:
            if not name.startswith(own):
                return None
            value = variables.of_node(subject, name[len(own) :])
            # The outer scope would answer with the outputs of the whole, unfinished loop.
            if value is None and step.loops:
                raise Unresolved(name)
            return value

        # A hook can read steps that have yet to finish, whose values must not be cached.
        scope = scope.with_lookup(self._lookup).with_lookup(of_itself)
        return hooks.run(self._evaluator, step, node, self._frame, scope)

    def expand(self, step: Step, name: str, after: Sequence[Node]) -> Sequence[object]:
        """Return a loop's items. If there are none, add a node whose message says why."""
        meter.tick()
        call = Call(name, step, self.scope, self._frame, after)
        try:
            if items := loops.items(step, self.scope):
                return items
            phase, message = SKIPPED, "Skipped, empty params"
        except Invalid as error:
            phase, message = ERROR, str(error)
            if self._when_is_false(step):
                phase, message = SKIPPED, f"when '{self.scope.text(step.when)}' evaluated false"
        if self._nodes.named(name) is None:
            self.skip(call, phase, message)
        return ()

    def run_loop(self, step: Step, name: str, items: Sequence[object], group: Node) -> bool:
        """Run the items as children of `group`. Returns whether all have finished."""
        # Items are matched to nodes by index, so an item whose text has changed does not run twice.
        started = self._nodes.items(group, name)
        plain = not handlers(step)
        over, held = True, False
        for index in range(max(len(items), max(started, default=-1) + 1)):
            node = started.get(index)
            if (node.finished and plain) if node else (held or index >= len(items)):
                continue
            item = items[index] if index < len(items) else ""
            item_name = node.name if node else name + loops.suffix(index, item)
            scope = self.scope.with_values(loops.variables(item))
            if not self.run_step(step, item_name, [group], scope):
                over = False
                held = held or self._nodes.named(item_name) is None
        return over

    def skip(self, call: Call, phase: str, message: str) -> Node:
        node = self._evaluator.add(call.name, "Skipped", self._frame, call.after, call)
        return self._nodes.finish(node, phase, message)

    def failed_fast(self) -> bool:
        """Whether `failFast` has tripped. If so, fail the template once nothing is running."""
        frame, nodes = self._frame, self._nodes
        id_ = frame.node.id
        if not frame.resolved.template.fail_fast or id_ not in nodes.has_failure:
            return False
        if not nodes.active[id_] and not frame.handler_pending:
            nodes.finish_all([*nodes.by_boundary[id_], frame.node], FAILED, _FAILED_FAST)
        return True

    def finish_template(self, phase: str, message: str, last: Sequence[Node]) -> None:
        """Finish the Steps or DAG node. What follows it will be attached to the nodes `last`."""
        node = self._frame.node
        node.outbound_nodes = [out.id for out in self._nodes.outbounds(last)]
        # `continueOn` forgives a step's own failure, but not a shutdown or the workflow's deadline.
        forgiven = phase == SUCCEEDED and node.id in self._nodes.has_failure
        if forgiven and self._evaluator.interrupt(node, self._frame.in_handler):
            return
        declared = self._frame.resolved.template.outputs
        if phase == SUCCEEDED and (declared.parameters or declared.artifacts):
            node.outputs = Values(
                [self._output(output) for output in declared.parameters],
                artifacts=references.of_template(declared.artifacts, self.scope),
            )
            meter.charge_for(node.outputs)
        self._nodes.finish(node, phase, message)

    def _output(self, output: Parameter) -> Parameter:
        source = output.value_from
        try:
            if source and source.expression:
                value = self.scope.expression_text(self.scope.text(source.expression))
            else:
                value = self.scope.text(source.parameter if source else output.value)
        except Unresolved:
            if source is None or source.default is None:
                raise
            value = self.scope.text(source.default)
        global_name = self.scope.text(output.global_name)
        return structs.replace(output, value=value, value_from=None, global_name=global_name)

    def _when_is_false(self, step: Step) -> bool:
        """Whether `when` is false without reference to an item.

        A loop over the output of a skipped step is often guarded in this way, and must then be
        skipped, not failed for its missing list.
        """
        try:
            return bool(step.when) and not when.holds(self.scope.text(step.when))
        except Invalid:
            return False

    def _cached(self, variable: str) -> str | None:
        if self._values.get(variable) is None:
            self._values[variable] = self._lookup(variable)
        return self._values[variable]

    def _lookup(self, variable: str) -> str | None:
        """Resolve a variable such as `steps.NAME.outputs.result` or `tasks.NAME.status`."""
        call_prefix, name, field = (*variable.split(".", 2), "", "")[:3]
        if call_prefix != self._frame.resolved.call_prefix or not field or name not in self._steps:
            return None
        step = self._steps[name]
        node_name, group_name = self._locate(name)
        node, group = self._nodes.named(node_name), self._nodes.named(group_name)
        if step.loops and group and (node is None or field.startswith("outputs.")):
            items = self._nodes.items(group, node_name) if group.type != "Skipped" else {}
            return variables.of_loop([items[index] for index in sorted(items)], field)
        value = variables.of_node(node, field) if node else None
        if value is None and field.startswith(variables.PARAMETER):
            declared = self._evaluator.resolve(
                step, self.scope, self._frame
            ).template.outputs.parameters
            for output in declared:
                if field == variables.PARAMETER + output.name:
                    return parameters.output_value(structs.replace(output, value=None))
        return value
