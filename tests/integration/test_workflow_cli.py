"""The real argo CLI against podwake, with the steps really run under bubblewrap."""

import json
import os
import re
import subprocess

import pytest
import yaml

from podwake.sandbox.nodes import Nodes
from tests.support.api import controller_of
from tests.support.kubelet import images
from tests.support.kubelet.bubblewrap import Bubblewrap
from tests.support.tools import tool
from tests.support.waiting import eventually, stays

CLUSTER = {"scheduler": True}

TEMPLATES = """
- name: sh
  inputs: {parameters: [{name: line}]}
  container: {image: busybox, command: [sh, -c], args: ["{{inputs.parameters.line}}"]}
- name: ok
  container: {image: busybox, command: ["true"]}
- name: forever
  container: {image: busybox, command: [sh, -c, "trap 'exit 143' TERM; sleep 600 & wait"]}
- name: gate
  container:
    image: busybox
    command: [test, -e, /flags/open]
    volumeMounts: [{name: flags, mountPath: /flags}]
  volumes: [{name: flags, configMap: {name: flags, optional: true}}]
"""


@pytest.fixture(scope="module", autouse=True)
def podwake(cluster, install_for_module, busybox, tmp_path_factory):
    cluster.install_crds()
    podwake = install_for_module(enforce="workflow")
    stand_ins = {"busybox*": images.busybox(busybox), "no-shell": images.only("cp", "seq")}
    with Nodes(cluster.kubeconfig, runtime=Bubblewrap(tmp_path_factory.mktemp("pods"), stand_ins)):
        podwake.run("ingest", "workflow")
        yield podwake


class Argo:
    def __init__(self, api, directory):
        self.api, self._directory = api, directory

    def __call__(self, *args, code=0):
        env = {k: v for k, v in os.environ.items() if not k.startswith("ARGO_")}
        env |= {"KUBECONFIG": str(self.api.cluster.kubeconfig), "ARGO_INSTANCEID": "podwake"}
        command = [tool("argo"), "-n", self.api.namespace, *args]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == code, done.stdout + done.stderr
        return re.sub(r"\x1b\[[0-9;]*m", "", done.stdout)

    def submit(self, templates, *options, **spec):
        templates = yaml.safe_load(templates) + yaml.safe_load(TEMPLATES)
        workflow = {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Workflow",
            "metadata": {"name": "wf"},
            "spec": {"entrypoint": "main", "templates": templates, **spec},
        }
        (file := self._directory / "wf.json").write_text(json.dumps(workflow))
        self("submit", file, *options)

    def status(self, name="wf"):
        return self.api.get("Workflow", name).get("status", {})

    def wait(self, name="wf"):
        eventually(lambda: self.status(name).get("finishedAt"), timeout=120)
        return self.status(name)["phase"], self.status(name).get("message", "")

    def nodes(self, name="wf"):
        return {node["displayName"]: node for node in self.status(name).get("nodes", {}).values()}

    def phase(self, step):
        return self.nodes().get(step, {}).get("phase")

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.api.list("Pod")}

    def open_gate(self):
        body = {"metadata": {"name": "flags"}, "data": {"open": ""}}
        self.api.call("POST", self.api.path("ConfigMap"), body)


@pytest.fixture
def argo(api, tmp_path):
    return Argo(api, tmp_path)


def test_a_step_evicted_before_its_container_starts_is_made_again(argo):
    argo.submit(
        """
        - name: main
          container: {image: busybox, command: ["true"], envFrom: [{configMapRef: {name: flags}}]}
        """
    )
    eventually(lambda: "not found" in argo.nodes().get("wf", {}).get("message", ""))
    evicted = argo.pods()["wf"]["metadata"]["uid"]
    assert argo.api.evict("wf") == 201
    eventually(lambda: [p for p in argo.pods().values() if p["metadata"]["uid"] != evicted])
    argo.open_gate()
    assert argo.wait() == ("Succeeded", "")


def test_submit_wait_list_get_and_delete(argo):
    argo.submit(
        """
        - name: main
          steps:
          - - {name: first, template: ok}
          - - {name: graph, template: graph}
            - {name: never, template: ok, when: "{{workflow.parameters.p}} == default"}
        - name: graph
          dag:
            tasks:
            - {name: each, template: ok, withItems: [x, z]}
            - {name: last, template: ok, depends: each}
        """,
        *("-p", "p=given"),
        arguments={"parameters": [{"name": "p", "value": "default"}]},
    )
    argo("wait", "wf")
    assert re.search(r"wf +Succeeded", argo("list", "--completed"))
    assert "wf" not in argo("list", "--running", "-o", "name").split()
    shown = argo("get", "wf")
    tree = shown[shown.index("STEP ") :].splitlines()[1:]
    assert [re.split(r"(?<=\S)  +", line)[0] for line in tree] == [
        " ✔ wf",
        " ├───✔ first",
        " └─┬─✔ graph",
        "   │ ├─✔ each(0:x)",
        "   │ ├─✔ each(1:z)",
        "   │ └─✔ last",
        "   └─○ never",
    ]
    assert sorted(re.findall(r"wf-ok-\d+", shown)) == sorted(argo.pods())
    assert re.search(r"Progress: +4/4", shown)
    uid = argo.api.get("Workflow", "wf")["metadata"]["uid"]
    assert set(map(controller_of, argo.pods().values())) == {uid}  # so they go when it does
    argo("delete", "wf")
    assert argo.api.get("Workflow", "wf") is None


