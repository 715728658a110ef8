"""Working an incident in the console: filters, pages, links and the chart, wide and on a phone."""

import re
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support import incident
from tests.support.browser import checked_page, chromium
from tests.support.incident import BATCH_PODS, BLOCKED, CHECKOUT, FAILED, LEDGER
from tests.support.past import new_story
from tests.support.tenants import console, get

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def told(postgres):
    with new_story(postgres) as story:
        told = incident.tell(story)
        with console(database_url=story.url, stale_after=3600, console_timeout=120) as told.url:
            yield told


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, told):
    with checked_page(browser, told.url) as page:
        yield page


def follow(page, link):
    with page.expect_navigation():
        (page.get_by_role("link", name=link).first if isinstance(link, str) else link).click()


def on_every_page(page, items, next_link):
    found = page.locator(items).all_inner_texts()
    while page.get_by_role("link", name=next_link).count():
        follow(page, next_link)
        found += page.locator(items).all_inner_texts()
    return found


def links_to(within, thing):
    return within.locator(f'a[href$="object/{thing.uid}"]').count() > 0


def test_home_has_every_pod_that_went_and_what_is_stuck(page, told):
    page.goto("/")
    stuck = page.locator("section", has_text="Stuck now")
    expect(stuck.locator(".badge")).to_have_text(["terminating", "oom-killed"])
    assert links_to(stuck, told.terminating) and links_to(stuck, told.crashing)
    expect(page.locator("#after .totals")).to_contain_text(f"eviction {BATCH_PODS + 1} pods")
    pods = on_every_page(page, "#after .text > a:first-child", "Earlier pods")
    assert len(set(pods)) == len(pods) == BATCH_PODS + 3


def test_home_filters(page, told):
    minute = {"since": told.evicted_at - 30, "until": told.evicted_at + 30}
    for given, wanted in (
        ({"namespace": "shop"}, [told.evicted, told.terminating, told.crashing]),
        ({"workload": f"deploy/{LEDGER}"}, []),
        ({"workload": CHECKOUT, "node": FAILED}, [told.terminating]),
        ({"cause": "OOM-killed"}, [told.crashing]),
        (minute, [told.evicted]),
    ):
        page.goto(f"/?{urlencode(given)}")
        names = page.locator("#after .text > a:first-child")
        expect(names).to_have_text([f"shop/{pod.name}" for pod in wanted])
    page.goto(f"/stuck?node={FAILED}")
    expect(page.locator(".badge")).to_have_text(["terminating"])


def test_no_lane_is_dropped_however_much_changed_later(page, told):
    page.goto("/timeline?namespace=batch&since=3h")
    expect(page.locator("#lanes")).to_contain_text(f"Lanes 1 to 50 of {2 * BATCH_PODS}")
    expect(page.locator(".chart circle")).to_have_count(50)
    lanes = on_every_page(page, ".lane:has-text('render')", "More lanes")
    assert sorted(lanes) == sorted(pod.name for pod in told.batch)
    assert lanes.index(told.batch[-1].name) < 100  # It changed, so it precedes the steady ones.


def test_changes_and_names_come_in_pages(page, told):
    page.goto(f"/object/{told.deployment.uid}")
    expect(page.get_by_role("link", name="Earlier changes")).to_have_count(0)
    page.goto(f"/object/{told.batch[-1].uid}")
    first = page.locator("#after .time").all_inner_texts()
    follow(page, "Earlier changes")
    assert len({*first, *page.locator("#after .time").all_inner_texts()}) == 40
    page.goto("/?q=pod/render")
    assert len(set(on_every_page(page, "#after .text", "More names"))) == 2 * BATCH_PODS


def test_a_storys_timeline_opens_at_its_time_and_zooms_by_mouse_and_keyboard(page, told):
    page.goto(f"/object/{told.evicted.uid}")
    follow(page, "Timeline of shop")
    headings = ["Nodes that changed", f"Deployment {CHECKOUT}", f"Deployment {LEDGER}", "Budgets"]
    expect(page.locator(".chart h3")).to_have_text([*headings, "Nodes that did not change"])
    lane = page.get_by_role("img", name=told.evicted.name)
    dot = lane.locator("circle").bounding_box()
    before = lane.locator(".over").bounding_box()["width"]
    with page.expect_navigation():
        page.mouse.click(dot["x"] - 2, dot["y"] + 3)
    assert lane.locator(".over").bounding_box()["width"] > before
    period = page.url
    page.get_by_role("link", name="Zoom out").focus()
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.url != period and "namespace=shop" in page.url


