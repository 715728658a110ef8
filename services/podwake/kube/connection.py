"""One TCP connection to the API server, for calls that must all reach the same server."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

import aiohttp

from podwake.errors import Unreachable
from podwake.kube.client import Client, Params


class Connection:
    """Carries one GET at a time. It connects on first use, and again whenever it has closed."""

    def __init__(self, client: Client) -> None:
        self.connects = 0
        """If two calls leave this unchanged, a TCP load balancer gave them the same server."""
        self.clock_skew = 0.0
        """At the last read, the least by which our clock was ahead of the server's, in seconds."""
        self._client = client
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def read(self, path: str, params: Params, timeout: float) -> bytes:
        sent_at = time.time()
        async with self._client.get_with(self._open(), path, params, timeout) as response:
            with suppress(ValueError):
                date = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
                # Date is rounded down to a second, and was taken at some time during the call.
                self.clock_skew = max(sent_at - date - 1, 0) + min(time.time() - date, 0)
            return await response.read()

    async def lines(self, path: str, params: Params, timeout: float) -> AsyncIterator[bytes]:
        """Stream whole lines, as many at a time as have arrived. The headers count as no lines."""
        async with self._client.get_with(self._open(), path, params, timeout) as response:
            yield b""
            rest = b""
            async for chunk in response.content.iter_any():
                lines, _, rest = (rest + chunk).rpartition(b"\n")
                if lines:
                    yield lines
            if rest:
                raise Unreachable(f"the API server's answer to GET {path} broke off")

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            trace = aiohttp.TraceConfig()
            trace.on_connection_create_end.append(self._connected)
            self._session = self._client.new_session(trace)
        return self._session

    async def _connected(self, *_: object) -> None:
        self.connects += 1
