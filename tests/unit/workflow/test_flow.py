"""Steps, DAGs, loops, retries and the controls over them."""

import json
import random

import pytest

from podwake.controllers.workflow.engine import limits, names
from podwake.controllers.workflow.engine.advance import is_completed
from podwake.controllers.workflow.engine.cluster_state import ResourceRef
from tests.unit.workflow.world import START, World, report, say


def steps(*groups, **fields):
    """Each group maps a step's name to its template, or to its fields."""
    return {"steps": [_calls(group) for group in groups], **fields}


def dag(tasks, **fields):
    return {"dag": {"tasks": _calls(tasks), **fields}}


def _calls(calls):
    return [
        {"name": name, **({"template": call} if isinstance(call, str) else call)}
        for name, call in calls.items()
    ]


def after(depends, template="ok", **fields):
    return {"template": template, "depends": depends, **fields}


def test_steps_run_group_by_group_and_form_the_tree_that_the_cli_reads():
    world = World(steps({"a": "ok", "b": "ok"}, {"c": "ok"})).advance()
    assert world.finish("wf[0].a").advance().live == ["wf[0].b"]
    assert world.run().outcome == ("Succeeded", "")
    assert {name: world.children(name) for name in world.nodes} == {
        "wf": ["wf[0]"],
        "wf[0]": ["wf[0].a", "wf[0].b"],
        "wf[0].a": ["wf[1]"],
        "wf[0].b": ["wf[1]"],
        "wf[1]": ["wf[1].c"],
        "wf[1].c": [],
    }
    root, last = world.nodes["wf"], world.nodes["wf[1].c"]
    assert (last["displayName"], last["boundaryID"], last["templateName"]) == ("c", "wf", "ok")
    assert root["outboundNodes"] == [last["id"]]
    assert (root["progress"], world.status["progress"]) == ("3/3", "3/3")
    assert world.workflow["metadata"]["labels"][names.PHASE] == "Succeeded"


def test_a_failed_step_ends_the_template_once_its_group_is_over():
    world = World(steps({"a": "bad", "b": "ok"}, {"c": "ok"})).advance()
    assert world.finish("wf[0].a").advance().outcome == ("Running", "")
    assert world.run().outcome == ("Failed", f"child '{world.nodes['wf[0].a']['id']}' failed")
    assert world.state("wf[0].a") == ("Failed", "main: Error (exit code 1)")
    assert "wf[1]" not in world.nodes


def test_continue_on_and_when():
    world = World(
        steps(
            {"a": {"template": "bad", "continueOn": {"failed": True}}},
            {
                "yes": say("{{steps.a.exitCode}}", when="{{steps.a.status}} == Failed"),
                "no": say("x", when="{{steps.a.status}} == Succeeded"),
            },
        )
    ).run()
    assert (world.outcome[0], world.said("wf[1].yes")) == ("Succeeded", "1")
    assert world.state("wf[1].no") == ("Skipped", "when 'Failed == Succeeded' evaluated false")


@pytest.mark.parametrize(
    ("tasks", "phase", "omitted"),
    [
        ({"a": "ok", "b": after("a"), "c": after("a"), "d": after("b && c")}, "Succeeded", ""),
        ({"a": "bad", "b": after("a"), "c": after("b")}, "Failed", "bc"),
        ({"a": "bad", "b": after("a.Failed")}, "Succeeded", ""),
        ({"a": "ok", "b": after("a.Failed")}, "Succeeded", "b"),
        ({"a": "bad", "b": "ok", "c": after("b"), "d": after("c")}, "Failed", ""),
        ({"a": {"template": "ok", "when": "false"}, "b": after("a")}, "Succeeded", ""),
        ({"a": {"template": "ok", "withItems": []}, "b": after("a")}, "Succeeded", ""),
        ({"a": {"template": "bad", "withItems": [1]}, "b": after("a.AllFailed")}, "Succeeded", ""),
        ({"a": {"template": "bad", "withItems": [1]}, "b": after("a.AnySucceeded")}, "Failed", "b"),
        (
            {
                "a": {"template": "bad", "continueOn": {"failed": True}},
                "b": {"template": "ok", "dependencies": ["a"]},
            },
            "Succeeded",
            "",
        ),
    ],
)
def test_dag_roll_up(tasks, phase, omitted):
    world = World(dag(tasks)).run()
    assert world.outcome == (phase, "")
    assert [t for t in tasks if world.state(f"wf.{t}")[0] == "Omitted"] == list(omitted)


