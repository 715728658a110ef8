"""The console's server. It reads Postgres, and Kafka for the health page; never the cluster."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from importlib import resources
from typing import Any

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler

from podwake.console import pages
from podwake.console.guard import guard, loopback
from podwake.errors import Outage, PodwakeError
from podwake.explain import format, queries
from podwake.explain.answer import NoRecord, moment
from podwake.kinds import budget
from podwake.log.topics import Topics
from podwake.runtime import health, probes
from podwake.settings import Settings, variable
from podwake.store.database import Database
from podwake.store.past import snapshot

_PAGES_AT_ONCE = 4
"""Others wait their turn, so that pages leave Postgres' connections and cores to the services."""
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


async def run(settings: Settings) -> None:
    address = settings.console_address
    host = address.rpartition(":")[0].strip("[]")
    if not loopback(host) and not settings.console_token:
        raise PodwakeError(
            f"others could reach a console on {address}: set {variable('console_token')}, "
            "or listen on 127.0.0.1"
        )
    database = Database(settings)
    await asyncio.to_thread(database.check)
    await probes.listen(_application(settings, database), address, "console_address")


def _application(settings: Settings, database: Database) -> web.Application:
    templates, threads = _templates(), ThreadPoolExecutor(_PAGES_AT_ONCE, "page")
    topics = Topics(settings) if settings.kafka else None
    style = (resources.files(__package__) / "style.css").read_text()

    def respond(request: web.Request, page: pages.Page, status: int = 200) -> web.Response:
        values = {"query": request.query, "path": request.path, **page.values}
        html = templates.get_template(f"{page.template}.html").render(values)
        return web.Response(text=html, content_type="text/html", status=status, headers=_HEADERS)

    def page_handler(build: Callable[[queries.Ask, pages.Parameters], pages.Page]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            parameters = {**request.query, **request.match_info}

            def render() -> web.Response:
                with snapshot(database) as past:
                    context = queries.new_context(past, time.time(), settings.stale_after)
                    page = build(partial(queries.ask, context), parameters)
                return respond(request, page)

            return await asyncio.get_running_loop().run_in_executor(threads, render)

        return handle

    async def health_page(request: web.Request) -> web.Response:
        if topics is None:
            raise Outage(f"this page reads the log too: set {variable('kafka')}")
        report = await health.check(settings, database, topics)
        return respond(request, pages.Page("health", {"report": report}))

    async def stylesheet(request: web.Request) -> web.Response:
        return web.Response(text=style, content_type="text/css")

    @web.middleware
    async def error_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPNotFound:
            missing = {"error": f"the console has no page {request.path}"}
            return respond(request, pages.Page("error", missing), 404)
        except PodwakeError as error:
            status = (
                404 if isinstance(error, NoRecord) else 503 if isinstance(error, Outage) else 400
            )
            return respond(request, pages.Page("error", {"error": str(error)}), status)

    app = web.Application(middlewares=[guard(settings.console_token), error_pages])
    app.add_routes([web.get(path, page_handler(build)) for path, build in pages.ROUTES.items()])
    app.add_routes([web.get("/health", health_page), web.get("/style.css", stylesheet)])
    return app


def _templates() -> jinja2.Environment:
    def clock(at: Any, form: str = "%b %d %H:%M:%S") -> str:
        return (at if isinstance(at, datetime) else moment(at)).astimezone().strftime(form)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters["clock"] = clock
    templates.globals.update(format=format, arithmetic=budget.arithmetic, now=time.time)
    for name in templates.list_templates():  # so that no visitor waits for the compiler
        templates.get_template(name)
    return templates
