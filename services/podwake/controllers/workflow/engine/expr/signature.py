"""How a function declares its parameters. Each checks or converts an argument."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.expr import values

Parameter = Callable[[Any], Any]


def _of(*types: type) -> Parameter:
    return lambda value: values.expect(value, *types)


STRING, INT, NUMBER, BOOL = _of(str), _of(int), _of(int, float), _of(bool)
ARRAY, MAP, TIME, DURATION = _of(list), _of(dict), _of(datetime), _of(timedelta)


def truncated(value: Any) -> int:
    """For where expr-lang takes any number as an integer. Every number in JSON is a float."""
    return int(values.wrapped(int(NUMBER(value))))


def anything(value: Any) -> Any:
    return value


def predicate(value: Any) -> Any:
    """Marks an argument that is evaluated once for each item, which it sees as `#`."""
    return value


class Function:
    def __init__(
        self,
        call: Callable[..., Any],
        *parameters: Parameter,
        optional: int = 0,
        rest: Parameter | None = None,
        clock: bool = False,
    ) -> None:
        """`optional` counts from the last parameter. With `clock`, the time is passed first."""
        self.parameters = parameters
        self._call = call
        self._least = len(parameters) - optional
        self._rest = rest
        self._clock = clock

    def check_count(self, name: str, count: int) -> None:
        if count < self._least:
            raise ValueError(f"not enough arguments to call {name}")
        if count > len(self.parameters) and not self._rest:
            raise ValueError(f"too many arguments to call {name}")

    def apply(self, name: str, arguments: Sequence[Any], now: datetime) -> Any:
        self.check_count(name, len(arguments))
        checks = [*self.parameters, *[self._rest or anything] * len(arguments)]
        try:
            given = []
            for check, argument in zip(checks, arguments, strict=False):
                meter.tick()
                given.append(check(argument))
            return values.charged(self._call(now, *given) if self._clock else self._call(*given))
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"{name}: {error}") from None
