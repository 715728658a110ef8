"""Local Kafka and Postgres, kept in one directory."""

import fcntl
import json
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from podwake.sandbox.kafka import Kafka
from podwake.sandbox.postgres import Postgres
from podwake.sandbox.process import (
    Process,
    SandboxError,
    check_disk,
    free_port,
    in_parallel,
    is_free,
)


def lock_directory(data_dir: Path, cleanup: ExitStack) -> None:
    """Create the directory, and keep other podwakes out of it until the cleanup."""
    try:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        check_disk(data_dir)
        lock = cleanup.enter_context((data_dir / "lock").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        cause = "another podwake has it" if type(error) is BlockingIOError else error.strerror
        raise SandboxError(f"cannot use {data_dir} ({cause}): choose another --data-dir") from error


def saved_ports(file: Path, count: int) -> list[int]:
    """The ports that the last run saved in `file`, with a new one for each that is now taken."""
    earlier = json.loads(file.read_text()) if file.exists() else [0] * count
    ports = [port if port and is_free(port) else free_port() for port in earlier]
    file.write_text(json.dumps(ports))
    return ports


class Stack:
    """Runs both servers while entered; `broker` and `database` stop and start each by itself.

    Entering the same directory again finds the same data and, if they are free, the same ports.
    `env_file` exists only while the servers answer.
    """

    broker: Kafka
    database: Postgres

    def __init__(
        self,
        data_dir: Path,
        *,
        kafka: bool = True,
        postgres: bool = True,
        kafka_properties: Mapping[str, str] | None = None,
        postgres_settings: Mapping[str, str] | None = None,
    ) -> None:
        self.data_dir = data_dir.absolute()
        self.env_file = self.data_dir / "env"
        self.servers: list[Process] = []
        self._kafka = (kafka_properties or {}) if kafka else None
        self._postgres = (postgres_settings or {}) if postgres else None

    @property
    def kafka(self) -> str:
        return self.broker.bootstrap

    @property
    def database_url(self) -> str:
        return self.database.url

    @property
    def env(self) -> dict[str, str]:
        """The settings that point podwake at these servers."""
        env = {}
        if self._kafka is not None:
            env["PODWAKE_KAFKA"] = self.kafka
        if self._postgres is not None:
            env["PODWAKE_DATABASE_URL"] = self.database_url
        return env

    @property
    def export_command(self) -> str:
        return f"export $(cat {shlex.quote(str(self.env_file))})"

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            lock_directory(self.data_dir, cleanup)
            self.env_file.unlink(missing_ok=True)  # Left by a stack that was killed.
            client, controller, sql = saved_ports(self.data_dir / "ports.json", 3)
            self.servers = []
            if self._kafka is not None:
                self.broker = Kafka(self.data_dir, client, controller, self._kafka)
                self.servers.append(self.broker)
            if self._postgres is not None:
                self.database = Postgres(self.data_dir, sql, self._postgres)
                self.servers.append(self.database)
            for server in self.servers:
                cleanup.callback(server.stop)
            in_parallel(*(server.start for server in self.servers))
            self._publish()
            cleanup.callback(self.env_file.unlink, missing_ok=True)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _publish(self) -> None:
        """Write `env_file` atomically: scripts read it as soon as it exists."""
        draft = self.env_file.with_suffix(".new")
        draft.touch(0o600)
        draft.write_text("".join(f"{name}={value}\n" for name, value in self.env.items()))
        draft.replace(self.env_file)
