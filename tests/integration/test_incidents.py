"""`why node`, `report` and `timeline`, on made-up histories."""

import json
import subprocess
import sys

import pytest

from podwake.explain.answer import moment
from podwake.explain.gone import ListGone
from podwake.explain.node.why import WhyNode
from podwake.explain.report import markdown
from podwake.explain.report.query import WriteReport
from podwake.explain.scoped import ScopedPast
from podwake.explain.timeline import ListChanges
from podwake.kinds.base import Condition, Writer
from podwake.kinds.event import Event
from podwake.kinds.namespace import Namespace
from podwake.kinds.node import Taint
from podwake.kinds.workload import Deployment, ReplicaSet
from tests.support.past import ask, new_story, store_causes

HOSTILE = "![x](http://evil.example)\n# @all <b>"


def cli(story, *args):
    command = [sys.executable, "-m", "podwake", *args, "--database-url", story.url]
    return subprocess.run([*command, "--stale-after", "1d"], capture_output=True, text=True)


@pytest.fixture(scope="module")
def failure(postgres):
    """n1 fails, its pods are evicted 5 minutes later, and 10 minutes after that it is deleted."""
    with new_story(postgres) as story:
        node, _ = story.node(), story.node("n2")
        web = story.add(Deployment, "web", replicas=2, ready_replicas=2)
        story.add(Deployment, "elsewhere", replicas=1, namespace="other")
        owner = story.selecting(ReplicaSet, "web-1", web, replicas=2)
        pods = [story.pod(name, owner) for name in "ab"]
        story.wait(100)
        story.failed_at = story.now
        silent = {"ready_at": story.now, "readiness": Condition("Ready", "Unknown")}
        taints = (Taint("node.kubernetes.io/unreachable", "NoExecute"),)
        story.change(node, ready=False, taints=taints, **silent)
        story.change(web, ready_replicas=0)
        story.wait(300)
        for pod in pods:
            story.terminate(
                pod, disruption_reason="DeletionByTaintManager", disruption_at=story.now
            )
        story.wait(20)
        story.change(web, ready_replicas=1)
        story.wait(10)
        story.change(web, replicas=1, scaled_by=(Writer(HOSTILE),))
        story.wait(570)
        story.delete(node)
        story.pod("guarded", node="n2", app="db")
        story.budget("db", 1, 1, 1, app="db", min_available=1)
        story.wait(60)
        store_causes(story)
        yield story


def test_a_nodes_story_starts_at_its_failure(failure):
    answer = failure.ask(WhyNode("n1"))
    assert answer.conclusion == (
        "Node n1 failed (its kubelet stopped reporting) 16m ago; 15m later it was deleted. "
        "In that time it lost 2 pods (2 taint)."
    )
    assert (answer.label, answer.drain, len(answer.gone.gone)) == ("deleted", None, 2)
    during = failure.ask(WhyNode("n1", moment(failure.failed_at + 60)))
    assert "1m ago. It is now NotReady. In that time it lost no pod." in during.conclusion
    before = failure.ask(WhyNode("n1", moment(failure.failed_at - 10)))
    assert before.label == "Ready" and "no failure" in before.conclusion


def test_why_node_still_stops_a_script_whose_drain_is_blocked(failure):
    blocked = cli(failure, "why", "node/n2", "-o", "json")
    assert blocked.returncode == 1, blocked.stderr
    told = json.loads(blocked.stdout)
    assert told["drain"]["verdict"] == "blocked" and "blocked by shop/db" in told["conclusion"]
    several = cli(failure, "why", "node", "n1", "n2")
    assert several.returncode == 2 and "why drain" in several.stderr
    assert "it was deleted" in cli(failure, "why", "node", "n1").stdout


def test_a_node_that_recovered_tells_only_its_latest_trouble(story):
    node = story.node(ready=False, taints=(Taint("gpu", "NoSchedule"),))
    story.change(node, ready=True)
    assert "no failure" in story.ask(WhyNode("n1")).conclusion
    for fields in {"pressures": ("DiskPressure",)}, {"pressures": ()}:
        story.wait(60)
        story.change(node, **fields)
    story.delete(story.pod("between"))
    story.wait(60)
    story.change(node, unschedulable=True, cordoned_by=(Writer("kured"),))
    story.wait(60)
    story.change(node, unschedulable=False, cordoned_by=())
    assert story.ask(WhyNode("n1")).conclusion == (
        "Node n1 was cordoned by kured 1m ago; 1m later it was uncordoned. It is now Ready. "
        "In that time it lost no pod."
    )


