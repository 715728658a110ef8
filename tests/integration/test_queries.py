"""What holds for every query: its types, its snapshot and its cluster."""

import subprocess
import sys

import msgspec
import pytest
from sqlalchemy import text

from podwake.errors import Outage
from podwake.explain import queries
from podwake.explain.answer import NoRecord, moment
from podwake.explain.listing import ListObjects
from podwake.explain.story import ObjectStory
from podwake.kinds.base import Object
from podwake.kinds.pod import Container, Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.kinds.workload import ReplicaSet
from podwake.model.past import Where
from podwake.store import tables
from podwake.store.past import snapshot
from tests.support.past import ask, new_story

EXAMPLES = {
    # For each query: a request, and a field of its answer that must not be empty.
    "why-pod": ({"name": "shop/evicted"}, "chain"),
    "why-drain": ({"nodes": ["n1"]}, "obstacles"),
    "why-replicas": ({"name": "rs/web"}, "unready"),
    "why-job": ({"name": "job/full"}, "evidence"),
    "why-node": ({"name": "n1"}, "drain"),
    "write-report": ({}, "happened"),
    "why-workflow": ({"name": "report"}, "steps"),
    "list-gone": ({"since": "2020-01-01T00:00:00Z", "name": "rs/web"}, "gone"),
    "list-objects": ({"kind": "po", "names": ["evicted", "steady"]}, "deleted"),
    "list-changes": ({"namespace": "shop"}, "changes"),
    "list-findings": ({}, "findings"),
    "replay-decisions": ({}, "differences"),
    "list-stuck": ({}, "stuck"),
    "find-named": ({"words": ["shop", "web"]}, "objects"),
    "search": ({"text": "evict"}, "found"),
    "object-story": ({"uid": "uid-1"}, "why"),
    "list-lanes": ({"since": "2020-01-01T00:00:00Z"}, "workloads"),
    "drain-board": ({}, "nodes"),
    "plan-drain": ({"nodes": ["n1"]}, "batches"),
    "check-budgets": ({}, "checked"),
}


def example(info):
    """A value of that type which is not its zero value."""
    match info:
        case msgspec.inspect.StructType(cls=cls, fields=fields):
            return cls(**{field.name: example(field.type) for field in fields})
        case msgspec.inspect.VarTupleType(item_type=item):
            return (example(item),)
        case msgspec.inspect.DictType(value_type=value):
            return {"key": example(value)}
        case msgspec.inspect.UnionType(types=types):
            return example(types[0])
        case msgspec.inspect.LiteralType(values=values):
            return values[-1]
    simple = {"StrType": "text", "IntType": 7, "FloatType": 7.5, "BoolType": True}
    return simple[type(info).__name__]


def add_with_every_field(story, cls):
    common = set(Object.__struct_fields__)
    fields = msgspec.structs.asdict(example(msgspec.inspect.type_info(cls)))
    own = {name: value for name, value in fields.items() if name not in common}
    return story.add(cls, "full", namespace="other", **own)


@pytest.fixture(scope="module")
def recorded(postgres):
    """A context with something for every query, and by kind a record with every field set."""
    with new_story(postgres) as story:
        story.database.bind("cluster-uid")
        story.node()
        owner = story.selecting(ReplicaSet, "web", replicas=2)
        evicted, _ = story.pod("evicted", owner), story.pod("steady", owner)
        story.lose(story.pod("lost", app="other"), 60)
        story.wait(60)
        story.terminate(evicted, disruption_reason="EvictionByEvictionAPI", disruption_at=story.now)
        story.delete(evicted)
        story.pod("failing", owner, ready=False, containers=(Container("app", reason="Error"),))
        story.budget("web", 2, 1, 1, max_unavailable="50%")
        step = WorkflowNode("main", "Pod", "Failed", "main", "", (), story.now - 5, story.now)
        story.add(Workflow, "report", phase="Failed", nodes=(step,))
        about = {"uid": owner.uid, "kind": owner.kind, "namespace": "shop", "name": "web"}
        finding = {"key": owner.uid, "rule": "hot-loop", "summary": "loops", "opened_at": story.now}
        story.journal.put(tables.findings, about | finding)
        grounds = {"given": {}, "outcome": {"pods": 9}, "log_id": "log", "at": story.now}
        position = {"position": {"pods": 999, "workloads": 999}}
        made = {"rule": "create", "enforced": True}
        story.journal.append(tables.decisions, about | grounds | position | made)
        full = {kind: add_with_every_field(story, cls) for kind, cls in TYPES.items()}
        context = story.context()
        with story.database.transaction() as connection:
            connection.execute(text("UPDATE decisions SET service = 'replica'"))
        yield context, full


@pytest.mark.parametrize("name", queries.QUERIES)
def test_a_request_and_its_answer_survive_json_and_the_answer_names_its_cluster(recorded, name):
    query, (fields, filled) = queries.load(name), EXAMPLES[name]
    request = msgspec.convert(fields, query.request_type)
    assert queries.query_of(request) is query
    assert msgspec.json.decode(msgspec.json.encode(request), type=query.request_type) == request
    answer = ask(recorded[0], request)
    assert getattr(answer, filled) and answer.cluster.uid == "cluster-uid"
    assert msgspec.to_builtins(answer)["type"] == type(answer).__name__


@pytest.mark.parametrize("kind", TYPES)
def test_a_record_of_each_kind_survives_json_inside_an_answer(recorded, kind):
    context, full = recorded
    assert full[kind] in ask(context, ListObjects(kind, at=moment(context.now))).items
    assert ask(context, ObjectStory(full[kind].uid)).subject.kind == kind


def test_a_cluster_scoped_kind_ignores_the_namespace(recorded):
    assert ask(recorded[0], ListObjects("ns", namespace="shop")).items


def test_a_name_of_a_kind_that_is_not_recorded_gets_the_fix(story):
    story.pod("web")
    forbidden = {"kind": "Job", "since": story.now, "projection": None}
    story.journal.append(tables.recordings, forbidden)
    with pytest.raises(NoRecord, match=r"Job is not recorded .*grant ingest"):
        story.ask(ListObjects("job", ["nightly"]))
    command = [sys.executable, "-m", "podwake", "timeline", "--database-url", story.url]
    assert "Job went unrecorded" in subprocess.run(command, capture_output=True, text=True).stderr


def test_one_json_schema_can_describe_every_query():
    loaded = [queries.load(name) for name in queries.QUERIES]
    types = [one for query in loaded for one in (query.request_type, query.answer_type)]
    _, components = msgspec.json.schema_components(types)
    assert components["PodList"]["properties"]["items"]["items"] == {"$ref": "#/$defs/Pod"}


def test_a_snapshot_sees_no_later_commit_and_cannot_write(story):
    first = story.pod("first")
    story.context()
    with snapshot(story.database) as past:
        assert past.states(Where(Pod)) == [first]
        story.delete(first)
        second = story.pod("second")
        assert story.context().past.states(Where(Pod)) == [second]
        assert past.states(Where(Pod)) == [first]
    with pytest.raises(Outage, match="read-only"), snapshot(story.database) as past:
        past._connection.execute(tables.changes.delete())


def test_the_command_line_imports_no_query_and_no_database_library_until_it_asks():
    code = "import sys, podwake.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    modules = {f"podwake.explain.{where.partition(':')[0]}" for where in queries.QUERIES.values()}
    assert not loaded & {*modules, "sqlalchemy", "psycopg"}
