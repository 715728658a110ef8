"""Reads and writes `status.nodes`, or `status.compressedNodes` if the workflow is too large."""

import base64
import gzip
from itertools import accumulate

import msgspec

from podwake.controllers.workflow.engine import limits
from podwake.controllers.workflow.engine.errors import Abort
from podwake.controllers.workflow.engine.spec import Json
from podwake.kinds import compressed_nodes


def unpack(status: Json) -> Json:
    if not (packed := status.get("compressedNodes")):
        return status.get("nodes") or {}
    try:
        return msgspec.json.decode(compressed_nodes.inflate(packed), type=Json)
    except compressed_nodes.TooManyValues as error:
        raise Abort(str(error)) from None
    except (ValueError, msgspec.DecodeError):
        raise Abort("status.compressedNodes cannot be read") from None


def pack(workflow: Json, nodes: Json, limit: int = limits.OBJECT_BYTES) -> Json:
    """Add `nodes` to a workflow whose status has none, compressed if they would not fit."""
    # Nodes can share a large value, so their JSON may be far larger than they are in memory.
    sizes = accumulate(len(msgspec.json.encode(entry)) for entry in nodes.items())
    if any(size > compressed_nodes.MOST_BYTES for size in sizes):
        raise Abort(f"the workflow's nodes take more than {compressed_nodes.MOST_BYTES >> 20} MiB")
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
