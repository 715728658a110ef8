"""Building pods, reading their fate, and clearing them away."""

import json

import pytest

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.cluster_state import LaunchProblem
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.pod import Container, project_pod
from tests.support.real_node.recording import recorded
from tests.unit.workflow.world import START, World, report, say

POD = {"container": {"image": "i", "command": ["c"]}}
WRITER = POD | {"outputs": {"parameters": [{"name": "p", "valueFrom": {"path": "/p"}}]}}


def test_a_pod_takes_its_fields_from_the_template_then_the_defaults_then_the_workflow():
    world = World(
        """
        nodeSelector: {disk: ssd}
        metadata: {labels: {tier: own, workflows.argoproj.io/workflow: other}}
        initContainers: [{name: prepare, image: i, mirrorVolumeMounts: true}]
        container:
          image: i
          env: [{name: A, value: "{{workflow.creationTimestamp.Y}}"}]
          volumeMounts: [{name: used, mountPath: /u}]
        """,
        nodeSelector={"disk": "any"},
        serviceAccountName="runner",
        volumes=[{"name": "used", "emptyDir": {}}, {"name": "spare", "emptyDir": {}}],
        podMetadata={"labels": {"tier": "shared"}, "annotations": {names.OUTPUTS: "true"}},
        templateDefaults={"container": {"env": [{"name": "A"}, {"name": "B"}]}, "timeout": "9s"},
    )
    world.workflow["metadata"]["labels"] = {INSTANCE_LABEL: "podwake"}
    pod = world.advance().manifests["wf"]
    mounts = [{"name": "used", "mountPath": "/u"}]
    env = [{"name": "A", "value": "2023"}, {"name": "B"}]
    for container in (*pod["spec"]["initContainers"], *pod["spec"]["containers"]):
        added = {e["name"]: e["value"] for e in container["env"] if e["name"].startswith("ARGO_")}
        assert added["ARGO_CONTAINER_NAME"] == container["name"]
        assert (added["ARGO_NODE_ID"], added["ARGO_DEADLINE"]) == ("wf", "2023-11-14T22:13:29Z")
        container["env"] = container["env"][len(added) :]
    assert pod["spec"] == {
        "restartPolicy": "Never",
        "nodeSelector": {"disk": "ssd"},
        "serviceAccountName": "runner",
        "activeDeadlineSeconds": 9,
        "initContainers": [{"name": "prepare", "image": "i", "env": [], "volumeMounts": mounts}],
        "containers": [{"name": "main", "image": "i", "env": env, "volumeMounts": mounts}],
        "volumes": [{"name": "used", "emptyDir": {}}],
    }
    assert pod["metadata"]["labels"] == {
        "tier": "own",
        names.WORKFLOW: "wf",
        names.COMPLETED: "false",
        names.RUN: "0",
        INSTANCE_LABEL: "podwake",
    }
    assert names.OUTPUTS not in pod["metadata"]["annotations"]


def test_only_a_step_whose_result_is_used_is_wrapped():
    first = [{"name": "used", **say("1")}, {"name": "unused", **say("2")}]
    world = World({"steps": [first, [{"name": "b", **say("{{steps.used.outputs.result}}")}]]}).run()
    wrapped = [name for name, pod in world.manifests.items() if "initContainers" in pod["spec"]]
    assert wrapped == ["wf[0].used"]


def test_the_helper_container_is_admitted_where_root_is_not():
    pod = World(WRITER, securityContext={"runAsNonRoot": True}).advance().manifests["wf"]
    assert pod["spec"]["initContainers"][0]["securityContext"]["runAsUser"] > 0


RUNNING = {"phase": "Running"}
WAITING = Container("main", state="waiting", reason="ErrImagePull")
PULL = {"containerStatuses": [{"name": "main", "state": {"waiting": {"message": "no such"}}}]}


