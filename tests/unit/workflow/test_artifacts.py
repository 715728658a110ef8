"""Where artifacts are, how they pass between nodes, and when they are deleted."""

import json
from dataclasses import replace

import pytest

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.cluster_state import (
    LIMIT_RANGES,
    LaunchProblem,
    ResourceRef,
    StepSettings,
)
from podwake.kinds.pod import Container
from tests.unit.workflow.test_validation import assert_refused, later
from tests.unit.workflow.world import World

KEY = {"name": "login", "key": "secret"}
BUCKET = {"endpoint": "s3.example", "bucket": "b", "accessKeySecret": KEY, "secretKeySecret": KEY}
POD = {"container": {"image": "i", "command": ["c"]}}
FROM = "{{steps.make.outputs.artifacts.o}}"


def makes(**fields):
    return POD | {"outputs": {"artifacts": [{"name": "o", "path": "/tmp/o", **fields}]}}


def takes(**fields):
    return POD | {"inputs": {"artifacts": [{"name": "i", "path": "/i", **fields}]}}


def config_map(name, namespace="", **data):
    metadata = {"annotations": {names.DEFAULT_REPOSITORY: "default"}}
    texts = {key: json.dumps(value) for key, value in data.items()}
    return {ResourceRef("ConfigMap", name, namespace): {"metadata": metadata, "data": texts}}


class Stored(World):
    def __init__(self, *templates, resources=None, **spec):
        default = config_map("artifact-repositories", default={"s3": BUCKET})
        super().__init__(*templates, resources=default if resources is None else resources, **spec)
        self.problems = {}

    def complete(self, cluster):
        settings = StepSettings(argo_namespace="argo")
        return replace(cluster, step_settings=settings, write_problems=self.problems)

    def produce(self, name, field=""):
        return self.advance().finish(name, outputs=f"podwake1:-,{field}.").advance()

    def artifact(self, node, side="outputs"):
        return self.nodes[node][side]["artifacts"][0]

    def words(self, node, container):
        spec = self.manifests[node]["spec"]
        every = spec["initContainers"] + spec["containers"]
        return next(c["command"] for c in every if c["name"] == container)


def passing(argument, taker=None, maker=None, **step):
    use = {
        "name": "use",
        "template": "take",
        "arguments": {"artifacts": [{"name": "i", **argument}]},
    }
    main = {"steps": [[{"name": "make", "template": "make", **step}], [use]]}
    return Stored(
        main, {"name": "make", **(maker or makes())}, {"name": "take", **(taker or takes())}
    )


@pytest.mark.parametrize(
    ("repository", "fields", "expected"),
    [
        ({"s3": BUCKET}, {}, {"s3": {"key": "wf/wf/o.tgz"}}),
        (
            {"s3": BUCKET | {"keyPrefix": "p"}},
            {"archive": {"none": {}}},
            {"s3": {"key": "p/wf/wf/o"}},
        ),
        (
            {"gcs": {"bucket": "b", "keyFormat": "{{workflow.creationTimestamp.Y}}/{{pod.name}}/"}},
            {"archive": {"zip": {}}},
            {"gcs": {"key": "2023/wf/o.zip"}},
        ),
        (
            {"azure": {"endpoint": "https://a.b", "container": "c"}},
            {},
            {"azure": {"blob": "wf/wf/o.tgz"}},
        ),
        ({"s3": BUCKET}, {"s3": {"key": "{{workflow.name}}.gz"}}, {"s3": {"key": "wf.gz"}}),
        ({}, {"s3": BUCKET | {"key": "k"}}, {"s3": BUCKET | {"key": "k"}}),
    ],
)
def test_an_output_is_recorded_as_argo_records_it(repository, fields, expected):
    world = Stored(
        makes(**fields), resources=config_map("artifact-repositories", default=repository)
    )
    assert world.produce("wf").artifact("wf") == {
        "name": "o",
        "path": "/tmp/o",
        **fields,
        **expected,
    }
    assert world.status["artifactRepositoryRef"] == {
        "configMap": "artifact-repositories",
        "key": "default",
        "namespace": "ns",
        "artifactRepository": repository,
    }


