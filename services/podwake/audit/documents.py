"""Splits a stream into JSON objects, in constant memory.

After damage, reading goes on only where the layout shows that a record starts. An object nested in
a damaged record is never taken for a record, since a caller could have put it in a request's body.
"""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from podwake.errors import PodwakeError

MAX_RECORD = 8 << 20
"""In characters. An event with both bodies of the largest object that etcd accepts is smaller."""
DAMAGED = ""
"""Stands for a record that could not be split off."""

_GZIP = b"\x1f\x8b"
_GZIP_LAYERS = 2
"""Firehose can compress what CloudWatch has compressed."""
_WRAPPER = re.compile(
    r'\{(?:[^{\[]|\{\}|\[[^{\[\]]*\])*?"(?:items|events|records|logEvents)"\s*:\s*(?=\[)'
)
"""The start of an object, up to its list of records, with no other object in between."""
_WRAPPER_WITHIN = 4096
_NEXT = re.compile(r"[^{]*")
_end_of_value = json.JSONDecoder().raw_decode


class BadStream(PodwakeError):
    """Nothing more can be read."""


class TooLarge(BadStream):
    pass


class Allowance:
    """How many more bytes one input may unpack to, in all its layers."""

    def __init__(self, size: float) -> None:
        self._size = self._left = size

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLarge(f"it unpacks to more than {self._size / (1 << 20):.0f} MiB")


class _Gunzip(io.RawIOBase):
    def __init__(self, packed: IO[bytes], allowance: Allowance) -> None:
        self._file, self._allowance = gzip.GzipFile(fileobj=packed), allowance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._file.readinto1(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise BadStream("its gzip data is damaged or cut short") from None
        self._allowance.spend(size)
        return size


def open_text(stream: io.BufferedReader, allowance: Allowance) -> IO[str]:
    for _ in range(_GZIP_LAYERS):
        if stream.peek(2).startswith(_GZIP):
            stream = io.BufferedReader(_Gunzip(stream, allowance), 1 << 16)
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "replace")


def split(text: IO[str]) -> Iterator[str]:
    """One object a line is the usual layout. The first line shows whether it is another."""
    lines = iter(lambda: text.readline(MAX_RECORD), "")
    first = next((line for line in lines if not line.isspace()), "")
    bare = first.strip()
    too_long = len(first) == MAX_RECORD
    if bare.startswith("[") or (bare.startswith("{") and (too_long or not bare.endswith("}"))):
        yield from _scan(first, text)
        return
    for line in chain([first] if first else [], lines):
        if len(line) == MAX_RECORD and not line.endswith("\n"):
            next((rest for rest in lines if rest.endswith("\n")), None)
            yield DAMAGED
        elif line[0] != "{":
            yield from _after_prefix(line)
        elif "}{" in line:  # Firehose joins records with nothing between them
            yield from _scan(line, io.StringIO())
        else:
            yield line


def _after_prefix(line: str) -> Iterator[str]:
    """A CloudWatch export puts a timestamp before each event."""
    prefix, brace, rest = line.partition("{")
    if brace and prefix.strip() == "[":
        yield from _scan(line, io.StringIO())
    elif brace and '"' not in prefix:
        yield brace + rest
    elif line.strip() not in ("", "[]"):
        yield DAMAGED


def _scan(buffer: str, text: IO[str]) -> Iterator[str]:
    """Finds objects that span lines or share one. It enters a wrapper that it cannot hold whole."""
    at, more, header = 0, True, ""
    while more or at < len(buffer):
        if more and len(buffer) - at < MAX_RECORD:
            read = text.read(MAX_RECORD)
            line_start = max(buffer.rfind("\n", 0, at), at - _WRAPPER_WITHIN, 0)
            buffer, at, more = buffer[line_start:] + read, at - line_start, bool(read)
            continue
        if buffer[at] != "{":
            skipped = _NEXT.match(buffer, at)
            at = skipped.end() if skipped else len(buffer)
            continue
        try:
            end = _end_of_value(buffer, at)[1]
        except (ValueError, RecursionError):
            if wrapper := _WRAPPER.match(buffer, at, at + _WRAPPER_WITHIN):
                at, header = wrapper.end(), wrapper[0]
                continue
            yield DAMAGED
            at = _next_sibling(buffer, at)
        else:
            yield f"{header}[{buffer[at:end]}]}}" if header else buffer[at:end]
            at = end


def _next_sibling(buffer: str, at: int) -> int:
    """The next object that starts a line with the same indentation as the one at `at`."""
    indent = buffer[buffer.rfind("\n", 0, at) + 1 : at]
    found = buffer.find(f"\n{indent if indent.isspace() else ''}{{", at)
    if found < 0 and buffer.find("\n", at) < 0 and len(buffer) - at >= MAX_RECORD:
        raise BadStream("it is one long line that is damaged part of the way through")
    return found if found >= 0 else len(buffer)
