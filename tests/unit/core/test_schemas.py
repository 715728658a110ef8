"""The Avro schemas are a public contract, and what was written with one must stay readable."""

import copy
import json
import random
import typing
from io import BytesIO
from pathlib import Path

import msgspec
import pytest
from fastavro import schemaless_reader

from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.kinds.registry import KINDS, TYPES
from podwake.log.codec import Codec, Schema, UnknownSchema, shipped
from podwake.model.entries import Entry, Fence, Marker, Progress, Unreadable
from tests.support import schemas

ROOT = Path(__file__).parents[3]
SAMPLES = json.loads((Path(__file__).parent / "written_records.json").read_text())
"""By released schema, a record as that release wrote it, and what it held. Never edit one."""


def definition(file):
    return json.loads((ROOT / "schemas" / file).read_text())


def example(kind, rng):
    """A value of the type in which nothing is left at its default."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return rng.choice(args)
    if origin in (tuple, list):
        return origin([example(args[0], rng), example(args[0], rng)])
    if origin is dict:
        return {example(str, rng): example(args[1], rng)}
    if args:
        return example(rng.choice([arg for arg in args if arg is not type(None)]), rng)
    if issubclass(kind, msgspec.Struct):
        fields = {f.name: example(f.type, rng) for f in msgspec.structs.fields(kind)}
        if issubclass(kind, Object):
            fields["projection"] = KINDS[kind.kind].version
        return kind(**fields)
    number = rng.randint(1, 999)
    return {int: number, float: number / 4, str: f"é{number}", bool: True}[kind]


def every_record(rng):
    entries = [Entry(1, 2.5, "CHANGED", example(cls, rng)) for cls in TYPES.values()]
    return [*entries, *(example(cls, rng) for cls in (Fence, Marker, Progress))]


@pytest.mark.parametrize("seed", range(5))
def test_every_field_survives_the_log(seed):
    codec = Codec()
    bare = [Entry(1, 2.5, "DELETED", cls(name="n", uid="u")) for cls in TYPES.values()]
    for record in [*every_record(random.Random(seed)), *bare]:
        assert codec.decode(codec.encode(record)) == record


def holds(found, wanted):
    if isinstance(wanted, dict):
        return all(key in found and holds(found[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(holds, found, wanted))
    return found == wanted


@pytest.mark.parametrize("file", SAMPLES)
def test_a_record_of_every_version_still_reads_whole(file):
    written, held = bytes.fromhex(SAMPLES[file]["bytes"]), SAMPLES[file]["held"]
    assert written.startswith(Schema.of("", 0, definition(file)).header), "add a version instead"
    assert holds(json.loads(msgspec.json.encode(Codec().decode(written))), held)


def test_a_later_schema_reads_an_earlier_record_and_is_refused_by_an_earlier_reader():
    later = copy.deepcopy(definition("fence.v1.avsc"))
    later["fields"].insert(0, {"name": "added", "type": "string", "default": ""})
    old, new = Codec(), Codec([*shipped(), Schema.of("fence", 99, later)])
    assert new.decode(old.encode(Fence(3, 4))) == Fence(3, 4)
    with pytest.raises(UnknownSchema, match="upgrade me"):
        old.decode(new.encode(Fence(3, 4)))


def test_any_avro_library_can_read_a_record():
    pod = example(Pod, random.Random(0))
    written = Codec().encode(Entry(1, 2.5, "CHANGED", pod))
    assert written[:2] == b"\xc3\x01"
    read = schemaless_reader(BytesIO(written[10:]), definition(schemas.versions("pod")[-1].name))
    state = json.loads(msgspec.json.encode(pod))
    assert holds(read, {"epoch": 1, "at": 2.5, "op": "CHANGED", "kind": "Pod", "object": state})


def test_damaged_bytes_are_unreadable():
    written = Codec().encode(every_record(random.Random(0))[0])
    for value in None, b"", b"{}", written[:9], written[:40], written[:10] + b"\xff" * 50:
        assert isinstance(Codec().decode(value), Unreadable)


def undocumented(part):
    if isinstance(part, list):
        return [name for item in part for name in undocumented(item)]
    if not isinstance(part, dict):
        return []
    own = [f["name"] for f in part.get("fields", ()) if not f.get("doc")]
    return own + undocumented(list(part.values()))


def test_the_schemas_are_those_of_the_record_classes():
    assert not list(schemas.outdated()), "run `python -m tests.support.schemas`"


def test_every_field_is_documented():
    assert not undocumented([schema.definition for schema in shipped()])
