"""Who set a field, by an object's managedFields."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Writer
from podwake.kinds.projection import seconds
from podwake.kinds.sharing import text

_MOST = 8
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def writers(meta: shapes.ManagedMeta, *path: str) -> tuple[Writer, ...]:
    """The field managers that own the field at `path` or a part of it, the latest first.

    Times are whole seconds. Of two managers that tie, the one that owns less comes first, since an
    edit of one field takes that field from the manager that created the whole.
    """
    found: list[tuple[int, int, int, Writer]] = []
    for entry in meta.managedFields:
        if entry.subresource != "status" and (owned := _owned(entry.fieldsV1, path)):
            writer = Writer(text(entry.manager), seconds(entry.time), text(entry.subresource))
            found.append((-writer.at, len(owned), len(found), writer))
    return tuple(writer for *_, writer in sorted(found)[:_MOST])


def _owned(fields: msgspec.Raw, path: tuple[str, ...]) -> msgspec.Raw | None:
    try:
        for name in path:
            fields = _members(fields)[f"f:{name}"]
    except (KeyError, ValueError):
        return None
    return fields
