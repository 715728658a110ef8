"""Expands `withItems`, `withParam` and `withSequence` into a step's items."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from podwake.controllers.workflow.engine import limits, meter, spec
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.substitution import Scope, as_text

_FORMAT = re.compile(r"([^%]|%%)*%[-+ 0]?\d{0,2}[dxXo]([^%]|%%)*")
_MAX_FORMAT = 200


def items(step: spec.Step, scope: Scope) -> Sequence[Any]:
    if step.with_sequence:
        return _sequence(step.with_sequence, scope)
    if step.with_items is not None:
        found = scope.render(step.with_items)
    else:
        text = scope.text(step.with_param)
        meter.charge_decoding(text)
        try:
            found = msgspec.json.decode(text, type=list[Any])
        except (msgspec.DecodeError, RecursionError):
            problem = f"withParam value could not be parsed as a JSON list: {text[:1000]}"
            raise Invalid(problem) from None
    return _bounded(found)


def _sequence(sequence: spec.Sequence, scope: Scope) -> list[str]:
    start = scope.integer(sequence.start, "withSequence.start")
    if sequence.count is not None and sequence.end is None:
        numbers = range(start, start + scope.integer(sequence.count, "withSequence.count"))
    elif sequence.end is not None and sequence.count is None:
        end = scope.integer(sequence.end, "withSequence.end")
        numbers = range(start, end + 1) if start <= end else range(start, end - 1, -1)
    else:
        raise Invalid("withSequence needs either count or end")
    pattern = scope.text(sequence.format)
    if len(pattern) > _MAX_FORMAT or not _FORMAT.fullmatch(pattern):
        raise Invalid(f"withSequence.format '{pattern}' needs one of %d, %x, %X and %o")
    return [pattern % number for number in _bounded(numbers)]


def _bounded(found: Sequence[Any]) -> Sequence[Any]:
    if len(found) > limits.NODES:
        raise Invalid(f"a loop of {len(found)} items exceeds the limit of {limits.NODES} nodes")
    return found


def suffix(index: int, item: Any) -> str:
    """What an item adds to the name of its step."""
    if isinstance(item, dict):
        text = ",".join(sorted(f"{key}:{as_text(value)}" for key, value in item.items()))
    else:
        text = as_text(item)
    return f"({index}:{text.replace('(', '').replace(')', '')})"


def variables(item: Any) -> dict[str, str]:
    fields = item if isinstance(item, dict) else {}
    return {"item": as_text(item)} | {f"item.{k}": as_text(v) for k, v in fields.items()}
