"""Runs one service until it is cancelled."""

import asyncio
from contextlib import AsyncExitStack

import structlog

from podwake import metrics
from podwake.kube import access
from podwake.log.reader import Reader
from podwake.log.topics import Topics
from podwake.runtime.api import Service
from podwake.runtime.loop.context import Context, Hooks
from podwake.runtime.loop.served import Served
from podwake.runtime.loop.session import Session
from podwake.runtime.loop.shard import Shard
from podwake.runtime.supervise import retry_on_outage, together
from podwake.runtime.writes.enforcer import Enforcer
from podwake.settings import CONTROLLERS, Settings
from podwake.store.database import Database

log = structlog.get_logger()


async def run(service: Service[Shard], settings: Settings, hooks: Hooks | None = None) -> None:
    """Every server must answer at the start. After that, outages are waited out."""
    database, topics, enforcer = Database(settings), Topics(settings), Enforcer(service, settings)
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
            async with Reader(topics, patient=not (enforce and service.urgent)) as reader:
                await Session(context, topics, reader, cluster).run()

        def standing() -> metrics.Standing:
            shards = context.shards.values()
            return metrics.Standing(
                partitions=len(shards),
                fresh_at=min((shard.cursor.fresh_at for shard in shards), default=None),
                ready=all(shard.ready and shard.fresh for shard in shards),
                told_to_enforce=enforce,
                enforcing=not gate.closed() and all(shard.enforcing for shard in shards),
            )

        metrics.STANDINGS[service.name] = standing
        log.info("started", mode="enforce" if enforce else "observe")
        work = [retry_on_outage(session, fatal=None)]
        if enforce:
            served = Served(context)
            work += enforcer.background(served)
            if service.fail_safe:
                work.append(served.follow_others())
        if context.hooks.background:
            work.append(context.hooks.background(context))
        await together(*work)
