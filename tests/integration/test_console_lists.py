"""Lists that are long, and counts that are one, in the console's HTML."""

import html
import re
import time

import pytest

from podwake.kinds.event import Event
from podwake.kinds.pod import Container, Termination
from podwake.kinds.pod_spec import ContainerSpec, PodSpec
from podwake.kinds.template import Template, TemplateChange
from podwake.kinds.workload import Deployment, ReplicaSet
from tests.support.past import new_story, store_causes
from tests.support.tenants import console, get

ROLLOUTS, REFUSED, SHORT = 23, 11, 12
ONE_OF_MANY = re.compile(r"(?<![\w.:-])1 (more |minor )?[a-z]+[^s\W]s\b")
VERBS = {"1 needs", "1 was", "1 has"}


def template(number):
    spec = PodSpec(containers=(ContainerSpec("app", f"app:v{number}"),))
    return Template(spec, change=TemplateChange(number, ("containers/app/image",)))


@pytest.fixture(scope="module")
def site(postgres):
    """`shop` has one of each thing, and `many` has long lists."""
    with new_story(postgres) as story:
        things = {name: story.node(name) for name in ("n1", "n2")}
        owner = story.selecting(ReplicaSet, "web", replicas=1)
        pod, evicted = story.pod("web-a", owner), story.pod("lone", app="other")
        budget = story.budget("guard", 1, 1, 1, min_available=1)
        rolled = story.selecting(Deployment, "rolled", template=template(1), namespace="many")
        for number in range(REFUSED):
            story.pod(f"held-{number}", node="n2", namespace="many")
        story.budget("all", REFUSED, REFUSED, REFUSED, min_available=REFUSED, namespace="many")
        for number in range(SHORT):
            story.add(Deployment, f"short-{number}", replicas=2, namespace="many")
        for number in range(ROLLOUTS):
            story.wait(60)
            story.change(rolled, template=template(number + 2))
        last = Termination("Error", 2, 0, story.now - 5, story.now)
        app = Container("app", True, "running", restarts=1, last=last)
        story.change(pod, restarts=1, containers=(app,))
        about = {"subject_kind": "Pod", "subject_name": pod.name, "subject_uid": pod.uid}
        story.add(Event, "web-a.1", reason="BackOff", count=1, last_at=story.now, **about)
        story.terminate(evicted, disruption_reason="EvictionByEvictionAPI", disruption_at=story.now)
        story.delete(evicted)
        store_causes(story)
        story.context(fresh_at=time.time())
        things |= {one.name: one for one in (owner, pod, evicted, budget, rolled)}
        with console(database_url=story.url, stale_after=3600, console_timeout=120) as url:

            def read(path):
                """An object's name stands for its page."""
                page = get(url + (f"/object/{things[path].uid}" if path in things else path))
                assert page.status == 200, path
                return html.unescape(page.data.decode())

            yield read


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page).split())


@pytest.mark.parametrize(
    ("path", "phrases"),
    [
        ("/?namespace=shop", ["eviction 1 pod ", "container-failed 1 restart "]),
        ("web-a", ["has restarted once"]),
        ("web", ["wants 1 and has 1"]),
        ("n1", ["1 pod to evict"]),
        ("/timeline?namespace=shop&since=3h", ["web-a 1 restart ", "BackOff on Pod web-a "]),
        ("/drain?name=n1", [" 1 node "]),
        ("/plan?nodes=n1", ["1 pod to evict"]),
        ("/budgets?namespace=shop", ["Checked 1 budget and found 1 problem."]),
        ("/report?namespace=shop&since=3h", ["eviction 1 pod "]),
    ],
)
def test_a_count_of_one_is_singular(site, path, phrases):
    text = words(site(path))
    assert [phrase for phrase in phrases if phrase not in text] == [], text
    assert {match[0] for match in ONE_OF_MANY.finditer(text)} <= VERBS


def test_rollouts_come_in_pages(site):
    pages, path = [], "rolled"
    while path:
        section = site(path).partition('<section id="rollouts">')[2].partition("</section>")[0]
        pages.append([int(number) for number in re.findall(r"-> app:v(\d+)", section)])
        path = "".join(re.findall(r'rel="next" href="\.\.([^"#]*)', section))
    assert [len(page) for page in pages] == [10, 10, 3]
    assert [number for page in pages for number in page] == [*range(ROLLOUTS + 1, 1, -1)]


@pytest.mark.parametrize(
    ("path", "name", "total", "rest"),
    [
        ("n2", r">(held-\d+)</a>", REFUSED, "1 more pod"),
        ("/report?namespace=many&since=3h", r">many/(short-\d+)</a>", SHORT, "2 more workloads"),
    ],
)
def test_the_rest_of_a_long_list_is_behind_a_click(site, path, name, total, rest):
    shown, summary, folded = site(path).partition(f"<details><summary>{rest}</summary>")
    first, others = (set(re.findall(name, one)) for one in (shown, folded.split("</details>")[0]))
    assert summary and len(first) == 10 and len(first | others) == total


def test_the_menu_keeps_the_namespace_and_the_time(site):
    assert 'href="./timeline?namespace=shop&since=3h">Timeline' in site("/?namespace=shop&since=3h")
    assert 'href="../budgets?namespace=shop">Budgets' in site("web-a")
