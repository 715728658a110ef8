"""Simulated nodes, seen through a real API server."""

import json
import socket
import time
import uuid

import pytest

from podwake.sandbox.kubelet.runtime import EXIT_CODE, READY, RUN_SECONDS, STOP_SECONDS
from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import SandboxError
from tests.support.cluster import Cluster
from tests.support.kubelet import images
from tests.support.kubelet.bubblewrap import Bubblewrap
from tests.support.kubelet.inputs import expand
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), scheduler=True) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def nodes(cluster):
    with Nodes(cluster.kubeconfig_for("kubelet"), ["pretend"]) as nodes:
        yield nodes


@pytest.fixture(scope="module")
def run(cluster, busybox, tmp_path_factory):
    """Creates a pod that really runs `script`, or else what `main` says."""
    stand_ins = {
        "busybox*": images.busybox(busybox),
        "bare": images.only("cat"),
        "greeter": images.host("echo", "hello"),
    }
    runtime = Bubblewrap(tmp_path_factory.mktemp("pods"), stand_ins)

    def run(script=None, main=None, **spec):
        main = ({"command": ["sh", "-c", script]} if script else {}) | (main or {})
        return Pod(cluster, "real", main=main, restartPolicy="Never", **spec)

    with Nodes(cluster.kubeconfig_for("kubelet"), ["real"], runtime):
        yield run


def create(cluster, kind, name, metadata=None, **fields):
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **(metadata or {})}}
    cluster.kubectl("create", "--validate=false", "-f-", stdin=json.dumps(manifest | fields))


class Pod:
    def __init__(self, cluster, node, notes=None, main=None, **spec):
        self.kubectl, self.name = cluster.kubectl, f"pod-{uuid.uuid4().hex[:8]}"
        spec["containers"] = [{"name": "main", "image": "any", **(main or {})}]
        spec["nodeSelector"] = {"kubernetes.io/hostname": node}
        create(cluster, "Pod", self.name, {"annotations": notes}, spec=spec)

    def get(self):
        return json.loads(
            self.kubectl("get", "pod", self.name, "--ignore-not-found", "-ojson") or "0"
        )

    def reaches(self, phase):
        return eventually(lambda: (status := self.get()["status"])["phase"] == phase and status)

    def is_ready(self):
        conditions = self.get()["status"].get("conditions", ())
        return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    def state(self, name):
        statuses = self.get()["status"].get("containerStatuses")
        return statuses[0]["state"].get(name, {}) if statuses else {}

    def logs(self, *options):
        return self.kubectl("logs", self.name, "-c", "main", *options)

    def delete(self, *options):
        self.kubectl("delete", "pod", self.name, "--wait=false", *options)


def test_a_pod_is_scheduled_started_and_deleted(cluster, nodes):
    pod = Pod(cluster, "pretend")
    assert pod.reaches("Running")["podIP"]
    assert pod.is_ready()
    pod.kubectl("annotate", "pod", pod.name, f"{READY}=false")
    eventually(lambda: not pod.is_ready())
    pod.delete()
    eventually(lambda: not pod.get())


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (3, "Failed")])
def test_annotations_decide_how_a_pod_ends(cluster, nodes, code, phase):
    notes = {RUN_SECONDS: "0", EXIT_CODE: str(code)}
    init = [{"name": "first", "image": "any"}]
    pod = Pod(cluster, "pretend", notes, restartPolicy="Never", initContainers=init)
    pod.reaches(phase)
    assert pod.state("terminated")["exitCode"] == code


def test_a_pod_that_will_not_stop_is_killed_when_its_grace_is_over(cluster, nodes):
    pod = Pod(cluster, "pretend", {STOP_SECONDS: "inf"})
    pod.reaches("Running")
    start = time.monotonic()
    pod.delete("--grace-period=2")
    eventually(lambda: not pod.get())
    assert time.monotonic() - start >= 2


def test_a_dead_node_finishes_no_deletion_until_it_is_back(cluster, nodes):
    nodes.add("doomed")
    pod = Pod(cluster, "doomed")
    pod.reaches("Running")
    nodes.kill("doomed")
    assert "NotReady" in cluster.kubectl("get", "node", "doomed")
    assert not pod.is_ready()
    pod.delete()
    Pod(cluster, "pretend").reaches("Running")  # One watch: the deletion has been seen by now.
    assert pod.get()["status"]["phase"] == "Running"
    with pytest.raises(SandboxError, match="no simulated node 'doomed'"):
        nodes.kill("doomed")
    nodes.add("doomed")
    eventually(lambda: not pod.get())


def test_a_node_can_reject_every_new_pod(cluster, nodes):
    nodes.add("full")
    nodes.reject_pods("full")
    status = Pod(cluster, "full").reaches("Failed")
    assert status["reason"] == "OutOfcpu" and "containerStatuses" not in status
    nodes.reject_pods("full", "")
    Pod(cluster, "full").reaches("Running")


def test_expansion_follows_the_kubelet():
    assert expand("$(A) $$(A) $(B) $A $$ $(A", {"A": "$$"}) == "$$ $(A) $(B) $A $ $(A"


