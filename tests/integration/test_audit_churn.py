"""With the built-in controllers at work, a log of metadata alone names every deletion's caller."""

from collections import Counter

import pytest

from podwake.explain.pod.why import WhyPod
from podwake.sandbox.nodes import Nodes
from tests.support import churn
from tests.support.past import ask, caught_up

SCENES = "out_of_service", "finished", "namespace", "preemption", "taint"
MANAGER = "kube-controller-manager"
CALLERS = {
    "scale-down": MANAGER,
    "rollout": MANAGER,
    "owner-deleted": MANAGER,
    "namespace-deleted": MANAGER,
    "taint": MANAGER,
    "preemption": "kube-scheduler",
    "eviction": "admin",
    "direct-delete": "admin",
}


@pytest.mark.long
def test_every_deletion_names_its_caller(install, new_cluster):
    cluster = new_cluster(**churn.CLUSTER | {"audited": True})
    podwake = install(cluster)
    podwake.run("ingest", "history")
    with Nodes(cluster.kubeconfig_for("kubelet"), ()) as nodes:
        run = churn.Churn(cluster, nodes, 3, 4)
        run.run(6, SCENES)
    context = caught_up(podwake)
    done = podwake.cli("audit", "import", cluster.audit_log)
    assert (done.returncode, done.stderr) == (0, "")
    score = Counter()
    for uid, truth in run.truth.items():
        answer = ask(context, WhyPod(uid))
        if answer.state in ("deleted", "terminating"):
            who = answer.caller
            score[truth, who and who.username, who and who.confidence] += 1
    print(*score.items(), sep="\n")
    for truth, user, confidence in score:
        assert (user, confidence) == (CALLERS.get(truth, user), "observed"), truth
    assert {truth for truth, _, _ in score} >= CALLERS.keys()
