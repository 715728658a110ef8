"""`podwake migrate`."""

import time
from typing import Annotated

import typer

from podwake.cli.options import with_settings
from podwake.settings import Settings

_TOPICS_APPEAR_WITHIN = 10.0


@with_settings("kafka", "database_url", "topic_prefix", "partitions", "log_retention")
def migrate(
    settings: Settings,
    wait_for_readers: Annotated[
        str,
        typer.Option(
            metavar="POD",
            help="In this pod of ingest, then wait until podwake's other pods have its image.",
        ),
    ] = "",
) -> None:
    """Create or upgrade the tables and topics. It is safe to repeat."""
    from podwake.log.topics import LogMoved, Topics
    from podwake.store.database import Database, revisions

    database, topics = Database(settings), Topics(settings)
    database.migrate()
    topics.create()
    deadline = time.monotonic() + _TOPICS_APPEAR_WITHIN
    while True:
        try:
            count = topics.layout().partitions
            break
        except LogMoved:  # brokers learn of a new topic a moment after its creation
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    print(f"Tables at revision {revisions()[-1]}; topics {topics.name('*')}, {count} partitions.")
    if wait_for_readers:
        import asyncio

        from podwake import telemetry
        from podwake.ingest import upgrade_order

        telemetry.configure(settings)
        asyncio.run(upgrade_order.wait(settings, wait_for_readers))
