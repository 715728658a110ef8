"""Sidecars, stopping, daemons, container sets, patches, entrypoints, resources and requests."""

import json
import os
import random
from dataclasses import replace

import pytest

from podwake.controllers.workflow.engine import entrypoints, pod_patch, resources
from podwake.controllers.workflow.engine.cluster_state import StepSettings
from podwake.kinds.pod import Container
from podwake.sandbox.process import run
from tests.support.tools import tool
from tests.unit.workflow.test_artifacts import POD, Stored, config_map, makes
from tests.unit.workflow.test_pods import WRITER
from tests.unit.workflow.test_validation import assert_refused, later
from tests.unit.workflow.world import START, World, report, say


def running(name):
    return Container(name, False, "running", started_at=START)


def exited(name, code=0):
    return Container(
        name, False, "terminated", "Error" if code else "Completed", code, START, START
    )


@pytest.mark.parametrize(
    ("containers", "fields", "expected"),
    [
        ((exited("main"), running("proxy")), {}, ("Succeeded", "")),
        ((exited("main", 2), running("proxy")), {}, ("Failed", "main: Error (exit code 2)")),
        (
            (exited("main"), Container("proxy", state="waiting")),
            {"phase": "Pending"},
            ("Succeeded", ""),
        ),
        ((exited("main"), exited("proxy", 143)), {"phase": "Failed"}, ("Succeeded", "")),
        (
            (exited("main"), exited("proxy", 1)),
            {"phase": "Failed"},
            ("Failed", "proxy: Error (exit code 1)"),
        ),
        ((running("main"), exited("proxy", 1)), {}, ("Running", "")),
        (
            (exited("main"), running("proxy")),
            {"disruption_reason": "EvictionByEvictionAPI"},
            ("Running", ""),
        ),
    ],
)
def test_a_step_with_a_sidecar(containers, fields, expected):
    world = (
        World(POD).advance().update("wf", **{"phase": "Running", "containers": containers} | fields)
    )
    assert world.advance().state("wf") == expected
    assert bool(world.plan.cleanup.label or world.plan.cleanup.delete) == (expected[0] != "Running")


@pytest.mark.parametrize("pod_stops", [True, False])
@pytest.mark.parametrize("stop", [{"shutdown": "Stop"}, {"activeDeadlineSeconds": 0}])
def test_an_exit_handler_waits_for_a_stopped_step_but_not_for_ever(stop, pod_stops):
    world = World(POD, onExit="ok").advance().update("wf", phase="Running")
    world.workflow["spec"] |= stop
    plan = world.advance().plan
    assert (world.state("wf")[0], world.created, plan.cleanup.settled) == ("Failed", ["wf"], [])
    assert plan.cleanup.label
    if pod_stops:
        world.finish("wf", 143)
    else:
        world.now = plan.wake_at
    assert world.advance().created == ["wf", "wf.onExit"]


DAEMON = {"name": "server", "daemon": True, **POD}
READY = {"phase": "Running", "ready": True, "pod_ip": "10.0.0.1"}


def served(form, **daemon):
    if form == "dag":
        client = {"name": "c", "depends": "s.Daemoned", **say("{{tasks.s.ip}}")}
        main, nodes = (
            {"dag": {"tasks": [{"name": "s", "template": "server"}, client]}},
            ("wf.s", "wf.c"),
        )
    else:
        groups = [[{"name": "s", "template": "server"}], [{"name": "c", **say("{{steps.s.ip}}")}]]
        main, nodes = {"steps": groups}, ("wf[0].s", "wf[1].c")
    return World(main, DAEMON | daemon).advance(), *nodes


@pytest.mark.parametrize("form", ["steps", "dag"])
def test_a_daemon_lets_others_start_once_ready_and_ends_with_its_template(form):
    world, server, client = served(form)
    assert world.update(server, phase="Running").advance().created == [server]
    assert world.update(server, **READY).advance().said(client) == "10.0.0.1"
    assert world.finish(client).advance().outcome == world.state(server) == ("Succeeded", "")
    assert world.pods[server].pod in world.plan.cleanup.label


@pytest.mark.parametrize("form", ["steps", "dag"])
def test_a_daemon_that_exits_is_retried_while_the_others_go_on(form):
    world, server, client = served(form, retryStrategy={"limit": 1})
    world.update(f"{server}(0)", **READY).advance().finish(f"{server}(0)").advance()
    assert world.state(f"{server}(0)") == ("Failed", "the daemon exited")
    assert world.created == [f"{server}(0)", client, f"{server}(1)"]
    assert world.finish(client).advance().outcome == ("Succeeded", "")


