"""Artifacts, a sidecar, a daemon and a stop, on a real kubelet."""

import json
from pathlib import Path

import pytest

from tests.integration.test_workflow_cli import Argo
from tests.integration.test_workflow_pods import sh, steps, values
from tests.support.api import Api
from tests.support.real_node.images import busybox_image
from tests.support.real_node.node import HOST
from tests.support.step_servers import S3, add_login, add_repository
from tests.support.tools import tool
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(0)]

IMAGE = "busybox:1"
PATIENCE = 400
LOADER = "/lib64/ld-linux-x86-64.so.2"
"""conda-forge's rclone needs no library, but cannot start without this."""


def test_workflows_run_on_a_real_kubelet(
    new_cluster, real_node, install, busybox, tmp_path_factory
):
    cluster = new_cluster(scheduler=True, audited=False)
    cluster.install_crds()
    with S3(tmp_path_factory.mktemp("s3")) as s3:
        rclone = busybox_image(busybox, {"/usr/bin/rclone": tool("rclone"), LOADER: Path(LOADER)})
        real_node(cluster, images={"rclone:1": rclone}, ports=[s3.port])
        install(cluster, enforce="workflow", workflow_rclone_image="rclone:1").run(
            "ingest", "workflow"
        )
        flow, stopped = (
            Argo(Api(cluster).fresh_namespace(), tmp_path_factory.mktemp("argo")) for _ in range(2)
        )
        submit_flow(flow, s3)
        stop_a_step(stopped)
        eventually(lambda: flow.status().get("finishedAt"), timeout=PATIENCE)
        nodes = flow.nodes()
        assert flow.wait() == ("Succeeded", ""), json.dumps(nodes)
        assert values(nodes["use"]) == {"p": "served"}
        assert s3.get(nodes["make"]["outputs"]["artifacts"][1]["s3"]["key"]) == b"fetched\n"
        eventually(flow.api.active, [], timeout=PATIENCE)


def submit_flow(argo, s3):
    add_login(argo.api)
    add_repository(argo.api, {"s3": s3.settings(HOST)})
    server = sh("echo served >/tmp/index.html; exec httpd -f -p 8080 -h /tmp", image=IMAGE)
    server["readinessProbe"] = {"tcpSocket": {"port": 8080}, "timeoutSeconds": 10}
    fetch = "mkdir /tmp/d; wget -qO /tmp/d/page http://{{inputs.parameters.ip}}:8080; echo fetched"
    make = {
        "inputs": {"parameters": [{"name": "ip"}]},
        "container": sh(fetch, image=IMAGE),
        "sidecars": [{"name": "idle", "image": IMAGE}],
        "outputs": {"artifacts": [{"name": "d", "path": "/tmp/d"}]},
        "archiveLocation": {"archiveLogs": True},
        "call": {"arguments": {"parameters": [{"name": "ip", "value": "{{steps.server.ip}}"}]}},
    }
    use = {
        "inputs": {"artifacts": [{"name": "d", "path": "/in/d"}]},
        "container": sh("true", image=IMAGE),
        "outputs": {"parameters": [{"name": "p", "valueFrom": {"path": "/in/d/page"}}]},
        "call": {
            "arguments": {
                "artifacts": [{"name": "d", "from": "{{steps.make.outputs.artifacts.d}}"}]
            }
        },
    }
    argo.submit(
        steps({"server": {"daemon": True, "container": server}}, {"make": make}, {"use": use})
    )


def stop_a_step(argo):
    """With so long a grace period, the step ends in time only if it obeys SIGTERM."""
    templates = [
        {"name": "main", "container": {"image": IMAGE, "command": ["sleep", "9999"]}},
        {"name": "handler", "container": sh("true", image=IMAGE)},
    ]
    patient = json.dumps({"terminationGracePeriodSeconds": 9999})
    argo.submit(json.dumps(templates), onExit="handler", podSpecPatch=patient)
    eventually(lambda: argo.phase("wf"), "Running", timeout=PATIENCE)
    argo("stop", "wf")
    eventually(lambda: len(argo.pods()), 2, timeout=PATIENCE)
    [main] = argo.pods()["wf"]["status"]["containerStatuses"]
    assert main["state"]["terminated"]["exitCode"] == 143
    eventually(lambda: argo.phase("wf.onExit"), "Succeeded", timeout=PATIENCE)
