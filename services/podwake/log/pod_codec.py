"""A fast path for pod entries, which are nearly all of the log. It reads and writes plain Avro.

An Avro record is its fields' encodings end to end. The pod schema has four runs of fields: the
pod's own, its containers' statuses, those that sibling pods share, and last its spec. All but the
first are converted once and then cached, so the pods of a view also share their values. Containers'
statuses repeat too: among siblings that wait to start, and from one version of a pod to the next.

The split is read from the schema: a new shared field needs no change here, and a field that an
older schema lacks keeps the record's default.
"""

from io import BytesIO
from operator import attrgetter
from sys import intern
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader, schemaless_writer
from msgspec.structs import replace

from podwake.kinds.pod import POD, Container, Pod
from podwake.kinds.pod_spec import PodSpec
from podwake.kinds.sharing import Cache, text
from podwake.model.entries import Entry

_CONTAINERS = "containers"
_SPEC = "spec"
_INTERNED = ("namespace", "owner_api", "owner_kind", "phase")

_Containers = tuple[Container, ...]
_pack = msgspec.msgpack.Encoder().encode


class PodCodec:
    """For one version of the pod schema. With `lean`, it leaves specs undecoded."""

    def __init__(
        self, definition: Any, header: bytes, record: type[Pod] = Pod, lean: bool = False
    ) -> None:
        *envelope, state = definition["fields"]
        fields = state["type"]["fields"]
        names = [field["name"] for field in fields]
        cut, end = names.index(_CONTAINERS), len(names) - (names[-1] == _SPEC)
        self._record = record
        self._header = header
        self._lean = lean
        named: dict[str, Any] = {}
        self._head = _avro_record("Own", [*envelope, *fields[:cut]], named)
        self._containers = _avro_record("Statuses", [fields[cut]], named)
        self._tail = _avro_record("Shared", fields[cut + 1 : end], named)
        self._spec = _avro_record("Last", fields[end:], named)
        self._own_names, self._own = names[:cut], attrgetter(*names[:cut])
        self._shared_names, self._shared = names[cut + 1 : end], attrgetter(*names[cut + 1 : end])
        self._written_containers = Cache(self._write_containers, megabytes=16)
        self._written_tails = Cache(self._write_tail, megabytes=32)
        self._written_specs = Cache(self._write_spec, megabytes=32)
        self._rests = Cache(self._read_rest, megabytes=16)
        self._siblings = Cache(self._read_tail, megabytes=48)
        self._specs = Cache(self._read_spec, megabytes=16)

    def encode(self, entry: Entry, pod: Pod) -> bytes:
        fields = dict(zip(self._own_names, self._own(pod), strict=True))
        fields.update(epoch=entry.epoch, at=entry.at, op=entry.op, kind=POD)
        return (
            self._header
            + _write(self._head, fields)
            + self._written_containers[_pack(pod.containers)]
            + self._written_tails[_pack(self._shared(pod))]
            + self._written_specs[_pack(pod.spec)]
        )

    def decode(self, data: BytesIO) -> Entry:
        """`data` is positioned just after the header."""
        own: Any = schemaless_reader(data, self._head)
        epoch, at, op = own.pop("epoch"), own.pop("at"), own.pop("op")
        del own["kind"]
        own["node"] = text(own["node"])
        return Entry(epoch, at, op, replace(self._rests[data.read()], **own))

    def _write_containers(self, packed: bytes) -> bytes:
        return _write(self._containers, {_CONTAINERS: msgspec.msgpack.decode(packed)})

    def _write_tail(self, packed: bytes) -> bytes:
        values = msgspec.msgpack.decode(packed)
        return _write(self._tail, dict(zip(self._shared_names, values, strict=True)))

    def _write_spec(self, packed: bytes) -> bytes:
        return _write(self._spec, {_SPEC: msgspec.msgpack.decode(packed)})

    def _read_rest(self, rest: bytes) -> Pod:
        data = BytesIO(rest)
        fields: Any = schemaless_reader(data, self._containers)
        for container in fields[_CONTAINERS]:
            container["name"] = text(container["name"])
            container["state"] = text(container["state"])
        containers = msgspec.convert(fields[_CONTAINERS], _Containers)
        return replace(self._siblings[data.read()], containers=containers)

    def _read_tail(self, tail: bytes) -> Pod:
        data = BytesIO(tail)
        shared: Any = schemaless_reader(data, self._tail)
        shared["labels"] = {text(k): text(v) for k, v in shared["labels"].items()}
        shared |= {name: text(shared[name]) for name in _INTERNED}
        sibling = msgspec.convert({"name": "", "uid": "", **shared}, self._record)
        return sibling if self._lean else replace(sibling, spec=self._specs[data.read()])

    def _read_spec(self, written: bytes) -> PodSpec | None:
        fields: Any = schemaless_reader(BytesIO(written), self._spec)
        return msgspec.convert(fields[_SPEC], PodSpec) if fields.get(_SPEC) else None


def _avro_record(name: str, fields: list[Any], named: dict[str, Any]) -> Any:
    """`named` gathers the types that one run of fields defines and a later one uses."""
    # Interned names let the interpreter match keyword arguments by identity.
    fields = [{**field, "name": intern(field["name"])} for field in fields]
    return parse_schema({"type": "record", "name": name, "fields": fields}, named)


def _write(schema: Any, fields: Any) -> bytes:
    out = BytesIO()
    schemaless_writer(out, schema, fields, disable_tuple_notation=True)
    return out.getvalue()
