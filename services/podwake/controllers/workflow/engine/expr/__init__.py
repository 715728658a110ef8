"""The expression language of `{{= }}` and of `expression` fields: expr-lang 1.17.

`syntax` parses, `analysis` finds what an expression uses without running it, and `interpreter`
runs it. `functions` lists what it can call.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.expr import analysis, syntax, values
from podwake.controllers.workflow.engine.expr.interpreter import Interpreter

Resolver = Callable[[list[Any]], Any]
"""Returns the value at a path such as `["steps", "a", "status"]`, or None if there is none."""


def evaluate(source: str, resolve: Resolver, now: float) -> Any:
    with _reporting(source), meter.scratch():
        tree = syntax.parse(source)
        analysis.check_calls(tree)
        return Interpreter(resolve, now).value(tree)


def check(source: str, where: str) -> None:
    """Raise `Invalid` for bad syntax, an unknown function or a wrong number of arguments."""
    with _reporting(source, f"{where}: "):
        analysis.check_calls(syntax.parse(source))


def variables(source: str) -> list[analysis.Reference]:
    """The variables that an expression uses; none if it cannot be parsed, which `check` reports."""
    try:
        return list(analysis.references(syntax.parse(source)))
    except (ValueError, RecursionError):
        return []


def required_variables(source: str) -> list[str]:
    """Those whose absence the expression nowhere allows for, as with `??` or `in`."""
    found = variables(source)
    optional = {reference.name for reference in found if not reference.required}
    names = {reference.name for reference in found}
    return sorted(n for n in names - optional if n.rpartition(".")[0] not in names)


def as_text(source: str, value: Any) -> str:
    """The text for the value of the expression `source`: a string as it is, otherwise JSON."""
    with _reporting(source):
        if value is None:
            raise ValueError("its value is nil")
        plain = values.as_json_value(value)
        return plain if isinstance(plain, str) else values.to_json(plain)


@contextmanager
def _reporting(source: str, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (ValueError, ArithmeticError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        raise Invalid(f"{prefix}expression '{source.strip()[:500]}': {problem[:500]}") from None
