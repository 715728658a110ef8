"""Containers' output, and the answer to `kubectl logs`."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from aiohttp import web

_LIMIT = 10 << 20


class Log:
    """Holds whole lines, up to the size at which a kubelet would rotate the file."""

    __slots__ = ("_size", "lines", "open")

    def __init__(self) -> None:
        self.lines: list[tuple[datetime, bytes]] = []
        self.open = True
        self._size = 0

    async def copy(self, stream: asyncio.StreamReader) -> None:
        rest = b""
        while chunk := await stream.read(1 << 16):
            if self._size <= _LIMIT:
                self._size += len(chunk)
                *lines, rest = (rest + chunk).split(b"\n")
                now = datetime.now(UTC)
                self.lines += ((now, line + b"\n") for line in lines)
        if rest:
            self.lines.append((datetime.now(UTC), rest))

    def tail(self, lines: int) -> bytes:
        return b"".join(line for _, line in self.lines[-lines:])


async def answer(request: web.Request, log: Log | None) -> web.StreamResponse:
    if log is None:
        _, pod, container = request.match_info.values()
        raise web.HTTPBadRequest(text=f'container "{container}" in pod "{pod}" is waiting to start')
    response = web.StreamResponse()
    await response.prepare(request)
    with suppress(ConnectionError):
        await _send(log, request, response)
    return response


async def _send(log: Log, request: web.Request, response: web.StreamResponse) -> None:
    query = request.query
    since = datetime.fromisoformat(query.get("sinceTime", "1970-01-01T00:00:00Z"))
    if "sinceSeconds" in query:
        since = datetime.now(UTC) - timedelta(seconds=int(query["sinceSeconds"]))
    sent = max(0, len(log.lines) - int(query.get("tailLines", len(log.lines))))
    room = int(query.get("limitBytes", 1 << 62))
    while True:
        more = log.open and "follow" in query
        lines = log.lines[sent:]
        sent += len(lines)
        data = b"".join(
            f"{at:%Y-%m-%dT%H:%M:%S.%f}000Z ".encode() + line if "timestamps" in query else line
            for at, line in lines
            if at >= since
        )[:room]
        room -= len(data)
        await response.write(data)
        if not (more and room):
            return
        await asyncio.sleep(0.05)
