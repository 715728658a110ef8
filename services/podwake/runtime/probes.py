"""Serves /metrics, /healthz and /readyz."""

import asyncio
from collections.abc import Collection

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from podwake import metrics
from podwake.errors import PodwakeError
from podwake.settings import variable


async def serve(address: str, services: Collection[str]) -> None:
    """/healthz ignores Kafka and Postgres, since restarting podwake would not end their outage."""

    async def scrape(request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthy(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        known = metrics.STANDINGS
        waiting = [name for name in services if name not in known or not known[name]().ready]
        if waiting:
            return web.Response(status=503, text=f"not fresh: {', '.join(waiting)}\n")
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), web.get("/healthz", healthy), web.get("/readyz", ready)]
    )
    await listen(app, address, "metrics_address")


async def listen(app: web.Application, address: str, setting: str) -> None:
    """Serve until cancelled."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    host, _, port = address.rpartition(":")
    try:
        await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
        structlog.get_logger().info("listening", url=f"http://{address}/")
        await asyncio.Future()
    except (OSError, OverflowError) as error:
        raise PodwakeError(
            f"cannot listen on {address} ({error}): choose another {variable(setting)}"
        ) from None
    finally:
        await runner.cleanup()
