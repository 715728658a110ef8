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
        body = generate_latest(metrics.Labelled())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthy(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        # A rollout probes with the exclusion, or it would stall while a twin is still running.
        enforcing = request.query.get("exclude") != "enforcing"
        known = metrics.STANDINGS
        problems = {
            name: known[name]().problem(enforcing) if name in known else "starting"
            for name in sorted(services)
        }
        text = "".join(f"{name}: {problem}\n" for name, problem in problems.items() if problem)
        return web.Response(status=503 if text else 200, text=text or "ok\n")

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
