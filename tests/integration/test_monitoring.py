"""A real Prometheus scrapes an installation, and answers the dashboard's queries and the rules'."""

import json
import re
import sys
import time

import pytest
import urllib3
import yaml

from podwake.kinds.times import stamp
from podwake.sandbox.process import Process, free_port
from tests.support.api import POD_SPEC, Api
from tests.support.chart import DEPLOY
from tests.support.installation import Worker
from tests.support.tools import tool
from tests.support.waiting import eventually

_IMPATIENT = """
import runpy
from podwake.controllers.disruption import faults
from podwake.controllers.node_cleanup import drains
from podwake.history import cluster_metrics
faults.LASTING = drains.STUCK_AFTER = drains.LOOK_EVERY = cluster_metrics.STUCK_AFTER = 1
runpy.run_module("podwake", run_name="__main__")
"""
"""podwake, but what takes 15 minutes to count as stuck takes a second."""

EXPECTED = {
    'recent_pod_losses{cause="direct-delete",namespace="shop"}': 1,
    'recent_restarts{cause="oom-killed",namespace="shop"}': 2,
    'blocked_budgets{namespace="shop",reason="never"}': 1,
    'blocked_budgets{namespace="blog",reason="never"}': 1,
    'stuck_pods{namespace="shop",state="pending"}': 2,
    'stuck_pods{namespace="blog",state="pending"}': 2,
    "stuck_drains{}": 1,
}


class Prometheus(Process):
    def __init__(self, directory, targets):
        self.address = f"127.0.0.1:{free_port()}"
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "alerts.yaml")],
            "scrape_configs": [{"job_name": "podwake", "static_configs": [{"targets": targets}]}],
        }
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        command = [tool("prometheus"), *flags, f"--web.listen-address={self.address}"]
        log = directory / "log"
        super().__init__("prometheus", command, log, ready="ready to receive", cwd=directory)

    def get(self, path, **fields):
        answer = urllib3.request(
            "GET", f"http://{self.address}/api/v1/{path}", fields=fields, timeout=60
        ).json()
        assert answer["status"] == "success", (answer, fields)
        return answer["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def about_the_cluster(self):
        """Summed over the workers, so that whatever two of them reported would show."""
        names = "|".join(key.partition("{")[0] for key in EXPECTED)
        series = f'{{__name__=~"podwake_({names})", cluster="prod"}}'
        found = {}
        for one in self.query(f"sum by (__name__, namespace, cause, reason, state) ({series})"):
            name = one["metric"].pop("__name__").removeprefix("podwake_")
            labels = ",".join(f'{k}="{v}"' for k, v in sorted(one["metric"].items()))
            found[f"{name}{{{labels}}}"] = int(one["value"][1])
        return found


def report(api, name, **container):
    running = {"name": "app", "ready": True, "restartCount": 0, "state": {"running": {}}}
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [running | {"image": "app", "imageID": ""} | container],
    }
    api.patch("Pod", name, {"status": status}, "status")


@pytest.fixture(scope="module")
def podwake(install_for_module):
    return install_for_module(cluster_name="prod", enforce="replica", stuck_after="2s")


@pytest.fixture(scope="module")
def prometheus(podwake, cluster, tmp_path_factory):
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(3)]
    groups = ("ingest", "replica", "node-cleanup", "disruption"), ("history",), ("history",)
    for n, services in enumerate(groups):
        env, log = podwake.env(metrics_address=addresses[n]), podwake.directory / f"{n}.log"
        podwake.workers.append(Worker(services, env, log, (sys.executable, "-c", _IMPATIENT)))
    server = Prometheus(tmp_path_factory.mktemp("prometheus"), addresses)
    try:
        server.start()
        Api(cluster).create("Node", "node-1", {"unschedulable": True})
        blog, shop = (Api(cluster).fresh_namespace(name) for name in ("blog", "shop"))
        for api in blog, shop:
            api.workload("unscheduled", 2)
            api.create("Pod", "db", POD_SPEC | {"nodeName": "node-1"}, labels={"app": "db"})
            report(api, "db")
            spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
            api.create("PodDisruptionBudget", "db", spec)
        shop.create("Pod", "brief", POD_SPEC)
        for worker in podwake.workers[1:]:
            podwake.wait_for("history", "observing", worker)
        eventually(lambda: podwake.sql("SELECT 1 FROM objects WHERE name = 'brief'"))
        shop.delete("Pod", "brief")
        killed = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": stamp(time.time())}
        report(shop, "db", restartCount=2, lastState={"terminated": killed})
        yield server
    finally:
        server.stop()


def test_two_workers_report_each_count_once(prometheus):
    eventually(prometheus.about_the_cluster, EXPECTED, timeout=120)


def test_every_query_of_the_dashboard_has_an_answer(prometheus):
    text = (DEPLOY / "dashboard.json").read_text()
    for name, value in {"$cluster": "prod", "$namespace": ".*", "$__rate_interval": "1m"}.items():
        text = text.replace(name, value)
    dashboard = json.loads(text)
    queries = [t["expr"] for panel in dashboard["panels"] for t in panel.get("targets", ())]
    assert len(queries) == text.count('"expr"') > 0
    eventually(lambda: [query for query in queries if not prometheus.query(query)], [], timeout=120)

    def offered(variable):
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        return label, prometheus.get(f"label/{label}/values", **{"match[]": series})

    expected = {"cluster": ["prod"], "namespace": ["blog", "shop"]}
    eventually(lambda: dict(map(offered, dashboard["templating"]["list"][1:])), expected)


def test_the_rules_match_the_real_series_and_their_texts_expand(prometheus):
    def summaries():
        return {alert["annotations"]["summary"] for alert in prometheus.get("alerts")["alerts"]}

    def healths():
        """A rule's is unknown until its group has been evaluated."""
        groups = prometheus.get("rules")["groups"]
        return {rule["health"] for group in groups for rule in group["rules"]}

    expected = {
        "Pods in shop are stuck pending (2).",
        "Budgets in blog block evictions: never (1).",
        "Cordoned nodes cannot be drained (1).",
    }
    eventually(lambda: expected - summaries(), set(), timeout=120)
    eventually(healths, {"ok"})


def test_the_counts_outlive_a_worker_and_follow_a_revised_cause(podwake, prometheus):
    owner = "SELECT worker FROM partitions WHERE service = 'history' AND partition = 0"
    (row,) = eventually(lambda: podwake.sql(f"{owner} AND token IS NOT NULL"))
    next(one for one in podwake.workers if row.worker.endswith(f":{one.pid}")).stop()

    def after_revision():
        podwake.sql("UPDATE causes SET cause = 'preemption' WHERE name = 'brief'")
        return prometheus.about_the_cluster()

    revised = {key.replace("direct-delete", "preemption"): n for key, n in EXPECTED.items()}
    eventually(after_revision, revised, timeout=120)
