"""Evaluates a DAG template: a task starts once the tasks that it depends on have finished."""

from podwake.controllers.workflow.engine import depends
from podwake.controllers.workflow.engine.calls import Calls
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Call, Execution, Frame
from podwake.controllers.workflow.engine.nodes import (
    ERROR,
    FAILED,
    FAILED_OR_ERROR,
    OMITTED,
    SKIPPED,
    SUCCEEDED,
    Node,
)
from podwake.controllers.workflow.engine.spec import Dag, Task


def evaluate(evaluator: Evaluator, execution: Execution) -> None:
    frame = execution.frame()
    assert frame.resolved.template.dag
    _DagEvaluation(evaluator, frame, frame.resolved.template.dag).advance()


class _DagEvaluation:
    def __init__(self, evaluator: Evaluator, frame: Frame, dag: Dag) -> None:
        self._evaluator = evaluator
        self._nodes = evaluator.nodes
        self._frame = frame
        self._dag = dag
        self._graph = depends.Graph(dag)
        self._calls = Calls(evaluator, frame, lambda task: (self._name(task), self._name(task)))
        self._over: dict[str, Node] = {}
        self._branch_phase: dict[str, str] = {}
        """Each finished task's phase. A task that did not run inherits it from its dependencies."""

    def advance(self) -> None:
        graph, frame = self._graph, self._frame
        targets = graph.targets(frame.scope.text(self._dag.target))
        needed = graph.with_ancestors(targets)
        for name in graph.order:
            if name in needed and all(need in self._over for need in graph.needs[name]):
                self._advance_task(graph.tasks[name])
        if self._calls.failed_fast() or frame.handler_pending:
            return
        if not all(map(self._is_fulfilled, self._nodes.by_boundary[frame.node.id])):
            return
        failures = [
            self._branch_phase[name]
            for name in targets
            if self._branch_phase.get(name) in FAILED_OR_ERROR
            and not graph.tasks[name].continues_after(self._branch_phase[name])
        ]
        last = [self._over[name] for name in targets if name in self._over]
        if failures and self._dag.fail_fast:
            self._calls.finish_template(failures[0], "", last)
        elif len(last) == len(targets):
            self._calls.finish_template(failures[-1] if failures else SUCCEEDED, "", last)

    def _is_fulfilled(self, node: Node) -> bool:
        """The attempts of a daemon that was once ready do not hold the DAG up."""
        parent = self._nodes.named(node.name.rpartition("(")[0]) if node.retried else None
        return node.fulfilled or bool(parent and parent.daemoned)

    def _name(self, task: str) -> str:
        return f"{self._frame.node.name}.{task}"

    def _advance_task(self, task: Task) -> None:
        calls, name, needs = self._calls, self._name(task.name), self._graph.needs[task.name]
        after: list[Node] = []
        if self._nodes.named(name) is None:
            after = self._nodes.outbounds(self._over[need] for need in needs) or [self._frame.node]
            if not depends.satisfied(task, self._had_result):
                call = Call(name, task, calls.scope, self._frame, after)
                calls.skip(call, OMITTED, "omitted: depends condition not met")
        if task.loops:
            self._advance_loop(task, name, after)
        elif not calls.run_step(task, name, after, calls.scope):
            return
        if (node := self._nodes.named(name)) and node.fulfilled:
            self._over[task.name] = node
            phases = [node.phase]
            if node.phase == OMITTED or (node.phase == SKIPPED and node.outputs is None):
                phases = [self._branch_phase[need] for need in needs]
            self._branch_phase[task.name] = next(
                (p for p in phases if p in FAILED_OR_ERROR), SUCCEEDED
            )

    def _advance_loop(self, task: Task, name: str, after: list[Node]) -> None:
        if (group := self._nodes.named(name)) and group.finished:
            return
        items = self._calls.expand(task, name, after)
        if group is None:
            if not items:
                return
            call = Call(name, task, self._calls.scope)
            group = self._evaluator.add(name, "TaskGroup", self._frame, after, call)
        if self._calls.run_loop(task, name, items, group):
            bad = [phase for phase in self._item_phases(group) if phase in FAILED_OR_ERROR]
            self._nodes.finish(group, bad[-1] if bad else SUCCEEDED)

    def _item_phases(self, group: Node) -> list[str]:
        return [node.phase for _, node in sorted(self._nodes.items(group, group.name).items())]

    def _had_result(self, task: str, result: str | None) -> bool:
        node = self._over[task]
        match result:
            case None if node.phase in FAILED_OR_ERROR:
                return self._graph.tasks[task].continues_after(node.phase)
            case None:
                return node.phase != OMITTED
            case "Daemoned":
                return node.daemoned
            case "AnySucceeded":
                return SUCCEEDED in self._item_phases(node)
            case "AllFailed":
                return set(self._item_phases(node)) == {FAILED}
        return node.phase == (ERROR if result == "Errored" else result)
