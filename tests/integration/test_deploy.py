"""The manifests in deploy/, on the real API server. No container runs."""

import json
import re
import shlex

import pytest

from podwake import settings
from podwake.cli.run import SERVICES
from podwake.kube import kubeconfig
from tests.support.api import Api
from tests.support.compose import ROOT, instruction
from tests.support.waiting import eventually

CLUSTER = {"controllers": ["statefulset", "namespace"]}
DEPLOY = ROOT / "deploy"


@pytest.fixture(scope="module")
def pods(cluster):
    """One pod of each service, as admitted to a namespace under the restricted standard."""
    cluster.kubectl("apply", "--validate=strict", "-k", DEPLOY)
    api = Api(cluster, "podwake")
    wanted = sum(one["spec"]["replicas"] for one in api.list("StatefulSet"))
    eventually(lambda: len(api.list("Pod")), wanted)
    return {pod["spec"]["containers"][0]["args"][1]: pod["spec"] for pod in api.list("Pod")}


def test_every_service_has_pods_that_migrate_first(pods):
    assert pods.keys() == set(SERVICES)
    for pod in pods.values():
        (migrate,), (service,) = pod["initContainers"], pod["containers"]
        assert migrate["args"][0] == "migrate" and migrate["image"] == service["image"]
        given = settings.load({one["name"]: one.get("value", "") for one in service["env"]})
        assert given.metrics_address == f":{service['ports'][0]['containerPort']}"


def test_the_pods_ask_for_nothing_that_openshifts_restricted_v2_refuses(pods):
    """It assigns each namespace its own range of ids, so no fixed user or fsGroup can pass."""
    assert int(instruction("USER")) > 0  # elsewhere, runAsNonRoot needs a number in the image
    for pod in pods.values():
        assert pod["securityContext"] == {
            "runAsNonRoot": True,
            "runAsGroup": 0,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        for container in pod["initContainers"] + pod["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }
        sources = {source for volume in pod["volumes"] for source in volume}
        assert sources <= {"name", "emptyDir", "secret", "projected"}


def test_an_upgrade_can_leave_ingest_for_last(cluster, pods):
    applied = cluster.kubectl("apply", "-k", DEPLOY, "-l", "podwake.io/upgrade!=last")
    assert "statefulset.apps/replica" in applied and "statefulset.apps/ingest" not in applied


def test_an_account_enforces_once_its_own_role_is_bound(cluster, pods, install, api, tmp_path):
    def account(service):
        token = cluster.kubectl(
            "create", "token", "-n=podwake", pods[service]["serviceAccountName"]
        )
        entry = {"server": cluster.url, "certificate-authority": str(cluster.certificate)}
        (tmp_path / service).write_text(json.dumps(kubeconfig.of(entry, {"token": token.strip()})))
        return tmp_path / service

    podwake = install(user="alice", own_namespace="podwake")
    podwake.start("ingest", kubeconfig=account("ingest"))
    early = podwake.cli("run", "replica", kubeconfig=account("replica"), enforce="replica")
    assert "needs permission to" in early.stderr

    cluster.kubectl("apply", "--validate=strict", "-f", DEPLOY / "enforce")
    assert sorted(f.stem for f in (DEPLOY / "enforce").iterdir()) == sorted(settings.CONTROLLERS)
    for name in settings.CONTROLLERS:
        podwake.start(name, kubeconfig=account(name), enforce=name)
    for name, worker in zip(settings.CONTROLLERS, podwake.workers[1:], strict=True):
        podwake.wait_for(name, "enforcing", worker)
    owner = api.workload("web", 2)
    eventually(lambda: len(api.active(owner)), 2)


def test_the_documented_uninstall_leaves_nothing(cluster, pods, monkeypatch):
    """Keep this test last: it removes what the others use."""
    cluster.kubectl("apply", "-f", DEPLOY / "enforce" / "replica.yaml")
    section = (ROOT / "docs" / "install.md").read_text().partition("## Uninstalling")[2]
    monkeypatch.chdir(ROOT)
    for command in re.search(r"```sh\n(kubectl.*?)```", section, re.S)[1].splitlines():
        cluster.kubectl(*shlex.split(command)[1:])
    kinds = "namespaces,clusterroles,clusterrolebindings,rolebindings,leases,replicasets,rc,pdb"
    left = json.loads(cluster.kubectl("get", kinds, "-A", "-o", "json"))["items"]
    names = {f"{o['metadata'].get('namespace', '')}/{o['metadata']['name']}" for o in left}
    assert [name for name in names if "podwake" in name] == []
