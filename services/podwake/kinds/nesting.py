"""Takes apart JSON that is nested too deeply to decode.

The API server accepts 10,000 levels. A decoder that recurses gives up at about 1,000, even in a
field that it skips.
"""

import re

import msgspec

_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+(?:([\[{])|[\]}])')


def split(data: bytes | msgspec.Raw, depth: int) -> tuple[bytes, list[bytes]]:
    """The top `depth` levels, and the objects and arrays that were cut out of them.

    Each of those is replaced by its index in the list.
    """
    whole = bytes(data)
    outer: list[bytes] = []
    parts: list[bytes] = []
    level = start = position = 0
    while bracket := _UP_TO_BRACKET.match(whole, position):
        position = bracket.end()
        if bracket[1]:
            level += 1
            if level == depth + 1:
                outer += whole[start : position - 1], b"%d" % len(parts)
                start = position - 1
        else:
            level -= 1
            if level == depth:
                parts.append(whole[start:position])
                start = position
    return b"".join([*outer, whole[start:]]), parts