def test_a_target_limits_what_runs():
    world = World(dag({"a": "ok", "b": after("a"), "c": after("a", "bad")}, target="b")).run()
    assert (world.outcome[0], world.created) == ("Succeeded", ["wf.a", "wf.b"])


@pytest.mark.parametrize("shape", [steps, dag])
def test_a_loop_gathers_its_results_in_order(shape):
    noun = "steps" if shape is steps else "tasks"
    loop = say("{{item.v}}", withItems=[{"v": "x"}, {"v": 2}, {"v": [3]}], when="'{{item.v}}' != x")
    show = say(f"{{{{{noun}.a.outputs.result}}}}")
    main = steps({"a": loop}, {"b": show})
    if shape is dag:
        main = dag({"a": loop, "b": show | {"depends": "a"}})
    world = World(main).advance()
    for name in reversed(world.live):
        world.finish(name).advance()
    assert world.said(world.run().created[-1]) == "[2,[3]]"


def test_outputs_pass_through_nested_templates_and_become_global():
    world = World(
        steps(
            {"a": "inner"},
            {"b": say("{{steps.a.outputs.parameters.out}} {{workflow.outputs.parameters.g}}")},
        ),
        """
        name: inner
        steps: [[{name: w, template: write}]]
        outputs:
          parameters: [{name: out, valueFrom: {parameter: "{{steps.w.outputs.parameters.q}}"}}]
        """,
        """
        name: write
        container: {image: i, command: [c]}
        outputs:
          parameters:
          - {name: p, globalName: g, valueFrom: {path: /p}}
          - {name: q, valueFrom: {path: /q, default: fallback}}
        """,
    ).advance()
    world.finish("wf[0].a[0].w", outputs=report(None, "{{workflow.uid}}\n", None)).run()
    assert world.said("wf[1].b") == "fallback {{workflow.uid}}"
    assert world.status["outputs"] == {"parameters": [{"name": "g", "value": "{{workflow.uid}}"}]}


@pytest.mark.parametrize(
    ("producer", "consumer", "expected"),
    [("theirs", "mine", "theirs"), (None, "mine", "mine"), (None, None, None)],
)
def test_the_output_of_a_skipped_step(producer, consumer, expected):
    value = {"name": "text", "value": "{{steps.a.outputs.parameters.p}}"}
    output = {"name": "p", "valueFrom": {"path": "/p", "default": producer}}
    world = World(
        steps(
            {"a": {"template": "make", "when": "false"}},
            {"b": {"template": "use", "arguments": {"parameters": [value]}}},
        ),
        {"name": "make", "container": {"image": "i"}, "outputs": {"parameters": [output]}},
        {
            "name": "use",
            "inputs": {"parameters": [{"name": "text", "default": consumer}]},
            "container": {"image": "i", "args": ["{{inputs.parameters.text}}"]},
        },
    ).run()
    if expected:
        assert world.said("wf[1].b") == expected
    else:
        assert world.outcome == ("Failed", "failed to resolve {{steps.a.outputs.parameters.p}}")


def test_an_inline_template_sees_the_item_and_a_template_name_can_be_a_variable():
    inline = {"container": {"image": "i", "args": ["{{item}} {{pod.name}}"]}}
    world = World(
        steps(
            {"a": {"inline": inline, "withItems": ["x"]}},
            {"b": {"template": "{{item}}", "withItems": ["ok"]}},
        )
    ).run()
    assert world.said("wf[0].a(0:x)") == f"x {world.nodes['wf[0].a(0:x)']['id']}"
    assert world.manifests["wf[1].b(0:ok)"]["metadata"]["name"].startswith("wf-ok-")