def members(**graph):
    containers = [
        {"name": n, **POD["container"], "dependencies": needs} for n, needs in graph.items()
    ]
    return {"containerSet": {"containers": containers}}


def test_a_container_set_ends_although_a_killed_member_told_nobody():
    world = World(members(a=[], b=["a"], c=["b"], d=[])).advance()
    assert (world.children("wf"), world.children("wf.a")) == (["wf.a", "wf.d"], ["wf.b"])
    waiting = exited("a", 137), running("b"), running("c")
    world.update("wf", phase="Running", containers=(*waiting, running("d"))).advance()
    assert (world.state("wf")[0], world.state("wf.a")[0]) == ("Running", "Failed")
    world.update("wf", containers=(*waiting, exited("d"))).advance()
    assert world.outcome == ("Failed", "a: Error (exit code 137)")
    assert [world.state(f"wf.{name}")[0] for name in "bcd"] == ["Failed", "Failed", "Succeeded"]


def test_a_container_set_blames_the_member_that_failed_and_not_one_that_it_held_back():
    world = World(members(a=["b"], b=[])).advance()
    world.update("wf", phase="Failed", containers=(exited("a", 64), exited("b", 7))).advance()
    assert world.outcome == ("Failed", "b: Error (exit code 7)")


def test_main_does_not_wait_for_ever_for_a_killed_member_that_may_write_its_output():
    template = members(a=[], main=[])
    template["containerSet"]["volumeMounts"] = [{"name": "w", "mountPath": "/w"}]
    template["outputs"] = {"parameters": [{"name": "p", "valueFrom": {"path": "/w/p"}}]}
    world = World(template, volumes=[{"name": "w", "emptyDir": {}}]).advance()
    world.update("wf", phase="Running", containers=(exited("a", 137), running("main"))).advance()
    assert world.outcome == ("Failed", "a: Error (exit code 137)")


def env(*names):
    return {"env": [{"name": name} for name in names]}


@pytest.mark.parametrize(
    ("base", "patch", "expected"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
        (
            {"tolerations": [{"key": "a"}]},
            {"tolerations": [{"key": "b"}]},
            {"tolerations": [{"key": "b"}]},
        ),
        (env("a", "b"), env("c"), env("c", "a", "b")),
        (env("a", "b", "c"), env("b", "d"), env("a", "b", "d", "c")),
        (env("a", "b"), {"env": [{"name": "a", "$patch": "delete"}]}, env("b")),
        (env("a"), {"env": [{"$patch": "replace"}, {"name": "b"}]}, env("b")),
        ({"a": {"b": 1}}, {"a": {"$patch": "replace", "c": 2}}, {"a": {"c": 2}}),
    ],
)
def test_strategic_merge(base, patch, expected):
    assert pod_patch.merge(base, patch) == expected


def test_lists_merge_in_the_order_that_kubectl_gives():
    """The order matters: a variable can use only those before it."""
    rng = random.Random(1)

    def containers(*variants):
        def entries():
            return [{"name": n, **rng.choice(variants)} for n in rng.sample("abcdefg", 4)]

        return {"containers": [{"name": f"c{n}", "env": entries()} for n in range(200)]}

    base = containers({"value": "old"})
    patch = containers({"value": "new"}, {}, {"$patch": "delete"})
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": base}
    command = [
        tool("kubectl"),
        "patch",
        "--local",
        "-f-",
        "-ojson",
        "-p",
        json.dumps({"spec": patch}),
    ]
    real = run("kubectl", command, input=json.dumps(pod), env={"KUBECONFIG": os.devnull})
    assert pod_patch.merge(base, patch) == json.loads(real)["spec"]


def test_the_templates_patch_follows_the_workflows_and_argos_containers_stand_for_helpers():
    shared = """
    hostname: shared
    containers: [{name: main, workingDir: 2024-01-01}, {name: wait, image: x, workingDir: /w}]
    """
    template = makes() | {"podSpecPatch": '{"hostname": "{{workflow.name}}"}'}
    pod = Stored(template, podSpecPatch=shared).advance().manifests["wf"]["spec"]
    found = [(c["name"], c["image"], c["workingDir"]) for c in pod["containers"]]
    assert found == [("main", "i", "2024-01-01"), ("podwake-save-rclone", "busybox", "/w")]
    assert pod["hostname"] == "wf"


