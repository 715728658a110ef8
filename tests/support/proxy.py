"""Stands between podwake and the real API server, to delay, lose and refuse things."""

import asyncio
import json
import ssl
import threading
from contextlib import contextmanager, suppress

import aiohttp
from aiohttp import web


class Proxy:
    """Resources are named in the plural, as in URLs."""

    def __init__(self, cluster, directory, user="podwake"):
        self._cluster = cluster
        self.kubeconfig = directory / "proxy.kubeconfig"
        self._config = json.loads(cluster.kubeconfig_for(user).read_text())
        self._held = set()
        self._hooks = []
        self.lose = lambda resource, event: False
        """Whether to drop this event from a watch that otherwise stays healthy."""
        self.last = lambda event: False
        """Whether to end a watch after this event, early but cleanly."""
        self.seen = []
        """The method and URL of each request."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        port = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self._config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{port}"}
        self.kubeconfig.write_text(json.dumps(self._config))
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextmanager
    def holding(self, *resources):
        """Keep these resources' watches open but silent. On exit they break, and resume intact."""
        self._held.update(resources)
        try:
            yield
        finally:
            self._held.difference_update(resources)

    @contextmanager
    def intercepting(self, hook):
        """`await hook(request, forward)` answers a request, or returns None to pass it on."""
        self._hooks.append(hook)
        try:
            yield
        finally:
            self._hooks.remove(hook)

    def once(self, matches, hook):
        """Like `intercepting`, for the first request that matches. Returns an Event for that."""
        done = threading.Event()

        async def first(request, forward):
            if not matches(request):
                return None
            self._hooks.remove(first)
            try:
                return await hook(request, forward)
            finally:
                done.set()

        self._hooks.append(first)
        return done

    async def _start(self):
        tls = ssl.create_default_context(cafile=self._cluster.certificate)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 22,
        )
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request):
        self.seen.append((request.method, request.path_qs))
        body = await request.read()

        async def forward():
            kept = {k: v for k, v in request.headers.items() if k.lower() != "host"}
            url = self._cluster.url + request.path_qs
            async with self._session.request(
                request.method, url, data=body, headers=kept
            ) as answer:
                if "watch" in request.query and answer.status == 200:
                    return await self._relay(request, answer)
                return web.Response(status=answer.status, body=await answer.read())

        with suppress(aiohttp.ClientError, ConnectionError):
            for hook in list(self._hooks):
                if hook in self._hooks and (answer := await hook(request, forward)) is not None:
                    return answer
            return await forward()
        return hang_up(request)

    async def _relay(self, request, answer):
        resource = request.path.rpartition("/")[2]
        response = web.StreamResponse()
        await response.prepare(request)
        async for line in answer.content:
            if resource in self._held:
                break
            event = json.loads(line)
            if not self.lose(resource, event):
                await response.write(line)
            if self.last(event):
                break
        if resource not in self._held:
            return response
        while resource in self._held and request.transport:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return hang_up(request)


def hang_up(request):
    """Close the connection unanswered. As after a timeout, the caller cannot tell what happened."""
    if request.transport:
        request.transport.abort()
    return web.Response()


def refusal(code, reason, **headers):
    body = {"kind": "Status", "code": code, "reason": reason}
    return web.json_response(body, status=code, headers=headers)


def is_watch(request, resource):
    return "watch" in request.query and request.path.endswith(f"/{resource}")


async def expired(request, forward):
    """Answers a watch as the server does when the revision is too old: with 200, then a 410."""
    status = {"kind": "Status", "code": 410, "reason": "Expired"}
    return web.Response(body=json.dumps({"type": "ERROR", "object": status}) + "\n")
