"""The built-in functions over arrays and maps."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.expr import values
from podwake.controllers.workflow.engine.expr.signature import (
    ARRAY,
    BOOL,
    INT,
    MAP,
    NUMBER,
    STRING,
    Function,
    anything,
    predicate,
)

Closure = Callable[..., Any]
"""Takes an item, and optionally its index and the accumulator."""


def _itself(item: Any, index: int = 0) -> Any:
    return item


def _mapped(items: list[Any], closure: Closure) -> Iterator[Any]:
    return (closure(item, index) for index, item in enumerate(items))


def _matching(items: list[Any], test: Closure, backward: bool = False) -> Iterator[int]:
    indexes = range(len(items))
    return (i for i in (reversed(indexes) if backward else indexes) if BOOL(test(items[i], i)))


def _count(items: list[Any], test: Closure = _itself) -> int:
    return sum(1 for _ in _matching(items, test))


def _finder(backward: bool, index: bool) -> Function:
    def find(items: list[Any], test: Closure) -> Any:
        found = next(_matching(items, test, backward), None)
        return found if index or found is None else items[found]

    return Function(find, ARRAY, predicate)


def _group_by(items: list[Any], key: Closure) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for item in values.charged(items):
        groups.setdefault(values.expect(key(item), str, int, float, bool), []).append(item)
    return groups


def _reduce(items: list[Any], step: Closure, *initial: Any) -> Any:
    if not items and not initial:
        raise ValueError("the array is empty")
    result = (initial or items)[0]
    for index in range(0 if initial else 1, len(items)):
        result = step(items[index], index, result)
    return result


def _sort_by(items: list[Any], key: Closure, order: str = "asc") -> list[Any]:
    if order not in ("asc", "desc"):
        raise ValueError("the order must be asc or desc")
    keys = values.sort_keys(list(_mapped(items, key)))
    indexes = sorted(range(len(items)), key=keys.__getitem__, reverse=order == "desc")
    return [items[index] for index in indexes]


def _flatten(*items: Any) -> Iterator[Any]:
    for item in items:
        meter.charge(meter.VALUE_BYTES)
        yield from _flatten(*item) if isinstance(item, list) else (item,)


def _statistic(function: Callable[[list[Any]], Any], empty: Any) -> Function:
    def compute(*arguments: Any) -> Any:
        numbers = [NUMBER(item) for item in _flatten(*arguments)]
        return function(numbers) if numbers else empty

    return Function(compute, anything, rest=anything)


def concat(*arrays: list[Any]) -> list[Any]:
    return [item for array in arrays for item in values.charged(array)]


def unique(items: list[Any]) -> list[Any]:
    found: list[Any] = []
    for item in items:
        if not values.has(found, item):
            found.append(item)
    return found


def _get(value: Any, key: Any) -> Any:
    try:
        return values.member(value, key)
    except ValueError:
        return None


def _take(items: list[Any], count: int) -> list[Any]:
    if count < 0:
        raise ValueError("the count is negative")
    return items[:count]


def _from_pairs(pairs: list[Any]) -> dict[Any, Any]:
    entries = {}
    for pair in map(ARRAY, pairs):
        meter.tick()
        if len(pair) != 2:
            raise ValueError("each pair must have a key and a value")
        key, item = pair
        entries[values.expect(key, str, int, float, bool)] = item
    return entries


def _array_or_nil(value: Any) -> Any:
    return [] if value is None else ARRAY(value)


FIRST = Function(lambda items: items[0] if items else None, _array_or_nil)
LAST = Function(lambda items: items[-1] if items else None, _array_or_nil)
REVERSE = Function(lambda items: items[::-1], ARRAY)

FUNCTIONS: dict[str, Function] = {
    "all": Function(lambda items, test: all(map(BOOL, _mapped(items, test))), ARRAY, predicate),
    "any": Function(lambda items, test: any(map(BOOL, _mapped(items, test))), ARRAY, predicate),
    "none": Function(lambda items, f: not any(map(BOOL, _mapped(items, f))), ARRAY, predicate),
    "one": Function(lambda items, test: _count(items, test) == 1, ARRAY, predicate),
    "count": Function(_count, ARRAY, predicate, optional=1),
    "map": Function(lambda items, closure: list(_mapped(items, closure)), ARRAY, predicate),
    "filter": Function(lambda items, f: [items[i] for i in _matching(items, f)], ARRAY, predicate),
    "find": _finder(backward=False, index=False),
    "findIndex": _finder(backward=False, index=True),
    "findLast": _finder(backward=True, index=False),
    "findLastIndex": _finder(backward=True, index=True),
    "groupBy": Function(_group_by, ARRAY, predicate),
    "reduce": Function(_reduce, ARRAY, predicate, anything, optional=1),
    "sum": Function(
        lambda items, f=_itself: sum(map(NUMBER, _mapped(items, f))), ARRAY, predicate, optional=1
    ),
    "sort": Function(
        lambda items, order="asc": _sort_by(items, _itself, order), ARRAY, STRING, optional=1
    ),
    "sortBy": Function(_sort_by, ARRAY, predicate, STRING, optional=1),
    "min": _statistic(min, None),
    "max": _statistic(max, None),
    "mean": _statistic(statistics.fmean, 0.0),
    "median": _statistic(lambda numbers: float(statistics.median(numbers)), 0.0),
    "first": FIRST,
    "last": LAST,
    "reverse": REVERSE,
    "take": Function(_take, ARRAY, INT),
    "get": Function(_get, anything, anything),
    "concat": Function(concat, ARRAY, rest=ARRAY),
    "flatten": Function(lambda items: list(_flatten(items)), ARRAY),
    "uniq": Function(unique, ARRAY),
    "keys": Function(list, MAP),
    "values": Function(lambda entries: list(entries.values()), MAP),
    "toPairs": Function(lambda entries: [list(pair) for pair in entries.items()], MAP),
    "fromPairs": Function(_from_pairs, ARRAY),
}
