"""Runs podwake with a wall clock that a test can set, since a test cannot set the machine's."""

import struct
import sys
from contextlib import contextmanager

from tests.support.installation import Installation, Worker

_LAUNCH = """
import mmap, runpy, sys, time
with open(sys.argv.pop(1), "rb") as file:
    offset = memoryview(mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)).cast("d")
true_time = time.time
time.time = lambda: true_time() + offset[0]
time.time_ns = lambda: int(time.time() * 1e9)
runpy.run_module("podwake", run_name="__main__")
"""


class SkewableInstallation(Installation):
    def start(self, *services, **given):
        log = self.directory / f"{self.given['topic_prefix']}-{len(self.workers)}.log"
        log.with_suffix(".clock").write_bytes(bytes(8))
        command = sys.executable, "-c", _LAUNCH, log.with_suffix(".clock")
        self.workers.append(Worker(services, self.env(**given), log, command))
        return self.workers[-1]

    @contextmanager
    def skewed(self, worker, seconds):
        """Set the worker's clock that far ahead, and afterwards set it right."""

        def set_offset(offset):
            with worker.log.with_suffix(".clock").open("r+b") as file:
                file.write(struct.pack("d", offset))

        set_offset(seconds)
        try:
            yield
        finally:
            set_offset(0)
