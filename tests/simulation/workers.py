"""The real shard, committer and controllers, on a loop whose time and I/O the test controls."""

import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass, replace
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
from podwake.store.ownership import StoredPartition

SETTINGS = Settings(node_quarantine=1, stale_after=3600, finished_pod_threshold=0)
OPEN_GATE = SimpleNamespace(asked=True, closed=str, twin_wrote=bool)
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

    def time(self):
        return self.now

    def call(self, perform, lost, changes_pods=False):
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
    def __init__(self, cluster):
        self._cluster = cluster

    async def read(self, path, params=None, timeout=None):
        return await self.request("GET", path, params=params)

    async def request(self, method, path, body=None, *, params=None, **_):
        sent = json.loads(msgspec.json.encode(body))

        def perform():
            return json.dumps(self._cluster.serve(method, path, sent, params)).encode()

        return await asyncio.get_running_loop().call(
            perform, Unreachable, method in ("POST", "DELETE")
        )


class Store:
    """One service's one partition."""

    def __init__(self):
        self.head = {"token": 0, "log_id": None, "offsets": {}}
        self._tables = defaultdict(dict)

    def take(self):
        self.head["token"] += 1
        rows = {t: msgspec.to_builtins(list(keyed.values())) for t, keyed in self._tables.items()}
        left = StoredPartition(0, self.head["token"], self.head["log_id"], self.head["offsets"])
        left.rows.update({t: [r for r in rs if "closed_at" not in r] for t, rs in rows.items()})
        return left

    def commit(self, batches):
        (batch,) = batches
        if batch.head["token"] != self.head["token"]:
            return set()
        self.head = dict(batch.head)
        for table, keyed in batch.deletes.items():
            for key in keyed:
                self._tables[table].pop(key, None)
        for table, keyed in batch.puts.items():
            self._tables[table].update(keyed)
        return {0}


class Worker:
    """Does what a session does, one step at a time."""

    def __init__(self, service, cluster, store):
        clock = asyncio.get_running_loop().time
        self.service, self._cluster = service, cluster
        settings = replace(SETTINGS, enforce={service.name})
        enforcer = Enforcer(service, settings, Api(cluster))
        enforcer.gate, enforcer.events = OPEN_GATE, NO_EVENTS
        context = Context(service, settings, None, enforcer, clock)
        context.log_id = "log"
        committer = Committer(context, store, lambda shard: self.crash())
        self._shard = shard = context.shards[0] = Shard(context, store.take(), committer.hurry)
        starts = {(topic, 0): 0 for topic in service.topics}
        shard.open(starts, starts)
        shared = (
            {(NODES, 0): Fold(NODES, context.nodes, shard.changed)} if service.shares_nodes else {}
        )
        shard.cursor.aim({(topic, 0): len(log) for topic, log in cluster.log.items()}, shared)
        self.folds = [*shard.cursor.folds.values(), *shared.values()]
        self._committing = asyncio.create_task(committer.run())
        self.alive = True

    def read(self, fold, count):
        for record in self._cluster.log[fold.topic][fold.position : fold.position + count]:
            fold.apply(record, fold.position)
        self.refresh()

    def refresh(self):
        if self.alive:
            self._shard.cursor.advance(self._cluster.progress)
            self._shard.refresh()

    def crash(self):
        self.alive = False
        self._shard.queue.close()
        self._committing.cancel()
