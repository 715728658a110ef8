"""No spec makes a pass take unbounded time or memory."""

import base64
import gzip
import tracemalloc
from dataclasses import replace

import pytest

from podwake.controllers.workflow.engine import limits, names, packing, when
from podwake.controllers.workflow.engine.advance import advance
from podwake.controllers.workflow.engine.cluster_state import (
    ClusterState,
    ResourceRef,
    StepSettings,
)
from podwake.controllers.workflow.engine.errors import Abort, Invalid
from podwake.kinds import compressed_nodes
from tests.unit.workflow.world import START, World

NO_REPOSITORY = {ResourceRef("ConfigMap", "artifact-repositories"): None}


def loop(count, template="ok", **fields):
    step = {"name": "a", "template": template, "withSequence": {"count": count}, **fields}
    return {"steps": [[step]]}


def slow_when():
    return World(loop(5000, when=" || ".join(["{{item}} == x"] * 4000)))


def test_a_pass_that_is_out_of_time_ends_the_workflow(monkeypatch):
    monkeypatch.setattr(limits, "PASS_SECONDS", 0.1)
    phase, message = slow_when().advance().outcome
    assert phase == "Error"
    assert "0.1 s of CPU time" in message


def test_a_checkpoint_can_end_a_pass():
    calls = [None] * 3
    with pytest.raises(IndexError, match="pop from empty list"):
        advance(
            slow_when().workflow,
            ClusterState("busybox", resources=NO_REPOSITORY),
            START,
            calls.pop,
        )


def test_a_value_that_many_nodes_share_counts_for_each():
    inputs = {"parameters": [{"name": "p", "default": "x" * 500_000}]}
    world = World(loop(19_000, "wait"), {"name": "wait", "inputs": inputs, "suspend": {}})
    assert world.advance().outcome == (
        "Error",
        "one pass over the workflow produced more than 128 MiB of text",
    )


def test_steps_with_large_manifests_start_a_few_at_a_time_and_all_run(monkeypatch):
    monkeypatch.setattr(limits, "UNSENT_BYTES", 200_000)
    env = [{"name": f"VARIABLE_{n}", "value": "{{workflow.name}}"} for n in range(1000)]
    big = {"name": "big", "container": {"image": "i", "env": env}}
    assert len(World(loop(19_000, "big"), big).advance().created) == 6
    world = World(loop(20, "big"), big)
    backlog = advance(
        world.workflow,
        ClusterState("busybox", resources=NO_REPOSITORY, unsent_bytes=200_000),
        START,
    )
    assert (backlog.pod_requests, backlog.wake_at) == ([], START + 5)
    assert world.run().outcome == ("Succeeded", "")
    assert len(world.created) == 20


def test_compressed_nodes_are_limited_in_values_but_not_in_punctuation(monkeypatch):
    def unpack(data):
        return packing.unpack({"compressedNodes": base64.b64encode(gzip.compress(data)).decode()})

    monkeypatch.setattr(compressed_nodes, "MOST_VALUES", 1000)
    assert unpack(b'{"a":"\\"' + b"[]," * 1000 + b'"}') == {"a": '"' + "[]," * 1000}
    with pytest.raises(Abort, match="over 1000 values"):
        unpack(b'{"a":[' + b"[]," * 1000 + b"0]}")


def test_a_slow_match_is_refused():
    with pytest.raises(Invalid, match="too complex"):
        when.holds(f"'{'ab' * 20_000}' =~ '{'[ab]{1000}' * 5}c'")


@pytest.mark.parametrize(
    ("depends", "outcome", "problem"),
    [
        (" || ".join("a" * 20_000), "Failed", "it is longer than"),
        ("!" * 5000 + "a", "Error", "the depends of task b is nested too deeply"),
    ],
    ids=["long", "deep"],
)
def test_an_extreme_depends_is_refused_by_name(depends, outcome, problem):
    tasks = [{"name": "a", "template": "ok"}, {"name": "b", "template": "ok", "depends": depends}]
    phase, message = World({"dag": {"tasks": tasks}}).run().outcome
    assert phase == outcome
    assert problem in message


