"""The alert rules, the metrics and their page agree."""

import re
from importlib import import_module
from pathlib import Path

import yaml
from prometheus_client import REGISTRY

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "monitoring.md").read_text()
RULES = yaml.safe_load((ROOT / "deploy" / "alerts.yaml").read_text())["groups"][0]["rules"]


def test_each_alert_has_its_runbook():
    assert [rule["alert"] for rule in RULES] == re.findall(r"^### (.*)", PAGE, re.M)
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{rule['alert'].lower()}"


def test_the_page_lists_every_metric_and_the_alerts_use_no_other():
    for module in "podwake.metrics", "podwake.history.service", "podwake.audit.service":
        import_module(module)
    exported = {
        family.name + "_total" * (family.type == "counter")
        for family in REGISTRY.collect()
        if family.name.startswith("podwake_")
    }
    assert set(re.findall(r"`(podwake_\w+)`", PAGE)) == exported
    assert {name for rule in RULES for name in re.findall(r"podwake_\w+", rule["expr"])} <= exported
