"""Containers' output, and the endpoint from which the API server fetches it."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web

from podwake.sandbox.certificate import self_signed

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


@asynccontextmanager
async def serve(port: int, find: Callable[[str, str, str], Log | None]) -> AsyncIterator[None]:
    """Answer for the logs that `find(namespace, pod, container)` returns."""

    async def answer(request: web.Request) -> web.StreamResponse:
        namespace, pod, container = request.match_info.values()
        if (log := find(namespace, pod, container)) is None:
            raise web.HTTPBadRequest(
                text=f'container "{container}" in pod "{pod}" is waiting to start'
            )
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            await _send(log, request, response)
        return response

    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", answer)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with TemporaryDirectory() as directory:
        tls.load_cert_chain(*self_signed(Path(directory)))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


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
