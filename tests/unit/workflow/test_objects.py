"""The features for which podwake writes objects other than pods: claims and caches."""

import json

import pytest

from podwake.controllers.workflow.engine.cluster_state import LaunchProblem, ResourceRef
from tests.unit.workflow.namespace import Namespace
from tests.unit.workflow.world import say

CLAIM = ResourceRef("PersistentVolumeClaim", "a-work")
CLAIMS = [{"metadata": {"name": "work"}, "spec": {"storageClassName": "{{workflow.name}}"}}]
MOUNTING = {"container": {"image": "i", "volumeMounts": [{"name": "work", "mountPath": "/w"}]}}
CACHE = ResourceRef("ConfigMap", "cache")


@pytest.fixture
def space():
    return Namespace()


@pytest.mark.parametrize(
    ("strategy", "code", "kept"),
    [("", 0, False), ("", 1, True), ("OnWorkflowCompletion", 1, False)],
)
def test_a_claim_is_made_before_the_pods_and_deleted_as_asked(space, strategy, code, kept):
    gc = {"strategy": strategy}
    flow = space.submit("a", MOUNTING, volumeClaimTemplates=CLAIMS, volumeClaimGC=gc)
    space.advance("a")
    assert not flow.created
    assert space.settle().objects[CLAIM]["spec"] == {"storageClassName": "a"}
    volumes = [{"name": "work", "persistentVolumeClaim": {"claimName": "a-work"}}]
    assert (
        flow.manifests["a"]["spec"]["volumes"] == flow.status["persistentVolumeClaims"] == volumes
    )
    space.finish("a", code=code)
    assert flow.status["finishedAt"]
    assert (CLAIM in space.objects) == ("persistentVolumeClaims" in flow.status) == kept


def test_finished_pods_do_not_keep_a_deleted_claim(space):
    space.submit("a", MOUNTING, volumeClaimTemplates=CLAIMS)
    metadata = space.settle().objects[CLAIM]["metadata"]
    metadata["finalizers"] = ["kubernetes.io/pvc-protection", "example.com/backup"]
    space.run()
    assert metadata["finalizers"] == ["example.com/backup"]


def test_a_claim_that_is_not_the_workflows_is_neither_used_nor_deleted(space):
    space.put(*CLAIM)
    flow = space.submit("a", MOUNTING, volumeClaimTemplates=CLAIMS)
    assert space.run() == []
    assert flow.outcome == ("Error", "claim a-work already exists, and is not this workflow's")
    flow = space.submit("a", MOUNTING, volumeClaimTemplates=CLAIMS)
    listed = [{"name": "work", "persistentVolumeClaim": {"claimName": "a-work"}}]
    flow.workflow["status"] = {"persistentVolumeClaims": listed}
    space.run()
    assert not space.writes


@pytest.mark.parametrize(("final", "phase"), [(False, "Running"), (True, "Error")])
def test_a_refused_claim_is_explained(space, final, phase):
    space.problems[CLAIM] = LaunchProblem("no", final)
    flow = space.submit("a", MOUNTING, volumeClaimTemplates=CLAIMS)
    space.settle()
    assert flow.outcome == (phase, "cannot create claim a-work: no")


def memoized(space, name, *keys, tell="parameters.by"):
    template = {
        "name": "costly",
        "inputs": {"parameters": [{"name": "text"}]},
        "memoize": {
            "key": "{{inputs.parameters.text}}",
            "maxAge": "1m",
            "cache": {"configMap": {"name": "cache"}},
        },
        "container": {"image": "i", "command": ["echo"], "args": [name]},
        "outputs": {"parameters": [{"name": "by", "value": name}]},
    }
    steps = [[say(key, name=f"s{i}") | {"template": "costly"}] for i, key in enumerate(keys)]
    steps.append([say(f"{{{{steps.s0.outputs.{tell}}}}}", name="tell")])
    return space.submit(name, {"steps": steps}, template)


def test_a_key_that_has_succeeded_is_not_run_again_until_it_is_too_old(space):
    first = memoized(space, "a", "x", "x", "y")
    space.run()
    assert first.created == ["a[0].s0", "a[2].s2", "a[3].tell"]
    assert json.loads(space.objects[CACHE]["data"]["x"])["nodeID"] == first.nodes["a[0].s0"]["id"]
    second = memoized(space, "b", "x")
    space.run()
    assert second.created == ["b[1].tell"]
    assert second.said("b[1].tell") == "a"
    hit = {"hit": True, "key": "x", "cacheName": "cache"}
    assert second.nodes["b[0].s0"]["memoizationStatus"] == hit
    third = memoized(space, "c", "x")
    space.settle(seconds=61).run()
    assert third.said("c[1].tell") == "c"


def test_an_entry_without_stdout_is_a_miss_for_a_step_whose_result_is_used(space):
    memoized(space, "a", "x")
    space.run()
    flow = memoized(space, "b", "x", tell="result")
    space.run()
    assert flow.outcome == ("Succeeded", "")
    assert flow.created == ["b[0].s0", "b[1].tell"]


def test_a_failure_is_not_cached(space):
    memoized(space, "a", "x")
    assert space.settle().finish("a[0].s0", code=1).objects[CACHE]["data"] == {}


def test_a_config_map_without_the_label_is_neither_read_nor_written(space):
    space.put(*CACHE, data={"x": "secret"})
    flow = memoized(space, "a", "x")
    space.run()
    assert "lacks the label" in flow.state("a[0].s0")[1]
    assert not space.writes
