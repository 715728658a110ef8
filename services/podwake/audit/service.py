"""The audit service: it receives audit events over HTTP, and copies the audit topic to Postgres.

Senders retry only briefly. The topic in between lets the receiver accept events while Postgres is
down.
"""

import asyncio
import io
import time
from functools import partial

import structlog
from aiohttp import web
from prometheus_client import Counter

from podwake import metrics
from podwake.audit.documents import BadStream, TooLarge
from podwake.audit.reader import LogReader, Tally
from podwake.errors import Outage, PodwakeError
from podwake.log.audit import AuditReader, AuditWriter
from podwake.log.topics import AUDIT, Topics
from podwake.runtime import probes
from podwake.runtime.supervise import retry_on_outage, together
from podwake.runtime.tokens import is_token, offered_token
from podwake.settings import Settings, variable
from podwake.store import audit
from podwake.store.database import Database

log = structlog.get_logger()

MAX_BODY = 64 << 20
"""The most that Firehose can be set to send."""
MAX_UNPACKED = 256 << 20
_AT_ONCE = 4
_BODY_WITHIN = 60.0
_SHORTEST_TOKEN = 16

_ENTRIES = Counter("podwake_audit_entries", "Audit entries received.", ["fate"])


async def run(settings: Settings) -> None:
    if len(settings.audit_token) < _SHORTEST_TOKEN:
        raise PodwakeError(
            f"whoever can reach the receiver could forge callers: set {variable('audit_token')} "
            f"to a secret of at least {_SHORTEST_TOKEN} characters"
        )
    database, topics = Database(settings, worker=True), Topics(settings)
    await asyncio.to_thread(database.check)
    metrics.name_cluster(settings.cluster_name or (await asyncio.to_thread(database.cluster)).name)
    await asyncio.to_thread(topics.ends, [(AUDIT, 0)])
    app = web.Application(client_max_size=MAX_BODY)
    app.add_routes([web.post("/{path:.*}", _Receiver(settings, AuditWriter(topics)).handle)])
    metrics.STANDINGS["audit"] = lambda: metrics.Standing(0, None, ready=True)
    await together(
        probes.listen(app, settings.audit_address, "audit_address"),
        _copy(AuditReader(topics), database),
    )


class _Receiver:
    def __init__(self, settings: Settings, writer: AuditWriter) -> None:
        self._settings, self._writer = settings, writer
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def handle(self, request: web.Request) -> web.Response:
        offers = (
            offered_token(request),
            request.headers.get("X-Amz-Firehose-Access-Key", ""),
            request.query.get("token", ""),  # a Pub/Sub push subscription can set no header
        )
        if not any(is_token(offer, self._settings.audit_token) for offer in offers):
            return _reply(request, 401, f"give the value of {variable('audit_token')}")
        try:
            if (request.content_length or 0) > MAX_BODY:
                raise web.HTTPRequestEntityTooLarge(MAX_BODY, request.content_length or 0)
            async with self._slots:
                async with asyncio.timeout(_BODY_WITHIN):
                    body = await request.read()
                tally = await asyncio.to_thread(self._accept, body)
        except web.HTTPRequestEntityTooLarge:
            return _reply(request, 413, f"the body is larger than {MAX_BODY >> 20} MiB")
        except web.RequestPayloadError:
            return _reply(request, 400, "the body does not fit its headers")
        except TimeoutError:
            return _reply(request, 408, f"the body took more than {_BODY_WITHIN:.0f}s to arrive")
        except BadStream as error:
            log.warning("refused a request", error=str(error))
            return _reply(request, 413 if isinstance(error, TooLarge) else 400, str(error))
        except Outage as error:
            log.warning("could not store a request", error=str(error))
            return _reply(request, 503, "Kafka did not take the events; send them again")
        fates = {
            "kept": tally.kept,
            "dropped": tally.entries - tally.kept,
            "bad": tally.bad,
            "foreign": tally.foreign,
        }
        for fate, count in fates.items():
            _ENTRIES.labels(fate).inc(count)
        return _reply(request, 200)

    def _accept(self, body: bytes) -> Tally:
        reader = LogReader(time.time(), self._settings.audit_cluster, MAX_UNPACKED)
        self._writer.write(reader.read(io.BufferedReader(io.BytesIO(body))))
        return reader.tally


def _reply(request: web.Request, status: int, error: str = "") -> web.Response:
    """In the form that Firehose requires. Other senders read only the status."""
    answer = {
        "requestId": request.headers.get("X-Amz-Firehose-Request-Id", ""),
        "timestamp": int(time.time() * 1000),
    }
    headers = {"Retry-After": "1"} if status == 503 else None
    told = answer | {"errorMessage": error} if error else answer
    return web.json_response(told, status=status, headers=headers)


async def _copy(reader: AuditReader, database: Database) -> None:
    while True:
        batches = await retry_on_outage(partial(asyncio.to_thread, reader.read), fatal=None)
        for batch in batches:
            if batch is None:
                log.warning("skipped a damaged record of the audit topic")
            else:
                await retry_on_outage(partial(asyncio.to_thread, audit.add, database, batch))
        if batches:
            await retry_on_outage(partial(asyncio.to_thread, reader.commit), fatal=None)