@pytest.mark.parametrize(("verb", "handled"), [("stop", "Succeeded"), ("terminate", None)])
def test_stop_and_terminate(argo, verb, handled):
    argo.submit("[{name: main, steps: [[{name: a, template: forever}]]}]", onExit="ok")
    eventually(lambda: argo.phase("a"), "Running")
    [pod] = argo.pods()
    argo(verb, "wf")
    argo("wait", "wf", code=1)
    assert argo.wait() == ("Failed", f"Stopped with strategy '{verb.title()}'")
    assert argo.phase("wf.onExit") == handled
    eventually(lambda: argo.pods()[pod]["status"]["phase"], "Failed")


def test_suspend_and_resume(argo):
    argo.submit("""
        - name: main
          steps:
          - [{name: a, template: nap}]
          - [{name: b, template: hold}]
          - [{name: c, template: ok}]
        - {name: nap, suspend: {}}
        - name: hold
          suspend: {}
          outputs: {parameters: [{name: p, valueFrom: {supplied: {}}}]}
        """)
    eventually(lambda: argo.phase("a"), "Running")
    argo("suspend", "wf")
    argo("resume", "wf", "--node-field-selector", "displayName=a")
    stays(lambda: (argo.phase("a"), argo.phase("b")), ("Succeeded", None), seconds=0.5)
    argo("resume", "wf")
    eventually(lambda: argo.phase("b"), "Running")
    argo("node", "set", "wf", "--node-field-selector", "displayName=b", "-p", "p=yes")
    argo("resume", "wf")
    assert argo.wait() == ("Succeeded", "")
    assert argo.nodes()["b"]["outputs"]["parameters"][0]["value"] == "yes"


GATED = {
    "steps": """[{name: main, steps: [
        [{name: a, template: ok}], [{name: b, template: gate}], [{name: c, template: ok}]]}]""",
    "dag": """[{name: main, dag: {tasks: [
        {name: a, template: ok},
        {name: b, template: gate, depends: a, withItems: [1]},
        {name: c, template: ok, depends: b}]}}]""",
}


@pytest.mark.parametrize("shape", GATED)
def test_retry_runs_only_what_failed(argo, shape):
    argo.submit(
        GATED[shape],
        onExit="ok",
        templateDefaults={"retryStrategy": {"limit": 0}} if shape == "dag" else {},
    )
    assert argo.wait()[0] == "Failed"
    before = {pod["metadata"]["uid"] for pod in argo.pods().values()}
    argo.open_gate()
    argo("retry", "wf")
    assert argo.wait() == ("Succeeded", "")
    after = {pod["metadata"]["uid"] for pod in argo.pods().values()}
    assert (len(before & after), len(after)) == (1, 4)


@pytest.mark.parametrize("shape", GATED)
@pytest.mark.parametrize(("options", "pods"), [((), 3), (("--memoized",), 2)])
def test_resubmit(argo, shape, options, pods):
    argo.submit(GATED[shape])
    assert argo.wait()[0] == "Failed"
    argo.open_gate()
    again = argo("resubmit", "wf", "-o", "name", *options).strip()
    assert argo.wait(again) == ("Succeeded", "")
    assert sum(name.startswith(again) for name in argo.pods()) == pods


def test_outputs_small_and_large_come_from_an_image_with_no_shell(argo):
    argo.submit("""
        - name: main
          steps:
          - - {name: small, template: count, arguments: {parameters: [{name: to, value: 2}]}}
            - {name: large, template: count, arguments: {parameters: [{name: to, value: 30000}]}}
            - {name: huge, template: count, arguments: {parameters: [{name: to, value: 90000}]},
               continueOn: {error: true}}
            - {name: files, template: copy}
          - - name: use
              template: show
              arguments: {parameters: [{name: v, value: "{{steps.small.outputs.result}}"}]}
            - {name: not, template: sh, when: "false", arguments: {parameters: [{name: line,
               value: "{{steps.large.outputs.result}}{{steps.huge.outputs.result}}"}]}}
          outputs:
            parameters: [{name: out, valueFrom: {parameter: "{{steps.use.outputs.result}}"}}]
        - name: count
          inputs: {parameters: [{name: to}]}
          container: {image: no-shell, command: [seq], args: ["{{inputs.parameters.to}}"]}
        - name: copy
          container: {image: no-shell, command: [cp, /proc/sys/kernel/ostype, /tmp/os]}
          outputs:
            parameters:
            - {name: os, valueFrom: {path: /tmp/os}}
            - {name: other, valueFrom: {path: /tmp/absent, default: none}}
        - name: show
          inputs: {parameters: [{name: v}]}
          script:
            image: busybox
            command: [sh]
            source: |
              echo noise >&2
              [ $$ -gt 0 ] && echo got $(echo "{{inputs.parameters.v}}")
        """)
    assert argo.wait() == ("Succeeded", "")
    nodes = argo.nodes()
    assert nodes["large"]["outputs"]["result"].split() == [str(n + 1) for n in range(30000)]
    assert nodes["huge"]["message"] == "outputs.result is larger than the limit of 256 KiB"
    assert [p["value"] for p in nodes["files"]["outputs"]["parameters"]] == ["Linux", "none"]
    assert nodes["wf"]["outputs"]["parameters"][0]["value"] == "got 1 2"


def test_the_cli_reads_and_resumes_a_workflow_with_compressed_nodes(argo):
    argo.submit(f"""
        - name: main
          steps:
          - - name: hold
              template: hold
              withSequence: {{count: 12}}
              arguments: {{parameters: [{{name: p, value: {"x" * 100_000}}}]}}
        - {{name: hold, inputs: {{parameters: [{{name: p}}]}}, suspend: {{}}}}
        """)
    eventually(lambda: argo.status().get("compressedNodes"))
    assert "hold(11:11)" in argo("get", "wf")
    argo("resume", "wf")
    assert argo.wait() == ("Succeeded", "")
