"""The `depends` language, and the order that it gives to a DAG's tasks."""

from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter

from lark import Token, Tree

from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.grammar import Grammar
from podwake.controllers.workflow.engine.spec import Dag, Task

_GRAMMAR = r"""
?start: either
?either: both ("||" both)*
?both: term ("&&" term)*
?term: "(" either ")" | "!" term -> invert | TASK ["." RESULT] -> result

TASK: /[a-zA-Z0-9][-a-zA-Z0-9]*/
RESULT: "Succeeded" | "Failed" | "Errored" | "Skipped" | "Omitted" | "Daemoned"
    | "AnySucceeded" | "AllFailed"
%ignore /\s+/
"""
LOOP_RESULTS = ("AnySucceeded", "AllFailed")
_DEPENDS = Grammar(_GRAMMAR)

HasResult = Callable[[str, str | None], bool]
"""Tests whether a task ended with a result. None means that `depends` names only the task."""


def _parse(expression: str) -> Tree[Token]:
    try:
        return _DEPENDS.parse(expression)
    except ValueError as error:
        raise Invalid(f"depends '{expression[:1000]}': {error}") from None


def terms(task: Task) -> list[tuple[str, str | None]]:
    if not task.depends:
        return [(name, None) for name in task.dependencies]
    return [_term(tree) for tree in _parse(task.depends).find_data("result")]


def _term(tree: Tree[Token]) -> tuple[str, str | None]:
    name, result = tree.children
    return str(name), str(result) if result else None


def satisfied(task: Task, test: HasResult) -> bool:
    def value(tree: Tree[Token] | Token) -> bool:
        assert isinstance(tree, Tree)
        match tree.data:
            case "either":
                return any(map(value, tree.children))
            case "both":
                return all(map(value, tree.children))
            case "invert":
                return not value(tree.children[0])
        return test(*_term(tree))

    if not task.depends:
        return all(test(name, None) for name in task.dependencies)
    try:
        return value(_parse(task.depends))
    except RecursionError:
        raise Invalid(f"the depends of task {task.name} is nested too deeply") from None


class Graph:
    def __init__(self, dag: Dag) -> None:
        self.tasks = {task.name: task for task in dag.tasks}
        self.needs = {task.name: [*dict(terms(task))] for task in dag.tasks}
        for name, needs in self.needs.items():
            self._check_defined(needs, f"task {name} depends on")
        try:
            self.order = list(TopologicalSorter(self.needs).static_order())
        except CycleError as error:
            raise Invalid(f"dependency cycle: {' -> '.join(error.args[1])}") from None

    def targets(self, target: str) -> list[str]:
        """The tasks named by `dag.target`, or else those that no other depends on."""
        self._check_defined(target.split(), "the DAG has the target")
        return target.split() or sorted(set(self.tasks).difference(*self.needs.values()))

    def with_ancestors(self, names: Iterable[str]) -> set[str]:
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.needs[name]
        return found

    def _check_defined(self, names: list[str], context: str) -> None:
        for name in names:
            if name not in self.tasks:
                raise Invalid(f"{context} '{name}', which is not defined")