@pytest.mark.parametrize(
    ("resources", "ref"),
    [
        (
            config_map("workflow-controller-configmap", "argo", artifactRepository={"s3": BUCKET}),
            {},
        ),
        (
            config_map(
                "workflow-controller-configmap",
                "argo",
                config={"artifactRepository": {"s3": BUCKET}},
            ),
            {},
        ),
        (config_map("artifact-repositories", other={"s3": BUCKET}), {"key": "other"}),
        (config_map("shared", "argo", default={"s3": BUCKET}), {"configMap": "shared"}),
    ],
)
def test_where_the_repository_is_found(resources, ref):
    world = Stored(makes(), resources=resources, artifactRepositoryRef=ref).advance()
    assert "b/wf/wf/o.tgz" in world.words("wf", "podwake-save-rclone")


@pytest.mark.parametrize(("name", "shared"), [("artifact-repositories", True), ("private", False)])
def test_a_config_map_in_argos_namespace_is_read_only_if_it_is_meant_for_that(name, shared):
    resources = config_map(name, "argo", k={"s3": BUCKET})
    resources[ResourceRef("ConfigMap", name, "argo")]["metadata"] = {}
    ref = {"configMap": name, "key": "k"}
    world = Stored(makes(), resources=resources, artifactRepositoryRef=ref).advance()
    assert ("s3.example" in json.dumps(world.workflow)) == shared
    assert shared or f"must have the annotation {names.DEFAULT_REPOSITORY}" in world.outcome[1]


def test_a_repository_is_fixed_at_the_start():
    world = passing({"from": FROM}).advance()
    world.available.clear()
    assert world.produce("wf[0].make").state("wf[1].use")[0] == "Pending"


def test_a_workflow_that_began_before_the_upgrade_does_not_start_archiving_logs():
    main = {"steps": [[{"name": name, "template": "ok"}] for name in "ab"]}
    world = Stored(main, resources={}).advance()
    del world.status["artifactRepositoryRef"]
    archiving = {"s3": BUCKET, "archiveLogs": True}
    world.available = config_map("artifact-repositories", default=archiving)
    assert len(world.finish("wf[0].a").advance().manifests["wf[1].b"]["spec"]["containers"]) == 1


def test_a_faulty_default_repository_fails_only_the_steps_that_need_it():
    faulty = config_map("artifact-repositories", default={"hdfs": {"path": "/"}})
    assert Stored(POD, resources=faulty).run().outcome == ("Succeeded", "")
    world = Stored(makes(), resources=faulty).advance()
    assert world.outcome == ("Error", "artifactRepository.hdfs is not supported by podwake")
    assert "no artifact repository is" in Stored(makes(), resources={}).advance().outcome[1]
    assert_refused(Stored(POD, artifactRepositoryRef={"key": "no"}), "with the key 'no'")


def test_only_helpers_are_given_credentials():
    pod = Stored(makes() | takes(s3={"key": "k"})).advance().manifests["wf"]["spec"]
    every = pod["initContainers"] + pod["containers"]
    told = [c["name"] for c in every if "login" in json.dumps(c)]
    assert told == ["podwake-load-rclone", "podwake-save-rclone"]
    assert "shareProcessNamespace" not in pod


def test_a_helper_fits_a_quota_without_doubling_the_steps_request():
    resources = {"limits": {"memory": "64Gi", "nvidia.com/gpu": 1}}
    template = makes() | {"container": POD["container"] | {"resources": resources}}
    saver = Stored(template).advance().manifests["wf"]["spec"]["containers"][1]
    assert saver["resources"] == {"requests": {"memory": "64Mi"}, "limits": {"memory": "512Mi"}}


