"""The console in Chromium, behind a TLS proxy, while podwake observes a real API server."""

from playwright.sync_api import expect

from tests.support.browser import checked_page, chromium
from tests.support.past import caught_up
from tests.support.sign_in_proxy import sign_in_proxy
from tests.support.tenants import bind, console

CLUSTER = {"users": ("podwake", "alice")}
SECRET = "the-proxys-secret"
expect.set_options(timeout=30_000)


def test_a_namespace_user_follows_an_eviction_through_the_proxy(install, cluster, api, tmp_path):
    podwake = install()
    cluster.kubectl("create", "clusterrole", "pods", "--verb=list", "--resource=pods")
    bind(cluster, "podwake-sign-in", "podwake")
    bind(cluster, "pods", "alice", api.namespace)
    podwake.run("ingest", "history")
    node, other = api.node(), api.fresh_namespace("others")
    api.ready_pods("web", 2, {"app": "web"}, api.workload("web", 2), node)
    other.ready_pods("hidden", 1, {}, node=node)
    caught_up(podwake)
    signing_in = {"console_auth": "kubernetes", "console_proxy_secret": SECRET}
    signing_in["kubeconfig"] = str(podwake.given["kubeconfig"])

    with (
        console(
            database_url=podwake.given["database_url"], console_timeout=120, **signing_in
        ) as upstream,
        sign_in_proxy(upstream, tmp_path, "alice", SECRET) as url,
        chromium() as browser,
        checked_page(browser, url, ignore_https_errors=True) as page,
    ):
        page.goto(url)
        expect(page.locator("main")).to_contain_text("No such ending or restart is on record")
        assert api.evict("web-0") == other.evict("hidden-0") == 201
        caught_up(podwake)
        page.reload()
        expect(page.locator("#after tr:not(.head)")).to_have_count(1)
        expect(page.locator("footer")).to_contain_text("Only the namespaces")
        expect(page.get_by_role("link", name=node)).to_have_count(0)  # alice may not list nodes
        page.get_by_role("link", name=f"{api.namespace}/web-0").click()
        expect(page.locator(".verdict")).to_contain_text("eviction observed")
        expect(page.locator("header")).to_have_css("display", "flex")
        page.get_by_role("link", name="Timeline of its ReplicaSet").click()
        expect(page.locator(".lane")).to_have_text(["web-0", "web-1"])
        page.locator(".chart h3 a").click()
        expect(page.locator("#gone")).to_contain_text("web-0 was evicted")
        for name, heading in ("Report", "Incident report"), ("Budgets", "Budget audit"):
            page.get_by_role("navigation").get_by_role("link", name=name).click()
            expect(page.locator("h1")).to_have_text(heading)
            page.get_by_role("button", name="Show").click()
            page.wait_for_url(f"{url}{name.lower()}?*")
            assert "hidden" not in page.content()
        page.get_by_role("searchbox").fill("hidden")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("No name has")
