"""Generated watch streams through real Kafka and Postgres: cost per change, memory, scaling."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import psycopg

from benchmarks.generated import SHAPES, Generated
from benchmarks.measure import cpu, own_memory, row, workbench
from podwake.log.topics import Topics
from podwake.sandbox.stack import Stack
from podwake.settings import CONTROLLERS
from podwake.store import cause_queue
from tests.support.installation import Installation, Worker
from tests.support.waiting import eventually

CONSUMERS = ("history", *CONTROLLERS)
CHANGES = 150_000


@contextmanager
def _observing(
    stack: Stack, directory: Path, pods: int
) -> Iterator[tuple[Installation, Generated]]:
    cluster, kubeconfig = Generated(pods), directory / "generated.kubeconfig"
    with cluster.served(kubeconfig):
        podwake = Installation(
            stack.kafka,
            stack.database_url,
            None,
            directory,
            base={"kubeconfig": kubeconfig, "finding_after": "1h"},
        )
        with podwake, psycopg.connect(podwake.given["database_url"], autocommit=True) as db:
            # With its lock taken, the child that stores causes idles. `explain` measures that.
            db.execute("SELECT pg_advisory_lock(%s)", [cause_queue.LOCK])
            yield podwake, cluster


def _drain(podwake: Installation, cluster: Generated, services: tuple[str, ...]) -> None:
    """Wait until the services have committed all that the cluster has to send."""
    topics = Topics(podwake.settings)
    streams = topics.layout().streams("pods")
    read = "SELECT sum((offsets->'pods'->>'next')::bigint) FROM partitions WHERE service = ANY(%s)"
    before = None
    while True:
        end = sum(topics.ends(streams).values())
        done = podwake.sql(read, list(services))[0][0] or 0
        if not cluster.sending and before == end and done == end * len(services):
            return
        before = end
        time.sleep(0.5)


def _start(podwake: Installation, service: str) -> tuple[Worker, float]:
    """Start a worker. Returns it, and its time from taking partitions to catching up."""
    worker = podwake.start(service, kafka_session_timeout_ms=300_000)
    podwake.wait_for(service, "observing", worker, timeout=600)
    lines = worker.output().splitlines()
    taken, caught_up = (
        [datetime.fromisoformat(line.split()[0][5:]) for line in lines if event in line]
        for event in ("took partitions", "caught up")
    )
    return worker, (caught_up[-1] - taken[0]).total_seconds()


def _rates(
    podwake: Installation, cluster: Generated, workers: dict[str, Worker], shape: str, backlog: bool
) -> list[str]:
    """Changes per CPU-second. To build a backlog, consumers are paused, then resumed in turn."""
    before = {service: cpu(worker.pid) for service, worker in workers.items()}
    for service in CONSUMERS if backlog else ():
        workers[service].send_signal(signal.SIGSTOP)
    cluster.change(shape, CHANGES)
    _drain(podwake, cluster, () if backlog else CONSUMERS)
    rates = []
    for service, worker in workers.items():
        if backlog and service in CONSUMERS:
            worker.send_signal(signal.SIGCONT)
            _drain(podwake, cluster, (service,))
        rates.append(f"{CHANGES / (cpu(worker.pid) - before[service]):,.0f}")
    return rates


def main(small: int = 15_000, large: int = 150_000) -> None:
    """Changes per CPU-second, memory per pod and time to restore, at two sizes."""
    held: dict[str, list[int]] = {}
    with workbench() as (stack, directory):
        for pods in small, large:
            with _observing(stack, directory, pods) as (podwake, cluster):
                workers = {"ingest": podwake.start("ingest")}
                workers["history"] = _start(podwake, "history")[0]
                _drain(podwake, cluster, ("history",))
                restores = {}
                for service in CONTROLLERS:
                    workers[service], restores[service] = _start(podwake, service)
                _drain(podwake, cluster, CONSUMERS)
                row(f"{pods:,} pods", *workers)
                row("seconds to restore", "", "", *(f"{s:.1f}" for s in restores.values()))
                for service, worker in workers.items():
                    held.setdefault(service, []).append(own_memory(worker.pid))
                for shape, backlog in [*((shape, True) for shape in SHAPES), ("plain", False)]:
                    rates = _rates(podwake, cluster, workers, shape, backlog)
                    row(f"{shape}, {'a backlog' if backlog else 'as it comes'}", *rates)
    row("bytes per added pod", *((more - less) // (large - small) for less, more in held.values()))


def scale_out(pods: int = 60_000, changes: int = 300_000) -> None:
    """Drains one log with 1, 2, 4 and 8 workers, and gives the busiest one's cost."""
    # The group waits for all of its first members, as a broker does by default.
    with (
        workbench(group_initial_rebalance_delay_ms="6000") as (stack, directory),
        _observing(stack, directory, pods) as (podwake, cluster),
    ):
        ingest = podwake.start("ingest")
        first = podwake.run("replica")
        cluster.change("plain", changes)
        _drain(podwake, cluster, ("replica",))
        first.stop()
        ingest.stop()
        row("workers", "its partitions", "CPU seconds", "MB")
        for count in 1, 2, 4, 8:
            podwake.rewind()
            workers = [podwake.start("replica") for _ in range(count)]
            for worker in workers:
                worker.wait_until_started()
            idle = [(cpu(worker.pid), own_memory(worker.pid)) for worker in workers]
            _drain(podwake, cluster, ("replica",))
            spent = [
                (cpu(worker.pid) - seconds, own_memory(worker.pid) - size)
                for worker, (seconds, size) in zip(workers, idle, strict=True)
            ]
            most = podwake.sql("SELECT count(*) FROM partitions GROUP BY worker ORDER BY 1 DESC")
            seconds, size = map(max, zip(*spent, strict=True))
            row(count, most[0][0], f"{seconds:.1f}", size >> 20)
            for worker in workers:
                worker.stop()


def soak(minutes: int = 20, per_second: int = 500) -> None:
    """Each service's memory in MB, through steady churn at 15,000 pods."""
    with (
        workbench() as (stack, directory),
        _observing(stack, directory, 15_000) as (podwake, cluster),
    ):
        workers = {service: podwake.start(service) for service in ("ingest", *CONSUMERS)}
        eventually(lambda: podwake.cli("status").returncode, 0, timeout=300)
        row("minute", *workers)
        began = time.monotonic()
        for second in range(minutes * 60 + 1):
            if second % 120 == 0:
                row(second // 60, *(own_memory(worker.pid) >> 20 for worker in workers.values()))
            cluster.change(SHAPES[second % len(SHAPES)], per_second)
            time.sleep(max(0, began + second + 1 - time.monotonic()))
