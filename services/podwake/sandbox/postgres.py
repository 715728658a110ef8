"""A PostgreSQL server with a generated password."""

import os
import pwd
import secrets
import shutil
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from podwake.sandbox.process import Process, SandboxError, run
from podwake.sandbox.tools import tool


class Postgres(Process):
    def __init__(self, directory: Path, port: int, settings: Mapping[str, str]) -> None:
        self._data = directory / "postgres"
        self._initialised = directory / "postgres.initialised"
        password_file = directory / "postgres.password"
        if not password_file.exists():
            password_file.touch(0o600)
            password_file.write_text(secrets.token_hex(16))
        self._password = password_file.read_text()
        self.url = f"postgresql://podwake:{self._password}@127.0.0.1:{port}/postgres"

        self._pgdata = str(self._data)
        self._account: dict[str, Any] = {}
        if os.geteuid() == 0:
            # Postgres refuses to run as root. The user `nobody` may lack access to the data
            # directory's parents, but can use it as an inherited working directory.
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            self._pgdata = "/proc/self/cwd"

        settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(port),
            "unix_socket_directories": "",
            "max_connections": "300",
            "dynamic_shared_memory_type": "mmap",  # Leaves nothing in /dev/shm when killed.
            **settings,
        }
        super().__init__(
            "Postgres",
            [tool("postgres"), "-D", self._pgdata, *(f"--{k}={v}" for k, v in settings.items())],
            directory / "postgres.log",
            ready="ready to accept connections",
            stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave.
            env={"LC_ALL": "C"},
            cwd=self._data,
            **self._account,
        )

    def start(self, timeout: float = 120) -> None:
        if not (self._initialised.exists() and self._data.exists()):
            self._initialise()
        deadline = time.monotonic() + timeout
        while True:
            try:
                return super().start(timeout)
            except SandboxError:
                # The children of a server that was killed hold its shared memory until they notice.
                if "is still in use" not in self.output() or time.monotonic() > deadline:
                    raise

    def _initialise(self) -> None:
        self._initialised.unlink(missing_ok=True)
        shutil.rmtree(self._data, ignore_errors=True)
        self._data.mkdir(0o700)
        password, writer = os.pipe()
        os.write(writer, self._password.encode())
        os.close(writer)
        if self._account:
            for owned in self._data, password:
                os.chown(owned, self._account["user"], self._account["group"])
        options = "--username=podwake --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync"
        try:
            run(
                "Creating the Postgres data directory",
                [tool("initdb"), "-D", self._pgdata, "--pwfile=/dev/stdin", *options.split()],
                stdin=password,
                cwd=self._data,
                **self._account,
            )
        finally:
            os.close(password)
        self._initialised.touch()
