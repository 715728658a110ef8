"""When Kafka loses part of the log, history stores a gap, and nothing that did not happen."""

import os
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import AdminClient

from podwake.sandbox.stack import Stack
from tests.support.installation import Installation
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    with Stack(directory, postgres=False) as stack:
        stack.segments = lambda topic: directory.rglob(f"*.{topic}-0/*.log")
        yield stack


@pytest.fixture(scope="module")
def podwake(stack, postgres, cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("podwake")
    with Installation(stack.kafka, postgres, cluster, directory, partitions=1) as podwake:
        podwake.start("ingest")
        podwake.run("history")
        yield podwake


def catch_up(podwake):
    now = datetime.now(UTC)
    eventually(lambda: podwake.sql("SELECT 1 FROM partitions WHERE fresh_at > %s", now), timeout=90)
    return now


def story(podwake, api):
    """For each version of a pod: its name, its label, and whether it is a deletion."""
    return podwake.sql(
        "SELECT state ->> 'name' AS name, state -> 'labels' ->> 'v' AS v, deleted FROM versions"
        " WHERE namespace = %s AND kind = 'Pod' AND (deleted OR state -> 'deletion_at' IS NULL)"
        " ORDER BY 1, at, revision",
        api.namespace,
    )


def gaps(podwake, since):
    return {kind for (kind,) in podwake.sql("SELECT kind FROM gaps WHERE until > %s", since)}


def test_recreating_one_topic_replays_nothing_from_the_others(api, stack, podwake):
    api.pod("kept", {"v": "1"})
    api.relabel("kept", v="2")
    before = catch_up(podwake)
    admin = AdminClient({"bootstrap.servers": stack.kafka, "log_level": 0})
    for deleted in admin.delete_topics([f"{podwake.given['topic_prefix']}.nodes"]).values():
        deleted.result()
    eventually(lambda: podwake.cli("migrate").returncode, 0)
    api.relabel("kept", v="3")
    eventually(lambda: gaps(podwake, before))
    catch_up(podwake)
    assert story(podwake, api) == [("kept", v, False) for v in "123"]
    assert "Node" in gaps(podwake, before)


def test_a_lost_tail_is_a_gap_even_once_its_offsets_are_reused(api, stack, podwake):
    api.pod("doomed", {"v": "1"})
    catch_up(podwake)
    (segment,) = stack.segments("pods")
    size = segment.stat().st_size
    api.pod("kept", {"v": "1"})
    api.pod("brief", {"v": "1"})
    api.delete("Pod", "doomed")
    before = catch_up(podwake)
    podwake.workers[-1].stop()
    stack.broker.kill()
    os.truncate(segment, size)
    api.delete("Pod", "brief")
    stack.broker.start()
    eventually(lambda: podwake.workers[0].output().count("reason=repair"), timeout=90)
    podwake.start("history")
    catch_up(podwake)
    assert story(podwake, api) == [
        ("brief", "1", False),
        ("brief", "1", True),
        ("doomed", "1", False),
        ("doomed", "1", True),
        ("kept", "1", False),
    ]
    assert "Pod" in gaps(podwake, before)
