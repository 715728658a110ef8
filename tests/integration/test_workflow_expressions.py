"""Expressions, hooks, conditional retries and metrics, with the steps really run."""

import pytest
import urllib3
import yaml

from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import free_port
from tests.integration.test_workflow_cli import Argo
from tests.support.kubelet import images
from tests.support.kubelet.bubblewrap import Bubblewrap
from tests.support.waiting import eventually

CLUSTER = {"scheduler": True}


@pytest.fixture(scope="module", autouse=True)
def metrics(cluster, install_for_module, busybox, tmp_path_factory):
    cluster.install_crds()
    podwake = install_for_module(enforce="workflow", workflow_transient_pattern="exit code 75")
    address = f"127.0.0.1:{free_port()}"
    runtime = Bubblewrap(tmp_path_factory.mktemp("pods"), {"busybox*": images.busybox(busybox)})
    with Nodes(cluster.kubeconfig, runtime=runtime):
        podwake.run("ingest", "workflow", metrics_address=address)
        yield lambda: urllib3.request("GET", f"http://{address}/metrics", timeout=60).data.decode()


def test_a_workflow_that_uses_each_kind_of_expression(api, tmp_path, metrics):
    argo = Argo(api, tmp_path)
    argo.submit(
        """
        - name: main
          steps:
          - - name: list
              template: sh
              arguments: {parameters: [{name: line, value: "echo '{\\"sizes\\": [1, 20]}'"}]}
              hooks:
                done: {expression: "steps.list.status == 'Succeeded'", template: ok}
                failed: {expression: "steps.list.status == 'Failed'", template: ok}
            - {name: flaky, template: flaky, continueOn: {failed: true}}
          - - name: large
              template: ok
              withParam: "{{= filter(jsonpath(steps.list.outputs.result, '$.sizes'), # > 5) }}"
            - {name: approve, template: approve}
          outputs:
            parameters:
            - name: summary
              valueFrom: {expression: "steps.flaky.exitCode + steps.approve.outputs.parameters.ok"}
        - name: flaky
          retryStrategy: {retryPolicy: OnTransientError, expression: "asInt(retries) < 5"}
          container:
            image: busybox
            command: [sh, -c, "exit {{= lastRetry.exitCode == '75' ? 3 : 75 }}"]
          metrics:
            prometheus: [{name: attempts, help: Attempts., counter: {value: "1"}}]
        - name: approve
          suspend: {}
          inputs: {parameters: [{name: ok, default: "no"}]}
          outputs: {parameters: [{name: ok, valueFrom: {supplied: {}}}]}
        """,
        **yaml.safe_load("""
        workflowMetadata: {labelsFrom: {team: {expression: "upper(workflow.name)"}}}
        hooks: {up: {expression: "workflow.status == 'Running'", template: ok}}
        """),
    )
    eventually(lambda: argo.phase("approve"), "Running")
    argo("resume", "wf")
    assert argo.wait() == ("Succeeded", "")
    nodes = argo.nodes()
    assert {name for name, node in nodes.items() if node["type"] == "Pod"} == {
        *("wf.hooks.up", "list", "list.hooks.done", "flaky(0)", "flaky(1)", "large(0:20)")
    }
    assert nodes["wf"]["outputs"]["parameters"][0]["value"] == "3no"
    assert api.get("Workflow", "wf")["metadata"]["labels"]["team"] == "WF"
    assert "list.hooks.done" in argo("get", "wf")
    (line,) = (line for line in metrics().splitlines() if line.startswith("argo_workflows_"))
    assert line.startswith("argo_workflows_attempts{")
    assert line.endswith(f'workflow_namespace="{api.namespace}"}} 2.0')
