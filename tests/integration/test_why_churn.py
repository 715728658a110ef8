"""`why pod` on pods whose ends are known, while podwake only observes the built-in controllers."""

import json
from collections import Counter
from typing import get_args

import pytest

from podwake.explain.pod import cause
from podwake.explain.pod.why import WhyPod
from podwake.explain.replay.compare import ReplayDecisions
from podwake.sandbox.nodes import Nodes
from tests.support import churn
from tests.support.past import ask, caught_up

CLUSTER = churn.CLUSTER
CAUSES = set(get_args(cause.Name)) - {"unknown"}
SCENES = "out_of_service", "finished", "namespace", "preemption", "taint"


def judge(install, cluster, seed, size, apps, scenes):
    podwake = install(cluster)
    podwake.run("ingest", "history", "replica", "node-cleanup", "disruption")
    with Nodes(cluster.kubeconfig_for("kubelet"), ()) as nodes:
        run = churn.Churn(cluster, nodes, seed, size)
        run.run(apps, scenes)
    context = caught_up(podwake)
    answers = {uid: ask(context, WhyPod(uid)) for uid in run.truth}
    score = Counter((run.truth[uid], a.cause, a.confidence) for uid, a in answers.items())
    for (truth, said, confidence), count in sorted(score.items()):
        print(f"{count:4}  {truth:22}{said:22}{confidence}")
    wrong = [(run.truth[uid], a) for uid, a in answers.items() if a.cause != run.truth[uid]]
    assert [entry for entry in wrong if entry[1].confidence == "observed"] == []
    assert len(wrong) <= 0.05 * len(answers), wrong
    replayed = ask(context, ReplayDecisions())
    assert replayed.checked["replica"] and not replayed.differences
    return podwake, run.truth, answers


def test_each_pod_gets_its_cause(install, cluster):
    """The built-in collector takes over a minute for a missing node; the long run has that."""
    podwake, truth, answers = judge(install, cluster, seed=1, size=3, apps=4, scenes=SCENES)
    assert set(truth.values()) == CAUSES - {"node-missing"}
    evicted = next(a for a in answers.values() if a.cause == "eviction" and a.name[-2] != "-")
    done = podwake.cli("why", "po", evicted.name, "-n", evicted.namespace, "-o", "json")
    told = json.loads(done.stdout)
    assert (told["cause"], told["confidence"], told["uid"]) == ("eviction", "observed", evicted.uid)
    assert told["last_state"]["phase"] == "Running"
    assert told["replacement"]["uid"] != evicted.uid


@pytest.mark.long
def test_five_hundred_pods_get_their_causes(install, new_cluster):
    scenes = ("node_missing", *SCENES) * 3
    _, truth, _ = judge(install, new_cluster(**CLUSTER), seed=2, size=8, apps=20, scenes=scenes)
    assert len(truth) >= 500 and set(truth.values()) == CAUSES
