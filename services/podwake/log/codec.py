"""Records to and from Avro's single-object encoding."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import resources
from io import BytesIO
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form
from msgspec.structs import replace

from podwake.errors import PodwakeError
from podwake.kinds.pod import POD, Pod
from podwake.kinds.registry import KINDS
from podwake.log.pod_codec import PodCodec
from podwake.model.entries import Entry, Fence, Marker, Progress, Record, Unreadable

_MAGIC = b"\xc3\x01"
_HEADER = 10
_PLAIN: dict[str, type[Fence | Marker | Progress]] = {
    "fence": Fence,
    "marker": Marker,
    "progress": Progress,
}


class UnknownSchema(PodwakeError):
    """A newer podwake wrote the record."""


@dataclass(frozen=True)
class Schema:
    name: str
    version: int
    definition: Any
    parsed: Any
    header: bytes

    @classmethod
    def of(cls, name: str, version: int, definition: Any) -> "Schema":
        mark = fingerprint(to_parsing_canonical_form(definition), "CRC-64-AVRO")
        return cls(
            name, version, definition, parse_schema(definition), _MAGIC + bytes.fromhex(mark)
        )


@cache
def shipped() -> tuple[Schema, ...]:
    """Every schema that podwake has written with, from files named NAME.vN.avsc."""
    found = []
    for file in (resources.files("podwake") / "schemas").iterdir():
        if file.name.endswith(".avsc"):
            name, version, _ = file.name.split(".")
            found.append(Schema.of(name, int(version[1:]), json.loads(file.read_bytes())))
    return tuple(found)


def made_lean(entry: Entry) -> Entry:
    """The entry for a controller's view, with None in its kind's `explanatory` fields."""
    if unused := KINDS[entry.object.kind].explanatory:
        return replace(entry, object=replace(entry.object, **dict.fromkeys(unused)))
    return entry


class Codec:
    """Writes with the latest version of each schema, and reads any version as that one."""

    def __init__(self, schemas: Iterable[Schema] | None = None, lean: bool = False) -> None:
        """With `lean`, it reads entries as `made_lean` gives them."""
        self._lean = lean
        ordered = sorted(schemas or shipped(), key=lambda schema: schema.version)
        self._latest = {schema.name: schema for schema in ordered}
        self._readers = {
            s.header: (
                s.parsed,
                None if s is self._latest[s.name] else self._latest[s.name].parsed,
                _PLAIN.get(s.name),
            )
            for s in ordered
        }
        self._pods = {
            s.header: PodCodec(s.definition, s.header, lean=lean)
            for s in ordered
            if s.name == KINDS[POD].schema
        }
        self._encode_pod = self._pods[self._latest[KINDS[POD].schema].header].encode

    def encode(self, record: Entry | Fence | Marker | Progress) -> bytes:
        if isinstance(record, Entry) and isinstance(record.object, Pod):
            return self._encode_pod(record, record.object)
        fields = msgspec.to_builtins(record)
        if isinstance(record, Entry):
            fields["kind"] = record.object.kind
            schema = self._latest[KINDS[record.object.kind].schema]
        else:
            schema = self._latest[type(record).__name__.lower()]
        out = BytesIO()
        out.write(schema.header)
        schemaless_writer(out, schema.parsed, fields, disable_tuple_notation=True)
        return out.getvalue()

    def decode(self, value: bytes | None) -> Record:
        data = BytesIO(value or b"")
        header = data.read(_HEADER)
        if header not in self._readers:
            if len(header) == _HEADER and header.startswith(_MAGIC):
                raise UnknownSchema(
                    f"the log holds a record of the unknown schema {header[2:].hex()}: "
                    "upgrade me to the version of podwake that ingest runs"
                )
            return Unreadable("it is not in Avro's single-object encoding")
        written, wanted, plain = self._readers[header]
        try:
            if pods := self._pods.get(header):
                return pods.decode(data)
            fields: Any = schemaless_reader(data, written, wanted)
            if plain:
                return msgspec.convert(fields, plain)
            obj = msgspec.convert(fields["object"], KINDS[fields["kind"]].record)
            entry = Entry(fields["epoch"], fields["at"], fields["op"], obj)
            return made_lean(entry) if self._lean else entry
        except Exception as error:  # damaged bytes can fail a decoder in any way
            return Unreadable(f"it does not fit its schema ({type(error).__name__})")
