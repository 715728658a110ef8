"""Reads and writes `status.nodes`, or `status.compressedNodes` if the workflow is too large."""

import base64
import gzip
import zlib

import msgspec

from podwake.controllers.workflow.engine import limits
from podwake.controllers.workflow.engine.errors import Abort
from podwake.controllers.workflow.engine.spec import Json


def unpack(status: Json) -> Json:
    if not (packed := status.get("compressedNodes")):
        return status.get("nodes") or {}
    try:
        data = zlib.decompressobj(wbits=31).decompress(
            base64.b64decode(packed), limits.WORKING_BYTES
        )
        return msgspec.json.decode(data, type=Json)
    except (ValueError, zlib.error, msgspec.DecodeError):
        raise Abort("status.compressedNodes cannot be read") from None


def pack(workflow: Json, nodes: Json, limit: int = limits.OBJECT_BYTES) -> Json:
    """Add `nodes` to a workflow whose status has none, compressed if they would not fit."""
    rest = len(msgspec.json.encode(workflow))
    data = msgspec.json.encode(nodes)
    if rest + len(data) <= limits.OBJECT_BYTES:
        field: Json = {"nodes": nodes} if nodes else {}
    elif len(data) > limits.WORKING_BYTES:
        raise Abort(f"the workflow's nodes take more than {limits.WORKING_BYTES >> 20} MiB")
    else:
        packed = base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()
        if rest + len(packed) > limit:
            raise Abort(
                "workflow is longer than maximum allowed size. "
                f"compressed size {rest + len(packed)} > maxSize {limit}"
            )
        field = {"compressedNodes": packed}
    return workflow | {"status": workflow["status"] | field}
