"""What steps and DAG tasks have in common: `when`, loops, exit handlers and outputs."""

from collections.abc import Callable, Sequence
from functools import cache

from msgspec import structs

from podwake.controllers.workflow.engine import loops, names, parameters, variables, when
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import (
    ERROR,
    FAILED,
    SKIPPED,
    SUCCEEDED,
    Node,
    Values,
)
from podwake.controllers.workflow.engine.run import Call, Frame, Run
from podwake.controllers.workflow.engine.spec import Parameter, Step, exit_handler
from podwake.controllers.workflow.engine.substitution import Scope, Unresolved

_FAILED_FAST = "template has failed or errored children and failFast enabled"


class Calls:
    """Runs the calls of one Steps or DAG node.

    `locate` gives a call's node name, and that of the node that holds its items if it loops.
    """

    def __init__(self, run: Run, frame: Frame, locate: Callable[[str], tuple[str, str]]) -> None:
        self._run = run
        self._nodes = run.nodes
        self._frame = frame
        self._locate = locate
        self._steps = {step.name: step for step in frame.resolved.template.calls}
        self.scope = frame.scope.with_lookup(cache(self._lookup))

    def single(self, step: Step, name: str, after: Sequence[Node], scope: Scope) -> bool:
        """Run a step, or one item of it. Says whether it is over, its exit handler included."""
        result = self._frame.resolved.uses_result_of(step)
        call = Call(name, step, scope, self._frame, after, result=result)
        node = self._nodes.named(name)
        if node is None and step.when:
            try:
                if not when.holds(condition := scope.text(step.when)):
                    node = self.skip(call, SKIPPED, f"when '{condition}' evaluated false")
            except Invalid as error:
                node = self.skip(call, ERROR, str(error))
        node = self._run.execute(call)
        if node is None or not node.finished:
            return False
        handler = exit_handler(step)
        if handler is None or node.type == "Skipped":
            return True
        own, ended = f"{self._frame.resolved.noun}.{step.name}.", node

        def of_itself(name: str) -> str | None:
            if not name.startswith(own):
                return None
            value = variables.of_node(ended, name[len(own) :])
            if value is None and step.loops:  # or the unfinished loop's list would stand in
                raise Unresolved(name)
            return value

        scope = scope.with_lookup(of_itself)
        call = Call(names.handler_name(name), handler, scope, self._frame, [node], hooked=True)
        return self._run.handle_exit(call)

    def expand(self, step: Step, name: str, after: Sequence[Node]) -> Sequence[object]:
        """A loop's items. If there are none, the step gets a node that says why."""
        call = Call(name, step, self.scope, self._frame, after)
        try:
            if items := loops.items(step, self.scope):
                return items
            phase, message = SKIPPED, "Skipped, empty params"
        except Invalid as error:
            phase, message = ERROR, str(error)
            if self._ruled_out(step):
                phase, message = SKIPPED, f"when '{self.scope.text(step.when)}' evaluated false"
        if self._nodes.named(name) is None:
            self.skip(call, phase, message)
        return ()

    def loop(self, step: Step, name: str, items: Sequence[object], group: Node) -> bool:
        """Run the items as children of `group`, and say whether all are over."""
        # Items are known by index, so one whose text has changed is still not run again.
        started = self._nodes.items(group, name)
        plain = exit_handler(step) is None
        over, held = True, False
        for index in range(max(len(items), max(started, default=-1) + 1)):
            node = started.get(index)
            if (node.finished and plain) if node else (held or index >= len(items)):
                continue
            item = items[index] if index < len(items) else ""
            item_name = node.name if node else name + loops.suffix(index, item)
            scope = self.scope.with_values(loops.variables(item))
            if not self.single(step, item_name, [group], scope):
                over = False
                held = held or self._nodes.named(item_name) is None
        return over

    def skip(self, call: Call, phase: str, message: str) -> Node:
        node = self._run.add(call.name, "Skipped", self._frame, call.after, call)
        return self._nodes.finish(node, phase, message)

    def failed_fast(self) -> bool:
        """End the template if its `failFast` has tripped and what had started is over."""
        frame, nodes = self._frame, self._nodes
        id_ = frame.node.id
        if not frame.resolved.template.fail_fast or id_ not in nodes.has_failure:
            return False
        if not nodes.active[id_] and not frame.owes_handler:
            nodes.finish_all([*nodes.inside[id_], frame.node], FAILED, _FAILED_FAST)
        return True

    def conclude(self, phase: str, message: str, last: Sequence[Node]) -> None:
        node = self._frame.node
        node.outbound_nodes = [out.id for out in self._nodes.outbounds(last)]
        declared = self._frame.resolved.template.outputs.parameters
        if phase == SUCCEEDED and declared:
            node.outputs = Values([self._output(output) for output in declared])
        self._nodes.finish(node, phase, message)

    def _output(self, output: Parameter) -> Parameter:
        source = output.value_from
        try:
            value = self.scope.text(source.parameter if source else output.value)
        except Unresolved:
            if source is None or source.default is None:
                raise
            value = self.scope.text(source.default)
        global_name = self.scope.text(output.global_name)
        return structs.replace(output, value=value, value_from=None, global_name=global_name)

    def _ruled_out(self, step: Step) -> bool:
        """Whether `when` is false whatever the item, as when it guards a skipped step's list."""
        try:
            return bool(step.when) and not when.holds(self.scope.text(step.when))
        except Invalid:
            return False

    def _lookup(self, variable: str) -> str | None:
        noun, name, field = (*variable.split(".", 2), "", "")[:3]
        if noun != self._frame.resolved.noun or not field or name not in self._steps:
            return None
        step = self._steps[name]
        node_name, group_name = self._locate(name)
        node, group = self._nodes.named(node_name), self._nodes.named(group_name)
        if step.loops and group and (node is None or field.startswith("outputs.")):
            items = self._nodes.items(group, node_name) if group.type != "Skipped" else {}
            return variables.of_loop([items[index] for index in sorted(items)], field)
        value = variables.of_node(node, field) if node else None
        if value is None and field.startswith(variables.PARAMETER):
            declared = self._run.resolve(step, self.scope, self._frame).template.outputs.parameters
            for output in declared:
                if field == variables.PARAMETER + output.name:
                    return parameters.produced(structs.replace(output, value=None))
        return value
