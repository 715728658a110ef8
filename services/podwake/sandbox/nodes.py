"""Simulated nodes, driven from ordinary blocking code."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, Self

from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet import endpoint
from podwake.sandbox.kubelet.fleet import Fleet
from podwake.sandbox.kubelet.runtime import Runtime, Simulated
from podwake.sandbox.process import SandboxError, free_port

_VERSION = "v1.34.0"


class Nodes:
    """While entered, acts as the kubelet of each node, on a thread of its own.

    Without `events` the nodes write none, which spares the API server four writes for each pod.
    """

    def __init__(
        self,
        kubeconfig: Path,
        names: Sequence[str] = ("node-1",),
        runtime: Runtime | None = None,
        *,
        events: bool = True,
    ) -> None:
        self._kubeconfig, self._names, self._runtime = kubeconfig, names, runtime or Simulated()
        self._events = events

    def __enter__(self) -> Self:
        self._started: Future[Fleet] = Future()
        self._failure: Exception | None = None
        self._thread = Thread(target=self._run, name="nodes", daemon=True)
        self._thread.start()
        self._fleet = self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(RuntimeError):  # The loop has already closed if it failed.
            self._loop.call_soon_threadsafe(self._main.cancel)
        self._thread.join()
        if self._failure:
            raise self._failure

    def add(
        self, name: str, labels: Mapping[str, str] | None = None, version: str = _VERSION
    ) -> None:
        """Register a node, or bring back one that was killed or shut down."""
        self._call(self._fleet.add(name, labels or {}, version))

    def kill(self, name: str) -> None:
        """The node stops acting. It and its pods are marked not ready at once."""
        self._call(self._fleet.kill(self._live(name)))

    def shut_down(self, name: str) -> None:
        """Graceful node shutdown: it turns not ready, ends its pods and rejects new ones."""
        self._call(self._fleet.shut_down(self._live(name)))

    def reject_pods(self, name: str, reason: str = "OutOfcpu") -> None:
        """The node fails every new pod for this reason; an empty reason admits pods again."""
        self._call(self._fleet.reject_pods(self._live(name), reason))

    def _live(self, name: str) -> str:
        if not self._fleet.is_live(name):
            raise SandboxError(f"no simulated node {name!r} is alive: `add` it first")
        return name

    def _call(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _run(self) -> None:
        try:
            with suppress(asyncio.CancelledError):
                asyncio.run(self._serve())
        except Exception as error:
            self._failure = error
            if not self._started.done():
                first = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                self._started.set_exception(first)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._main = asyncio.create_task(self._act())
        await self._main

    async def _act(self) -> None:
        port = free_port()
        client = WritableClient(str(self._kubeconfig), agent="podwake-sandbox-kubelet")
        async with client, asyncio.TaskGroup() as tasks:
            fleet = Fleet(client, tasks, self._runtime, port, self._events)
            async with endpoint.serve(port, self._runtime):
                for name in self._names:
                    await fleet.add(name, {}, _VERSION)
                self._started.set_result(fleet)
                await fleet.follow()
