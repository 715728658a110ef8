"""The console, in headless Chromium and over plain HTTP."""

import os
import subprocess
import time
import uuid

import pytest
import urllib3
from playwright.sync_api import expect

from podwake.kinds.pod import Container
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.kinds.workload import ReplicaSet
from podwake.sandbox import services
from podwake.sandbox.process import Process, free_port
from podwake.store import tables
from tests.support.browser import checked_page, chromium
from tests.support.past import new_story

MARKUP = '<img src="x" onerror="alert(1)">'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def env(kafka, postgres):
    with new_story(postgres) as story:
        story.node("n1")
        story.node("n2")
        owner = story.selecting(ReplicaSet, "web", replicas=2)
        evicted, lost = story.pod("web-evicted", owner), story.pod("lost", app="other")
        story.pod("web-steady", owner)
        story.wait(6000)
        story.lose(lost, 300)
        story.wait(300)
        story.terminate(evicted, disruption_reason="EvictionByEvictionAPI", disruption_at=story.now)
        story.delete(evicted)
        failing = (Container("app", reason=MARKUP),)
        story.pod("web-failing", owner, node="n2", ready=False, containers=failing)
        story.budget("web", 2, 1, 1, max_unavailable=1)
        nodes = (
            WorkflowNode("report", "Steps", "Running", "main", "", ("report-1",)),
            WorkflowNode("report-1", "Pod", "Running", "crunch", "report"),
        )
        workflow = story.add(Workflow, "report", phase="Running", nodes=nodes)
        story.pod("report-crunch", workflow, app="report", workflow_node="report-1")
        about = {"uid": owner.uid, "key": owner.uid, "kind": owner.kind, "namespace": "shop"}
        finding = {"name": "web", "rule": "hot-loop", "summary": MARKUP, "opened_at": story.now}
        story.journal.put(tables.findings, about | finding)
        story.context(fresh_at=time.time())
        env = {name: "" if name.startswith("PODWAKE_") else v for name, v in os.environ.items()}
        env |= {
            "PODWAKE_DATABASE_URL": story.url,
            "PODWAKE_KAFKA": kafka,
            "PODWAKE_TOPIC_PREFIX": f"test-{uuid.uuid4().hex[:8]}",
            "PODWAKE_PARTITIONS": "1",
            "PODWAKE_STALE_AFTER": "1h",
            "PODWAKE_CONSOLE_TIMEOUT": "2m",
        }
        services.migrate(env)
        yield env


@pytest.fixture(scope="module")
def serve(env, tmp_path_factory):
    started = []

    def start(**more):
        address = f"127.0.0.1:{free_port()}"
        log, given = (
            tmp_path_factory.mktemp("console") / "log",
            {"PODWAKE_CONSOLE_ADDRESS": address},
        )
        command = [*services.PODWAKE, "run", "console"]
        started.append(Process("console", command, log, ready="listening", env=env | given | more))
        started[-1].start()
        return f"http://{address}"

    yield start
    for console in started:
        console.stop()


@pytest.fixture(scope="module")
def url(serve):
    return serve()


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, url):
    with checked_page(browser, url) as page:
        yield page


def test_a_search_finds_a_deleted_pod_and_its_story_has_a_permanent_link(page):
    page.goto("/")
    expect(page.get_by_role("row", name="shop/lost")).to_contain_text("unknown")
    page.get_by_role("searchbox").fill(" EVICTED ")
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Names with").wait_for()
    page.get_by_role("link", name="shop/web-evicted").click()
    page.goto(page.get_by_role("link", name="Permanent link").evaluate("link => link.href"))
    expect(page.locator(".verdict")).to_contain_text("eviction observed")
    page.get_by_role("link", name="web-failing").click()
    expect(page.locator(".conclusion")).to_contain_text("shop/web-failing is not ready")


def test_the_timeline_draws_lanes_and_shades_the_gap(page):
    page.goto("/timeline?since=1h")
    expect(page.locator(".chart h3")).to_contain_text(["ReplicaSet web", "Budgets", "Nodes"])
    lane = page.get_by_role("img", name="web-steady")
    whole, gap = (lane.locator(part).bounding_box() for part in (".good", ".gap"))
    assert gap["width"] / whole["width"] == pytest.approx(300 / 3600, abs=0.01)
    expect(page.get_by_role("img", name="web-evicted").locator("circle")).to_be_visible()


