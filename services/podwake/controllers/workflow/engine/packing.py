"""Reads and writes `status.nodes`, or `status.compressedNodes` if the workflow is too large."""

import base64
import gzip
import re
import zlib
from itertools import accumulate

import msgspec

from podwake.controllers.workflow.engine import limits
from podwake.controllers.workflow.engine.errors import Abort
from podwake.controllers.workflow.engine.spec import Json

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')


def unpack(status: Json) -> Json:
    if not (packed := status.get("compressedNodes")):
        return status.get("nodes") or {}
    try:
        data = zlib.decompressobj(wbits=31).decompress(
            base64.b64decode(packed), limits.WORKING_BYTES
        )
        if _has_too_many_values(data):
            raise Abort(f"status.compressedNodes has over {limits.WORKING_VALUES} values")
        return msgspec.json.decode(data, type=Json)
    except (ValueError, zlib.error, msgspec.DecodeError):
        raise Abort("status.compressedNodes cannot be read") from None


def _has_too_many_values(data: bytes) -> bool:
    def over_limit(text: bytes) -> bool:
        return sum(map(text.count, (b",", b"[", b"{"))) > limits.WORKING_VALUES

    # Punctuation within strings does not count, but removing them is slow.
    return over_limit(data) and over_limit(_STRING.sub(b"", data, 2 * limits.WORKING_VALUES))


def pack(workflow: Json, nodes: Json, limit: int = limits.OBJECT_BYTES) -> Json:
    """Add `nodes` to a workflow whose status has none, compressed if they would not fit."""
    # Nodes can share a large value, so their JSON may be far larger than they are in memory.
    sizes = accumulate(len(msgspec.json.encode(entry)) for entry in nodes.items())
    if any(size > limits.WORKING_BYTES for size in sizes):
        raise Abort(f"the workflow's nodes take more than {limits.WORKING_BYTES >> 20} MiB")
    rest = len(msgspec.json.encode(workflow))
    data = msgspec.json.encode(nodes)
    if rest + len(data) <= limits.OBJECT_BYTES:
        field: Json = {"nodes": nodes} if nodes else {}
    else:
        packed = base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()
        if rest + len(packed) > limit:
            raise Abort(
                "workflow is longer than maximum allowed size. "
                f"compressed size {rest + len(packed)} > maxSize {limit}"
            )
        field = {"compressedNodes": packed}
    return workflow | {"status": workflow["status"] | field}