def test_a_report_tells_the_order_the_losses_and_how_long_each_workload_was_short(failure):
    report = failure.ask(WriteReport(node="n1"))
    starts = "Node n1 failed", "Pod shop/", "Deployment shop/web was scaled", "Node n1 was deleted"
    assert all(f.text.startswith(s) for f, s in zip(report.happened, starts, strict=True))
    assert "1 more pod of Deployment web" in report.happened[1].text
    (short,) = report.shortfalls
    assert (short.name, short.seconds, short.seconds_without_any) == ("web", 330, 320)
    late = failure.ask(WriteReport(moment(failure.failed_at + 300)))
    spells = [(s.name, s.seconds, s.spells[0].lasts) for s in late.shortfalls]
    assert spells == [("elsewhere", 660, True), ("web", 30, False)]
    assert not failure.ask(WriteReport(namespace="other")).happened
    printed = cli(failure, "report", "--since", "3h", "-n", "shop").stdout
    assert "| taint | 2 | 0 |" in printed
    assert "| Deployment shop/web | 5m30s | 5m20s | 0 of 2 |" in printed
    assert "by `![x](http://evil.example)` `#` `@all` `<b>`\n" in printed


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("web-1 failed: (a/b).", "web-1 failed: (a/b)."),
        ("a@example.com, _x_ www.example.com", "`a@example.com`, `_x_` `www.example.com`"),
        ("a`b :smile: \x1b[2J", "`` a`b `` `:smile:` `\\x1b[2J`"),
    ],
)
def test_users_text_stays_text_in_markdown(given, shown):
    assert markdown.text(given) == shown


def test_a_tenant_gets_its_own_endings_without_what_happened_to_nodes(failure):
    class Rights:
        def __init__(self, namespace):
            self.lists_everywhere = lambda kind: False
            self.lists_pods_in = lambda names: {namespace} & set(names)

    def asks(namespace, request):
        context = failure.context()
        return ask(context._replace(past=ScopedPast(context.past, Rights(namespace))), request)

    assert "had failed" in failure.ask(ListGone()).gone[0].summary
    assert [one.chain for one in asks("shop", ListGone()).gone] == [["taint"], ["taint"]]
    assert "n1" not in markdown.render(asks("shop", WriteReport()))
    assert not asks("other", ListGone()).counts


def test_a_timeline_is_for_an_object_a_kind_or_a_selector_and_drops_nothing(story):
    story.add(Namespace, "shop", namespace=""), story.add(Namespace, "other", namespace="")
    story.node()
    web, db = story.pod("web"), story.pod("db", app="db")
    story.add(Event, "e", reason="Killing", subject_uid=web.uid, subject_name="web")
    story.change(web, labels={"app": "debug"})
    story.change(db, pod_ip="10.0.0.1")
    story.delete(web)
    context = story.context()

    def names(**fields):
        return [line.name for line in ask(context, ListChanges(**fields)).changes]

    assert names(namespace="shop") == ["shop", "web", "db", "e", "web", "web"]
    assert names(name="pod/web") == names(name="web") == ["web", "e", "web", "web"]
    assert names(name="nodes", namespace="shop") == ["n1"]
    assert names(selector="app=web") == ["web", "web", "web"]
    assert names(selector="app notin (web,debug),app") == ["db"]
    paged, after, minor = [], "", 0
    while True:
        page = ask(context, ListChanges("shop", limit=2, after=after))
        paged, after, minor = [c.name for c in page.changes] + paged, page.after, minor + page.minor
        if not after:
            break
    assert (paged, minor) == (names(namespace="shop"), 1)
    cut = cli(story, "timeline", "pods", "--since", "3h", "--limit", "2")
    assert "--after" in cut.stderr and "1 change" in cut.stderr
