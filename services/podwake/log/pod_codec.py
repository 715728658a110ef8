"""A fast path for pod entries, which are nearly all of the log. It reads and writes plain Avro.

An Avro record is its fields' encodings end to end, and the pod schema puts last the fields that
sibling pods share. That tail is converted once and then cached, so the pods of a view also share
its values. The split is read from the schema: a new field needs no change here, and a field that
an older schema lacks keeps the record's default.
"""

from io import BytesIO
from operator import attrgetter
from sys import intern
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader, schemaless_writer
from msgspec.structs import asdict, replace

from podwake.kinds.pod import POD, Pod
from podwake.kinds.sharing import text
from podwake.model.entries import Entry

_FIRST_SHARED = "namespace"
_CACHE_SIZE = 20_000
_INTERNED = ("namespace", "owner_api", "owner_kind", "phase")

_cache_key = msgspec.msgpack.Encoder().encode


class PodCodec:
    """For one version of the pod schema."""

    def __init__(self, definition: Any, header: bytes, record: type[Pod] = Pod) -> None:
        *envelope, state = definition["fields"]
        fields = state["type"]["fields"]
        names = [field["name"] for field in fields]
        cut = names.index(_FIRST_SHARED)
        types = {field.name: field.type for field in msgspec.structs.fields(record)}
        self._record = record
        self._header = header
        self._head = _avro_record([*envelope, *fields[:cut]])
        self._tail = _avro_record(fields[cut:])
        self._nested = [
            (field["name"], types[field["name"]])
            for field in fields[:cut]
            if not isinstance(field["type"], str)
        ]
        self._shared = attrgetter(*names[cut:])
        self._written: dict[bytes, bytes] = {}
        self._read: dict[bytes, Pod] = {}

    def encode(self, entry: Entry, pod: Pod) -> bytes:
        key = _cache_key(self._shared(pod))
        if (tail := self._written.get(key)) is None:
            tail = _cache(self._written, key, _write(self._tail, msgspec.to_builtins(pod)))
        fields = asdict(pod)
        fields.update(epoch=entry.epoch, at=entry.at, op=entry.op, kind=POD)
        for name, _ in self._nested:
            fields[name] = msgspec.to_builtins(fields[name])
        return self._header + _write(self._head, fields) + tail

    def decode(self, data: BytesIO) -> Entry:
        """`data` is positioned just after the header."""
        own: Any = schemaless_reader(data, self._head)
        tail = data.read()
        if (sibling := self._read.get(tail)) is None:
            shared: Any = schemaless_reader(BytesIO(tail), self._tail)
            shared["labels"] = {text(k): text(v) for k, v in shared["labels"].items()}
            shared |= {name: text(shared[name]) for name in _INTERNED}
            sibling = msgspec.convert({"name": "", "uid": "", **shared}, self._record)
            _cache(self._read, tail, sibling)
        epoch, at, op = own.pop("epoch"), own.pop("at"), own.pop("op")
        del own["kind"]
        own["node"] = text(own["node"])
        for container in own["containers"]:
            container["name"] = text(container["name"])
            container["state"] = text(container["state"])
        for name, wanted in self._nested:
            own[name] = msgspec.convert(own[name], wanted)
        return Entry(epoch, at, op, replace(sibling, **own))


def _avro_record(fields: list[Any]) -> Any:
    # Interned names let the interpreter match keyword arguments by identity.
    fields = [{**field, "name": intern(field["name"])} for field in fields]
    return parse_schema({"type": "record", "name": "Part", "fields": fields})


def _write(schema: Any, fields: Any) -> bytes:
    out = BytesIO()
    schemaless_writer(out, schema, fields, disable_tuple_notation=True)
    return out.getvalue()


def _cache(known: dict[bytes, Any], key: bytes, value: Any) -> Any:
    if len(known) >= _CACHE_SIZE:
        known.clear()
    known[key] = value
    return value
