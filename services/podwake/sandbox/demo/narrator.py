"""Runs the demo's commands, and prints what the cluster and Postgres then hold."""

import json
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from podwake.kinds.api_json import Json
from podwake.sandbox.cluster import Cluster
from podwake.sandbox.process import Process, SandboxError
from podwake.sandbox.services import PODWAKE
from podwake.store import feed, health
from podwake.store.database import Database
from podwake.store.past import snapshot

T = TypeVar("T")
_TIMEOUT = 60


class Narrator:
    def __init__(
        self,
        cluster: Cluster,
        database: Database,
        servers: Sequence[Process],
        env: Mapping[str, str],
    ) -> None:
        self._cluster, self._database, self._servers, self._env = cluster, database, servers, env
        self._out = Console(markup=False, highlight=False, soft_wrap=True)
        self._shown: set[int] = set()

    def scene(self, title: str) -> None:
        self._out.print(f"\n{title}", style="bold")

    def say(self, source: str, text: str) -> None:
        self._out.print(f"  {source:<9}", style="dim", end="")
        self._out.print(text)

    def kubectl(self, *args: str | Path) -> None:
        self._echo("kubectl", args)
        for line in self._cluster.kubectl(*args).splitlines():
            self.say("kubectl", line)

    def podwake(self, *args: str | Path) -> None:
        self._echo("podwake", args)
        done = subprocess.run([*PODWAKE, *args], env=self._env, capture_output=True, text=True)
        for line in done.stdout.splitlines():
            self._out.print(f"  {line}".rstrip())
        if done.returncode:
            raise SandboxError(f"podwake {args[0]} failed: {done.stderr.strip()}")

    def _echo(self, program: str, args: Sequence[str | Path]) -> None:
        shown = (arg.name if isinstance(arg, Path) else arg for arg in args)
        self._out.print(f"  $ {program} {' '.join(shown)}", style="cyan")

    def catch_up(self) -> None:
        """Wait until history holds all that has happened."""
        now = time.time()

        def caught_up() -> bool:
            with snapshot(self._database) as past:
                return past.extent().fresh_at >= now

        self.until("history to catch up", caught_up)

    def read(self, kind: str, *options: str) -> list[Json]:
        items: list[Json] = json.loads(self._cluster.kubectl("get", kind, *options, "-ojson"))[
            "items"
        ]
        return items

    def until(self, what: str, probe: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _TIMEOUT
        while not (found := probe()):
            for server in self._servers:
                server.check()
            if time.monotonic() > deadline:
                raise SandboxError(f"the demo waited {_TIMEOUT} s in vain for {what}")
            time.sleep(0.25)
        return found

    def decisions(self) -> None:
        """Print the decisions that were stored since the last call."""
        rows = [row for row in feed.all_decisions(self._database) if row["id"] not in self._shown]
        self._shown.update(row["id"] for row in rows)
        lines = (f"{r['service']}: {_describe(r['name'], r['rule'], r['outcome'])}" for r in rows)
        for line, _repeats in groupby(lines):
            self.say("postgres", line)

    def enforcing(self) -> set[str]:
        """The services that enforce on all of their partitions."""
        return {
            service
            for service, roster in health.recorded(self._database).rosters.items()
            if {partition.mode for partition in roster.partitions} == {"enforcing"}
        }


def _describe(subject: str, rule: str, outcome: Json) -> str:
    match outcome:
        case {"names": names}:
            return f"{rule} {', '.join(names)}"
        case {"healthy": healthy, "desired": desired, "allowed": allowed}:
            return f"{subject} has {healthy} healthy and needs {desired}: allow {allowed}"
    return f"{subject}: {rule}"
