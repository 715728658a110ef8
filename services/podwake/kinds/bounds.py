"""Bounds every record as it is projected, so that no accepted object can harm what reads it.

- A text is cut to `LONGEST_TEXT` bytes. That is far above any valid label, so a selector that is
  cut matches what it did before.
- A list or map is never cut, since that would change its meaning.
- An object that is too large, too deeply nested or malformed is *set aside*: its record keeps only
  its class's `essential` fields, and `set_aside` says why.

Times, durations and quantities are clamped as they are parsed, in `projection`. Other numbers have
the API's own 32 or 64 bits.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, structs

from podwake.kinds import nesting, shapes
from podwake.kinds.base import Object
from podwake.kinds.projection import Data, common

R = TypeVar("R", bound=Object | None)

LONGEST_TEXT = 2000
"""Postgres refuses an index entry of over 2,704 bytes."""
LARGEST_RECORD = 3 << 20
"""What fits in a Kafka record. It is twice what etcd stores by default."""
_LONGER_TEXTS = {"outputs": 16 << 10}
_DEPTH = 32

TOO_DEEP = "it is nested too deeply to decode"
TOO_LARGE = "it is too large to record whole"
MALFORMED = "a field of it has the wrong type or form"
LABELS_LOST = "even its labels, selector and finalizers are too large to record"

_pack = msgspec.msgpack.Encoder().encode


class _Bare(shapes.Shape, frozen=True):
    metadata: shapes.Meta


def bounded(cls: type[Object], project: Callable[..., R], data: Data, *options: Any) -> R:
    """The record that `project(data, *options)` makes, within bounds."""
    record: Any
    try:
        record = project(data, *options)
        size = len(_pack(record))
    except RecursionError:
        record = bounded(cls, project, nesting.split(data, _DEPTH)[0], *options)
        return record and _set_aside(record, TOO_DEEP)  # type: ignore[no-any-return]
    except (ValueError, ArithmeticError):
        meta = msgspec.json.decode(nesting.split(data, _DEPTH)[0], type=_Bare).metadata
        return _set_aside(_cut(cls(**common(meta))), MALFORMED)  # type: ignore[no-any-return]
    if size > LONGEST_TEXT:
        record = _cut(record)
        if size > cls.largest and len(_pack(record)) > cls.largest:
            record = _set_aside(record, TOO_LARGE)
    return record  # type: ignore[no-any-return]


def _set_aside(record: Any, why: str) -> Any:
    kept = {name: getattr(record, name) for name in (*Object.__struct_fields__, *record.essential)}
    if len(_pack(kept)) > LARGEST_RECORD:
        kept = {name: value for name, value in kept.items() if isinstance(value, str | int)}
        why = LABELS_LOST
    return type(record)(**kept | {"set_aside": why})


def _cut(value: Any, longest: int = LONGEST_TEXT) -> Any:
    """The value with every text in it cut. A part that is short as a whole is returned as it is."""
    if len(_pack(value)) <= longest:
        return value
    if isinstance(value, str):
        return value.encode()[:longest].decode(errors="ignore")
    if isinstance(value, Struct):
        fields = structs.asdict(value).items()
        cut: Any = type(value)(**{k: _cut(v, _LONGER_TEXTS.get(k, longest)) for k, v in fields})
    elif isinstance(value, dict):
        cut = {_cut(k): _cut(v) for k, v in value.items()}
    else:
        cut = tuple(map(_cut, value))
    return value if cut == value else cut  # the original may be shared with other records
