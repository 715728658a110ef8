"""The kubelet's HTTPS endpoint, from which the API server fetches containers' logs."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web

from podwake.sandbox.certificate import self_signed
from podwake.sandbox.kubelet.runtime import Runtime


@asynccontextmanager
async def serve(port: int, runtime: Runtime) -> AsyncIterator[None]:
    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", runtime.logs)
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
