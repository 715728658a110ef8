import pytest

from podwake.controllers.workflow.engine.cluster_state import ResourceRef
from tests.unit.workflow.world import World, say

POD = {"container": {"image": "i"}}


def later(step):
    """A template in which `step` comes after one that is fine."""
    return {"steps": [[{"name": "first", "template": "ok"}], [{"name": "s", **step}]]}


def tasks(*entries):
    return {"dag": {"tasks": [{"template": "ok", **entry} for entry in entries]}}


def assert_refused(world, naming):
    phase, message = world.advance().outcome
    assert (phase, world.created) == ("Failed", [])
    assert message.startswith("invalid spec: ") and naming in message


@pytest.mark.parametrize(
    ("fields", "naming"),
    [
        ({"data": {}}, "templates.t.data is not supported"),
        ({"nodeSelecter": {}}, "templates.t.nodeSelecter is not supported"),
        ({"sidecars": [{"name": "s"}]}, "sidecars[0] needs an image"),
        ({"sidecars": [{"name": "main", "image": "i"}]}, "'main' is taken"),
        ({"inputs": {"artifacts": [{"name": "a"}]}}, "inputs.artifacts"),
        ({"retryStrategy": {"expression": "nope()"}}, "retryStrategy.expression"),
        ({"retryStrategy": {"retryPolicy": "Sometimes"}}, "retryPolicy"),
        ({"container": {"image": "i", "comand": []}}, "container.comand"),
        ({"container": {"image": "i", "command": "ls"}}, "container.command"),
        ({"container": {"image": "i", "args": ["{{= f() }}"]}}, "container.args[0]: expression"),
        ({"container": {"image": "{{inputs.parameters.x}}"}}, "resolve {{inputs.parameters.x}}"),
        ({"container": {"image": "i", "restartPolicy": "Always"}}, "restartPolicy"),
        ({"outputs": {"parameters": [{"name": "p", "valueFrom": {"jqFilter": "."}}]}}, "jqFilter"),
        ({"inputs": {"parameters": [{"name": "x"}]}}, "inputs.parameters.x was not supplied"),
        ({"suspend": {}}, "exactly one of"),
    ],
)
def test_a_template_is_refused_before_the_first_pod(fields, naming):
    assert_refused(World(later({"template": "t"}), {"name": "t", **POD, **fields}), naming)


@pytest.mark.parametrize(
    ("main", "naming"),
    [
        (later({"template": "nope"}), "templates.nope is not defined"),
        (later({"templateRef": {"name": "lib", "template": "t"}}), "'lib' not found"),
        (later({"template": "ok", "hooks": {"running": {}}}), "hooks.running"),
        (later({"inline": {**POD, "plugin": {}}}), "inline.plugin"),
        (later(say("{{steps.s.status}}")), "{{steps.s.status}}"),
        (later(say("{{steps.first.outputs.parameters.p}}")), "parameters.p}}"),
        (later(say("{{item}}")), "{{item}}"),
        (later(say("{{workflow.parameters.p}}")), "{{workflow.parameters.p}}"),
        (later({"template": "ok", "name": "first"}), "not unique"),
        (later({"template": "ok", "name": "a.b"}), "letters, digits and hyphens"),
        (later({"template": "ok", "withItems": [1], "withParam": "[1]"}), "more than one"),
        (later({"template": "ok"}) | {"timeout": "1s"}, "timeout on a steps template"),
        (tasks({"name": "a", "depends": "b"}, {"name": "b", "depends": "a"}), "cycle"),
        (tasks({"name": "a", "depends": "z"}), "'z', which is not defined"),
        (tasks({"name": "a"}, {"name": "b", "depends": "a.Done"}), "cannot parse it"),
        (tasks({"name": "a"}, {"name": "b", "depends": "a.AllFailed"}), "has no loop"),
        (tasks({"name": "a"}, {"name": "b", **say("{{tasks.a.status}}")}), "{{tasks.a.status}}"),
        (tasks({"name": "a"}, {"name": "b", "depends": "a", "dependencies": ["a"]}), "cannot mix"),
    ],
)
def test_a_call_is_refused_before_the_first_pod(main, naming):
    assert_refused(World(main), naming)


@pytest.mark.parametrize(
    ("spec", "naming"),
    [
        ({"templateDefaults": {"plugin": {}}}, "spec.templateDefaults.plugin"),
        ({"parallelism": "many"}, "spec.parallelism"),
        ({"entrypoint": ""}, "spec.entrypoint"),
        ({"onExit": "nope"}, "templates.nope"),
        ({"arguments": {"parameters": [{"name": "p"}]}}, "p needs a value"),
        ({"arguments": {"parameters": [{"name": "p", "value": 3, "enum": [1, 2]}]}}, "enum"),
        (
            {"arguments": {"parameters": [{"name": "p", "value": "{{workflow.parameters.p}}"}]}},
            "failed to resolve",
        ),
    ],
)
def test_a_spec_is_refused(spec, naming):
    assert_refused(World(POD, **spec), naming)


def test_of_another_object_only_the_templates_reached_must_be_supported():
    library = {"spec": {"templates": [{"name": "good", **POD}, {"name": "web", "plugin": {}}]}}
    resources = {ResourceRef("WorkflowTemplate", "lib"): library}

    def calling(name):
        return World(later({"templateRef": {"name": "lib", "template": name}}), resources=resources)

    assert calling("good").run().outcome == ("Succeeded", "")
    assert_refused(calling("web"), "namespaced/lib: templates.web.plugin")


@pytest.mark.parametrize("status", [{"nodes": {"x": 1}}, {"compressedNodes": "!"}, "text"])
def test_a_malformed_status_ends_the_workflow(status):
    world = World(POD)
    world.workflow["status"] = status
    assert (world.advance().outcome[0], world.created) == ("Error", [])
