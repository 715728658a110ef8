"""Matching audited calls to changes, on histories that are written for the purpose."""

import shlex

import pytest

from podwake.explain import actors
from podwake.explain.audit_query import audit_query
from podwake.explain.pod.why import WhyPod
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import Deployment, ReplicaSet
from podwake.model.audit import Batch, Call, Minute
from podwake.model.past import Where
from podwake.store import audit, history
from tests.support.causes import deleted_by, why


def audited(story, thing, *calls, cluster=""):
    """Each call is a user, its seconds from now, and other fields."""
    made = []
    for user, after, *other in calls:
        at = story.now + after
        fields = {"verb": "delete", "namespace": thing.namespace, "name": thing.name}
        fields |= dict(*other)
        made.append(Call(at=at, done_at=at + 0.01, kind=thing.kind, username=user, **fields))
    start = story.now // 60 * 60
    minutes = [Minute(cluster, m, m, m + 59.9) for m in range(start - 120, start + 180, 60)]
    audit.add(story.database, Batch(made, minutes))


def track(story, thing):
    past = story.context().past
    return past, past.tracks(Where(type(thing), uids=[thing.uid]))[0]


def deleter(story, thing):
    past, versions = track(story, thing)
    found = actors.who_deleted(past, versions.deletion)
    return (found.actor, found.confidence) if found.call else found.outcome


ALICE = ("alice", "observed")
COLLECTION = {"verb": "deletecollection", "name": ""}
DELETIONS = [
    ([("alice", 0.1)], ALICE),
    ([("alice", 0.1), ("system:node:n1", 0.2)], ALICE),
    ([("alice", 0.1), ("alice", 0.2)], ALICE),
    ([("alice", 0.1), ("bob", 0.9)], ALICE),  # ingest had seen it by then
    ([("bob", -5), ("alice", 0.1)], ALICE),  # a dry run
    ([("bob", 0.1), ("alice", 0.2)], "ambiguous"),  # the first may have been one
    ([("bob", 0.1, {"code": 429, "verb": "evict"}), ("alice", 0.2)], ALICE),
    ([("bob", 0.1, {"uid": "a-namesake"}), ("alice", 0.2)], ALICE),
    ([("alice", 0.1, {"code": 504})], ("alice", "inferred")),
    ([("alice", 0.1, COLLECTION)], ALICE),
    ([("alice", 0.1, COLLECTION | {"selective": True})], ("alice", "inferred")),
    ([("alice", 0.1, {"impersonated": "ci"})], ("alice (as ci)", "observed")),
    ([("alice", 0.1, {"namespace": "other"})], "missing"),
    ([("system:node:n1", 30)], "missing"),
]


def test_the_caller_of_a_deletion(story):
    pods = []
    for number, (calls, _) in enumerate(DELETIONS):
        pods.append(story.pod(f"web-{number}"))
        story.wait(600)
        audited(story, pods[-1], *calls)
        asked = story.now
        story.wait(0.3)
        story.change(pods[-1], deletion_at=asked + 30, deletion_grace=30)
        story.now = asked + 1
    assert [deleter(story, pod) for pod in pods] == [wanted for _, wanted in DELETIONS]


@pytest.mark.parametrize(
    ("rival", "confidence"), [("alice", "inferred"), ("system:kube-scheduler", "observed")]
)
def test_a_controller_that_raced_with_a_user_is_not_the_observed_cause(story, rival, confidence):
    owner = story.selecting(ReplicaSet, "web", replicas=1)
    pod = story.pod("a", owner)
    story.wait(9)
    story.change(owner, replicas=0)
    audited(story, pod, (rival, 0.1), ("kube-controller-manager", 0.105))
    answer = why(story, deleted_by(story, owner, pod))
    assert (answer.cause, answer.confidence, answer.caller) == ("scale-down", confidence, None)
    both = f"asked to delete it at that moment: {rival}, kube-controller-manager"
    assert any(fact.text.endswith(both) for fact in answer.evidence)


def test_a_namesake_never_takes_the_blame(story):
    def life(seconds, user=None):
        pod = story.pod("db-0")
        story.wait(seconds)
        audited(story, pod, *([(user, 0.001)] if user else []))
        story.terminate(pod)
        story.delete(pod)
        return pod

    first, unlogged, third, instant = life(9, "alice"), life(2), life(2, "bob"), life(0)
    assert [deleter(story, pod) for pod in (first, unlogged)] == [ALICE, "missing"]
    assert [deleter(story, pod) for pod in (third, instant)] == ["ambiguous"] * 2
    audited(story, instant, ("bob", 0.1))
    assert [deleter(story, pod) for pod in (third, instant)] == [("bob", "observed")] * 2
    audited(story, instant, ("alice", 0.2))
    assert [deleter(story, pod) for pod in (third, instant)] == [("bob", "inferred"), "ambiguous"]


BOB, PROBABLY_ALICE, PROBABLY_BOB = ("bob", "observed"), ("alice", "inferred"), ("bob", "inferred")
KUBELET = "system:node:n1"