@pytest.mark.parametrize(
    ("labels", "phase"), [({names.CONFIGMAP_TYPE: "Parameter"}, "Succeeded"), ({}, "Failed")]
)
def test_a_parameter_from_a_configmap_needs_the_label(labels, phase):
    source = {"name": "p", "valueFrom": {"configMapKeyRef": {"name": "cm", "key": "k"}}}
    found = {"metadata": {"labels": labels}, "data": {"k": "v"}}
    world = World(
        steps({"a": say("{{workflow.parameters.p}}")}),
        arguments={"parameters": [source]},
        resources={ResourceRef("ConfigMap", "cm"): found},
    ).run()
    assert world.outcome[0] == phase
    assert [world.said(name) for name in world.created] == (["v"] if labels else [])


def test_a_referenced_template_is_frozen_and_resolves_its_calls_at_home():
    templates = [
        {"name": "outer", **steps({"x": "ok"})},
        {"name": "ok", "container": {"image": "theirs"}},
    ]
    ref = {"templateRef": {"name": "lib", "template": "outer", "clusterScope": True}}
    resources = {ResourceRef("ClusterWorkflowTemplate", "lib"): {"spec": {"templates": templates}}}
    world = World(steps({"a": "ok"}, {"b": ref}), resources=resources).advance()
    resources.clear()
    assert world.run().manifests["wf[1].b[0].x"]["spec"]["containers"][0]["image"] == "theirs"
    assert world.nodes["wf[1].b[0].x"]["templateScope"] == "cluster/lib"


def test_workflow_template_ref_merges_the_spec_and_still_heeds_a_shutdown():
    world = World(
        steps({"a": say("{{workflow.parameters.p}}{{workflow.parameters.q}}")}),
        arguments={"parameters": [{"name": "p", "value": "1"}, {"name": "q", "value": "2"}]},
    )
    world.available[ResourceRef("WorkflowTemplate", "lib")] = {"spec": world.workflow["spec"]}
    world.workflow["spec"] = {
        "workflowTemplateRef": {"name": "lib"},
        "arguments": {"parameters": [{"name": "q", "value": "3"}]},
    }
    assert world.advance().said("wf[0].a") == "13"
    world.workflow["spec"]["shutdown"] = "Stop"
    assert world.advance().outcome == ("Failed", "Stopped with strategy 'Stop'")


def flaky(**strategy):
    return {"container": {"image": "i", "command": ["false"]}, "retryStrategy": strategy}


@pytest.mark.parametrize(
    ("strategy", "attempts", "seconds", "message"),
    [
        ({"limit": "2"}, 3, 0, "No more retries left"),
        ({"limit": 2, "retryPolicy": "OnError"}, 1, 0, "main: Error (exit code 1)"),
        ({"limit": 3, "backoff": {"duration": "2", "factor": 3, "cap": "10s"}}, 4, 18, "No more"),
        ({"backoff": {"duration": "40s", "maxDuration": "1m"}}, 2, 40, "Backoff would exceed"),
    ],
)
def test_retries(strategy, attempts, seconds, message):
    world = World(flaky(**strategy)).run()
    assert world.created == world.children("wf") == [f"wf({n})" for n in range(attempts)]
    assert world.now - START == seconds
    assert world.outcome[0] == "Failed" and world.outcome[1].startswith(message)


def test_a_retry_ends_with_the_outputs_of_its_last_attempt():
    world = World(
        steps({"a": "t"}, {"b": say("{{steps.a.outputs.result}}")}),
        "{name: t, retryStrategy: {}, container: {image: i, command: [c], args: ['{{retries}}']}}",
    ).advance()
    world.finish("wf[0].a(0)", code=1).run()
    assert (world.said("wf[1].b"), world.children("wf[0].a(1)")) == ("1", ["wf[1]"])


def test_the_exit_handler_sees_the_failures():
    world = World(
        steps({"a": "bad"}),
        {
            "name": "bye",
            **steps({"x": say("{{workflow.failures}}"), "y": say("{{workflow.status}}")}),
        },
        onExit="bye",
    ).run()
    failures = json.loads(json.loads(world.said("wf.onExit[0].x")))
    assert "a" in [failure["displayName"] for failure in failures]
    assert world.said("wf.onExit[0].y") == world.outcome[0] == "Failed"
    assert world.manifests["wf.onExit[0].x"]["metadata"]["labels"][names.ON_EXIT] == "true"