def test_a_workload_has_its_pods_its_rollouts_and_its_losses(page, told):
    page.goto(f"/object/{told.replica_set.uid}")
    follow(page, page.get_by_role("link", name=CHECKOUT, exact=True).first)
    expect(page.locator(".kind")).to_have_text("Deployment")
    expect(page.locator(".lane", has_text=CHECKOUT)).to_have_count(6)
    rollouts = page.locator("section", has=page.get_by_role("heading", name="Rollouts"))
    expect(rollouts).to_contain_text(re.compile("argocd-controller.*1.42.0"))
    assert links_to(page.locator("#gone"), told.evicted)
    assert links_to(page.locator(".conclusion"), told.crashing)


def test_a_node_has_its_cost_and_its_drain(page, told):
    page.goto(f"/object/{told.failed_node.uid}")
    assert links_to(page.locator("section", has_text="What it cost"), told.terminating)
    follow(page, "Timeline of its pods")
    expect(page.locator(".lane")).to_have_text([FAILED, told.terminating.name])
    page.goto(f"/object/{told.blocked_node.uid}")
    budget = page.locator("section", has_text="It refuses")
    assert links_to(budget, told.budget) and links_to(budget, told.refused)


def test_the_board_has_totals_and_the_worst_first_and_leads_to_a_plan(page, told):
    page.goto("/drain?selector=pool=general")
    expect(page.locator(".totals")).to_contain_text("63 nodes")
    nodes = on_every_page(page, ".node", "More nodes")
    assert len(set(nodes)) == 63 and set(BLOCKED) <= set(nodes[:4])
    follow(page, "blocked")
    assert set(page.locator("td .badge").all_inner_texts()) == {"blocked"}
    follow(page, "Plan their replacement")
    assert links_to(page.locator("main"), told.budget)
    assert sorted(on_every_page(page, "#after .text a", "Later batches")) == sorted(nodes)


def test_the_budget_audit_and_the_report(page, told):
    page.goto("/budgets")
    expect(page.locator("pre")).to_contain_text("kubectl")
    assert links_to(page.locator("section"), told.budget)
    page.goto(f"/object/{told.terminating.uid}")
    follow(page, "Write a report")
    assert links_to(page.locator("#after"), told.failed_node)
    markdown = page.get_by_label("as Markdown").input_value()
    assert markdown.startswith("# Incident report") and "| taint | 1 | 0 |" in markdown


def test_search_offers_namespaces_even_one_named_as_a_kind(page):
    for text in "workflows/etl-1", "workflows/", "pod/workflows/etl", "workflows/pod/etl":
        page.goto(f"/?q={text}")
        expect(page.locator("#after .text")).to_have_text(["workflows/etl-1"])
        expect(page.locator("h1")).to_contain_text("Names with")
    page.goto("/?q=shop")
    follow(page, page.get_by_role("link", name="shop", exact=True))
    expect(page.get_by_label("Namespace")).to_have_value("shop")


@pytest.mark.parametrize(
    ("path", "label", "typed", "cause"),
    [
        ("/", "Cause", "evicted", "eviction"),
        ("/timeline", "Since", "tuesday", "Cannot read the time 'tuesday'"),
        ("/report", "Until", "25:00", "hour"),
        ("/budgets", "At", '"><b>', "Cannot read the time"),
        ("/plan", "Surge", "-1", "Surge must be a number"),
    ],
)
def test_a_mistake_keeps_the_form_and_names_the_cause(page, path, label, typed, cause):
    field = page.get_by_label(re.compile(rf"^\s*{label}\b"))
    page.goto(path)
    page.locator(".filters input").first.fill("shop")
    field.fill(typed)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(field).to_have_value(typed)
    expect(page.locator(".filters input").first).to_have_value("shop")


def test_times_are_taken_as_people_write_them(told):
    at = told.evicted_at - 60
    printed = time.strftime("%b %d %H:%M:%S", time.localtime(at))
    in_paris = time.strftime("%H:%M CET", time.gmtime(at + 3600))
    periods = [{"since": text} for text in (printed, at, at * 1000, "now-3h", in_paris)]
    periods += [{"until": at + 120}, {"since": at, "until": int(time.time()) + 90}]
    for period in periods:
        page = get(f"{told.url}/timeline", namespace="shop", **period)
        assert page.status == 200 and told.evicted.name in page.data.decode(), period


def test_every_page_fits_a_phone_with_whole_names(page, told):
    page.set_viewport_size({"width": 390, "height": 800})
    things = told.evicted, told.deployment, told.failed_node, told.blocked_node, told.budget
    paths = ["/", "/?q=checkout", "/drain", f"/plan?nodes={BLOCKED[0]}", "/budgets", "/findings"]
    paths += ["/report?since=3h", *(f"/object/{thing.uid}" for thing in things)]
    for path in *paths, "/timeline?namespace=shop&since=3h":
        assert page.goto(path).status == 200, path
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
    name = page.get_by_role("link", name=told.evicted.name).first.bounding_box()
    assert name["x"] + name["width"] <= 390
    assert page.get_by_role("img", name=told.evicted.name).bounding_box()["width"] > 300
