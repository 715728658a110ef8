"""`podwake migrate`."""

from typing import Annotated

import typer

from podwake.cli.options import with_settings
from podwake.settings import Settings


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
    from podwake.log.topics import Topics
    from podwake.store.database import Database, revisions

    database, topics = Database(settings), Topics(settings)
    database.migrate()
    count = topics.create().partitions
    print(f"Tables at revision {revisions()[-1]}; topics {topics.name('*')}, {count} partitions.")
    if wait_for_readers:
        import asyncio

        from podwake import telemetry
        from podwake.ingest import upgrade_order

        telemetry.configure(settings)
        asyncio.run(upgrade_order.wait(settings, wait_for_readers))
