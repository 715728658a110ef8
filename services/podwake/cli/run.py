"""`podwake run`."""

import asyncio
import faulthandler
import gc
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import Annotated

import typer

from podwake.cli.options import with_settings
from podwake.errors import PodwakeError
from podwake.settings import CONTROLLERS, Settings, suggest

SERVICES = ("ingest", "history", *CONTROLLERS, "console")
"""What an installation runs."""
_RUNNABLE = (*SERVICES, "audit", "causes")

_STOP_WITHIN = 10
_CAUSES_AFTER = 5


@with_settings()
def run(
    settings: Settings,
    services: Annotated[list[str], typer.Argument(help=f"Any of: {' '.join(_RUNNABLE)}.")],
) -> None:
    """Run services until stopped. Start more processes to scale out."""
    import uvloop

    from podwake import telemetry

    names = list(dict.fromkeys(" ".join(services).replace(",", " ").lower().split()))
    for name in names or [""]:
        if name not in _RUNNABLE:
            raise PodwakeError(f"{name!r} is not a service: {suggest(name, _RUNNABLE)}")
    telemetry.configure(settings)
    # The threads that wait on Kafka and Postgres should get the interpreter back promptly.
    sys.setswitchinterval(0.001)
    # Views hold millions of long-lived objects, which the default would keep scanning.
    gc.set_threshold(50_000, 20, 100)
    try:
        uvloop.run(_run(names, settings))
    except (PodwakeError, typer.Exit):
        raise
    except Exception as error:
        raise PodwakeError(
            f"this is a bug; please report it: {telemetry.describe(error)}"
        ) from None


async def _run(names: list[str], settings: Settings) -> None:
    from podwake.runtime.supervise import together

    work = [
        _serve_console_apart(settings)
        if name == "console" and names[1:]
        else _serve(name, settings)
        for name in names
    ]
    if "history" in names:
        work.append(_store_causes_apart(settings))
    if settings.metrics_address:
        from podwake.runtime import probes

        work.append(probes.serve(settings.metrics_address, set(names) - {"console", "causes"}))
    loop, running = asyncio.get_running_loop(), asyncio.create_task(together(*work))
    # Calls that wait on a server which is down must leave threads for the others.
    loop.set_default_executor(ThreadPoolExecutor(64))

    def stop() -> None:
        if not running.cancelling():
            running.cancel()
            # If stopping hangs, say where, and end the process.
            faulthandler.register(signal.SIGALRM, chain=True)
            signal.alarm(_STOP_WITHIN)

    for how in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(how, stop)
    try:
        await running
    except asyncio.CancelledError:
        # Every service has handed over. Python would go on to wait for each thread, and one that
        # is in a call to Kafka or Postgres cannot be interrupted.
        os._exit(0)


async def _serve(name: str, settings: Settings) -> None:
    """A controller's module has a `SERVICE` for the consumer loop. The others have a `run`."""
    import structlog

    from podwake.runtime.loop import worker

    structlog.contextvars.bind_contextvars(service=name)
    if name in CONTROLLERS:
        module = import_module(f"podwake.controllers.{name.replace('-', '_')}.service")
        await worker.run(module.SERVICE, settings)
    else:
        await import_module(f"podwake.{name}.service").run(settings)


async def _serve_console_apart(settings: Settings) -> None:
    import structlog

    while (code := await _serve_apart("console", settings)) <= 0:
        structlog.get_logger().error("the console was stopped; starting it again")
        await asyncio.sleep(1)
    raise typer.Exit(code)  # it has said why


async def _store_causes_apart(settings: Settings) -> None:
    """History starts first, and goes on whatever becomes of this."""
    import structlog

    from podwake.runtime import children

    crashes = children.CRASHES["history"] = children.Crashes("its process that stores causes")
    while True:
        await asyncio.sleep(_CAUSES_AFTER)
        code = await _serve_apart("causes", settings)
        crashes.ended(code, time.monotonic())
        structlog.get_logger().error("the process that stores causes ended; starting it again")


async def _serve_apart(name: str, settings: Settings) -> int:
    """In a child process, so that it never takes the interpreter lock from a controller."""
    from podwake.sandbox import process, services

    env = os.environ | services.variables(replace(settings, metrics_address=""))
    child = process.spawn([*services.PODWAKE, "run", name], env=env)
    try:
        return await asyncio.to_thread(child.wait)
    finally:
        process.end(child, signal.SIGKILL)  # neither has anything that it must finish
