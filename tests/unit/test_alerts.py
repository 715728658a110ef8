"""The alert rules do what they say, by promtool, and agree with the metrics and their page."""

import re
import subprocess
from importlib import import_module
from pathlib import Path
from typing import get_args

import pytest
import yaml
from prometheus_client import REGISTRY

from podwake.controllers.disruption.faults import Problem
from podwake.explain.pod.cause import Name
from podwake.history import cluster_metrics
from podwake.kinds.pod_spec import PodSpec
from tests.support import chart
from tests.support.objects import pod
from tests.support.tools import tool

PAGE = (chart.DEPLOY.parent / "docs" / "monitoring.md").read_text()
GROUPS = yaml.safe_load((chart.DEPLOY / "alerts.yaml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
CASES = yaml.safe_load(Path(__file__).with_name("alert_cases.yaml").read_text())
DASHBOARD = (chart.DEPLOY / "dashboard.json").read_text()


def output(program, *args):
    done = subprocess.run([tool(program), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_promtool_finds_that_each_case_fires_what_it_should_and_nothing_else(tmp_path):
    def promtool_test(story, case):
        firing = [
            {
                "eval_time": at,
                "expr": 'count without (severity, alertstate) (ALERTS{alertstate="firing"})',
                "exp_samples": [
                    {"labels": re.sub(r"(\w+){", r'{alertname="Podwake\1", ', one), "value": 1}
                    for one in alerts
                ],
            }
            for at, alerts in case["firing"].items()
        ]
        series = [{"series": f"podwake_{k}", "values": v} for k, v in case["series"].items()]
        return {"name": story, "interval": "1m", "input_series": series, "promql_expr_test": firing}

    tests = [promtool_test(story, case) for story, case in CASES.items()]
    file = tmp_path / "tests.yaml"
    rule_files = [str(chart.DEPLOY / "alerts.yaml")]
    file.write_text(yaml.safe_dump({"rule_files": rule_files, "tests": tests}))
    assert "SUCCESS" in output("promtool", "test", "rules", file)


def test_each_alert_has_a_runbook_and_a_case_that_fires_it():
    assert list(RULES) == re.findall(r"^### (Podwake.*)", PAGE, re.M)
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{name.lower()}"
        assert name.removeprefix("Podwake") + "{" in str(CASES)


def test_the_page_lists_every_metric_and_the_alerts_and_dashboard_use_no_other():
    for module in (
        "metrics",
        "history.service",
        "audit.service",
        "controllers.workflow.custom_metrics",
    ):
        import_module(f"podwake.{module}")
    exported = {
        family.name + "_total" * (family.type == "counter")
        for family in REGISTRY.collect()
        if family.name.startswith("podwake_")
    }
    assert set(re.findall(r"`(podwake_\w+)`", PAGE)) == exported
    assert set(re.findall(r"podwake_\w+", f"{RULES} {DASHBOARD}")) <= exported


def test_the_rules_and_gauges_name_causes_and_findings_that_exist():
    pattern = re.search(r'cause=~"(.*?)"', RULES["PodwakePodsLost"]["expr"])[1]
    assert set(pattern.split("|")) <= set(get_args(Name))
    assert set(cluster_metrics.BLOCKING.values()) == set(get_args(Problem)) - {"no-pods"}


def test_the_chart_carries_the_rules_and_the_dashboard_unchanged():
    on = {"enabled": True, "labels": {"release": "ours"}}
    objects = chart.render({"serviceMonitor": on, "prometheusRule": on, "dashboard": on})
    assert objects["PrometheusRule/podwake"]["spec"] == {"groups": GROUPS}
    assert objects["ConfigMap/podwake-dashboard"]["data"] == {"podwake.json": DASHBOARD}
    monitor, service = objects["ServiceMonitor/podwake"], objects["Service/podwake"]
    assert monitor["metadata"]["labels"] == on["labels"]
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    (endpoint,) = monitor["spec"]["endpoints"]
    assert endpoint["honorLabels"] and endpoint["port"] == service["spec"]["ports"][0]["name"]


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=PodwakePodsLost namespace=shop severity=warning", "team-shop"),
        ("alertname=PodwakePodsStuck namespace=blog severity=warning", "platform"),
        ("alertname=PodwakeClockSkewed namespace=shop severity=warning", "platform"),
        ("alertname=PodwakeIngestStale severity=critical", "platform-pager"),
    ],
)
def test_alertmanager_routes_the_example(labels, receiver):
    config = f"--config.file={chart.DEPLOY / 'alertmanager.example.yaml'}"
    assert output("amtool", "config", "routes", "test", config, *labels.split()).strip() == receiver


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({"phase": "Pending", "created_at": 1099}, "pending"),
        ({"phase": "Pending", "created_at": 1100}, None),
        ({"phase": "Pending", "spec": PodSpec(gates=("queue",))}, None),
        ({"ready": False, "ready_at": 1099}, "unready"),
        ({"ready": False, "ready_at": 1100}, None),
        ({"ready": False, "set_aside": "it is too large"}, None),
        ({"ready": True}, None),
        ({"phase": "Failed"}, None),
        ({"ready": True, "deletion_at": 1099}, "terminating"),
        ({"phase": "Succeeded", "deletion_at": 1099}, "terminating"),
        ({"phase": "Pending", "deletion_at": 5000, "deletion_grace": 4900}, None),
    ],
)
def test_a_pod_is_stuck_after_15_minutes(fields, state):
    assert cluster_metrics.stuck_state(pod("web", **{"created_at": 1} | fields), 2000) == state


def test_many_namespaces_make_few_series_and_the_same_totals():
    values = {(f"ns-{n}", cause): n for n in range(1, 5001) for cause in ("a", "b")}
    kept = cluster_metrics.bounded(values)
    assert len(kept) == cluster_metrics.MOST_SERIES + 2
    assert (kept["ns-5000", "a"], kept["_other", "a"]) == (5000, sum(range(4751)))
    assert sum(kept.values()) == sum(values.values())
