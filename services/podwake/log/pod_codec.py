"""A quicker way through pod entries, which are nearly all of the log. The bytes are the same.

An Avro record is its fields' encodings end to end, and the pod schema puts last the fields that
sibling pods share. So that tail is converted once, and looked up from then on. The pods of a view
then also share those values.
"""

from io import BytesIO
from operator import attrgetter
from sys import intern
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader, schemaless_writer
from msgspec.structs import asdict, replace

from podwake.kinds.pod import POD, Container, Pod
from podwake.kinds.sharing import text
from podwake.model.entries import Entry

_FIRST_SHARED = "namespace"
_REMEMBERED = 20_000
_COMMON = ("namespace", "owner_api", "owner_kind", "phase")


class PodCodec:
    def __init__(self, definition: Any, header: bytes) -> None:
        *envelope, state = definition["fields"]
        fields = state["type"]["fields"]
        names = [field["name"] for field in fields]
        cut = names.index(_FIRST_SHARED)
        self._header = header
        self._head = _record([*envelope, *fields[:cut]])
        self._tail = _record(fields[cut:])
        self._shared = attrgetter(*(name for name in names[cut:] if name != "labels"))
        self._written: dict[object, bytes] = {}
        self._read: dict[bytes, Pod] = {}

    def encode(self, entry: Entry, pod: Pod) -> bytes:
        fields = asdict(pod)
        key = (self._shared(pod), *pod.labels.items())
        if (tail := self._written.get(key)) is None:
            out = BytesIO()
            schemaless_writer(out, self._tail, fields)
            tail = _remember(self._written, key, out.getvalue())
        fields.update(epoch=entry.epoch, at=entry.at, op=entry.op, kind=POD)
        fields["containers"] = [asdict(container) for container in pod.containers]
        out = BytesIO()
        schemaless_writer(out, self._head, fields)
        return self._header + out.getvalue() + tail

    def decode(self, data: BytesIO) -> Entry:
        """`data` stands just after the header."""
        own: Any = schemaless_reader(data, self._head)
        tail = data.read()
        if (sibling := self._read.get(tail)) is None:
            shared: Any = schemaless_reader(BytesIO(tail), self._tail)
            shared["labels"] = {text(k): text(v) for k, v in shared["labels"].items()}
            shared |= {name: text(shared[name]) for name in _COMMON}
            sibling = msgspec.convert({"name": "", "uid": "", **shared}, Pod)
            _remember(self._read, tail, sibling)
        epoch, at, op = own.pop("epoch"), own.pop("at"), own.pop("op")
        del own["kind"]
        own["node"] = text(own["node"])
        for container in own["containers"]:
            container["name"] = text(container["name"])
            container["state"] = text(container["state"])
        own["containers"] = tuple([Container(**container) for container in own["containers"]])
        return Entry(epoch, at, op, replace(sibling, **own))


def _record(fields: list[Any]) -> Any:
    # Interned names let the interpreter match keyword arguments by identity.
    fields = [{**field, "name": intern(field["name"])} for field in fields]
    return parse_schema({"type": "record", "name": "Part", "fields": fields})


def _remember(known: dict[Any, Any], key: object, value: Any) -> Any:
    if len(known) >= _REMEMBERED:
        known.clear()
    known[key] = value
    return value
