"""Expressions in a workflow: tags, outputs, labels, retries and hooks."""

import pytest

from podwake.controllers.workflow.engine.advance import is_completed
from tests.unit.workflow.world import World, say

ARGUMENTS = {"parameters": [{"name": "n", "value": "2"}, {"name": "a-b", "value": '{"k": [5]}'}]}


def steps(*each, **fields):
    return {"steps": [[step] for step in each], **fields}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{{=asInt(workflow.parameters.n) * 2}}!", "4!"),
        ("{{= jsonpath(workflow.parameters['a-b'], '$.k') }}", "[5]"),
        ("{{= steps.first.outputs.result + steps['first'].status }}", "oneSucceeded"),
        ("{{= steps['fir' + 'st'].outputs.result }}", "one"),
        ("{{= workflow.parameters.nope ?? 'none' }}", "none"),
        (
            "{{= 'x' in workflow.parameters ? workflow.parameters.x : keys(workflow.parameters) }}",
            '["n","a-b"]',
        ),
        ("{{= item.k + toJson(item) }}", 'v{"k":"v"}'),
        (
            "{{= now().Year() }} {{= sprig.date('15:04', workflow.creationTimestamp) }}",
            "2023 22:13",
        ),
        ("{{= '{' + '{workflow.name}' + '}' }}", "{{workflow.name}}"),
        ("{{= unclosed", "{{= unclosed"),
    ],
)
def test_a_tag_sees_the_variables_of_its_place(text, said):
    main = steps(say("one", name="first"), say(text, name="b", withItems=[{"k": "v"}]))
    assert World(main, arguments=ARGUMENTS).run().said("wf[1].b(0:k:v)") == said


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{{= sprig.genCA('a', 1) }}", "the function sprig.genCA is not supported by podwake"),
        ("{{= workflow.parameters.typo == '' ? 1 : 2 }}", "resolve {{workflow.parameters.typo}}"),
        ("{{= 1 + }}", "cannot parse it"),
    ],
)
def test_a_bad_tag_is_refused_before_the_first_pod(text, problem):
    world = World(steps({"name": "a", "template": "ok"}, say(text, name="b"))).run()
    assert world.created == []
    assert problem in world.outcome[1]


def test_an_expression_that_fails_ends_only_its_step():
    world = World(steps(say("{{= asInt('x') }}", name="a")), onExit="ok").run()
    assert world.state("wf[0].a") == (
        "Error",
        "expression 'asInt('x')': asInt: 'x' is not an integer",
    )
    assert world.created == ["wf.onExit"]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ({"expression": "steps.a.status == 'Skipped' ? steps.b.outputs.result : 1"}, "two"),
        ({"expression": "steps.a.outputs.result ?? 3"}, "3"),
        ({"expression": "steps.a.outputs.result", "default": "d"}, "d"),
    ],
)
def test_an_output_from_an_expression(source, value):
    outputs = {"parameters": [{"name": "o", "valueFrom": source}]}
    main = steps(say("one", name="a", when="false"), say("two", name="b"), outputs=outputs)
    assert World(main).run().nodes["wf"]["outputs"]["parameters"][0]["value"] == value


def test_labels_from_expressions():
    def labelled(expression):
        sources = {key: {"expression": expression} for key in ("l", "workflows.argoproj.io/phase")}
        main = steps(say("{{workflow.labels.l}}", name="a"))
        return World(main, arguments=ARGUMENTS, workflowMetadata={"labelsFrom": sources}).advance()

    world = labelled("'v' + workflow.parameters.n")
    labels = world.workflow["metadata"]["labels"]
    assert (labels["l"], labels["workflows.argoproj.io/phase"]) == ("v2", "Running")
    assert world.said("wf[0].a") == "v2"
    assert "labelsFrom.l: 'a b' is not a label value" in labelled("'a b'").outcome[1]


def test_a_retry_expression_and_the_variables_of_the_last_attempt():
    main = {
        "retryStrategy": {"expression": "asInt(lastRetry.exitCode) > 1 && retries != '9'"},
        "container": {"image": "i", "args": ["{{lastRetry.exitCode}} {{=lastRetry.status}}"]},
    }
    world = World(main).advance().finish("wf(0)", 7).advance().finish("wf(1)", 1).advance()
    assert [world.said(name) for name in world.created] == ["0 ", "7 Failed"]
    assert world.outcome == ("Failed", "retryStrategy.expression evaluated to false")


@pytest.mark.parametrize(("message", "attempts"), [("read: i/o timeout", 2), ("no such file", 1)])
def test_only_transient_errors_are_retried(message, attempts):
    strategy = {"retryPolicy": "OnTransientError", "limit": 1}
    world = World({"container": {"image": "i"}, "retryStrategy": strategy}).advance()
    world.update("wf(0)", phase="Failed").pods["wf(0)"].status = {"message": message}
    assert len(world.advance().created) == attempts


def hook(expression, template="ok"):
    return {"expression": expression, "template": template}


