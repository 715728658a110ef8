"""What history costs: disk and CPU for each change, through real ingest, Kafka and Postgres."""

import asyncio
import signal
import time
from collections import Counter, defaultdict, deque

import psutil
import psycopg
from aiohttp import web

from benchmarks.busy_cluster import BusyCluster, Seen
from benchmarks.generated import Generated
from benchmarks.measure import cpu, row, workbench
from podwake.log.topics import Topics
from podwake.store import cause_queue
from tests.support.installation import Installation
from tests.support.waiting import eventually

_SIZES = """
    SELECT relname, pg_table_size(oid), pg_indexes_size(oid) FROM pg_class WHERE relkind = 'r'
    AND relname IN ('changes', 'parts', 'objects', 'owners', 'unready_pods') ORDER BY 1
"""


class _Played(Generated):
    """An empty cluster, whose watches send what is put in `waiting`."""

    def __init__(self) -> None:
        super().__init__(0)
        self.lists = {}
        self.waiting: defaultdict[str, deque[Seen]] = defaultdict(deque)

    async def _watch(self, request: web.BaseRequest, resource: str) -> web.StreamResponse:
        response, waiting = web.StreamResponse(), self.waiting[resource]
        await response.prepare(request)
        until = self._loop.time() + int(request.query["timeoutSeconds"])
        while self._loop.time() < until:
            if lines := [waiting.popleft() for _ in range(min(100, len(waiting)))]:
                self._revision = max(self._revision, lines[-1].revision)
                await response.write(b"".join(one.line for one in lines))
            await asyncio.sleep(0 if lines else 0.05)
        return response


def main(apps: int = 200, seed: int = 1) -> None:
    """Bytes for each change, with TOAST and indexes, and history's changes per CPU-second."""
    changes = list(BusyCluster(seed, int(time.time()) - 10**7).changes(apps))
    pods = [len(one.line) for one in changes if one.resource == "pods"]
    print(f"{len(changes):,} changes: {dict(Counter(one.resource for one in changes))}")
    print(f"A pod's JSON has {sum(pods) // len(pods):,} bytes")
    cluster = _Played()
    with workbench() as (stack, directory), cluster.served(kubeconfig := directory / "kubeconfig"):
        base = {"kubeconfig": kubeconfig, "kafka_session_timeout_ms": 300_000}
        with (
            Installation(stack.kafka, stack.database_url, None, directory, base=base) as podwake,
            psycopg.connect(podwake.given["database_url"], autocommit=True) as db,
        ):
            # With its lock taken, the child that stores causes idles. `explain` measures that.
            db.execute("SELECT pg_advisory_lock(%s)", [cause_queue.LOCK])
            podwake.start("ingest")
            history = podwake.run("history")
            history.send_signal(signal.SIGSTOP)
            for one in changes:
                cluster.waiting[one.resource].append(one)
            topics = Topics(podwake.settings)
            streams = [s for t in _topics(db) for s in topics.layout().streams(t)]
            logged = -1
            while any(cluster.waiting.values()) or logged != sum(topics.ends(streams).values()):
                logged = sum(topics.ends(streams).values())
                time.sleep(2)

            def spent() -> tuple[float, float]:
                return sum(psutil.Process(history.pid).cpu_times()[:2]), cpu(stack.database.pid)

            before = spent()
            history.send_signal(signal.SIGCONT)
            eventually(lambda: _read(db) >= logged, timeout=300)
            own, server = (after - start for after, start in zip(spent(), before, strict=True))
            ((stored, text),) = db.execute(
                "SELECT count(*), avg(length(state::text)) FROM versions"
            )
            print(f"Changes per CPU-second: {stored / own:,.0f}; Postgres {stored / server:,.0f}")
            sizes = db.execute(_SIZES).fetchall()
            row("Bytes for each change", "table", "indexes")
            for name, table, indexes in sizes:
                row(name, table // stored, indexes // stored)
            total = sum(table + indexes for _, table, indexes in sizes) // stored
            print(f"{total} bytes for each of {stored:,} changes, whose JSON has {text:.0f}")


def _topics(db: psycopg.Connection) -> list[str]:
    query = "SELECT DISTINCT jsonb_object_keys(offsets) FROM partitions"
    return [topic for (topic,) in db.execute(query)]


def _read(db: psycopg.Connection) -> int:
    ((total,),) = db.execute(
        "SELECT sum((value ->> 'next')::bigint) FROM partitions, jsonb_each(offsets)"
    )
    return int(total)
