"""The console's server: pages, and the API. It calls the cluster only to sign callers in."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib import resources

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from podwake import telemetry
from podwake.console import api, pages, templating
from podwake.console.answering import Answering, Busy, narrowed
from podwake.console.guard import CALLER, NotSignedIn, guard
from podwake.console.reviews import Reviews
from podwake.errors import Denied, OtherCluster, Outage, PodwakeError, TooLarge
from podwake.explain import queries, wire
from podwake.explain.answer import NoRecord, QueryContext
from podwake.kube import access
from podwake.kube.reviews import Reviewer
from podwake.runtime import probes
from podwake.settings import Settings, is_loopback, variable
from podwake.store.database import Database

_STATUSES: dict[type[PodwakeError], int] = {
    NotSignedIn: 401,
    Denied: 403,
    NoRecord: 404,
    OtherCluster: 409,
    TooLarge: 422,
    Busy: 429,
    Outage: 503,
    PodwakeError: 400,
}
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
    _check(settings)
    async with AsyncExitStack() as stack:
        reviews = None
        if settings.console_auth == "kubernetes":
            reviewer = Reviewer(settings.kubeconfig or None, settings.context or None)
            await stack.enter_async_context(reviewer)
            await reviewer.check_permissions()
            reviews = Reviews(reviewer, await access.cluster_uid(reviewer))
        answering = Answering(settings, Database(settings), reviews.cluster if reviews else "")
        await answering.start()
        app = application(settings, answering, reviews)
        await probes.listen(app, settings.console_address, "console_address")


def _check(settings: Settings) -> None:
    address, secret = settings.console_address, settings.console_proxy_secret
    guarded = settings.console_token or settings.console_auth == "kubernetes"
    if not guarded and not is_loopback(address.rpartition(":")[0].strip("[]")):
        raise PodwakeError(
            f"others could reach a console on {address}: set {variable('console_token')} or "
            f"{variable('console_auth')}=kubernetes, or listen on 127.0.0.1"
        )
    if secret and (settings.console_auth != "kubernetes" or secret == settings.console_token):
        raise PodwakeError(
            f"{variable('console_proxy_secret')} needs {variable('console_auth')}=kubernetes, "
            f"and must differ from {variable('console_token')}"
        )


def application(
    settings: Settings, answering: Answering, reviews: Reviews | None
) -> web.Application:
    templates = templating.environment()
    style = (resources.files(__package__) / "style.css").read_text()

    def respond(request: web.Request, page: pages.Page, status: int = 200) -> web.Response:
        cluster = answering.cluster.name if CALLER in request else ""
        path = request.rel_url.raw_path
        common = {"query": request.query, "path": path, "cluster": cluster}
        template = templates.get_template(f"{page.template}.html")
        html = template.render({**common, "narrowed": False, **page.values})
        return web.Response(text=html, content_type="text/html", status=status)

    def page_handler(build: Callable[[queries.Ask, pages.Parameters], pages.Page]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            def render(context: QueryContext) -> web.Response:
                page = build(partial(queries.ask, context), {**request.query, **request.match_info})
                page.values["narrowed"] = narrowed(context)
                return respond(request, page)

            return await answering.run(request[CALLER], render)

        return handle

    async def health_page(request: web.Request) -> web.Response:
        report = await answering.health(request[CALLER])
        return respond(request, pages.Page("health", {"report": report}))

    async def stylesheet(request: web.Request) -> web.Response:
        return web.Response(text=style, content_type="text/css")

    def failure(request: web.Request, text: str, status: int) -> web.Response:
        if not request.path.startswith("/api/"):
            return respond(request, pages.Page("error", {"error": text}), status)
        cluster = answering.cluster if CALLER in request else None
        return api.respond(wire.Failure(text, cluster), status)

    @web.middleware
    async def finish(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
        except web.HTTPNotFound:
            response = failure(request, f"the console has no page {request.path}", 404)
        except web.HTTPMethodNotAllowed:
            response = failure(request, "the console only reads, so it takes only GET", 405)
            response.headers["Allow"] = "GET, HEAD"
        except PodwakeError as error:
            status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
            response = failure(request, str(error), status)
        except Exception as error:
            structlog.get_logger().error("a request failed", error=telemetry.describe(error))
            response = failure(request, "this is a bug: please report it, with the log", 500)
        if response.status == 401:
            response.headers["WWW-Authenticate"] = 'Basic realm="podwake", charset="UTF-8"'
        response.headers.update(_HEADERS)
        return response

    app = web.Application(middlewares=[finish, guard(settings, reviews)])
    app.add_routes([web.get(path, page_handler(build)) for path, build in pages.ROUTES.items()])
    app.add_routes([web.get("/health", health_page), web.get("/style.css", stylesheet)])
    app.add_routes(api.routes(answering))
    return app
