"""Child processes that end when podwake does, and the loopback ports that they listen on."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from podwake.errors import PodwakeError

# A watchdog in the child's process group blocks on a pipe from us and kills the group when the
# pipe closes, which the kernel does however we die. The child keeps the pid that Popen reports.
_WATCHED = 'exec 3<&0; ( (read _ <&3; kill -s KILL 0) & ); exec "$@" </dev/null 3<&-'

# Below the ephemeral range, so that no outgoing connection takes a stopped server's port.
_PORTS = range(15000, 32768)
_reservations: list[socket.socket] = []

_LEAST_ROOM = 32 << 20
"""Postgres needs 16 MiB at a time for its write-ahead log."""


class SandboxError(PodwakeError):
    """A local server could not be installed or started."""


def check_disk(directory: Path) -> None:
    """Raise if the disk is full. Servers then fail with errors that do not say so."""
    if (free := shutil.disk_usage(directory).free) < _LEAST_ROOM:
        raise SandboxError(
            f"the disk that holds {directory} is full ({free >> 20} MiB free): "
            "free some space, or choose another --data-dir"
        )


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """A TCP port that no call, in any process, returns again while this process lives."""
    # Not the global generator: tests seed it, and would then all pick the same ports.
    while not (is_free(port := random.SystemRandom().choice(_PORTS)) and _reserve(port)):
        pass
    return port


def _reserve(port: int) -> bool:
    """Hold the UDP port of that number, since a server may take seconds to bind the TCP one."""
    reservation = socket.socket(type=socket.SOCK_DGRAM)
    try:
        reservation.bind(("127.0.0.1", port))
    except OSError:
        reservation.close()
        return False
    _reservations.append(reservation)
    return True


def in_parallel(*jobs: Callable[[], object]) -> None:
    """Run all jobs to their end, then raise the first failure."""
    with ThreadPoolExecutor() as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


def error_line(output: str) -> str:
    """The line of a program's output that most likely says why it failed."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = (line for line in lines if any(w in line for w in ("ERROR", "FATAL", "Exception")))
    return next(errors, lines[-1] if lines else "no output")[:300]


def run(what: str, command: Sequence[str | Path], **options: Any) -> str:
    """Run a command to its end and return its standard output."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise SandboxError(f"{what} failed: {error_line(done.stdout + done.stderr)}")
    return str(done.stdout)


def spawn(command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Start a child that dies with us, and that a terminal's Ctrl-C leaves for us to stop."""
    watched = ["/bin/sh", "-c", _WATCHED, "sh", *command]
    return subprocess.Popen(watched, stdin=subprocess.PIPE, start_new_session=True, **options)


def end(
    child: subprocess.Popen[bytes], how: signal.Signals = signal.SIGTERM, timeout: float = 15
) -> None:
    with child:  # Leaving closes the pipe, upon which the watchdog kills what is left.
        child.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            child.wait(timeout)


class Process:
    """A server that can be stopped and started again, with its output appended to `log`.

    `ready` is a text that it prints, or a check that passes, once it serves.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log: Path,
        *,
        ready: str | Callable[[], bool] = "",
        stop_signal: signal.Signals = signal.SIGTERM,
        env: Mapping[str, str] | None = None,
        **popen_options: Any,
    ) -> None:
        self.name = name
        self.command = list(command)
        self.log = log
        self._ready = ready
        self._stop_signal = stop_signal
        self._options = {"env": {**os.environ, **(env or {})}, **popen_options}
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        if self._child is None:
            raise SandboxError(f"{self.name} is not running")
        return self._child.pid

    def output(self) -> str:
        """What it has printed since its latest start."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def start(self, timeout: float = 120) -> None:
        """Return once it serves."""
        if self.running:
            return
        self.stop()
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = spawn(self.command, stdout=log, stderr=log, **self._options)
        deadline = time.monotonic() + timeout
        while not (self._ready() if callable(self._ready) else self._ready in self.output()):
            self.check()
            if time.monotonic() > deadline:
                self.kill()
                check_disk(self.log.parent)
                raise SandboxError(f"{self.name} was not ready in {timeout:g} s; see {self.log}")
            time.sleep(0.05)

    def check(self) -> None:
        """Raise if it has exited."""
        if not self.running:
            check_disk(self.log.parent)
            raise SandboxError(f"{self.name} exited: {error_line(self.output())}; see {self.log}")

    def stop(self, timeout: float = 15) -> None:
        """Shut it down in good order, or kill it after `timeout`."""
        self._end(self._stop_signal, timeout)

    def kill(self) -> None:
        self._end(signal.SIGKILL, 15)

    def _end(self, how: signal.Signals, timeout: float) -> None:
        child, self._child = self._child, None
        if child is not None:
            end(child, how, timeout)
