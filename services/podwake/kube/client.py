"""Reads from the API server. The client that can also write is in `writable`."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Self

import aiohttp
import msgspec

from podwake.errors import ApiError, ApiOutage, PodwakeError, Refusal, Unreachable
from podwake.kinds.api_json import Json
from podwake.kube import credentials, proxy

Params = Mapping[str, str | int] | None

JSON = "application/json"
TIMEOUT = 15.0


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []
    retryAfterSeconds: int = 0


class _Status(msgspec.Struct):
    reason: str = ""
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


def api_error(method: str, path: str, status: int, body: bytes, retry_after: float = 0) -> ApiError:
    """The error for an answer with that HTTP status."""
    try:
        told = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        told = _Status()
    fix = ""
    if status == 401:
        fix = ": check that the kubeconfig's credentials work with kubectl"
    elif status == 403 and " cannot " in told.message:
        fix = ": grant the permission, as the roles in deploy/rbac.yaml do"
    text = f"the API server refused {method} {path} ({status} {told.reason}){fix}"
    kind = ApiOutage if status >= 500 or status in (401, 408, 429) else Refusal
    causes = [cause.reason for cause in told.details.causes]
    error = kind(text, status, told.reason, told.message, causes)
    error.retry_after = retry_after or told.details.retryAfterSeconds
    return error


class Client:
    """Use as `async with`. It sends nothing but GET."""

    def __init__(
        self,
        kubeconfig: str | None = None,
        context: str | None = None,
        *,
        agent: str = "podwake",
    ) -> None:
        self._source = (kubeconfig, context)
        self._agent = agent
        self._refreshing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._credentials = await asyncio.to_thread(credentials.load, *self._source)
        self._loaded_at = time.monotonic()
        # Later loads stay with this context, even after `kubectl config use-context`.
        self._source = (self._source[0], self._credentials.context)
        self._proxy = self._credentials.proxy
        self._session = self.new_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def new_session(self, *traces: aiohttp.TraceConfig) -> aiohttp.ClientSession:
        """A separate pool of connections, for `get_with`. The caller closes it."""
        return aiohttp.ClientSession(
            connector=proxy.connector(self._proxy),
            # Without the second header the server spends time compressing large answers.
            headers={"User-Agent": self._agent, "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 20,
            trace_configs=list(traces),
        )

    async def get(self, path: str, params: Params = None) -> Json:
        return msgspec.json.decode(await self.read(path, params), type=Json)

    async def find(self, path: str, params: Params = None) -> bytes | None:
        """An object's JSON, or None if there is no such object."""
        try:
            return await self.read(path, params)
        except ApiError as error:
            if error.status == 404 and error.reason == "NotFound":
                return None
            raise

    async def read(self, path: str, params: Params = None, timeout: float = TIMEOUT) -> bytes:
        async with self._send("GET", path, None, params, JSON, timeout) as response:
            return await response.read()

    def get_with(
        self, session: aiohttp.ClientSession, path: str, params: Params, timeout: float
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._send("GET", path, None, params, JSON, timeout, session)

    @asynccontextmanager
    async def _send(
        self,
        method: str,
        path: str,
        body: object,
        params: Params,
        content: str,
        timeout: float,
        session: aiohttp.ClientSession | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if method == "GET":
            await self._refresh(self._credentials.lasts)
        elif time.monotonic() - self._loaded_at >= self._credentials.lasts:
            # A write has just been cleared, and must not wait for a plugin.
            self._renewal = asyncio.create_task(self._refresh(self._credentials.lasts))
        used = self._credentials
        headers = {"Content-Type": content}
        if used.authorization:
            headers["Authorization"] = used.authorization
        try:
            async with (session or self._session).request(
                method,
                used.server + path,
                params=params,
                data=None if body is None else msgspec.json.encode(body),
                headers=headers,
                ssl=used.tls,
                server_hostname=used.tls_name,
                proxy=proxy.for_request(self._proxy),
                timeout=aiohttp.ClientTimeout(total=timeout, ceil_threshold=timeout + 1),
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    if response.status == 401:
                        await self._refresh(1.0)
                    wait = response.headers.get("Retry-After", "")
                    pause = int(wait) if wait.isdecimal() else 0
                    raise api_error(method, path, response.status, await response.read(), pause)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unreachable(
                f"cannot reach the API server at {used.server.rpartition('@')[2]} "
                f"({type(error).__name__}): check that `kubectl get nodes` works from here"
            ) from None

    async def _refresh(self, older_than: float) -> None:
        """Load the credentials again. Other calls go on with the old ones meanwhile."""
        if time.monotonic() - self._loaded_at < older_than or self._refreshing.locked():
            return
        async with self._refreshing:
            with suppress(PodwakeError):  # a file caught while it is being replaced
                loaded = await asyncio.to_thread(credentials.load, *self._source)
                # The kubeconfig may by now point at another cluster, which is not ours to touch.
                if loaded.server == self._credentials.server:
                    self._credentials = loaded
            self._loaded_at = time.monotonic()
