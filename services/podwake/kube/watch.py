"""List and watch, leaving each object as JSON for the caller to decode."""

from collections.abc import AsyncIterator

import msgspec

from podwake.kinds import nesting
from podwake.kube.client import Client, api_error
from podwake.kube.connection import Connection

_PAGE = 1000
_SILENCE = 3.0
"""How long after its time is up a watch may take to end."""


class _Meta(msgspec.Struct):
    uid: str = ""
    resourceVersion: str = "0"
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _Meta
    items: list[msgspec.Raw] = []


class WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500


_decode_page = msgspec.json.Decoder(_Page).decode
_event_decoder = msgspec.json.Decoder(WatchEvent)


def _page(data: bytes | msgspec.Raw) -> _Page:
    try:
        return _decode_page(data)
    except RecursionError:
        outer, parts = nesting.split(data, depth=2)
        page = _decode_page(outer)
        page.items = [msgspec.Raw(parts[int(bytes(index))]) for index in page.items]
        return page


def _events(lines: bytes) -> list[WatchEvent]:
    try:
        return _event_decoder.decode_lines(lines)
    except RecursionError:
        if b"\n" in lines:
            return [event for line in lines.split(b"\n") for event in _events(line)]
        outer, (obj,) = nesting.split(lines, depth=1)
        return [WatchEvent(_event_decoder.decode(outer).type, msgspec.Raw(obj))]


def identity_of(data: bytes | msgspec.Raw) -> tuple[str, int]:
    """An object's UID and revision."""
    meta = _page(data).metadata
    return meta.uid, int(meta.resourceVersion)


async def pages(
    client: Client, path: str, **params: str | int
) -> AsyncIterator[tuple[int, list[msgspec.Raw]]]:
    """One consistent list and its revision, a page at a time. An expired list raises a 410."""
    params.setdefault("limit", _PAGE)
    while True:
        page = _page(await client.read(path, params=params, timeout=60))
        yield int(page.metadata.resourceVersion), page.items
        if not page.metadata.token:
            return
        params["continue"] = page.metadata.token


async def watch(
    connection: Connection, path: str, revision: int, seconds: int
) -> AsyncIterator[list[WatchEvent]]:
    """The events after `revision`, in batches, until the server ends the watch.

    The first batch is empty, and shows that the watch has begun.
    """
    params: dict[str, str | int] = {
        "watch": "true",
        "resourceVersion": revision,
        "timeoutSeconds": seconds,
        "allowWatchBookmarks": "true",
    }
    async for lines in connection.lines(path, params, seconds + _SILENCE):
        events = _events(lines)
        # An error ends the stream, so it can only come last.
        if not events or events[-1].type != "ERROR":
            yield events
            continue
        status = bytes(events.pop().object)
        yield events
        raise api_error("WATCH", path, msgspec.json.decode(status, type=_Failure).code, status)