def test_exit_code_logs_and_the_end_of_the_termination_message(run):
    pod = run("echo one; printf two; seq 2000 >/dev/termination-log; exit 7")
    pod.reaches("Failed")
    ended = pod.state("terminated")
    assert ended["exitCode"] == 7
    assert len(ended["message"]) == 4096 and ended["message"].endswith("\n2000\n")
    assert pod.logs() == "one\ntwo"
    assert pod.logs("--tail=1") == "two"
    assert pod.logs("--limit-bytes=2") == "on"


def test_variables_and_volumes_wait_for_their_sources(cluster, run):
    env = [
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        {"name": "SET", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}},
        {"name": "ALL", "value": "$(POD) $(KEY) $(SET)"},
    ]
    field = {"path": "k", "fieldRef": {"fieldPath": "metadata.namespace"}}
    volumes = [
        {"name": "s", "secret": {"secretName": "s"}},
        {"name": "c", "configMap": {"name": "c"}},
        {"name": "d", "downwardAPI": {"items": [field]}},
    ]
    mounts = [{"name": name, "mountPath": f"/in/{name}"} for name in "scd"]
    script = "python -c 'import os; print(os.environ[\"ALL\"], os.getcwd())'; cat s/k c/k d/k"
    pod = run(script, {"env": env, "volumeMounts": mounts, "workingDir": "/in"}, volumes=volumes)
    eventually(lambda: pod.state("waiting").get("message") == 'secret "s" not found')
    create(cluster, "Secret", "s", stringData={"k": "hidden"})
    create(cluster, "ConfigMap", "c", data={"k": "plain"})
    pod.reaches("Succeeded")
    assert pod.logs() == f"{pod.name} hidden plain /in\nhiddenplaindefault"


def test_a_claim_is_bound_and_outlives_its_pods(cluster, run):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    create(cluster, "PersistentVolumeClaim", "kept", spec=spec)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "kept"}}]
    main = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    for expected in "x\n", "x\nx\n":
        pod = run("echo x >>/v/file; cat /v/file", main, volumes=volumes)
        pod.reaches("Succeeded")
        assert pod.logs() == expected


def test_an_init_container_brings_a_shell_to_an_image_without_one(run):
    missing = run("true", {"image": "bare"})
    mounts = [{"name": "v", "mountPath": "/v"}]
    copy = {"name": "copy", "image": "busybox:1", "command": ["cp", "/bin/busybox", "/v"]}
    pod = run(
        main={"image": "bare", "command": ["/v/busybox", "ls", "/bin"], "volumeMounts": mounts},
        initContainers=[copy | {"volumeMounts": mounts}],
        volumes=[{"name": "v", "emptyDir": {}}],
    )
    pod.reaches("Succeeded")
    assert pod.logs() == "cat\n"
    missing.reaches("Failed")
    assert missing.state("terminated")["reason"] == "StartError"


def test_a_failed_init_container_fails_the_pod(run):
    pod = run("true", initContainers=[{"name": "no", "image": "any", "command": ["false"]}])
    pod.reaches("Failed")
    assert pod.state("waiting")["reason"] == "PodInitializing"


def test_arguments_go_to_the_stand_ins_entrypoint(run):
    pod = run(main={"image": "greeter", "args": ["you"]})
    pod.reaches("Succeeded")
    assert pod.logs() == "hello you\n"


def test_a_container_reaches_neither_our_listener_nor_our_files(run, tmp_path):
    (tmp_path / "ours").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        pod = run(f'python -c "{connect}"; ls {tmp_path}/ours; test -w /usr || echo read-only')
        pod.reaches("Succeeded")
    for refusal in "ConnectionRefusedError", "No such file", "read-only":
        assert refusal in pod.logs()


def test_a_host_path_is_refused(run, tmp_path):
    volumes = [{"name": "v", "hostPath": {"path": str(tmp_path)}}]
    pod = run("true", {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}, volumes=volumes)
    eventually(lambda: "does not support the hostPath" in pod.state("waiting").get("message", ""))


def test_deletion_sends_sigterm(run):
    pod = run("trap 'exit 9' TERM; echo up; sleep 600 & wait")
    pod.kubectl("patch", "pod", pod.name, "-p", '{"metadata":{"finalizers":["test.io/keep"]}}')
    pod.reaches("Running")
    eventually(pod.logs)
    pod.delete()
    pod.reaches("Failed")
    assert pod.state("terminated")["exitCode"] == 9


def test_the_deadline_kills_a_command_that_ignores_sigterm(run):
    pod = run("exec sleep 600", terminationGracePeriodSeconds=1)
    pod.reaches("Running")
    pod.kubectl("patch", "pod", pod.name, "-p", '{"spec":{"activeDeadlineSeconds":1}}')
    assert pod.logs("--follow") == ""
    assert pod.reaches("Failed")["reason"] == "DeadlineExceeded"
    assert pod.state("terminated")["exitCode"] == 137
