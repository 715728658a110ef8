"""How a state is stored: as a small row of `changes`, which refers to shared rows of `parts`.

Most of a state repeats, over time and among the objects of one owner. So the members of its JSON
are divided into groups, each stored as text without the enclosing braces:

    meta    namespace, labels, owner and selector              a part
    spec    a pod's spec, or a workload's pod template         a part
    nodes   a workflow's nodes                                 a part for about every eight
    own     strings that few other objects have                in the row
    form    all the rest, with %s in place of each number      a part, and `numbers` in the row

The name and UID are in `objects`. Reading only joins text, which the view `versions` does in SQL,
and does not depend on how the members were divided. No row depends on an earlier one.

A part's ID is a hash of its content, keyed with the log and the partition. So a writer needs no
answer from Postgres to know it, two workers never write one part, and a tenant, who does not know
the log's ID, cannot make two parts collide.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import blake2b
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import structs

from podwake.kinds.base import Object, Value
from podwake.kinds.pod import Pod
from podwake.kinds.sharing import Cache
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.store.bulk import Row, storable

RENEW_AFTER = 3600.0
"""A part's `used_at` is at most this long before any row that refers to it was made."""

_GROUPS = {
    "meta": """namespace labels finalizers projection owner_api owner_kind owner_name owner_uid
        selector template_labels subject_kind subject_name subject_uid""",
    "spec": "spec template",
    "own": "node pod_ip workflow_node outputs pods disrupted_pods",
    "apart": "name uid revision nodes",
}
_GROUP_OF = {field: group for group, fields in _GROUPS.items() for field in fields.split()}
_NODES_PER_PART = 8
_MOST_REMEMBERED, _MOST_SPECS = 20_000, 1000
_split_at_numbers = re.compile(rb'":([0-9]+)').split
_encode = msgspec.json.Encoder().encode


class Packer:
    """Packs one partition's states, and calls `store` with each part that Postgres may lack."""

    def __init__(self, log_id: str, partition: int, store: Callable[[Row], None]) -> None:
        self._log_id, self._store = log_id, store
        self._key = blake2b(f"{log_id}/{partition}".encode()).digest()
        self._ids = Cache(self._hash, megabytes=4)
        self._stored: set[int] = set()
        self._specs: dict[int, tuple[Row, object]] = {}
        """By a spec's `id`, its columns, and the spec itself so that no other gets that `id`."""
        self._used_at = 0.0

    def pack(self, state: Object, now: float) -> Row:
        """The columns of `changes` that hold the state."""
        if abs(now - self._used_at) > RENEW_AFTER or len(self._stored) > _MOST_REMEMBERED:
            self._stored, self._specs, self._used_at = set(), {}, now
        meta, spec, own, rest = _encoders(type(state))
        row: Row = {
            "uid": state.uid,
            "revision": state.revision,
            "kind": state.kind,
            "namespace": state.namespace,
            "meta": self._part(meta(state), state.labels),
        }
        if isinstance(state, Pod):
            # The pods of a view share their specs, so most need not be encoded again.
            if (known := self._specs.get(id(state.spec))) is None:
                known = self._specs[id(state.spec)] = self._spec_columns(state, spec), state.spec
            row |= known[0]
        elif (encoded := spec(state)) != b"{}":
            row["spec"] = self._part(encoded)
        if (encoded := own(state)) != b"{}":
            row["own"] = storable(encoded[1:-1])
        if (encoded := rest(state)) != b"{}":
            pieces = _split_at_numbers(encoded.replace(b"%", b"%%"))
            row["form"] = self._part(b'":%s'.join(pieces[::2]))
            row["numbers"] = b",".join(pieces[1::2]).decode() or None
        if isinstance(state, Workflow) and state.nodes:
            row["nodes"] = [self._part(_encode(run)) for run in _runs(state.nodes)]
        return row

    def _spec_columns(self, pod: Pod, encode: Callable[[Object], bytes]) -> Row:
        if pod.spec is None:
            return {}
        if len(self._specs) > _MOST_SPECS:
            self._specs.clear()
        keys = {term.topology_key for term in pod.spec.pod_anti_affinity}
        repelling = {"repelling": True} if keys - {"", "kubernetes.io/hostname"} else {}
        return {"spec": self._part(encode(pod)), **repelling}

    def _part(self, encoded: bytes, labels: dict[str, str] | None = None) -> int:
        """Labels get a column of their own, for the index."""
        part = self._ids[encoded]
        if part not in self._stored:
            if labels:
                members = msgspec.json.decode(encoded, type=dict[str, msgspec.Raw])
                del members["labels"]
                encoded = _encode(members)
            row = {"id": part, "used_at": self._used_at, "log_id": self._log_id}
            self._store(
                row | {"members": storable(encoded[1:-1]) or None, "labels": labels or None}
            )
            self._stored.add(part)
        return part

    def _hash(self, encoded: bytes) -> int:
        return int.from_bytes(blake2b(encoded, digest_size=8, key=self._key).digest(), signed=True)


@cache
def _encoders(cls: type[Object]) -> list[Callable[[Object], bytes]]:
    """For each group, a function that gives the JSON object of a state's members in it."""

    def encoder(group: str) -> Callable[[Object], bytes]:
        fields = [f for f in structs.fields(cls) if _GROUP_OF.get(f.name, "form") == group]
        if not fields:
            return lambda state: b"{}"
        declared = [(f.name, f.type, _default(f)) for f in fields]
        subset = msgspec.defstruct(group, declared, bases=(Value,), frozen=True)
        values = attrgetter(*(f.name for f in fields))
        if len(fields) == 1:
            return lambda state: _encode(subset(values(state)))
        return lambda state: _encode(subset(*values(state)))

    return [encoder(group) for group in ("meta", "spec", "own", "form")]


def _default(field: structs.FieldInfo) -> Any:
    return field.default_factory() if field.default is msgspec.NODEFAULT else field.default


def _runs(nodes: tuple[WorkflowNode, ...]) -> Iterator[tuple[WorkflowNode, ...]]:
    """Where a run ends depends on the IDs alone, so a node that is added changes only its run."""
    start = 0
    for end, node in enumerate(nodes, 1):
        if zlib.crc32(node.id.encode()) % _NODES_PER_PART == 0 or end == len(nodes):
            yield nodes[start:end]
            start = end