@pytest.mark.parametrize(
    ("fields", "seen", "expected"),
    [
        ({"containers": (WAITING,)}, {"status": PULL}, ("Pending", "ErrImagePull: no such")),
        (RUNNING | {"deletion_at": 1, "deletion_grace": 30}, {}, ("Running", "")),
        (RUNNING | {"deletion_at": 1}, {}, ("Error", "pod deleted")),
        (RUNNING, {"gone": True}, ("Error", "pod deleted")),
        ({"phase": "Succeeded"}, {"gone": True}, ("Succeeded", "")),
        ({"phase": "Failed", "reason": "Evicted"}, {"gone": True}, ("Failed", "Evicted")),
        ({"phase": "Failed"}, {"status": {"message": "low on disk"}}, ("Failed", "low on disk")),
        (
            {
                "phase": "Failed",
                "containers": (WAITING, Container("i", True, "terminated", "X", 2)),
            },
            {},
            ("Failed", "i: X (exit code 2)"),
        ),
        (
            {"phase": "Failed", "containers": (WAITING,)},
            {"status": PULL},
            ("Error", "Pod failed before main container starts due to ErrImagePull: no such"),
        ),
        ({"phase": "Unknown"}, {}, ("Error", "Unexpected pod phase for wf: Unknown")),
    ],
)
def test_pod_to_node(fields, seen, expected):
    world = World(POD).advance().update("wf", **fields)
    for name, value in seen.items():
        setattr(world.pods["wf"], name, value)
    assert (world.advance().state("wf"), world.created) == (expected, ["wf"])


def test_a_pod_that_went_without_running_is_wanted_again():
    world = World(POD).advance()
    world.pods["wf"].gone = True
    [wanted] = world.advance().plan.pod_requests
    assert wanted.manifest and not wanted.new


def as_recorded(scenario):
    """The fields of the scenario's last pod version, as a real kubelet wrote it."""
    pod = project_pod(json.dumps(recorded(scenario).versions[-1]).encode())
    return {name: getattr(pod, name) for name in ("phase", "reason", "containers", "deletion_at")}


def helper_had_run(fields):
    helper = Container(names.INIT, True, "terminated", "Completed", 0, START, START)
    return fields | {"containers": (helper, *fields["containers"])}


EVICTED = as_recorded("evicted-before-start")


@pytest.mark.parametrize("fields", [EVICTED, helper_had_run(EVICTED)])
def test_a_pod_that_its_kubelet_failed_for_going_before_it_ran_is_wanted_again(fields):
    world = World(POD).advance().update("wf", **fields).advance()
    assert (world.state("wf")[0], world.created) == ("Pending", ["wf"])
    world.pods["wf"].gone = True
    assert (world.advance().state("wf")[0], world.created) == ("Pending", ["wf", "wf"])


@pytest.mark.parametrize(
    "fields",
    [
        as_recorded("evicted-during-init"),
        as_recorded("delete-exit-143"),
        as_recorded("out-of-cpu") | {"deletion_at": 1},
        EVICTED | {"restarts": 1},
        EVICTED | {"containers": (Container("main", False, "terminated", "StartError", 128),)},
    ],
)
def test_a_deleted_pod_that_ran_or_failed_by_itself_fails_its_step(fields):
    world = World(POD).advance().update("wf", **fields)
    world.pods["wf"].gone = True
    assert (world.advance().state("wf")[0], world.created) == ("Failed", ["wf"])


def test_a_running_node_neither_moves_back_nor_gets_another_pod():
    world = World(POD).advance().update("wf", **RUNNING).advance()
    assert world.update("wf", phase="Pending").advance().state("wf")[0] == "Running"
    world.pods.clear()
    assert [wanted.manifest for wanted in world.advance().plan.pod_requests] == [None]


@pytest.mark.parametrize(("final", "phase"), [(True, "Error"), (False, "Pending")])
def test_a_refused_pod(final, phase):
    world = World(POD).advance()
    world.pods.clear()
    world.refusals["wf"] = LaunchProblem("no", final)
    assert world.advance().state("wf") == (phase, "no")


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        (report(None, None), "outputs.parameters.p: cannot read /p"),
        (report(None, "x" * (256 * 1024 + 1)), "outputs.parameters.p is larger than the limit"),
        (report(None, "whole")[:-3], "without reporting its outputs"),
        ("podwake1:-,/w==.", "not UTF-8"),
        (f"podwake1:log 2 {'0' * 64}.", "in the pod's log, which is gone"),
    ],
    ids=lambda value: value[:30],
)
def test_an_output_is_whole_or_an_error(message, problem):
    phase, said = World(WRITER).advance().finish("wf", outputs=message).advance().outcome
    assert phase == "Error" and problem in said