def test_the_board_leads_to_why_a_drain_is_blocked(page):
    page.goto("/drain")
    expect(page.locator("td .badge")).to_have_text(["blocked", "clear"])
    page.get_by_role("link", name="1 blocked").click()
    expect(page.locator("td .badge")).to_have_text(["blocked"])
    page.get_by_role("link", name="n1").click()
    expect(page.locator(".conclusion").last).to_contain_text("blocked by shop/web")
    used_up = page.get_by_role("row", name="used up by web-failing on n2")
    expect(used_up).to_contain_text(MARKUP)
    expect(used_up.get_by_role("link")).to_have_text(["web-failing", "n2"])


def test_a_workflow_has_its_tree(page):
    page.goto("/?q=wf/report")
    page.get_by_role("link", name="shop/report").click()
    expect(page.locator(".tree .step")).to_have_text(["main", "crunch"])
    expect(page.locator(".tree i")).to_have_count(1)
    expect(page.locator(".tree a")).to_have_text("report-crunch")


def test_findings_and_health_and_markup_stays_text(page):
    page.goto("/findings")
    expect(page.get_by_role("row", name="hot-loop")).to_contain_text(MARKUP)
    page.get_by_role("searchbox").fill(f'">{MARKUP}'.replace(" ", ""))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No name has")).to_contain_text("<img")
    expect(page.locator("img")).to_have_count(0)
    page.get_by_role("link", name="Health").click()
    expect(page.get_by_role("row", name="ingest")).to_contain_text("has yet to list the cluster")
    expect(page.locator("main")).to_contain_text("Pod went unwatched")


def status(url, method="GET", **headers):
    return urllib3.request(method, url, headers=headers, retries=False, timeout=60).status


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/object/nothing", 404),
        ("/nowhere", 404),
        ("/object/%00", 400),
        ("/?q=%00", 400),
        ("/?q='%25_%5C", 200),
        ("/?q=shop/", 200),
        ("/timeline?since=tuesday", 400),
        ("/timeline?since=0001-01-01T00:00:00Z&namespace=none", 200),
        ("/timeline?since=9h&until=8h", 404),
        ("/timeline?since=9h&lanes=9999999999&after=9999999999:9999999999", 200),
        ("/timeline?lanes=x", 400),
        ("/?node=nowhere", 404),
        ("/?namespace=shpo", 404),
        ("/stuck?after=-1", 400),
        ("/plan?nodes=n1&surge=0", 400),
        ("/plan?nodes=n1&surge=%C2%B2", 400),
        ("/drain?verdict=fine", 400),
        ("/drain?selector=a%3D%3D%3Db", 400),
    ],
)
def test_odd_input_gets_an_answer(url, path, code):
    assert status(url + path) == code


def test_it_is_read_only_and_refuses_foreign_hosts(url):
    assert status(url, "POST") == 405
    for host in "localhost:1", "[::1]:1", "127.0.0.1":
        assert status(url, Host=host) == 200
    for host in "example.com", "localhost.example.com", "127.0.0.1.example.com", "x:y":
        assert status(url, Host=host) == 403


def test_a_token_is_asked_for_on_every_path(serve):
    url = serve(PODWAKE_CONSOLE_TOKEN="sésame")
    basic = urllib3.make_headers(basic_auth="me:sésame", basic_auth_encoding="utf-8")
    assert status(url, Host="podwake.example.com", **basic) == 200
    assert status(url, Authorization="Bearer sésame".encode()) == 200
    for offered in "", "Bearer no", "Basic !", "Bearer ":
        assert status(f"{url}/style.css", Authorization=offered) == 401


def test_without_a_token_it_will_not_listen_beyond_loopback(env):
    command = [*services.PODWAKE, "run", "console", "--console-address=:1", "--database-url="]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "set PODWAKE_CONSOLE_TOKEN" in done.stderr
