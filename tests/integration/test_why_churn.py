"""`why pod` on pods whose ends are known, while podwake only observes the built-in controllers."""

import json
import time
from collections import Counter, defaultdict
from itertools import combinations

import pytest

from podwake.explain.pod.why import WhyPod
from podwake.explain.queries import new_context
from podwake.explain.replay.compare import ReplayDecisions
from podwake.kinds.times import parse
from podwake.sandbox.nodes import Nodes
from podwake.store.database import Database
from podwake.store.past import snapshot
from tests.support import churn
from tests.support.past import ask, caught_up

CLUSTER = churn.CLUSTER
SCENES = (
    "out_of_service",
    "finished",
    "namespace",
    "preemption",
    "taint",
    "job",
    "daemon_set",
    "autoscaler",
    "shutdown",
)
CALLERS = {"eviction": "admin", "direct-delete": "admin", "preemption": "kube-scheduler"}
"""For other causes, a built-in controller calls."""
RACE = 5.0
"""A controller acts on its cache, so may still delete a pod this long after another caller has."""


def score(podwake, run):
    """The answers by UID, and those that are wrong."""
    restarted = run.restarted()
    with snapshot(Database(podwake.settings)) as past:
        context = new_context(past, time.time(), 900)
        answers = {uid: ask(context, WhyPod(uid)) for uid in {*run.truth, *restarted}}
    rows = [
        (truth, answers[uid].cause, answers[uid].confidence, uid)
        for uid, truth in run.truth.items()
    ]
    for uid, truth in restarted.items():
        (restart,) = answers[uid].restarts
        rows.append((truth, restart.cause.mechanism, restart.cause.confidence, uid))
    for (truth, said, confidence), count in sorted(
        Counter(row[:3] for row in rows).items(), key=str
    ):
        print(f"{count:4}  {truth:22}{said!s:22}{confidence}")
    wrong = [
        (truth, confidence, answers[uid]) for truth, said, confidence, uid in rows if said != truth
    ]
    print(f"{len(rows) - len(wrong)} of {len(rows)} right, of which {len(restarted)} restarts")
    for truth, confidence, answer in wrong:
        print(truth, confidence, answer.conclusion, [fact.text for fact in answer.evidence])
    return answers, wrong, len(rows)


def raced_names(cluster):
    """The pod names that the test and a controller both asked to delete, with calls that overlap.

    Either caller may then have left the record that `why` reads, so the cause has no single truth.
    """
    calls = defaultdict(list)
    for entry in map(json.loads, cluster.audit_log.read_text().splitlines()[:-1]):
        target, user = entry.get("objectRef", {}), entry["user"]["username"]
        deleting = entry["verb"] == "delete" or target.get("subresource") == "eviction"
        if deleting and target.get("resource") == "pods" and user != "kubelet":
            times = entry["requestReceivedTimestamp"], entry["stageTimestamp"]
            calls[target["namespace"], target["name"]].append((user, *map(parse, times)))
    return {
        name
        for name, made in calls.items()
        for (user, began, ended), (other, other_began, other_ended) in combinations(made, 2)
        if user != other and began < other_ended + RACE and other_began < ended + RACE
    }


def judge(install, cluster, seed, size, apps, scenes):
    podwake = install(cluster)
    podwake.run("ingest", "history", "replica", "node-cleanup", "disruption")
    with Nodes(cluster.kubeconfig_for("kubelet"), ()) as nodes:
        run = churn.Churn(cluster, nodes, seed, size)
        run.run(apps, scenes)
    context = caught_up(podwake)
    _, guessed, total = score(podwake, run)
    imported = podwake.cli("audit", "import", str(cluster.audit_log))
    assert "The audit log covers" in imported.stdout, imported.stderr
    answers, wrong, _ = score(podwake, run)
    deleted = {uid: answers[uid] for uid in run.truth if answers[uid].state != "failed"}
    callers = {uid: a.caller and a.caller.username for uid, a in deleted.items()}
    print(f"{sum(map(bool, callers.values()))} of {len(deleted)} deletions name their caller")
    raced = raced_names(cluster)
    alone = {uid for uid, a in answers.items() if (a.namespace, a.name) not in raced}
    print(f"{len(answers) - len(alone)} pods have a name for which two callers raced")
    observed = [answer for _, confidence, answer in guessed + wrong if confidence == "observed"]
    assert [answer for answer in observed if answer.uid in alone] == []
    named = {uid: caller for uid, caller in callers.items() if caller and uid in alone}
    assert named == {uid: CALLERS.get(run.truth[uid], "kube-controller-manager") for uid in named}
    assert len(named) >= 0.9 * len(alone & callers.keys())
    replayed = ask(context, ReplayDecisions())
    assert replayed.checked["replica"] and not replayed.differences
    return podwake, answers, total, len(guessed), len(wrong)


def test_each_pod_gets_its_cause(install, cluster):
    """The built-in collector takes over a minute for a missing node; the long run has that."""
    podwake, answers, total, guessed, wrong = judge(
        install, cluster, seed=1, size=3, apps=4, scenes=SCENES
    )
    # Without an audit log, a deletion by hand amid a controller's own can pass for one.
    assert total > 60 and guessed <= 0.15 * total and wrong <= 0.08 * total
    assert any(a.actor == "horizontal-pod-autoscaler" for a in answers.values())
    assert any("image of app app -> app:" in a.conclusion for a in answers.values())
    tainted = next(a for a in answers.values() if a.cause == "taint")
    done = podwake.cli("why", "po", tainted.uid, "-n", tainted.namespace, "-o", "json")
    told = json.loads(done.stdout)
    assert (told["cause"], told["confidence"], told["uid"]) == ("taint", "observed", tainted.uid)
    assert told["last_state"]["phase"] == "Running"
    assert told["replacement"]["uid"] != tainted.uid


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_thousand_endings_and_restarts_get_their_causes(install, new_cluster):
    cluster, scenes = new_cluster(**CLUSTER), ("node_missing", *SCENES * 2)
    _, _, total, guessed, wrong = judge(install, cluster, seed=2, size=10, apps=30, scenes=scenes)
    assert total >= 1000 and max(guessed, wrong) <= 0.02 * total
