"""What is recorded of real controllers' messages and real clients' writes, and how to read it."""

import itertools
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from podwake.model.entries import Progress
from tests.support.api import POD_SPEC
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
CLUSTER = {"scheduler": True, "controllers": ("deployment", "replicaset", "resourcequota")}


@pytest.fixture(scope="module")
def podwake(install_for_module):
    podwake = install_for_module()
    podwake.start("ingest")
    podwake.run("history")
    return podwake


def state(podwake, obj):
    query = "SELECT state FROM versions WHERE uid = %s ORDER BY at DESC, revision DESC"
    return next((row.state for row in podwake.sql(query, obj["metadata"]["uid"])), {})


def details(conditions):
    return [detail for one in conditions if one for detail in one.get("details", ())]


def test_the_schedulers_reasons_and_who_cordoned(api, podwake, cluster):
    room = {"allocatable": {"cpu": "1", "memory": "1Gi", "pods": "10"}}
    for name in "cordoned", "small", "tainted":
        api.create("Node", name, labels={"pool": "web"})  # a bare object's managers are not tracked
        api.patch("Node", name, {"status": room}, "status")
        api.patch("Node", name, {"spec": {"taints": None}})
    cluster.kubectl("cordon", "cordoned")
    cluster.kubectl("taint", "node", "tainted", "pool=web:NoSchedule")
    large = POD_SPEC["containers"][0] | {"resources": {"requests": {"cpu": "2"}}}
    attempts = itertools.count()

    def counts():
        """Of a new pod each time: the scheduler may see a pod before it sees the taint."""
        pod = api.pod(f"large-{next(attempts)}", spec={"containers": [large]})
        found = eventually(lambda: details([state(podwake, pod).get("unscheduled")]))
        return {detail["category"]: detail["numbers"] for detail in found}

    ruled_out = dict.fromkeys(("cordoned", "insufficient", "taint"), {"count": 1})  # noqa: RUF024
    eventually(counts, {"nodes": {"total": 3}, **ruled_out})

    def managers(node, field):
        return [one["manager"] for one in state(podwake, api.get("Node", node)).get(field, ())]

    eventually(lambda: managers("tainted", "tainted_by"), ["kubectl-taint"])
    eventually(lambda: managers("cordoned", "cordoned_by"), ["kubectl"])
    tainted = state(podwake, api.get("Node", "tainted"))
    assert tainted["allocatable"] == {"cpu": 1000, "memory": 1 << 30, "pods": 10}


@pytest.mark.parametrize("refuser", ["quota", "pod-security", "priority-class"])
def test_what_refuses_a_deployments_pods(api, podwake, refuser):
    if refuser == "quota":
        api.create("ResourceQuota", "none", {"hard": {"pods": "0"}})
        eventually(lambda: "exceeded quota" in api.admission_refusal())
    if refuser == "pod-security":
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.patch("Namespace", api.namespace, {"metadata": {"labels": labels}})
        eventually(lambda: "forbidden" in api.admission_refusal())
    pod = {"priorityClassName": "absent"} if refuser == "priority-class" else None
    web = api.workload("web", 1, "Deployment", pod)
    (found,) = eventually(lambda: details(state(podwake, web).get("conditions", ())))
    assert found["category"] == refuser
    assert {"none", "restricted", "absent"} & set(found["names"].values())


def test_a_change_of_template_names_its_parts_and_its_writer_even_after_a_restart(
    api, podwake, cluster
):
    web = api.workload("web", 0, "Deployment")

    def change(*command):
        cluster.kubectl("-n", api.namespace, *command)
        generation = api.get("Deployment", "web")["metadata"]["generation"]
        eventually(lambda: state(podwake, web).get("generation", 0) >= generation)
        found = state(podwake, web)["template"]["change"]
        return found.get("parts"), found.get("writer", {}).get("manager")

    eventually(lambda: state(podwake, web))
    assert change("set", "image", "deploy/web", "app=app:2") == (
        ["containers/app/image"],
        "kubectl-set",
    )
    assert change("scale", "deploy/web", "--replicas=1")[0] == ["containers/app/image"]
    assert state(podwake, web)["scaled_by"] == [{"manager": "kubectl", "subresource": "scale"}]

    podwake.workers[-2].stop()
    began = time.time()
    podwake.start("ingest")
    eventually(lambda: listed_at(podwake) > began)
    assert change("rollout", "restart", "deploy/web") == (["restart"], "kubectl-rollout")
    assert not podwake.sql("SELECT * FROM gaps")


def listed_at(podwake):
    reports = [record for record in podwake.records("progress") if isinstance(record, Progress)]
    return reports[-1].kinds["Deployment"].listed_at


def test_the_documented_snippet_reads_a_whole_topic(api, podwake):
    pod = api.pod("web")
    eventually(lambda: state(podwake, pod))
    snippet = re.search(r"```python\n(.*?)```", (ROOT / "docs/topics.md").read_text(), re.DOTALL)[1]
    where = podwake.given["kafka"], f"{podwake.given['topic_prefix']}.pods"
    command = [sys.executable, "-c", snippet, *where]
    assert f" {api.namespace} web\n" in subprocess.check_output(
        command, cwd=ROOT, text=True, timeout=60
    )
