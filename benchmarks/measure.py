"""CPU and memory meters, and the servers that a benchmark runs on."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from podwake.sandbox.stack import Stack


@contextmanager
def workbench(**kafka_properties: str) -> Iterator[tuple[Stack, Path]]:
    """Kafka and Postgres with their default durability, and a directory."""
    print(f"{os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f} at the start")
    properties = {key.replace("_", "."): value for key, value in kafka_properties.items()}
    with (
        tempfile.TemporaryDirectory(prefix="podwake-bench-") as name,
        Stack(Path(name) / "stack", kafka_properties=properties) as stack,
    ):
        yield stack, Path(name)


def _tree(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu(*pids: int) -> float:
    """CPU seconds so far, of every thread and child."""
    return sum(sum(process.cpu_times()[:4]) for pid in pids for process in _tree(pid))


def memory(*pids: int) -> int:
    """Bytes, with shared pages counted once."""
    return sum(process.memory_full_info().pss for pid in pids for process in _tree(pid))


def own_memory(pid: int) -> int:
    """Bytes that no other process shares, which is where views live."""
    info = psutil.Process(pid).memory_info()
    return int(info.rss - info.shared)


def quantile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(share * len(samples)))]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