@pytest.mark.parametrize("prefix", ["steps", "tasks"])
def test_hooks_fire_once_and_hold_back_what_follows(prefix):
    hooks = {
        "up": hook(f"{prefix}.a.status == 'Running'"),
        "good": hook(f"asInt({prefix}.a.outputs.result) == 1", "bad"),
        "never": hook(f"{prefix}.a.status == 'Failed'"),
        "exit": hook(f"{prefix}.a.status == 'Failed'"),
    }
    first, second = say("1", name="a", hooks=hooks), {"name": "b", "template": "ok"}
    dag = {"dag": {"tasks": [first, second | {"depends": "a"}]}}
    world = World(dag if prefix == "tasks" else steps(first, second)).advance()
    (a,) = world.created
    assert world.update(a, phase="Running").advance().created == [a, f"{a}.hooks.up"]
    world.finish(a).advance().finish(f"{a}.hooks.good").advance()
    assert world.created == [a, f"{a}.hooks.up", f"{a}.hooks.good"]
    assert world.run().outcome == ("Succeeded", "")
    assert len(world.created) == 4


def test_a_hook_for_running_fires_for_a_step_that_was_too_quick_to_be_seen_running():
    hooks = {"up": hook("steps.a.status == 'Running'"), "broken": hook("1")}
    world = World(steps({"name": "a", "template": "ok", "hooks": hooks})).run()
    assert world.created == ["wf[0].a", "wf[0].a.hooks.up"]
    assert world.state("wf[0].a.hooks.broken")[0] == "Error"


def test_the_workflows_hooks_come_before_its_exit_handler():
    hooks = {
        phase: hook(f"workflow.status == '{phase}'") for phase in ("Running", "Failed", "Error")
    }
    world = World(steps({"name": "a", "template": "bad"}), hooks=hooks, onExit="ok").run()
    assert world.created == ["wf[0].a", "wf.hooks.Running", "wf.hooks.Failed", "wf.onExit"]
    assert world.outcome[0] == "Failed"


@pytest.mark.parametrize("ending", [{"shutdown": "Stop"}, {"activeDeadlineSeconds": 0}])
@pytest.mark.parametrize("kind", ["steps", "dag"])
def test_continue_on_does_not_forgive_a_stop(ending, kind):
    last = {"name": "a", "template": "ok", "continueOn": {"failed": True}}
    world = World(steps(last) if kind == "steps" else {"dag": {"tasks": [last]}}).advance()
    world.workflow["spec"] |= ending
    assert is_completed(world.advance().workflow)
    assert world.outcome[0] == "Failed"


def test_a_supplied_output_takes_the_default_of_its_input():
    main = {
        "suspend": {},
        "inputs": {"parameters": [{"name": "ok", "default": "NO"}]},
        "outputs": {"parameters": [{"name": "ok", "valueFrom": {"supplied": {}}}]},
    }
    (output,) = World(main).advance().nodes["wf"]["outputs"]["parameters"]
    assert output["valueFrom"] == {"supplied": {}, "default": "NO"}


def test_a_workflow_argument_can_name_the_pod_that_uses_it():
    arguments = {"parameters": [{"name": "text", "value": "in {{pod.name}}"}]}
    nested = World(steps(say("{{workflow.parameters.text}}", name="a")), arguments=arguments).run()
    assert nested.said("wf[0].a") == "in " + nested.manifests["wf[0].a"]["metadata"]["name"]
    assert World(steps(), entrypoint="say", arguments=arguments).run().said("wf") == "in wf"


def test_an_empty_list_in_an_unknown_field_asks_for_nothing():
    def outcome(value):
        step = {"name": "a", "template": "ok", "later": []}
        return World(steps(step, step | {"name": "b", "later": value}), later=[]).run().outcome

    assert outcome([]) == ("Succeeded", "")
    assert "steps[1][0].later is not supported" in outcome([1])[1]


@pytest.mark.parametrize(
    ("given", "phase"), [(["p", "unused"], "Succeeded"), (["unused"], "Failed")]
)
def test_a_value_that_is_never_used_may_name_an_unknown_variable(given, phase):
    inputs = {"parameters": [{"name": "p", "value": "{{workflow.parameters.nope}}"}]}
    values = {"p": "x", "unused": "{{item}}"}
    arguments = {
        "parameters": [{"name": name, "value": values[name]} for name in given],
        "artifacts": [{"name": "unused", "raw": {"data": "{{steps.a.outputs.result}}"}}],
    }
    main = steps({"name": "a", "template": "t", "arguments": arguments})
    world = World(main, {"name": "t", "inputs": inputs, "suspend": {"duration": "1"}}).run()
    assert world.outcome[0] == phase
    assert bool(world.nodes) == (phase == "Succeeded")


@pytest.mark.parametrize("value", ["{}", "[]"])
def test_a_parameter_that_is_named_parameters_stays_text(value):
    main = steps(say("{{= type(workflow.parameters.parameters) }}", name="a"))
    arguments = {"parameters": [{"name": "parameters", "value": value}]}
    assert World(main, arguments=arguments).run().said("wf[0].a") == "string"


def test_the_outputs_of_an_empty_loop_are_an_empty_list():
    loop = say("x", name="a", withItems=[])
    main = steps(loop, say("{{= steps.a.outputs.parameters }}", name="b"))
    assert World(main).run().said("wf[1].b") == "[]"