def test_after_a_retry_the_earlier_pod_of_that_name_is_not_taken_for_the_new_one():
    world = World(POD).advance().finish("wf", code=1).advance()
    earlier = world.pods["wf"].pod
    del world.workflow["metadata"]["labels"][names.COMPLETED]
    world.workflow["status"] = {}
    assert world.advance().state("wf")[0] == "Pending"
    assert (world.plan.cleanup.delete, world.created) == ([earlier], ["wf", "wf"])


def test_a_stale_copy_of_an_ended_workflow_leaves_the_next_runs_pods_alone():
    world = World(POD).advance().finish("wf", code=1).advance()
    planned = world.update("wf", phase="Pending", labels={names.RUN: "1"}).advance().plan.cleanup
    assert (planned.delete, planned.label, planned.settled) == ([], [], [])


@pytest.mark.parametrize(
    ("gc", "while_running", "afterwards"),
    [
        ({}, "", ""),
        ({"strategy": "OnPodCompletion"}, "ab", "abc"),
        ({"strategy": "OnPodSuccess"}, "a", "ac"),
        ({"strategy": "OnWorkflowCompletion"}, "", "abc"),
        ({"strategy": "OnWorkflowSuccess"}, "", ""),
        ({"strategy": "OnPodCompletion", "labelSelector": {"matchLabels": {"k": "v"}}}, "", ""),
    ],
)
def test_pod_gc(gc, while_running, afterwards):
    group = [{"name": n, "template": t} for n, t in {"a": "ok", "b": "bad", "c": "ok"}.items()]
    world = World({"steps": [group]}, podGC=gc).advance()

    def collected():
        world.now += 5
        doomed = world.advance().plan.cleanup.delete
        return "".join(name[-1] for name, seen in world.pods.items() if seen.pod in doomed)

    assert world.finish("wf[0].a").finish("wf[0].b").advance().plan.cleanup.delete == []
    assert collected() == while_running
    world.run()
    assert collected() == afterwards


@pytest.mark.parametrize(("main", "seconds"), [(POD, 5), ({"plugin": {}}, 60)])
def test_ttl(main, seconds):
    world = World(main, ttlStrategy={"secondsAfterSuccess": 5, "secondsAfterCompletion": 60}).run()
    assert (world.plan.cleanup.expire, world.plan.wake_at) == (False, START + seconds)
    world.now += seconds
    assert world.advance().plan.cleanup.expire


@pytest.mark.parametrize(
    ("fields", "shared"),
    [
        ({}, True),
        ({"container": {"image": "runs-an-init-system"}}, None),
        ({"sidecars": [{"name": "s", "image": "runs-an-init-system"}]}, None),
        ({"nodeSelector": {"kubernetes.io/os": "windows"}}, None),
        ({"podSpecPatch": "os: {name: windows}"}, None),
        ({"podSpecPatch": "hostPID: true"}, None),
        ({"podSpecPatch": "shareProcessNamespace: false"}, False),
    ],
)
def test_which_pods_share_their_process_namespace(fields, shared):
    spec = World(POD | fields).advance().manifests["wf"]["spec"]
    assert spec.get("shareProcessNamespace") is shared


def test_the_wrappers_installer_fits_any_limit_range_that_the_step_fits():
    resources = {"limits": {"cpu": "200m", "memory": "32Mi"}}
    outputs = {"parameters": [{"name": "p", "valueFrom": {"path": "/p"}}]}
    world = World({"container": POD["container"] | {"resources": resources}, "outputs": outputs})
    [installer] = world.advance().manifests["wf"]["spec"]["initContainers"]
    assert installer["resources"] == resources
