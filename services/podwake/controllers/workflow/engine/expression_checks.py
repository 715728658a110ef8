"""Finds the expressions in a part of the spec, to check them and to learn their variables."""

from collections.abc import Iterator
from typing import Any

from podwake.controllers.workflow.engine import expr, meter
from podwake.controllers.workflow.engine.substitution import expressions_in

_FIELDS = ("expression", "fromExpression")
_USER_DATA = ("withItems", "value", "default", "metadata", "labels", "annotations", "nodeSelector")


def check(value: Any, where: str) -> None:
    """Refuse bad syntax and unknown functions."""
    for place, source in _expressions(value, where):
        expr.check(source, place)


def variables(value: Any) -> Iterator[str]:
    """Every variable that the expressions can read."""
    for _, source in _expressions(value, ""):
        yield from (reference.name for reference in expr.variables(source))


def required_variables(value: Any) -> Iterator[str]:
    """The variables without which a `{{= }}` makes no sense."""
    for source in expressions_in(value):
        yield from expr.required_variables(source)


def _expressions(value: Any, where: str) -> Iterator[tuple[str, str]]:
    meter.tick()
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _expressions(item, f"{where}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            place = f"{where}.{key}"
            if key in _USER_DATA or isinstance(item, str):
                yield from ((place, source) for source in expressions_in([key, item]))
                # A field with a tag in it is an expression only after substitution.
                if key in _FIELDS and item and "{{" not in item:
                    yield place, item
            else:
                yield from _expressions(item, place)
    else:
        yield from ((where, source) for source in expressions_in(value))