def test_a_failed_exit_handler_fails_a_good_workflow():
    assert World(steps({"a": "ok"}), onExit="bad").run().outcome[0] == "Failed"


def test_a_tasks_handler_holds_back_what_follows():
    hook = {"exit": say("{{tasks.a.outputs.result}}")}
    world = World(dag({"a": say("hi", hooks=hook), "b": after("a")})).advance()
    assert world.finish("wf.a").advance().live == ["wf.a.onExit"]
    assert (world.run().outcome[0], world.said("wf.a.onExit")) == ("Succeeded", "hi")


@pytest.mark.parametrize(
    ("strategy", "handlers"), [("Stop", ["wf[0].a.onExit", "wf.onExit"]), ("Terminate", [])]
)
def test_shutdown(strategy, handlers):
    main = steps({"a": {"template": "ok", "onExit": "ok"}, "b": "ok"}, {"c": "ok"})
    world = World(main, onExit="ok").advance().update("wf[0].a", phase="Running")
    world.workflow["spec"]["shutdown"] = strategy
    planned = world.advance().plan.cleanup
    assert (planned.label, planned.delete) == (
        [world.pods["wf[0].a"].pod],
        [world.pods["wf[0].b"].pod],
    )
    assert world.run().outcome == ("Failed", f"Stopped with strategy '{strategy}'")
    assert world.state("wf[0].a") == ("Failed", f"workflow shutdown with strategy:  {strategy}")
    assert world.created[2:] == handlers


def test_the_deadline_spares_the_exit_handler():
    world = World(steps({"a": "ok"}), activeDeadlineSeconds=30, onExit="ok").advance()
    assert world.plan.wake_at == START + 30
    assert world.manifests["wf[0].a"]["spec"]["activeDeadlineSeconds"] == 30
    world.now += 30
    assert world.advance().state("wf[0].a") == ("Failed", "Step exceeded its deadline")
    assert "activeDeadlineSeconds" not in world.manifests["wf.onExit"]["spec"]


def test_a_timeout_fails_a_pod_that_never_starts():
    world = World({"container": {"image": "i"}, "timeout": "5s"}).advance()
    world.now = world.plan.wake_at
    assert (world.advance().outcome, world.now) == (("Failed", "timeout"), START + 5)


def test_a_suspended_workflow_tracks_its_pods_and_starts_nothing():
    world = World(steps({"a": "ok"}, {"b": "ok"})).advance()
    world.workflow["spec"]["suspend"] = True
    assert world.finish("wf[0].a").advance().state("wf[0].a")[0] == "Succeeded"
    assert world.created == ["wf[0].a"]
    del world.workflow["spec"]["suspend"]
    assert world.run().outcome[0] == "Succeeded"


def test_a_suspend_template_waits_out_its_duration():
    world = World(steps({"a": "nap"}, {"b": "ok"}), "{name: nap, suspend: {duration: 1m}}").run()
    assert (world.now - START, world.created) == (60, ["wf[1].b"])


def test_fail_fast_starts_nothing_after_a_failure():
    loop = {"template": "{{item}}", "withItems": ["ok", "bad", "ok"]}
    world = World(steps({"a": loop}, parallelism=1, failFast=True)).run()
    assert world.outcome == (
        "Failed",
        "template has failed or errored children and failFast enabled",
    )
    assert len(world.created) == 2


def test_endless_recursion_stops_at_the_depth_limit():
    world = World(steps({"a": "main"}, retryStrategy={"limit": 0})).run()
    assert world.outcome[0] == "Failed"
    assert any("Maximum recursion depth" in n.get("message", "") for n in world.nodes.values())


def test_endless_branching_stops_at_the_node_limit(monkeypatch):
    monkeypatch.setattr(limits, "NODES", 500)
    world = World(steps({"a": "main", "b": "main"})).run()
    assert world.outcome == ("Error", "workflow exceeds the limit of 500 nodes")


