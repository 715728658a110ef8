"""One release's life, by the real helm on the real API server. The tests build on each other.

No container runs. A test marks pods ready itself, and runs a pod's command as a local process with
the pod's arguments, variables and account.
"""

import json
import subprocess
import sys

import pytest

from podwake import settings
from podwake.kube import kubeconfig
from podwake.sandbox.process import run
from tests.support import chart
from tests.support.api import Api
from tests.support.tools import tool
from tests.support.waiting import eventually

CLUSTER = {"controllers": ["statefulset"]}
ENFORCING = {"enforce": "all", "console": {"auth": "kubernetes"}, "audit": {"enabled": True}}
ENFORCING_PODS = {f"{name}-{n}" for name in (*settings.CONTROLLERS, "ingest") for n in (0, 1)}


class Release:
    def __init__(self, cluster, directory, program="helm"):
        self.cluster, self.directory, self.program = cluster, directory, program
        self.name = f"by-{program}"
        self.api = Api(cluster, self.name)
        self._flags = f"--kubeconfig={cluster.kubeconfig}", f"--namespace={self.name}", self.name
        self._env = {"HOME": str(directory)}
        cluster.kubectl("create", "namespace", self.name)
        cluster.kubectl("label", "ns", self.name, "pod-security.kubernetes.io/enforce=restricted")

    def apply(self, values):
        command = chart.command("upgrade", "--install", *self._flags, program=self.program)
        return run("helm upgrade", command, input=chart.with_image(values), env=self._env)

    def uninstall(self):
        run("helm uninstall", [tool(self.program), "uninstall", *self._flags], env=self._env)

    def pods(self):
        """Those that are not terminating. While a pod is replaced, its name is missing."""
        live = [pod for pod in self.api.list("Pod") if "deletionTimestamp" not in pod["metadata"]]
        return {pod["metadata"]["name"]: pod["spec"] for pod in live}

    def wait_for_rollout(self):
        """Wait until the StatefulSet controller has no pod left to make or replace."""

        def done(one):
            status = one["status"]
            current = status.get("observedGeneration") == one["metadata"]["generation"]
            return current and status.get("updatedReplicas") == one["spec"]["replicas"]

        eventually(lambda: all(map(done, self.api.list("StatefulSet"))), timeout=120)

    def tags(self):
        return {name: pod["containers"][0]["image"][-1] for name, pod in self.pods().items()}

    def mark_ready(self, *names):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        for name in names:
            self.api.patch("Pod", name, {"status": status}, "status")

    def settings(self, name):
        """Those that the pod would have, less its ports."""
        pod = self.pods()[name]
        token = self.cluster.kubectl("create", "token", "-n", self.name, pod["serviceAccountName"])
        entry = {"server": self.cluster.url, "certificate-authority": str(self.cluster.certificate)}
        file = self.directory / name
        file.write_text(json.dumps(kubeconfig.of(entry, {"token": token.strip()})))
        env = {one["name"]: one.get("value", self.name) for one in pod["containers"][0]["env"]}
        given = {k[8:].lower(): v for k, v in env.items() if not k.endswith("_ADDRESS")}
        return given | {"kubeconfig": file}

    def leftovers(self):
        kinds = "sts,svc,sa,secrets,cm,rolebindings,leases,rs,rc,pdb"
        own = self.cluster.kubectl("get", kinds, "-n", self.name, "-o", "name").split()
        wide = self.cluster.kubectl("get", "clusterroles,clusterrolebindings", "-o", "name").split()
        return own + [name for name in wide if f"{self.name}-" in name]


@pytest.fixture(scope="module")
def release(cluster, tmp_path_factory):
    return Release(cluster, tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="module")
def podwake(install_for_module):
    return install_for_module(user="alice")


def test_the_default_pod_is_admitted_and_its_account_can_observe(release, podwake):
    assert "podwake only observes" in release.apply({"image": {"repository": "podwake", "tag": 1}})
    release.wait_for_rollout()
    assert release.tags() == {"podwake-0": "1"}
    _, *services = release.pods()["podwake-0"]["containers"][0]["args"]
    podwake.run(*services, **release.settings("podwake-0"), console_address="127.0.0.1:0").stop()


def test_enforcing_gives_each_controller_pods_and_rights_of_its_own(release, podwake):
    release.apply(ENFORCING | {"image": {"repository": "podwake", "tag": 1}})
    release.wait_for_rollout()
    assert release.pods().keys() == ENFORCING_PODS | {"podwake-0"}
    podwake.start("ingest", **release.settings("ingest-0"))
    workers = {c: podwake.start(c, **release.settings(f"{c}-0")) for c in settings.CONTROLLERS}
    for name, worker in workers.items():
        podwake.wait_for(name, "enforcing", worker)
    shared = f"--as=system:serviceaccount:{release.name}:podwake"
    rights = release.cluster.kubectl("auth", "can-i", "--list", "-n", release.name, shared)
    assert "tokenreviews" in rights and "delete" not in rights and "patch" not in rights


def test_in_an_upgrade_ingest_starts_after_the_last_reader_is_replaced(release, podwake, tmp_path):
    release.mark_ready("podwake-0", *ENFORCING_PODS)
    release.apply(ENFORCING | {"image": {"repository": "podwake", "tag": 2}})
    # The rollout rests here, since each StatefulSet waits for its new pod to be ready.
    first = {name: "1" if name.endswith("-0") else "2" for name in ENFORCING_PODS}
    eventually(release.tags, first | {"podwake-0": "2"}, timeout=120)

    (migrate,) = release.pods()["ingest-1"]["initContainers"]
    args = [arg.replace("$(POD_NAME)", "ingest-1") for arg in migrate["args"]]
    env = podwake.env(**release.settings("ingest-1"))
    log = tmp_path / "log"
    with log.open("w") as out:
        command = [sys.executable, "-m", "podwake", *args]
        process = subprocess.Popen(command, env=env, stderr=out)
    try:
        eventually(lambda: "workflow-0" in log.read_text(), timeout=120)
        release.mark_ready("replica-1", "node-cleanup-1", "workflow-1")
        eventually(lambda: "['disruption-0']" in log.read_text(), timeout=120)
        assert process.poll() is None
        release.mark_ready("disruption-1")
        assert process.wait(120) == 0
    finally:
        process.kill()
    assert [name for name, tag in release.tags().items() if tag == "1"] == ["ingest-0"]


def test_uninstalling_under_running_enforcers_leaves_no_lease_or_canary(release):
    def made():
        return [
            name for name in release.leftovers() if name.startswith("lease") or "canary" in name
        ]

    eventually(lambda: len(made()), 7)
    release.uninstall()
    assert release.leftovers() == []


def test_helm_3_installs_upgrades_and_uninstalls_it_too(cluster, tmp_path):
    release = Release(cluster, tmp_path, "helm3")
    release.apply({})
    assert "podwake enforces replica, node-cleanup" in release.apply(ENFORCING)
    cluster.kubectl(
        "create", "pdb", "podwake-canary", "-n", release.name, "--selector=a=b", "--min-available=1"
    )
    release.uninstall()
    assert release.leftovers() == []
