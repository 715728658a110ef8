"""Inflates a Workflow's `status.compressedNodes`, within limits.

Whoever may edit a Workflow can write that field, and 100 kB of it can decode to a gigabyte.
"""

import base64
import zlib

MOST_BYTES = 64 << 20
MOST_VALUES = 2_000_000
"""Once decoded, a JSON value takes far more memory than its text."""

_CHUNK = 1 << 16
_OTHER_BYTES = bytes(set(range(256)) - set(b'",[{'))


class TooManyValues(ValueError):
    def __init__(self) -> None:
        super().__init__(f"status.compressedNodes has over {MOST_VALUES} values")


def inflate(packed: str) -> bytes:
    """The nodes' JSON, or a `ValueError`. Beyond `MOST_BYTES` it is cut, so does not decode."""
    try:
        data = zlib.decompressobj(wbits=31).decompress(base64.b64decode(packed), MOST_BYTES)
    except zlib.error as error:
        raise ValueError("it is not gzip") from error
    if len(data) > MOST_VALUES and _has_too_many_values(data):
        raise TooManyValues
    return data


def _has_too_many_values(data: bytes) -> bool:
    """Count each `,`, `[` and `{` outside strings, in little memory however many strings it has."""
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")  # now each quote starts or ends a string
    values, in_string = 0, False
    for start in range(0, len(data), _CHUNK):
        marks = data[start : start + _CHUNK].translate(None, _OTHER_BYTES)
        parts = marks.replace(b'""', b"").split(b'"')
        values += sum(map(len, parts[in_string::2]))
        if values > MOST_VALUES:
            return True
        in_string ^= len(parts) % 2 == 0
    return False