@pytest.mark.parametrize(
    ("calls", "wanted"),
    [
        ([("alice", 0.1), (KUBELET, 0.2), ("bob", 0.5)], [PROBABLY_ALICE, PROBABLY_BOB]),
        ([("bob", 0.1), (KUBELET, 0.2), ("bob", 0.5)], [BOB, BOB]),
        ([("alice", 0.1), ("bob", 0.105)], ["ambiguous"] * 2),  # the calls overlap
        ([("alice", 0.1), ("alice", 0.3), ("bob", 0.5)], [PROBABLY_ALICE, "ambiguous"]),
        ([("alice", 0.1), ("bob", 0.3), ("alice", 0.5)], ["ambiguous"] * 2),
        ([("alice", 0.1), (KUBELET, 0.2)], ["ambiguous"] * 2),  # the log lacks a call
    ],
)
def test_namesakes_that_go_in_one_second_get_their_callers_by_order(story, calls, wanted):
    first = story.pod("db-0")
    story.wait(9)
    story.delete(story.terminate(first))
    second = story.terminate(story.pod("db-0"))
    audited(story, first, *calls)
    assert [deleter(story, pod) for pod in (first, second)] == wanted


def test_logs_of_two_clusters_name_a_caller_only_by_uid(story):
    pods = story.pod("a"), story.pod("b")
    story.wait(9)
    audited(story, pods[0], ("alice", 0), cluster="prod")
    audited(story, pods[1], ("alice", 0, {"uid": pods[1].uid}), cluster="staging")
    for pod in pods:
        story.terminate(pod)
    assert [deleter(story, pod) for pod in pods] == ["ambiguous", ALICE]


def test_the_caller_of_a_write_and_of_an_immediate_deletion(story):
    web, scale = story.add(Deployment, "web"), {"verb": "scale"}
    for replicas, calls in enumerate(
        [
            [("alice", -0.1, scale)],
            [("alice", -30, scale), ("hpa", -0.1, scale)],
            [("alice", -0.2, scale), ("hpa", -0.1, scale)],
            [("alice", -0.2, scale | {"revision": 6}), ("hpa", -0.1, scale | {"revision": 5})],
            [],
        ],
        2,
    ):
        story.wait(100)
        audited(story, web, *calls)
        story.change(web, replicas=replicas)
    story.wait(100)
    audited(story, web, ("alice", -0.1))
    story.delete(web)
    past, found = track(story, web)
    writes = [actors.who_wrote(past, *found.versions[n : n + 2]) for n in range(5)]
    assert [(w.actor, w.confidence) if w.call else w.outcome for w in writes] == [
        ALICE,
        ("hpa", "inferred"),
        "ambiguous",
        ALICE,
        "missing",
    ]
    assert deleter(story, web) == ALICE


def test_refused_evictions_are_counted_and_pruned_with_history(story):
    pod, budget = story.pod("web"), story.budget("web", 1, 1, 1)
    refused = {"verb": "evict", "code": 429, "budget": "web"}
    throttled = refused | {"budget": ""}
    audited(story, pod, ("bob", -9, refused), ("alice", 1, refused), ("alice", 6, refused))
    audited(story, pod, ("alice", 3, throttled))
    past, period = story.context().past, (0, story.now + 60)
    assert [r.attempts for r in actors.refused_evictions(past, pod, *period)] == [2, 1]
    (found,) = actors.refused_evictions(past, budget, *period)
    assert actors.refusal_fact(found).text == (
        "audit log: alice tried to evict shop/web and was refused by the budget web, 2 times"
    )
    assert actors.covered(past, story.now - 60, story.now + 60)
    assert not actors.covered(past, story.now, story.now + 600)
    history.prune(story.database, story.now + 600)
    assert not actors.refused_evictions(past, pod, *period) and not audit.feed(story.database)


@pytest.mark.parametrize(
    ("node", "place"),
    [
        ({"kubelet_version": "v1.34.1-eks-113cf36"}, "CloudWatch Logs Insights"),
        ({"kubelet_version": "v1.34.1-gke.1000"}, "Cloud Logging"),
        ({"labels": {"kubernetes.azure.com/cluster": "x"}}, "Log Analytics"),
    ],
)
def test_without_a_feed_the_answer_has_the_providers_query(story, node, place):
    story.add(Node, "n1", **node)
    pod = story.pod("web")
    story.wait(9)
    story.terminate(pod)
    texts = [fact.text for fact in story.ask(WhyPod(pod.uid)).caller_query]
    assert any(place in text for text in texts) and any('web"' in text for text in texts)


def test_a_name_stays_text_in_the_shell_and_in_jq(story):
    odd = Pod(namespace="shop", name="a'\"$(b)\\(c)", uid="u")
    _, query = audit_query(story.context().past, odd, actors.Window(100, 101))
    _, _, program, _ = shlex.split(query.text)
    assert r'''.objectRef.name == "a'\"$(b)\\(c)"''' in program
