import re
from pathlib import Path

import pytest

from podwake import settings
from podwake.errors import PodwakeError


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("enforce", "all", frozenset(settings.CONTROLLERS)),
        ("enforce", " Replica, disruption ,", {"replica", "disruption"}),
        ("enforce", "replica workflow", {"replica", "workflow"}),
        ("enforce", "none", set()),
        ("enforce", "", set()),
        ("stale_after", "45", 45),
        ("stale_after", "1h 30m", 5400),
        ("history_retention", "14D\r", 14 * 86400),
        ("database_url", "'postgresql://u:p@db/d?a=1&b=2'", "postgresql://u:p@db/d?a=1&b=2"),
        ("kafka", ' "one:9092,two:9092"\r', "one:9092,two:9092"),
        ("stale_after", '""', 30),
        ("console_token", "it's'", "it's'"),
        ("twin_wait", "500ms", 0.5),
        ("log_level", "DEBUG", "debug"),
        ("workflow_instance", "none", ""),
        ("finished_pod_threshold", "0", 0),
    ],
)
def test_values_are_read_as_people_type_them(name, text, value):
    assert getattr(settings.load({settings.variable(name): text}), name) == value


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("PODWAKE_ENFORC", "all", "PODWAKE_ENFORC is not a setting: did you mean PODWAKE_ENFORCE?"),
        ("PODWAKE_ENFORCE", "replicas", "did you mean replica?"),
        ("PODWAKE_ENFORCE", "true", "choose from replica"),
        ("PODWAKE_STALE_AFTER", "soon", "give a duration"),
        ("PODWAKE_STALE_AFTER", "9" * 400, "give a shorter duration"),
        ("PODWAKE_STALE_AFTER", "-5", "give a duration"),
        ("PODWAKE_STALE_AFTER", "1s", "give at least"),
        ("PODWAKE_PARTITIONS", "0", "from 1 to 256"),
        ("PODWAKE_METRICS_PORT", "9090", "is not a setting"),
        ("PODWAKE_METRICS_ADDRESS", "9090", "host:port"),
        ("PODWAKE_WATCH_TIME", "1m", "must exceed"),
        ("PODWAKE_RELIST_EVERY", "3d", "must exceed"),
    ],
)
def test_a_mistake_is_named_with_its_fix(key, text, message):
    with pytest.raises(PodwakeError, match=re.escape(message)):
        settings.load({key: text})


def test_flags_win_over_variables():
    loaded = settings.load({"PODWAKE_PARTITIONS": "4"}, {"partitions": "8", "kafka": None})
    assert loaded.partitions == 8


def test_kafka_properties_pass_through_and_service_links_do_not():
    loaded = settings.load(
        {
            "PODWAKE_KAFKA_SASL_PASSWORD": '"hunter2"\r',
            "PODWAKE_KAFKA_SERVICE_HOST": "127.0.0.1",
            "PODWAKE_CONSOLE_PORT": "tcp://127.0.0.1:80",
            "PODWAKE_CONSOLE_PORT_80_TCP_PROTO": "tcp",
        }
    )
    assert loaded.kafka_properties == {"sasl.password": "hunter2"}
    assert "hunter2" not in repr(loaded)


def test_the_manual_lists_every_setting_with_its_default():
    manual = (Path(__file__).parents[3] / "docs" / "settings.md").read_text()
    listed = dict(re.findall(r"^\| `(PODWAKE_\w+)` \| `?(.*?)`? ?\|", manual, re.MULTILINE))
    assert listed == {settings.variable(n): s["default"] for n, s in settings.DEFINED.items()}