def test_yaml_has_no_numbers_in_base_60():
    patch = "containers: [{name: main, args: [12:30, 1:30.5]}]"
    pod = World(POD | {"podSpecPatch": patch}).advance().manifests["wf"]["spec"]
    assert pod["containers"][0]["args"] == ["12:30", "1:30.5"]


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("patch", "problem"),
    [
        ("a: [", "not valid YAML at line 1"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("a: !!bool x", "not valid YAML"),
        ("[]", "must be one YAML or JSON object"),
        ("containers: [{image: i}]", "each entry of containers needs name"),
        ("containers: [{name: main, command: ls}]", "podSpecPatch.containers[0].command"),
        ("containers: [{name: main, $patch: delete}]", "no container named main"),
        (
            "containers: [{name: main, volumeMounts: [{name: v, mountPath: /v}]}]",
            "volume 'v' not found",
        ),
        (ALIASES.replace("[x]", "x" * 9999), "more than 128 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_patch_ends_the_step(patch, problem):
    world = World(POD | {"podSpecPatch": patch}).advance()
    assert (world.outcome[0], world.created) == ("Error", []) and problem in world.outcome[1]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("alpine:3", "docker.io"),
        ("a/b", "docker.io"),
        ("quay.io/a", "quay.io"),
        ("host:5000/a", "host:5000"),
    ],
)
def test_an_images_registry(image, expected):
    assert entrypoints.registry(image) == expected


def test_an_entrypoint_is_looked_up_only_if_it_is_needed_and_not_listed():
    def containers(template, **listed):
        world = World(template | {"container": {"image": "i"}}, imagePullSecrets=[{"name": "s"}])
        world.available = config_map("workflow-controller-configmap", "argo", images=listed)
        settings = StepSettings(registries=["docker.io"], argo_namespace="argo")
        world.complete = lambda cluster: replace(cluster, step_settings=settings)
        pod = world.advance().manifests["wf"]["spec"]
        return {c["name"]: c for c in pod.get("initContainers", []) + pod["containers"]}

    assert [*containers({})] == ["main"]
    known = containers(WRITER, i={"entrypoint": ["e"], "cmd": ["c"]})
    assert ([*known], known["main"]["command"][-2:]) == (["podwake-init", "main"], ["e", "c"])
    assert "/podwake/logins/0" in containers(WRITER)["podwake-crane"]["command"]


def test_a_resources_condition_is_a_label_selector():
    parsed = resources.requirements("a.0.b == x, c notin (y, z),!d, e, f>-1, g=", "")
    assert [(r["path"], r["operator"], r["values"]) for r in parsed] == [
        (["a", "0", "b"], "in", ["x"]),
        (["c"], "notin", ["y", "z"]),
        (["d"], "!", [""]),
        (["e"], "exists", [""]),
        (["f"], ">", ["-1"]),
        (["g"], "in", [""]),
    ]


@pytest.mark.parametrize(
    ("template", "naming"),
    [
        ({"resource": {"action": "exec", "manifest": "m"}}, "action must be one of"),
        ({"resource": {"action": "get"}}, "needs manifest"),
        (
            {"resource": {"action": "get", "flags": ["x"], "successCondition": "a > b"}},
            "cannot parse",
        ),
        (
            {"resource": {"action": "get", "flags": ["x"], "failureCondition": "a || b"}},
            "cannot parse",
        ),
        ({"http": {"url": "u", "successCondition": "nope(response)"}}, "nope"),
        (members(a=["b"], b=["a"]), "cycle"),
        (members(a=["z"]), "z, which is not defined"),
        (members(a=[]) | {"outputs": WRITER["outputs"]}, "needs a container named main"),
        ({"steps": [], "daemon": True}, "daemon on a steps template"),
    ],
)
def test_refused_before_the_first_pod(template, naming):
    assert_refused(World(later({"template": "t"}), {"name": "t", **template}), naming)


@pytest.mark.parametrize(("status", "phase"), [("201", "Succeeded"), ("200", "Failed")])
def test_a_response_is_judged_although_it_came_while_the_workflow_was_suspended(status, phase):
    world = World(
        {"http": {"url": "u", "successCondition": "response.statusCode == 201"}}
    ).advance()
    world.workflow["spec"]["suspend"] = True
    assert world.finish("wf", outputs=report(None, status)).advance().state("wf")[0] != "Succeeded"
    world.workflow["spec"]["suspend"] = False
    assert world.advance().outcome[0] == phase
    assert "podwake.io" not in json.dumps(world.nodes)