@pytest.mark.parametrize(
    ("given", "rule", "asked", "limit"),
    [
        ("limits", {"min": {"memory": "1Gi"}}, "1Gi", "1Gi"),
        ("limits", {"max": {"memory": "32Mi"}}, "32Mi", "32Mi"),
        ("limits", {"maxLimitRequestRatio": {"memory": "1"}}, "512Mi", "512Mi"),
        ("limits", {"type": "Pod", "min": {"memory": "1Gi"}}, "64Mi", "512Mi"),
        ("requests", {"default": {"memory": "32Mi"}}, "32Mi", None),
        ("limits", None, "64Mi", "512Mi"),
    ],
)
def test_a_helper_fits_a_limit_range(given, rule, asked, limit):
    world = Stored(
        makes() | {"container": POD["container"] | {"resources": {given: {"memory": 1}}}}
    )
    listed = rule and {"items": [{"spec": {"limits": [{"type": "Container"} | rule]}}]}
    world.available[LIMIT_RANGES] = listed or "forbidden"
    found = world.advance().manifests["wf"]["spec"]["containers"][1]["resources"]
    assert (found["requests"]["memory"], found["limits"].get("memory")) == (asked, limit)


@pytest.mark.parametrize(
    ("argument", "suffix"),
    [
        ({"from": FROM}, "/o.tgz"),
        ({"from": FROM, "subPath": "{{workflow.name}}/x"}, "/o.tgz/wf/x"),
        (
            {"fromExpression": "1 < 2 ? steps.make.outputs.artifacts.o : nil"},
            "/o.tgz",
        ),
    ],
)
def test_an_argument_takes_the_place_of_its_source(argument, suffix):
    world = passing(argument).produce("wf[0].make")
    folder = f"wf/{world.manifests['wf[0].make']['metadata']['name']}"
    assert world.artifact("wf[1].use", "inputs") == {
        "name": "i",
        "path": "/i",
        "s3": {"key": folder + suffix},
    }


def test_an_artifact_passes_out_of_a_template_and_into_another():
    inner = {
        "name": "inner",
        "steps": [[{"name": "make", "inline": makes()}]],
        "outputs": {"artifacts": [{"name": "o", "from": FROM, "globalName": "g"}]},
    }
    given = {"artifacts": [{"name": "i", "from": "{{inputs.artifacts.i}}"}]}
    taker = {
        "inputs": {"artifacts": [{"name": "i"}]},
        "steps": [[{"name": "t", "inline": takes(), "arguments": given}]],
    }
    world = passing({"from": FROM}, taker, {k: v for k, v in inner.items() if k != "name"})
    place = world.produce("wf[0].make[0].make").artifact("wf[0].make[0].make")["s3"]
    assert world.artifact("wf[1].use[0].t", "inputs")["s3"] == place
    assert world.status["outputs"] == {"artifacts": [{"name": "g", "s3": place}]}


@pytest.mark.parametrize(
    ("taker", "phase"),
    [(takes(), "Error"), (takes(optional=True), "Pending"), (takes(raw={"data": ""}), "Pending")],
)
def test_an_artifact_of_a_skipped_step(taker, phase):
    assert passing({"from": FROM}, taker, when="false").advance().state("wf[1].use")[0] == phase


@pytest.mark.parametrize(
    ("argument", "problem"),
    [
        ({"from": FROM, "subPath": "../../../../other"}, "leads out of its bucket"),
        (
            {"fromExpression": repr(json.dumps({"name": "x", "s3": {"key": "k"}}))},
            "does not refer to an artifact",
        ),
        (
            {"http": {"url": "u", "headers": [{"name": "A", "value": "a\nB: b"}]}},
            "more than one line",
        ),
        ({"raw": {"data": "\0"}}, "NUL"),
    ],
)
def test_an_argument_that_cannot_be_used_gets_no_pod(argument, problem):
    world = passing(argument).produce("wf[0].make")
    assert problem in world.state("wf[1].use")[1] and world.created == ["wf[0].make"]


@pytest.mark.parametrize(
    ("template", "naming"),
    [
        (takes(), "inputs.artifacts.i was not supplied"),
        (takes(hdfs={"path": "/"}), "hdfs is not supported"),
        (
            takes(http={"url": "u", "auth": {"oauth2": {"scopes": ["a"]}}}),
            "oauth2 is not supported",
        ),
        (takes(raw={"data": ""}, s3={"key": "k"}), "both s3 and raw"),
        (takes(raw={"data": ""}, path=""), "needs a path"),
        (takes(**{"from": "{{workflow.name}}"}), "must name one artifact"),
        (makes(name="../o"), "not one word"),
        (makes(git={"repo": "r"}), "only for inputs"),
    ],
)
def test_refused_before_the_first_pod(template, naming):
    assert_refused(Stored(later({"template": "t"}), {"name": "t", **template}), naming)


