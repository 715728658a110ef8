"""Staying in the foreground until told to stop."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from podwake.sandbox.process import Process


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal all unwind the block, and are no error."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def supervise(servers: Iterable[Process], done: Callable[[], bool] = lambda: False) -> None:
    """Wait until `done`; raise if a server exits first."""
    while not done():
        for server in servers:
            server.check()
        time.sleep(0.2)
