"""Runs one service until it is cancelled."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial

import structlog

from podwake import metrics
from podwake.kube import access
from podwake.log.handoff import IN_PROCESS
from podwake.log.reader import Reader
from podwake.log.topics import Topics
from podwake.runtime.api import Service
from podwake.runtime.loop.context import Context, Hooks
from podwake.runtime.loop.presence import Presence
from podwake.runtime.loop.served import Served
from podwake.runtime.loop.session import Session
from podwake.runtime.loop.shard import Shard
from podwake.runtime.supervise import retry_on_outage, together
from podwake.runtime.writes.enforcer import Enforcer
from podwake.settings import CONTROLLERS, Settings
from podwake.store import history
from podwake.store.database import Database

log = structlog.get_logger()

_PRUNE_EVERY = 600.0


async def run(service: Service[Shard], settings: Settings, hooks: Hooks | None = None) -> None:
    """Every server must answer at the start. After that, outages are waited out."""
    database, topics = Database(settings, worker=True), Topics(settings)
    enforcer = Enforcer(service, settings)
    context = Context(service, settings, database, enforcer, hooks=hooks or Hooks())
    gate, enforce = enforcer.gate, enforcer.gate.asked
    await asyncio.to_thread(database.check)
    gate.installation = (await asyncio.to_thread(topics.layout)).id
    async with AsyncExitStack() as stack:
        cluster = None
        if service.name in CONTROLLERS:
            cluster = await access.cluster_uid(await stack.enter_async_context(enforcer.reader))
            await asyncio.to_thread(database.bind, cluster)
        if enforce:
            await enforcer.check_permissions()

        async def session() -> None:
            patient = not (enforce and service.urgent)
            async with Reader(topics, patient, service.name in CONTROLLERS, IN_PROCESS) as reader:
                await Session(context, topics, reader, cluster).run()

        async def take_part() -> None:
            while True:
                await presence.until_needed()
                await together(retry_on_outage(session, fatal=None), presence.until_displaced())

        presence = Presence(context)
        await presence.register()
        metrics.STANDINGS[service.name] = presence.standing
        log.info("started", mode="enforce" if enforce else "observe")
        work = [take_part(), presence.run(), _prune(context)]
        if enforce:
            served = Served(context)
            work += enforcer.background(served)
            if service.fail_safe:
                work.append(served.follow_others())
        if context.hooks.background:
            work.append(context.hooks.background(context))
        await together(*work)


async def _prune(context: Context) -> None:
    """History prunes every table. A controller does so only in an installation without history.

    A controller defers to history because the retention may have been raised for history alone.
    """
    keep, database = context.settings.history_retention, context.database

    def prune(before: float) -> None:
        if context.service.name == "history" or not history.ran_since(database, before):
            history.prune(database, before)

    while True:
        await asyncio.sleep(min(_PRUNE_EVERY, keep / 4))
        if 0 in context.shards:  # so that one worker of the service does it
            await retry_on_outage(partial(asyncio.to_thread, prune, context.clock() - keep))
