"""A state comes back from its packed form as it went in, in Python and through the view."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import msgspec
import psycopg
import pytest
from alembic import command, config
from msgspec import inspect, structs

from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.model.past import Where
from podwake.settings import Settings
from podwake.store.database import Database
from tests.support.past import LatestPast
from tests.support.servers import fresh_database
from tests.support.waiting import eventually

TEXTS = ["", "a", "%", "%s", "100%%", "%1$s", '":12', '\\":7', "}{", ",", "é\n😀", "\\u0000", "07"]


def sql(url, query, *values):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else None


def arbitrary(kind, rng):
    match kind:
        case inspect.StructType():
            given = [field for field in kind.fields if field.required or rng.random() < 0.5]
            return kind.cls(**{field.name: arbitrary(field.type, rng) for field in given})
        case inspect.UnionType():
            return arbitrary(rng.choice(kind.types), rng)
        case inspect.VarTupleType():
            return tuple(arbitrary(kind.item_type, rng) for _ in range(rng.randrange(3)))
        case inspect.DictType():
            return {key: arbitrary(kind.value_type, rng) for key in rng.sample(TEXTS, 2)}
        case inspect.StrType():
            return rng.choice(TEXTS)
        case inspect.IntType():
            return rng.choice([0, 1, -5, 1767225600, 2**31 - 1])
        case inspect.BoolType():
            return rng.random() < 0.5
    assert isinstance(kind, inspect.NoneType)
    return None


def test_any_state_of_any_kind_comes_back_whole(story):
    rng, stored = random.Random(1), []
    for cls in [*TYPES.values()] * 30:
        fields = structs.asdict(arbitrary(inspect.type_info(cls), rng)) | {"created_at": 1}
        del fields["uid"]
        stored.append(story.add(cls, **fields))
    states = story.context().past.states(Where(Object))
    assert {state.uid: state for state in states} == {state.uid: state for state in stored}
    assert dict(sql(story.url, "SELECT uid, state FROM versions")) == {
        state.uid: json.loads(msgspec.json.encode(state)) for state in stored
    }


def test_the_one_character_that_postgres_refuses_is_replaced(story):
    story.pod("a", labels={"a": "\0"}, reason="\0", pod_ip="\0", finalizers=("\0",))
    (pod,) = story.context().past.states(Where(Pod))
    assert {pod.labels["a"], pod.reason, pod.pod_ip, *pod.finalizers} == {"\ufffd"}
    assert sql(story.url, "SELECT state ->> 'reason' FROM versions") == [("\ufffd",)]


def test_a_workflows_update_stores_only_the_nodes_around_those_that_changed(story):
    nodes = [WorkflowNode(f"w-{n}", "Pod", "Running", started_at=n) for n in range(1000)]
    workflow = story.add(Workflow, "w", nodes=tuple(nodes))
    story.context()
    size = "SELECT sum(length(members)) FROM parts"
    ((before,),) = sql(story.url, size)
    nodes[700] = structs.replace(nodes[700], phase="Succeeded")
    nodes.insert(3, WorkflowNode("w-new", "Pod"))
    changed = story.change(workflow, nodes=tuple(nodes))
    (track,) = story.context().past.tracks(Where(Workflow))
    assert [version.state for version in track.versions] == [workflow, changed]
    assert sql(story.url, size)[0][0] - before < before / 20


def test_only_unready_pods_are_listed_as_such(story):
    starting, failing, leaving, gone = (story.pod(name, ready=False) for name in "abcd")
    story.pod("done", ready=False, phase="Succeeded")
    story.context()
    story.change(starting, ready=True)
    story.terminate(leaving, ready=True)
    story.delete(gone)
    assert sorted(pod.name for pod in story.context().past.unready_pods(Where(Pod))) == ["b", "c"]
    assert set(sql(story.url, "SELECT uid FROM unready_pods")) == {(failing.uid,), (leaving.uid,)}


@pytest.fixture
def released(postgres):
    """The URL of a database of revision 0001, and its `Database`."""
    url = fresh_database(postgres)
    database = Database(Settings(database_url=url))
    with database.transaction() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(resources.files("podwake") / "migrations"))
        command.upgrade(settings, "0001")
    yield url, database
    database.engine.dispose()


def write_as_released(url, pod, at):
    """One statement, as the release's commit is."""
    state = msgspec.json.encode(pod).decode()
    sql(
        url,
        """WITH object AS (
            INSERT INTO objects (uid, partition, kind, namespace, name, node, created_at)
            VALUES (%s, 3, 'Pod', 'shop', 'a', '', to_timestamp(1)) ON CONFLICT DO NOTHING
        ), version AS (
            INSERT INTO versions (uid, at, revision, deleted, kind, namespace, log_id, partition,
                                  "offset", state)
            SELECT %s, to_timestamp(%s), %s, false, 'Pod', 'shop', 'log', 3, 7, %s::jsonb
            ON CONFLICT DO NOTHING
        ) SELECT 1""",
        *(pod.uid, pod.uid, at, pod.revision, state),
    )


def test_the_releases_history_goes_on_writing_and_pruning_after_the_upgrade(released):
    url, database = released
    first = Pod(namespace="shop", name="a", uid="u", revision=1, labels={"a": "%"}, reason='"}')
    second = structs.replace(first, revision=2, ready=True)
    write_as_released(url, first, 10)
    sql(url, "GRANT SELECT ON versions TO pg_monitor")
    database.migrate()
    past = LatestPast(database)
    assert past.unready_pods(Where(Pod)) == [first]
    for _ in range(2):
        write_as_released(url, second, 20)
    assert [version.state for version in past.tracks(Where(Pod))[0].versions] == [first, second]
    assert not sql(url, "TABLE unready_pods")
    sql(url, "DELETE FROM versions WHERE at < to_timestamp(15)")
    kept = "SET ROLE pg_monitor; SELECT revision, log_id, partition FROM versions"
    with psycopg.connect(url) as connection:
        assert connection.execute(kept).set_result(1).fetchall() == [(2, "log", 3)]


def test_history_can_be_read_while_an_upgrade_packs_it(released):
    url, database = released
    waiting = "SELECT mode FROM pg_locks WHERE NOT granted AND relation = 'versions'::regclass"
    with ThreadPoolExecutor() as threads:
        with psycopg.connect(url) as writer:  # holds the migration at its first lock on versions
            writer.execute("LOCK versions IN ROW EXCLUSIVE MODE")
            migrating = threads.submit(database.migrate)
            assert eventually(lambda: sql(url, waiting)) == [("ShareLock",)]
            assert sql(url, "SELECT count(*) FROM installation, versions, objects") == [(0,)]
        migrating.result()
    database.check()
