"""The same tests on the simulation's stand-ins and on what they stand in for."""

import asyncio
import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient
from sqlalchemy import delete, select

from podwake.controllers.replica.service import SERVICE, Replica
from podwake.log.topics import TOPICS
from podwake.model.intents import FORGET_MISSED, State
from podwake.runtime.loop.journal import Journal
from podwake.store import tables
from podwake.store.database import Database
from podwake.store.ownership import Ownership, plain_rows
from tests.simulation.cluster import NAMESPACE
from tests.simulation.rigs import Real, Simulated
from tests.simulation.scenario import replica_set_spec
from tests.simulation.workers import SETTINGS, Store
from tests.support.servers import fresh_database

both = pytest.fixture(params=["stand-in", "real"])

NAMED = {"namespace": NAMESPACE, "name": "web-first"}
INTENT = {**NAMED, "key": "k", "verb": "create", "uid": "", "at": 1.5}
ABOUT = {**NAMED, "kind": "ReplicaSet", "uid": "u"}
FINDING = {**ABOUT, "key": "u", "rule": "open", "summary": "s", "opened_at": 1.5}
ROW = ABOUT | dict.fromkeys(("desired", "active", "ready", "available", "terminating"), 1)
DECISION = {**ABOUT, "at": 1.5, "rule": "r", "enforced": True, "log_id": "log"}
DECISION |= {"given": {}, "outcome": {}, "position": {}}
OURS = {"service": "replica", "partition": 0}


@pytest.fixture(scope="module")
def migrated(postgres):
    database = Database(replace(SETTINGS, database_url=fresh_database(postgres)))
    database.migrate()
    yield database
    database.engine.dispose()


@pytest.fixture
def database(migrated):
    with migrated.transaction() as connection:
        for table in tables.metadata.tables.values():
            if "partition" in table.c:
                connection.execute(delete(table))
    return migrated


@both
def store(request):
    if request.param == "stand-in":
        return Store()
    return Ownership(request.getfixturevalue("database"), "replica", "worker")


@both
def rig(request):
    if request.param == "stand-in":
        yield Simulated()
        return
    kafka, prefix = request.getfixturevalue("kafka"), f"test-{uuid.uuid4().hex[:8]}"
    settings = replace(SETTINGS, kafka=kafka, topic_prefix=prefix, partitions=1)
    yield Real(settings, request.getfixturevalue("database"))
    admin = AdminClient({"bootstrap.servers": kafka, "log_level": 0})
    for deleted in admin.delete_topics([f"{prefix}.{topic}" for topic in TOPICS]).values():
        deleted.exception()


def rows(store, table):
    if isinstance(store, Store):
        return list(store.rows[table].values())
    with store._database.transaction() as connection:
        return plain_rows(connection, select(table))


def take(store, partition=0):
    return store.take([partition], 2, [tables.replicas])[0]


def batch(taken, commits, put=(), remove=(), decisions=0, **head):
    journal = Journal("replica", taken.partition, hurry=None)
    for table, row in put:
        journal.put(table, row)
    for table, row in remove:
        journal.delete(table, row)
    for _ in range(decisions):
        journal.append(tables.decisions, dict(DECISION))
    cut = journal.cut()[0]
    cut.head = OURS | {"partition": taken.partition, "token": taken.token, "commits": commits}
    cut.head |= {"log_id": "log", "offsets": {}, "fresh_at": None} | head
    return cut


def test_a_partition_that_never_had_an_owner_has_no_state(store):
    taken = take(store)
    assert (taken.log_id, taken.offsets, taken.fresh_at) == (None, {}, 0)
    assert taken.rows[tables.intents] == taken.rows[tables.replicas] == []


def test_a_successor_inherits_the_position_intents_rows_and_open_findings(store):
    first, offsets = take(store), {"pods": {"next": 7, "restore": 2}}
    put = [(tables.intents, INTENT), (tables.replicas, ROW), (tables.findings, FINDING)]
    put.append((tables.findings, FINDING | {"rule": "closed", "closed_at": 2.5}))
    assert store.commit([batch(first, 1, put, offsets=offsets, fresh_at=9.5)]) == {0}
    second = take(store)
    assert second.token != first.token
    assert (second.log_id, second.offsets, second.fresh_at) == ("log", offsets, 9.5)
    assert second.rows[tables.intents] == [INTENT | OURS]
    assert second.rows[tables.replicas] == [ROW | {"partition": 0}]
    assert second.rows[tables.findings] == [FINDING | OURS | {"closed_at": None}]
    assert take(store, 1).rows[tables.intents] == []


def test_rows_are_replaced_and_deleted_by_primary_key(store):
    taken = take(store)
    store.commit([batch(taken, 1, [(tables.intents, INTENT), (tables.replicas, ROW)])])
    changed = [(tables.replicas, ROW | {"ready": 0})]
    store.commit([batch(taken, 2, changed, remove=[(tables.intents, NAMED)])])
    left = take(store).rows
    assert left[tables.intents] == []
    assert [row["ready"] for row in left[tables.replicas]] == [0]


