"""The migrations, and the transaction that every consumer commits with."""

import secrets

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from podwake.errors import PodwakeError
from podwake.runtime.loop.journal import Journal
from podwake.settings import Settings
from podwake.store import bulk, health, tables
from podwake.store.database import Database
from podwake.store.ownership import Ownership, plain_rows
from tests.support.servers import fresh_database


@pytest.fixture
def database(postgres):
    database = Database(Settings(database_url=fresh_database(postgres)))
    database.migrate()
    yield database
    database.engine.dispose()


def rows(database, table):
    with database.transaction() as connection:
        return plain_rows(connection, select(table))


def batch(taken, commits, *rules):
    journal = Journal("replica", taken.partition, hurry=None)
    for rule in rules:
        about = dict.fromkeys(("kind", "namespace", "name", "uid", "log_id"), "x")
        grounds = {"given": {"text": rule}, "outcome": {}, "position": {}}
        journal.append(
            tables.decisions, {**about, **grounds, "at": 1.5, "rule": rule, "enforced": True}
        )
    cut = journal.cut()[0]
    cut.head = {"service": "replica", "partition": taken.partition, "token": taken.token}
    cut.head |= {"commits": commits, "offsets": {"pods": {"next": commits, "restore": 0}}}
    return cut


def test_the_migrations_match_the_tables_and_can_be_repeated(database):
    database.migrate()
    database.check()
    with database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, tables.metadata) == []


def test_a_database_from_a_newer_version_is_left_alone(database):
    with database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    for call in database.check, database.migrate:
        with pytest.raises(PodwakeError, match="newer podwake"):
            call()


def test_health_says_when_it_leaves_out_older_records(database):
    add = "INSERT INTO rejects SELECT 'log', 'pods', 0, n, now(), '' FROM generate_series({}, {}) n"
    for first, last, cut_short in (1, 20, False), (21, 21, True):
        with database.transaction() as connection:
            connection.execute(text(add.format(first, last)))
        recorded = health.recorded(database)
        assert (len(recorded.rejects), recorded.cut_short) == (20, cut_short)


def test_a_database_belongs_to_one_cluster(database):
    database.bind("one")
    database.bind("one")
    with pytest.raises(PodwakeError, match="another cluster"):
        database.bind("two")


def test_a_deposed_owner_commits_nothing_to_the_partition_that_it_lost(database):
    old, new = Ownership(database, "replica", "old"), Ownership(database, "replica", "new")
    lost, kept = sorted(old.take([0, 1], 2), key=lambda taken: taken.partition)
    assert old.commit([batch(lost, 1, "in time")]) == {0}
    (inherited,) = new.take([0], 2)
    assert inherited.offsets["pods"]["next"] == 1
    assert old.commit([batch(lost, 2, "too late"), batch(kept, 1, "kept")]) == {1}
    assert sorted(row["rule"] for row in rows(database, tables.decisions)) == ["in time", "kept"]
    assert new.take([0], 2)[0].offsets == inherited.offsets


def test_a_commit_whose_answer_was_lost_is_stored_once(database):
    store = Ownership(database, "replica", "worker")
    (taken,) = store.take([0], 1)
    store.commit([batch(taken, 1, "landed")])
    assert store.commit([batch(taken, 1, "landed")]) == {0}
    assert store.commit([batch(taken, 2, "missed")]) == {0}
    assert sorted(row["rule"] for row in rows(database, tables.decisions)) == ["landed", "missed"]


def test_any_text_is_stored_as_text(database):
    store = Ownership(database, "replica", "worker")
    (taken,) = store.take([0], 1)
    store.commit([batch(taken, 1, "'); DROP TABLE x; -- %s \\u0000 \\\0 é")])
    (row,) = rows(database, tables.decisions)
    assert row["rule"] == row["given"]["text"] == "'); DROP TABLE x; -- %s \\u0000 \\\ufffd é"
    assert row["at"] == 1.5


def with_objects(cut, *names):
    about = {"partition": cut.head["partition"], "kind": "Event", "namespace": "x", "node": ""}
    for n, name in enumerate(names):
        cut.puts[tables.objects][n] = {**about, "uid": str(n), "name": name, "created_at": 1}
    return cut


@pytest.mark.parametrize(
    ("odd", "sqlstate"),
    [(secrets.token_hex(2000), "54000"), (None, "23502")],
    ids=["too long for an index", "null"],
)
def test_a_row_that_postgres_refuses_is_left_out_alone(database, odd, sqlstate):
    store = Ownership(database, "replica", "worker")
    one, other = store.take([0, 1], 2)
    cuts = [with_objects(batch(one, 1, "one"), "a", odd, "b", "c"), batch(other, 1, "other")]
    for _ in range(2):  # the second time as after a lost answer
        assert store.commit(cuts) == {0, 1}
    assert [(r.row["uid"], r.sqlstate) for cut in cuts for r in cut.refused] == [("1", sqlstate)]
    assert sorted(row["name"] for row in rows(database, tables.objects)) == ["a", "b", "c"]
    assert sorted(row["rule"] for row in rows(database, tables.decisions)) == ["one", "other"]


@pytest.mark.parametrize("count", [12, pytest.param(300, marks=pytest.mark.long)])
def test_a_large_commit_goes_in_parts_and_is_still_fenced(database, count):
    old, new = Ownership(database, "replica", "old"), Ownership(database, "replica", "new")
    lost, kept = sorted(old.take([0, 1], 2), key=lambda taken: taken.partition)
    new.take([0], 2)
    cuts = [batch(lost, 1, "too late"), batch(kept, 1, *["x" * 500_000] * count)]
    assert len([*bulk.parts(cuts[1].appends[tables.decisions])]) > 1
    for _ in range(2):
        assert old.commit(cuts) == {1}
    with database.transaction() as connection:
        assert connection.scalar(text("SELECT count(*) FROM decisions")) == count