MANY_VALUES = "[{{= repeat('[],', 2000000) }}[]]"


@pytest.mark.parametrize(
    "main",
    [
        {"steps": [[{"name": "a", "template": "ok", "withParam": MANY_VALUES}]]},
        {"container": {"image": "i"}, "podSpecPatch": MANY_VALUES},
    ],
    ids=["withParam", "podSpecPatch"],
)
def test_json_counts_at_its_decoded_size(main):
    phase, message = World(main).advance().outcome
    assert phase == "Error" and "more than 128 MiB" in message


def test_a_label_that_is_no_string_is_not_printed():
    labels = {"l": {"expression": "reduce(1..20, [#acc, #acc], 0)"}}
    world = World(loop(1), workflowMetadata={"labelsFrom": labels})
    assert "labelsFrom.l: this array is not a label value" in world.advance().outcome[1]


def test_a_long_resource_condition_is_refused():
    condition = "{{= repeat('a,', 40000) }}"
    main = {"resource": {"action": "get", "flags": ["pod"], "successCondition": condition}}
    assert "a condition is longer than 65536 characters" in World(main).advance().outcome[1]


@pytest.mark.parametrize(("count", "phase"), [(32, "Succeeded"), (33, "Failed")])
def test_only_so_many_unknown_empty_lists_are_ignored(count, phase):
    assert World(loop(1), podGC={f"x{n}": [] for n in range(count)}).run().outcome[0] == phase


def test_the_mounts_of_a_container_set_count_for_each_container(monkeypatch):
    monkeypatch.setattr(limits, "PASS_BYTES", 1 << 20)
    containers = [{"name": f"c{n}", "image": "i"} for n in range(200)]
    mounts = [{"name": "missing", "mountPath": "/" + "x" * 10_000}]
    world = World({"containerSet": {"containers": containers, "volumeMounts": mounts}})
    assert "more than 1 MiB" in world.advance().outcome[1]


LARGE = "x" * 200_000
MANY = [f"n{n}" for n in range(500)]
FROM_KEY = {"valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}}


@pytest.mark.parametrize(
    "fields",
    [
        {"inputs": {"parameters": [{"name": name, **FROM_KEY} for name in MANY]}},
        {
            "archiveLocation": {"s3": {"endpoint": "e", "bucket": "b", "key": LARGE}},
            "outputs": {"artifacts": [{"name": name, "path": "/p"} for name in MANY]},
        },
    ],
    ids=["ConfigMap key", "archiveLocation"],
)
def test_copies_of_a_large_value_are_refused_before_all_are_made(fields, monkeypatch):
    monkeypatch.setattr(limits, "PASS_BYTES", 1 << 20)
    labels = {names.CONFIGMAP_TYPE: "Parameter"}
    source = {ResourceRef("ConfigMap", "c"): {"metadata": {"labels": labels}, "data": {"k": LARGE}}}
    world = World({"container": {"image": "i", "command": ["c"]}, **fields}, resources=source)
    tracemalloc.start()
    try:
        message = world.advance().outcome[1]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "more than 1 MiB" in message and peak < len(LARGE) * len(MANY) / 4


def test_each_pull_secret_counts_for_each_image_that_is_looked_up(monkeypatch):
    monkeypatch.setattr(limits, "PASS_BYTES", 1 << 20)
    containers = [{"name": name, "image": "i", "dependencies": ["main"]} for name in MANY[:50]]
    last = {"name": "last", "image": "refused.example/i", "dependencies": ["main"]}
    members = [{"name": "main", "image": "i"}, *containers, last]
    secrets = [{"name": name} for name in MANY]
    world = World({"containerSet": {"containers": members}}, imagePullSecrets=secrets)
    settings = StepSettings(registries=["docker.io"])
    world.complete = lambda cluster: replace(cluster, step_settings=settings)
    assert "more than 1 MiB" in world.advance().outcome[1]
