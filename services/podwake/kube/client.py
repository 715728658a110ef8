"""HTTP calls to the API server."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import aiohttp
import msgspec

from podwake.errors import Outage, PodwakeError
from podwake.kube import credentials

Json = dict[str, Any]
Params = Mapping[str, str | int] | None

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"

_TIMEOUT = 15.0


class Unreachable(Outage):
    """No answer came, so a write may or may not have landed."""


class ApiError(Outage):
    """A refusal. `message` can echo an object's content: send it only back to the cluster."""

    def __init__(self, method: str, path: str, status: int, body: bytes, retry_after: float = 0):
        try:
            told = msgspec.json.decode(body, type=_Status)
        except msgspec.DecodeError:
            told = _Status()
        self.status = status
        self.reason = told.reason
        self.message = told.message
        self.causes = [cause.reason for cause in told.details.causes]
        self.retry_after = retry_after or told.details.retryAfterSeconds
        fix = ""
        if status == 401:
            fix = ": check that the kubeconfig's credentials work with kubectl"
        elif status == 403 and " cannot " in told.message:
            fix = ": grant the permission, as the roles in deploy/rbac.yaml do"
        super().__init__(f"the API server refused {method} {path} ({status} {told.reason}){fix}")

    @property
    def definite(self) -> bool:
        """Whether the call certainly had no effect."""
        return self.status < 500 and self.status != 408


class _Cause(msgspec.Struct):
    reason: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []
    retryAfterSeconds: int = 0


class _Status(msgspec.Struct):
    reason: str = ""
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


class Client:
    """Use as `async with`. A read-only client refuses to send anything but GET."""

    def __init__(
        self,
        kubeconfig: str | None = None,
        context: str | None = None,
        *,
        read_only: bool = False,
        agent: str = "podwake",
    ) -> None:
        self._source = (kubeconfig, context)
        self._read_only = read_only
        self._agent = agent
        self._refreshing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._credentials = await asyncio.to_thread(credentials.load, *self._source)
        self._loaded_at = time.monotonic()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            # Without the second header the server spends time compressing large answers.
            headers={"User-Agent": self._agent, "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 20,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, path: str, params: Params = None) -> Json:
        return _json(await self.request("GET", path, params=params))

    async def find(self, path: str) -> bytes | None:
        """An object's JSON, or None if there is no such object."""
        try:
            return await self.request("GET", path)
        except ApiError as error:
            if error.status == 404 and error.reason == "NotFound":
                return None
            raise

    async def post(self, path: str, body: object) -> Json:
        return _json(await self.request("POST", path, body))

    async def put(self, path: str, body: object) -> Json:
        return _json(await self.request("PUT", path, body))

    async def patch(self, path: str, body: object, content_type: str = STRATEGIC) -> Json:
        return _json(await self.request("PATCH", path, body, content_type=content_type))

    async def delete(self, path: str, uid: str, **options: object) -> None:
        """Delete that very object. It is no error if it is gone or a namesake has its place."""
        try:
            await self.request("DELETE", path, {"preconditions": {"uid": uid}, **options})
        except ApiError as error:
            if error.status != 404 and not (error.status == 409 and "UID" in error.message):
                raise

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params = None,
        content_type: str = "application/json",
        timeout: float = _TIMEOUT,
    ) -> bytes:
        async with self._send(method, path, body, params, content_type, timeout) as response:
            return await response.read()

    async def lines(self, path: str, params: Params, timeout: float) -> AsyncIterator[list[bytes]]:
        """Stream whole lines, as many at a time as have arrived."""
        async with self._send("GET", path, None, params, "application/json", timeout) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                if lines:
                    yield lines
            if rest:
                raise Unreachable(f"the API server's answer to GET {path} broke off")

    @asynccontextmanager
    async def _send(
        self, method: str, path: str, body: object, params: Params, content: str, timeout: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if self._read_only and method != "GET":
            raise RuntimeError(f"{method} {path} from a client that only observes")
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
            async with self._session.request(
                method,
                used.server + path,
                params=params,
                data=None if body is None else msgspec.json.encode(body),
                headers=headers,
                ssl=used.tls,
                server_hostname=used.tls_name,
                proxy=used.proxy,
                timeout=aiohttp.ClientTimeout(total=timeout, ceil_threshold=timeout + 1),
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    if response.status == 401:
                        await self._refresh(1.0)
                    wait = response.headers.get("Retry-After", "")
                    pause = int(wait) if wait.isdecimal() else 0
                    raise ApiError(method, path, response.status, await response.read(), pause)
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


def _json(data: bytes) -> Json:
    decoded: Json = msgspec.json.decode(data)
    return decoded
