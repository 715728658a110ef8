"""What every declaration must satisfy, and what happens when a projection gains a field."""

import copy
from importlib import import_module
from io import BytesIO
from pkgutil import iter_modules

import msgspec
import pytest
from msgspec.structs import replace

from podwake import controllers
from podwake.explain import listing, parse, timeline
from podwake.ingest.periodic_list import merge
from podwake.kinds.base import Condition
from podwake.kinds.declaration import Kind, Scope
from podwake.kinds.job import project_job
from podwake.kinds.pod import Container, Pod
from podwake.kinds.registry import KINDS
from podwake.kube import role
from podwake.log.codec import Codec, Schema, shipped
from podwake.log.handoff import Delivered
from podwake.log.pod_codec import PodCodec
from podwake.model.entries import KINDS_OF, Entry
from podwake.model.past import Transition, Version
from podwake.settings import Settings
from tests.support.manifests import MANIFESTS, METADATA

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def schemas_of(kind):
    """Oldest first."""
    own = sorted((s for s in shipped() if s.name == kind.schema), key=lambda s: s.version)
    return [schema.definition for schema in own]


def fields_of(part, prefix=""):
    """The fields of a schema at every depth, by path."""
    if isinstance(part, list):
        return {path: f for item in part for path, f in fields_of(item, prefix).items()}
    if not isinstance(part, dict):
        return {}
    found = fields_of([part.get("items"), part.get("values")], prefix)
    for field in part.get("fields", ()):
        path = f"{prefix}.{field['name']}"
        found |= {path: field} | fields_of(field["type"], path)
    return found


@each_kind
def test_a_bare_object_is_projected_and_described(kind):
    record = kind.projection(Settings())(b'{"metadata": {"name": "n", "uid": "u"}}')
    if record is None:
        assert kind.filtered
        record = kind.record(name="n", uid="u", projection=kind.version)
    assert (type(record), record.projection) == (kind.record, kind.version)
    assert kind.columns(record) and kind.traits(record)


@each_kind
def test_an_entry_that_is_handed_off_equals_one_that_is_decoded(kind):
    manifest = MANIFESTS[kind.name] | {"metadata": METADATA | {"name": "n", "uid": "u"}}
    entry = Entry(1, 2.5, "CHANGED", kind.projection(Settings())(msgspec.json.encode(manifest)))
    delivered = Delivered(("topic", 0), 0, Codec().encode(entry), entry)
    assert delivered.entry == Codec().decode(delivered.value)
    assert delivered.lean == Codec(lean=True).decode(delivered.value)


@each_kind
def test_its_names_are_its_own_and_its_topic_is_partitioned_one_way(kind):
    assert {parse.kind(w) for w in (kind.name, kind.plural, *kind.short_names)} == {kind.record}
    assert len({KINDS[other].scope is Scope.CLUSTER for other in KINDS_OF[kind.topic]}) == 1


@each_kind
def test_a_field_that_a_later_schema_adds_defaults_to_null(kind):
    first, latest = fields_of(schemas_of(kind)[0]), fields_of(schemas_of(kind)[-1])
    added = {path for path in latest if path not in first and path != ".object.projection"}
    assert kind.version > 1 or not added, "raise the kind's version"
    for path in added:
        assert path.rpartition(".")[0] in added or latest[path].get("default", "") is None, path


def test_the_observing_role_is_current():
    manifest = role.RBAC.read_text()
    assert role.regenerated(manifest) == manifest, "run `python -m podwake.kube.role`"


def test_controllers_depend_only_on_required_kinds():
    for package in iter_modules(controllers.__path__):
        service = import_module(f"podwake.controllers.{package.name}.service").SERVICE
        assert all(KINDS[kind].required for kind in {*service.kinds} - {"CronWorkflow"})


def test_free_text_in_a_condition_is_not_copied():
    given = [{"type": "Failed", "status": "True", "reason": "token=s3cret"}, {"type": "a b"}]
    job = project_job(msgspec.json.encode({"metadata": {}, "status": {"conditions": given}}))
    assert job.conditions == (Condition("Failed", "True"),)


class WiderPod(Pod, frozen=True, kw_only=True):
    images: dict[str, str] | None = None


OLD = WiderPod(name="db", uid="u", revision=1, containers=(Container("app"),))
NEW = replace(OLD, revision=2, projection=99, images={"app": "db:2"})


def test_the_pod_fast_path_takes_a_new_field_from_the_schema():
    earlier = schemas_of(KINDS["Pod"])[-1]
    later = copy.deepcopy(earlier)
    fields = later["fields"][-1]["type"]["fields"]
    images = {"name": "images", "type": ["null", {"type": "map", "values": "string"}]}
    fields.append(images | {"default": None})
    for definition, pod in (earlier, OLD), (later, replace(OLD, images={"app": "db:2"})):
        codec = PodCodec(definition, Schema.of("pod", 0, definition).header, WiderPod)
        entry = Entry(1, 2.5, "CHANGED", pod)
        assert codec.decode(BytesIO(codec.encode(entry, pod)[10:])) == entry


@pytest.mark.parametrize(
    ("logged", "listed", "widened", "lost"),
    [
        (OLD, NEW, False, 0),
        (OLD, replace(NEW, revision=1, phase="projected differently"), False, 0),
        (OLD, replace(NEW, phase="Failed"), False, 1),
        (OLD, replace(NEW, containers=(Container("app", state="running"),)), False, 1),
        (OLD, None, True, 1),
        (None, NEW, False, 1),
        (None, NEW, True, 0),
    ],
)
def test_a_list_counts_as_lost_only_what_a_new_projection_does_not_explain(
    logged, listed, widened, lost
):
    found = {"u": listed} if listed else {}
    assert merge(found, {"u": logged} if logged else {}, set(), widened) == lost
    assert found.get("u") == listed


def test_a_field_that_was_not_recorded_says_so_and_its_arrival_is_no_change(monkeypatch):
    def texts(pod):
        return {"image": pod.images and pod.images["app"], "phase": pod.phase}

    monkeypatch.setitem(
        KINDS, "Pod", Kind(**vars(KINDS["Pod"]) | {"columns": texts, "traits": texts})
    )

    def told(old, new):
        return timeline._describe(Transition(Version(old, 1), Version(new, 2)))

    assert listing._columns(OLD)["image"] == "not recorded"
    assert told(OLD, replace(NEW, phase="Running")) == "Running"
    assert told(NEW, replace(NEW, images={"app": "db:3"})) == "db:3"
