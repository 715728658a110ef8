"""Every registered query as JSON, at /api/v1/NAME."""

import msgspec
from aiohttp import web

from podwake.console import openapi
from podwake.console.answering import MOST_ROWS, Answering, narrowed
from podwake.console.guard import CALLER
from podwake.errors import TooLarge
from podwake.explain import queries, wire
from podwake.explain.answer import QueryContext

_MOST_BYTES = 128 << 20


def respond(value: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(value), status=status, content_type="application/json"
    )


def routes(answering: Answering) -> list[web.RouteDef]:
    document = openapi.document()

    def route(query: queries.Query) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            asked, options = wire.from_parameters(
                request.query.items(), query.request_type, wire.Options
            )
            if getattr(asked, "limit", 0) > MOST_ROWS:
                raise TooLarge(f"the greatest limit is {MOST_ROWS}: ask for less, or for pages")

            def answer(context: QueryContext) -> web.Response:
                context.cluster.must_be(options.cluster)
                context = context._replace(stale_after=options.stale_after or context.stale_after)
                response = respond(queries.ask(context, asked))
                if (response.content_length or 0) > _MOST_BYTES:
                    raise TooLarge(f"the answer is over {_MOST_BYTES >> 20} MiB: ask for less")
                if narrowed(context):
                    response.headers[wire.NARROWED] = "true"
                return response

            return await answering.run(request[CALLER], answer)

        return web.get(f"{wire.PREFIX}/{query.name}", handle)

    async def status(request: web.Request) -> web.Response:
        (options,) = wire.from_parameters(request.query.items(), wire.StatusOptions)
        report = await answering.health(request[CALLER], options.enforce)
        report.cluster.must_be(options.cluster)
        return respond(report)

    async def cluster(request: web.Request) -> web.Response:
        return respond(await answering.run(request[CALLER], lambda context: context.cluster))

    async def describe(request: web.Request) -> web.Response:
        return respond(document)

    return [
        *(route(queries.load(name)) for name in queries.QUERIES),
        web.get(f"{wire.PREFIX}/status", status),
        web.get(f"{wire.PREFIX}/cluster", cluster),
        web.get(f"{wire.PREFIX}/openapi.json", describe),
    ]