def test_a_deposed_owner_stores_only_what_belongs_to_partitions_that_it_still_has(store):
    lost, kept = take(store), take(store, 1)
    take(store)
    late = batch(lost, 1, [(tables.intents, INTENT)], decisions=1, fresh_at=9.5)
    assert store.commit([late, batch(kept, 1, decisions=1)]) == {1}
    assert [row["partition"] for row in rows(store, tables.decisions)] == [1]
    left = take(store)
    assert (left.fresh_at, left.rows[tables.intents]) == (0, [])


def test_a_repeated_commit_succeeds_and_is_stored_once(store):
    taken = take(store)
    for _ in range(2):
        assert store.commit([batch(taken, 1, decisions=1)]) == {0}
    assert len(rows(store, tables.decisions)) == 1


def test_a_commit_that_arrives_after_a_later_one_undoes_nothing(store):
    taken = take(store)
    late = batch(taken, 1, [(tables.intents, INTENT)], fresh_at=1.5)
    store.commit([late])
    store.commit([batch(taken, 2, remove=[(tables.intents, NAMED)], fresh_at=2.5)])
    assert store.commit([late]) == set()
    left = take(store)
    assert (left.fresh_at, left.rows[tables.intents]) == (2.5, [])


def test_a_released_token_commits_nothing(store):
    taken = take(store)
    store.release([taken.token])
    assert store.commit([batch(taken, 1)]) == set()


def play(rig, story):
    """Run `story(service, seen)`, where the service is replica and `seen` is what it was told."""
    seen = SimpleNamespace(new=[], decided=[])

    class Watched(Replica):
        def changed(self, change, out):
            if self.partition.is_new(change):
                seen.new.append(change.new.name)
            super().changed(change, out)

        def decide(self, *given):
            seen.decided.append(len(self.partition.view.kinds["ReplicaSet"]))
            return super().decide(*given)

    async def run():
        async with rig:
            await story(replace(SERVICE, controller=Watched), seen)

    with asyncio.Runner(loop_factory=rig.loop_factory) as runner:
        runner.run(run())


def add_owner(rig, name, replicas=0):
    return rig.cluster.create("ReplicaSet", name, replica_set_spec(name, replicas))


def test_nothing_is_decided_before_the_view_is_whole_and_has_caught_up(rig):
    async def story(service, seen):
        end_of_snapshot = rig.cluster.log["pods"].pop()
        for n in range(20):
            add_owner(rig, f"web{n}")
        await rig.start(service)
        await rig.until(lambda: len(seen.new) == 20)
        await rig.commits(1)
        assert (seen.decided, rig.shard.enforcing) == ([], False)
        rig.cluster.log["pods"].append(end_of_snapshot)
        await rig.until(lambda: seen.decided and rig.shard.enforcing)
        await rig.stop()
        await rig.start(service)
        seen.decided.clear()
        await rig.until(lambda: seen.decided)
        assert set(seen.decided) == {20}

    play(rig, story)


def test_a_successor_rebuilds_the_view_and_takes_only_later_changes_as_new(rig):
    async def story(service, seen):
        add_owner(rig, "earlier")
        await rig.start(service)
        await rig.until(lambda: seen.decided)
        await rig.commits(2)
        await rig.stop()
        seen.new.clear()
        add_owner(rig, "later")
        await rig.start(service)
        await rig.until(lambda: len(rows(rig.store, tables.replicas)) == 2)
        assert set(seen.new) == {"later"}
        assert rig.shard.cursor.continuous

    play(rig, story)


def test_inherited_intents_are_settled_and_inherited_rows_are_corrected(rig):
    async def story(service, seen):
        key = add_owner(rig, "web", 1)["metadata"]["uid"]
        unwanted = INTENT | {"name": "unwanted"}
        put = [(tables.intents, INTENT | {"key": key}), (tables.intents, unwanted)]
        rig.store.commit([batch(take(rig.store), 1, [*put, (tables.replicas, ROW)])])
        await rig.start(service)
        await rig.until(lambda: [row["uid"] for row in rows(rig.store, tables.replicas)] == [key])
        await rig.until(lambda: len(rows(rig.store, tables.intents)) == 1)
        assert list(rig.cluster.objects["Pod"]) == [INTENT["name"]]
        assert [intent.state for intent in rig.shard.intents.of("k")] == [State.MISSED]
        rig.skip(FORGET_MISSED + 1)
        await rig.until(lambda: not rows(rig.store, tables.intents))

    play(rig, story)


def test_offsets_beyond_the_end_of_the_log_are_ignored(rig):
    async def story(service, seen):
        add_owner(rig, "web")
        offsets = {topic: {"next": 999, "restore": 900} for topic in service.topics}
        rig.store.commit([batch(take(rig.store), 1, offsets=offsets, log_id=rig.cluster.log_id)])
        await rig.start(service)
        await rig.until(lambda: seen.decided)
        assert "web" in seen.new
        assert not rig.shard.cursor.continuous

    play(rig, story)


def test_a_deposed_worker_drops_its_partition_and_creates_no_pod(rig, monkeypatch):
    monkeypatch.setattr("podwake.runtime.loop.session._RETAKE_AFTER", 600)

    async def story(service, seen):
        await rig.start(service)
        await rig.until(lambda: rig.shard and rig.shard.enforcing)
        deposed = rig.shard
        take(rig.store)
        add_owner(rig, "web", 1)
        await rig.until(lambda: rig.shard is not deposed)
        assert not rig.cluster.objects["Pod"]
        assert not rows(rig.store, tables.intents)

    play(rig, story)