def test_a_value_that_keeps_doubling_is_stopped():
    twice = {"parameters": [{"name": "v", "value": "{{inputs.parameters.v}}" * 2}]}
    inputs = {"parameters": [{"name": "v", "default": "x"}]}
    world = World(steps({"a": {"template": "main", "arguments": twice}}, inputs=inputs)).run()
    assert ("Error", "inputs.parameters.v is too large to store") in map(world.state, world.nodes)


def test_nodes_are_compressed_past_a_mebibyte():
    world = World(steps({"a": say("x" * 20_000, withSequence={"count": 60})})).run()
    assert "nodes" not in world.status and world.status["compressedNodes"]
    assert (world.outcome[0], len(world.nodes)) == ("Succeeded", 62)


def test_a_workflow_too_large_even_compressed_ends_as_it_was_last_saved():
    world = World(
        steps(
            {"a": say("{{item}}", withSequence={"count": 9})},
            {"b": say("{{steps.a.outputs.result}}")},
        )
    )
    noise = random.Random(1)
    for name in world.advance().live:
        world.finish(name, outputs=report(noise.randbytes(100_000).hex()))
    phase, message = world.advance().outcome
    assert phase == "Error" and message.startswith("workflow is longer than maximum allowed size")
    assert len(world.created) == 9


def random_template(rng, name, callees):
    calls = {}
    for index in range(rng.randint(1, 4)):
        call = {"template": rng.choice(callees)}
        if rng.random() < 0.3:
            call["withSequence"] = {"count": rng.randint(0, 3)}
        if rng.random() < 0.15:
            call["when"] = "false"
        if rng.random() < 0.15:
            call["onExit"] = rng.choice(callees)
        calls[f"c{index}"] = call
    if rng.random() < 0.5:
        cut = rng.randint(0, len(calls))
        template = steps(dict([*calls.items()][:cut]), dict([*calls.items()][cut:]))
    else:
        for index, call in enumerate(calls.values()):
            needs = rng.sample([*calls][:index], rng.randint(0, index))
            terms = [need + rng.choice(["", "", ".Failed"]) for need in needs]
            call["depends"] = rng.choice([" && ", " || "]).join(terms)
        template = dag(calls, failFast=rng.random() < 0.5)
    template |= {"parallelism": rng.randint(0, 2), "failFast": rng.random() < 0.2}
    return {"name": name, **template} | (
        {"retryStrategy": {"limit": 1}} if rng.random() < 0.2 else {}
    )


@pytest.mark.parametrize("seed", range(150))
def test_any_workflow_ends_with_one_pod_per_attempt_and_a_sound_tree(seed):
    rng = random.Random(seed)
    leaves = ["ok", "ok", "ok", "bad", "flaky"]
    cap = rng.randint(0, 3)
    world = World(
        random_template(rng, "main", [*leaves, "inner", "inner"]),
        random_template(rng, "inner", leaves),
        {"name": "flaky", **flaky(limit=1)},
        parallelism=cap,
        onExit=rng.choice(["", "inner"]),
    )
    finished = {}
    while not is_completed(world.advance().workflow):
        assert not world.advance().plan.changed, "a second look found more to do"
        nodes = world.nodes
        assert finished.items() <= {name: node["phase"] for name, node in nodes.items()}.items()
        finished = {name: node["phase"] for name, node in nodes.items() if "finishedAt" in node}
        running = [name for name in world.live if name not in finished]
        assert 0 < len(running) <= (cap or len(running))
        for name in rng.sample(running, rng.randint(1, len(running))):
            world.finish(name).pods[name].gone = rng.random() < 0.5
        if rng.random() < 0.03:
            world.workflow["spec"]["shutdown"] = rng.choice(["Stop", "Terminate"])
    assert len(world.created) == len(set(world.created))
    assert all("finishedAt" in node for node in world.nodes.values())
    linked = {child for name in world.nodes for child in world.children(name)}
    assert set(world.nodes) - linked <= {"wf", "wf.onExit"}
