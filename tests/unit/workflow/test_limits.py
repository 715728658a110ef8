"""No spec makes a pass take unbounded time or memory."""

import base64
import gzip

import pytest

from podwake.controllers.workflow.engine import limits, packing, when
from podwake.controllers.workflow.engine.advance import advance
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ResourceRef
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