@pytest.mark.parametrize(
    ("field", "optional", "outcome"),
    [
        ("-", True, ("Succeeded", "")),
        ("-", False, ("Error", "outputs.artifacts.o: cannot read /tmp/o")),
        ("/", True, ("Error", "outputs.artifacts.o could not be archived; see the pod's log")),
    ],
)
def test_an_output_that_was_not_stored(field, optional, outcome):
    assert Stored(makes(optional=optional)).produce("wf", field).outcome == outcome


@pytest.mark.parametrize(
    ("code", "outputs", "phase"), [(0, "podwake1:-,.", "Running"), (137, "", "Failed")]
)
def test_a_step_waits_for_its_upload_unless_its_wrapper_was_killed(code, outputs, phase):
    containers = (
        Container("main", False, "terminated", "", code),
        Container("podwake-save-rclone", False, "running"),
    )
    world = (
        Stored(makes())
        .advance()
        .update("wf", phase="Running", containers=containers, outputs=outputs)
    )
    assert world.advance().state("wf")[0] == phase


def collecting(strategy, **gc):
    return Stored(makes(), artifactGC={"strategy": strategy, **gc}).produce("wf")


def end_pod(world, phase):
    [write] = world.plan.object_writes
    assert (
        write.verb == "create" and "b/wf/wf/o.tgz" in write.body["spec"]["containers"][0]["command"]
    )
    world.available[write.ref] = {"metadata": {"uid": "u"}, "status": {"phase": phase}}
    return world.advance()


def finalizers(world):
    return world.workflow["metadata"].get("finalizers", [])


def test_artifacts_are_deleted_when_the_workflow_is():
    world = collecting("OnWorkflowDeletion")
    assert (finalizers(world), world.plan.object_writes) == ([names.ARTIFACT_GC], [])
    assert not world.advance().plan.changed
    world.workflow["metadata"]["deletionTimestamp"] = "now"
    assert end_pod(world.advance(), "Succeeded").artifact("wf")["deleted"]
    assert finalizers(world) == []


@pytest.mark.parametrize("own", [False, True])
def test_the_deleting_pods_account_can_be_a_variable(own):
    account = {"serviceAccountName": "{{workflow.name}}-account"}
    gc = {"strategy": "OnWorkflowCompletion"}
    spec = {"artifactGC": gc | account} if own else {"artifactGC": gc} | account
    [write] = Stored(makes(), **spec).produce("wf").plan.object_writes
    assert write.body["spec"]["serviceAccountName"] == "wf-account"


def test_a_workflow_that_is_deleted_while_it_runs_is_stopped_first():
    world = Stored(makes(), artifactGC={"strategy": "OnWorkflowDeletion"}).advance()
    world.update("wf", phase="Running").workflow["metadata"]["deletionTimestamp"] = "now"
    assert world.advance().plan.cleanup.label and not world.plan.object_writes
    assert finalizers(end_pod(world.update("wf", phase="Failed").advance(), "Succeeded")) == []


@pytest.mark.parametrize("force", [False, True])
def test_a_failed_deletion_is_reported(force):
    world = end_pod(collecting("OnWorkflowCompletion", forceFinalizerRemoval=force), "Failed")
    assert [c["type"] for c in world.status["conditions"]] == ["Completed", "ArtifactGCError"]
    assert ("deleted" in world.artifact("wf"), bool(finalizers(world))) == (False, not force)


def test_a_namespace_that_is_being_deleted_is_not_held_up():
    world = collecting("OnWorkflowCompletion")
    world.problems[world.plan.object_writes[0].ref] = LaunchProblem("it is being terminated", True)
    assert finalizers(world.advance()) == []
