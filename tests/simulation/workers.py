"""The real shard, committer and controllers, on a loop whose time and I/O the test controls."""

import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from types import SimpleNamespace

import msgspec

from podwake.errors import CallError, Outage, Unreachable
from podwake.kube.writable import WritableClient
from podwake.model.entries import NODES
from podwake.model.view import Fold
from podwake.runtime.loop.committer import Committer
from podwake.runtime.loop.context import Context
from podwake.runtime.loop.shard import Shard
from podwake.runtime.writes.enforcer import Enforcer
from podwake.settings import Settings
from podwake.store import tables
from podwake.store.ownership import StoredPartition
from tests.simulation.cluster import NAMESPACE

SETTINGS = Settings(
    node_quarantine=1,
    stale_after=3600,
    finished_pod_threshold=0,
    own_namespace=NAMESPACE,
    twin_wait=1,
)
NO_EVENTS = SimpleNamespace(emit=lambda *args, **kwargs: None)


@dataclass(eq=False)
class Call:
    """A call to the API server or to Postgres, which takes effect and is answered when told to."""

    perform: object
    answer: asyncio.Future
    lost: type
    changes_pods: bool
    outcome: tuple | None = None

    def land(self):
        if self.outcome is None:
            try:
                self.outcome = self.answer.set_result, self.perform()
            except CallError as refusal:
                self.outcome = self.answer.set_exception, refusal

    def reply(self):
        self.land()
        if not self.answer.done():
            self.outcome[0](self.outcome[1])

    def time_out(self):
        if not self.answer.done():
            self.answer.set_exception(self.lost("no answer"))


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__()
        self.now = 1_000_000.0
        self.calls = []
        self.ended = False

    def time(self):
        return self.now

    def call(self, perform, lost, changes_pods=False):
        if self.ended:  # a task that is being cancelled must not wait for an answer
            raise lost("the simulation has ended")
        self.calls.append(Call(perform, self.create_future(), lost, changes_pods))
        return self.calls[-1].answer

    def run_in_executor(self, executor, function, *args):
        return self.call(lambda: function(*args), Outage)

    async def rest(self):
        """Run until every task is waiting for a call or for the clock."""
        await asyncio.sleep(0)
        while self._ready:  # noqa: ASYNC110
            await asyncio.sleep(0)


class Api(WritableClient):
    """`sending(method, path)` is called as each request leaves the worker."""

    def __init__(self, cluster):
        self.sending = lambda method, path: None
        self._cluster = cluster

    async def read(self, path, params=None, timeout=None):
        return await self.request("GET", path, params=params)

    async def request(self, method, path, body=None, *, params=None, **_):
        self.sending(method, path)
        sent = json.loads(msgspec.json.encode(body))

        def perform():
            return json.dumps(self._cluster.serve(method, path, sent, params)).encode()

        loop = asyncio.get_running_loop()
        if not isinstance(loop, Loop):
            return perform()
        return await loop.call(perform, Unreachable, method in ("POST", "DELETE"))


class Store:
    """Stands in for `Ownership`. test_contracts.py runs the same tests on both."""

    def __init__(self):
        self.heads = {}
        self.rows = defaultdict(dict)
        self._serial = count(1)

    def take(self, partitions, count, derived=()):
        return [self._take(partition, derived) for partition in partitions]

    def _take(self, partition, derived):
        head = self.heads.setdefault(partition, {"log_id": None, "offsets": {}, "fresh_at": None})
        head |= {"token": str(next(self._serial)), "commits": 0}
        position = head["log_id"], head["offsets"], head["fresh_at"] or 0
        stored = StoredPartition(partition, head["token"], *position)
        for table in (tables.intents, tables.tombstones, tables.findings, *derived):
            stored.rows[table] = [
                dict(row)
                for row in self.rows[table].values()
                if row["partition"] == partition and not row.get("closed_at")
            ]
        return stored

    def commit(self, batches):
        held = set()
        for batch in batches:
            partition, head = batch.head["partition"], self.heads[batch.head["partition"]]
            if batch.head["token"] == head["token"] and batch.head["commits"] >= head["commits"]:
                held.add(partition)
                if batch.head["commits"] > head["commits"]:
                    head |= batch.head
                    self._write(batch)
        return held

    def release(self, tokens):
        for head in self.heads.values():
            if head["token"] in tokens:
                head["token"] = None

    def _write(self, batch):
        for table, keyed in batch.deletes.items():
            for key in keyed:
                self.rows[table].pop(key, None)
        for table, keyed in batch.puts.items():
            self.rows[table] |= {key: _stored(table, row) for key, row in keyed.items()}
        for table, rows in batch.appends.items():
            self.rows[table] |= {next(self._serial): row for row in rows}


def _stored(table, row):
    return {name: msgspec.to_builtins(row.get(name)) for name in table.c.keys()}  # noqa: SIM118


def new_context(service, cluster, clock, settings=SETTINGS, database=None, real_gate=False):
    """The context of a worker that is told to enforce on the in-memory cluster."""
    settings = replace(settings, enforce={service.name})
    enforcer = Enforcer(service, settings, Api(cluster), clock)
    enforcer.events = NO_EVENTS
    if not real_gate:
        enforcer.gate = SimpleNamespace(asked=True, closed=str, twin_wrote=bool)
    return Context(service, settings, database, enforcer, clock)


class Worker:
    """Stands in for `Session`, a step at a time. test_contracts.py runs the same tests on both.

    Given an `installation`, it runs the real gate under that name. Otherwise its gate is open.
    """

    def __init__(self, service, cluster, store, installation=""):
        clock = asyncio.get_running_loop().time
        self.service, self._cluster = service, cluster
        self.context = context = new_context(service, cluster, clock, real_gate=bool(installation))
        self.api, self.gate = context.enforcer.reader, context.gate
        context.log_id, self.gate.installation = cluster.log_id, installation
        self.committer = committer = Committer(context, store, lambda shard: self.stop())
        (stored,) = store.take([0], 1, context.tables)
        if any(at["next"] > len(cluster.log[topic]) for topic, at in stored.offsets.items()):
            stored.log_id = None
        self.shard = shard = context.shards[0] = Shard(context, stored, committer.hurry)
        starts = {(topic, 0): 0 for topic in service.topics}
        shard.cursor.select(service.kinds, {})
        shard.open(starts, starts)
        nodes = Fold(NODES, context.nodes, shard.changed, partial(shard.noted, NODES))
        shared = {(NODES, 0): nodes} if service.shares_nodes else {}
        shard.cursor.aim({(topic, 0): len(log) for topic, log in cluster.log.items()}, shared)
        self.folds = [*shard.cursor.folds.values(), *shared.values()]
        self._tasks = [asyncio.create_task(committer.run())]
        if installation:
            self._tasks.append(asyncio.create_task(self.gate.run()))
        self.alive = True

    def read(self, fold, count):
        for record in self._cluster.log[fold.topic][fold.position : fold.position + count]:
            fold.apply(record, fold.position)
        self.refresh()

    def refresh(self):
        if self.alive:
            self.shard.cursor.advance(self._cluster.progress)
            self.shard.refresh()
            self.shard.mark(self.shard.intents.expire(self.context.clock()))

    def stop(self):
        """The gate, if it is real, goes on to release its Lease."""
        self.alive = False
        self.context.shards.clear()
        self.shard.queue.close()
        for task in self._tasks:
            task.cancel()

    def crash(self):
        self.api.sending = _disconnected
        self.stop()


def _disconnected(method, path):
    raise Unreachable("the process has ended")
