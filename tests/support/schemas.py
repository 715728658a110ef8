"""Brings the Avro schemas up to date with the record classes: `python -m tests.support.schemas`.

A new field's doc is its attribute's docstring. A released schema gets a next version; one that is
not yet released is rewritten.
"""

import ast
import inspect
import json
import typing
from itertools import pairwise
from pathlib import Path

import msgspec

from podwake.kinds.registry import KINDS

ROOT = Path(__file__).parents[2]
SCHEMAS = ROOT / "schemas"
RELEASED = json.loads((ROOT / "tests/unit/core/written_records.json").read_text()).keys()
PRIMITIVES = {type(None): "null", bool: "boolean", int: "long", float: "double", str: "string"}


def versions(name):
    files = SCHEMAS.glob(f"{name}.v*.avsc")
    return sorted(files, key=lambda file: int(file.suffixes[0][2:]))


def records_in(part):
    """The record definitions in a schema, by name."""
    if isinstance(part, list):
        return {name: one for item in part for name, one in records_in(item).items()}
    if not isinstance(part, dict):
        return {}
    own = {part["name"]: part} if part.get("type") == "record" else {}
    return own | records_in(list(part.values()))


def docstrings(cls):
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("podwake"):
            for field, doc in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(doc, ast.Expr):
                    found[field.target.id] = " ".join(doc.value.value.split())
    return found


def holds_record(hint):
    nested = any(map(holds_record, typing.get_args(hint)))
    return nested or isinstance(hint, msgspec.StructMeta)


def avro_type(hint, known, defined):
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        return {"type": "array", "items": avro_type(args[0], known, defined)}
    if origin is dict:
        return {"type": "map", "values": avro_type(args[1], known, defined)}
    if args:
        null_first = sorted(args, key=lambda arg: arg is not type(None))
        return [avro_type(arg, known, defined) for arg in null_first]
    if hint in PRIMITIVES:
        return PRIMITIVES[hint]
    return (
        hint.__name__ if hint.__name__ in defined else record(hint, hint.__name__, known, defined)
    )


def record(cls, name, known, defined):
    """Fields that the schema already has keep their order and, if they are plain, their types."""
    defined.add(name)
    before = {field["name"]: field for field in known.get(name, {}).get("fields", ())}
    declared, docs = {field.name: field for field in msgspec.structs.fields(cls)}, docstrings(cls)
    order = [one for one in before | declared if one in declared]
    if name == "Pod":
        order.sort(key=lambda one: one == "spec")  # the fast path needs it last
    fields = []
    for field in map(declared.get, order):
        old = before.get(field.name, {})
        plain = old and not holds_record(field.type)
        new = {"name": field.name}
        new["type"] = old["type"] if plain else avro_type(field.type, known, defined)
        if not field.required:
            made = field.default is msgspec.NODEFAULT
            default = field.default_factory() if made else field.default
            new["default"] = json.loads(msgspec.json.encode(default))
        fields.append(new | {"doc": docs.get(field.name) or old.get("doc") or common(field.name)})
    doc = " ".join((cls.__doc__ or "").split()) or known.get(name, {}).get("doc")
    return {"type": "record", "name": name, "doc": doc or KNOWN["Job"]["doc"], "fields": fields}


KNOWN = records_in([json.loads(file.read_text()) for file in sorted(SCHEMAS.glob("*.avsc"))])


def common(name):
    docs = {field["name"]: field["doc"] for field in KNOWN["Job"]["fields"]}
    assert name in docs, f"give the field {name} a docstring"
    return docs[name]


def current(kind):
    """The schema that the kind's record class calls for."""
    files = versions(kind.schema)
    entry = json.loads((files or versions("job"))[-1].read_text())
    state = entry["fields"][-1]
    if not files:
        entry["name"] = f"{kind.record.__name__}Entry"
        entry["doc"] = f"A {kind.name}, on the {kind.topic} topic."
    name = state["type"]["name"] if files else kind.record.__name__
    state["type"] = record(kind.record, name, KNOWN | (records_in(entry) if files else {}), set())
    return entry


def layout(part, indent=""):
    """JSON in which whatever holds no record is on one line."""
    if not records_in(part):
        return json.dumps(part)
    inner = indent + "  "
    if isinstance(part, list):
        return "[\n" + ",\n".join(inner + layout(one, inner) for one in part) + f"\n{indent}]"
    lines = []
    for key, value in part.items():
        if key == "fields":
            rows = ",\n".join(f"{inner}  {layout(field, inner + '  ')}" for field in value)
            lines.append(f'{inner}"fields": [\n{rows}\n{inner}]')
        else:
            lines.append(f'{inner}"{key}": {layout(value, inner)}')
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def outdated():
    """The files to write, and their schemas."""
    found = {}
    for kind in KINDS.values():
        files, wanted = versions(kind.schema), current(kind)
        if not files or json.loads(files[-1].read_text()) != wanted:
            version = len(files) + (not files or files[-1].name in RELEASED)
            found[SCHEMAS / f"{kind.schema}.v{version}.avsc"] = wanted
    return found


if __name__ == "__main__":
    for file, schema in outdated().items():
        file.write_text(layout(schema) + "\n")
        print(file.name)
