"""`podwake up`."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer

from podwake.cli.options import with_settings
from podwake.settings import Settings

_DATA_DIR = "Where local servers keep their data. Otherwise under ~/.local/share/podwake."


@with_settings()
def up(
    settings: Settings, data_dir: Annotated[Path | None, typer.Option(help=_DATA_DIR)] = None
) -> None:
    """Observe your cluster. It runs every service, and Kafka and Postgres unless given yours."""
    from contextlib import ExitStack

    from podwake.kube import credentials
    from podwake.sandbox import services
    from podwake.sandbox.foreground import supervise, until_interrupted
    from podwake.sandbox.process import end, spawn
    from podwake.sandbox.stack import Stack

    with until_interrupted(), ExitStack() as running:
        # First, so that a wrong kubeconfig fails before anything is installed.
        settings = credentials.pin_context(settings)
        cluster = asyncio.run(_cluster_uid(settings))
        env, servers = os.environ | services.variables(settings), []
        if not (settings.kafka and settings.database_url):
            # A log and a database belong to one cluster, so each cluster gets its own.
            home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
            directory = data_dir or home / "podwake" / cluster
            stack = Stack(directory, kafka=not settings.kafka, postgres=not settings.database_url)
            running.enter_context(stack)
            env, servers = env | stack.env, stack.servers
            typer.echo(f"To use the local servers in another shell: {stack.export_command}")
        services.migrate(env)
        address = env["PODWAKE_CONSOLE_ADDRESS"] = services.console_address(
            settings.console_address
        )
        typer.echo(f"The console is at http://{address}/")
        child = spawn(services.RUN_ALL, env=env)
        running.callback(end, child)
        supervise(servers, done=lambda: child.poll() is not None)
        raise typer.Exit(1 if child.returncode < 0 else child.returncode)


async def _cluster_uid(settings: Settings) -> str:
    from podwake.kube.access import cluster_uid
    from podwake.kube.client import Client

    async with Client(settings.kubeconfig or None, settings.context or None) as api:
        return await cluster_uid(api)
