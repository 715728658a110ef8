"""An installation of the last release is upgraded in the documented order, while it enforces."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import SandboxError
from tests.faults.churn import Churn
from tests.faults.judge import Judge
from tests.support.waiting import eventually
from tests.upgrade.answers import changes
from tests.upgrade.dump import Dump
from tests.upgrade.record import play_story, released_world
from tests.upgrade.world import CONSUMERS, World, new_cluster, unmigrated

DUMP = Path(__file__).with_name("0.1.0")
RELEASE_COMMIT = "86e06fb"
DEFAULTS = {}
"""No wait is scaled down."""


def check_answers(world, answers):
    assert [change for old in answers for change in changes(old, world.ask(*old["question"]))] == []


def churn_until_all_is_exercised(churn, judge):
    """Scale-downs, evictions, lost nodes and workflows all go on under the new version."""
    before = judge.seen.copy()

    def exercised():
        time.sleep(3)
        with churn.paused():
            judge.settle()
        since = judge.seen - before
        return since["steps"] and since["evictions"] and since["pods"] > 20

    eventually(exercised, timeout=180)


def check_outcome(world, judge, answers, revision):
    judge.settle()  # It fails on any surplus or missing pod since the judge was made.
    assert not judge.given_up
    assert world.closed_budgets(revision) == []
    world.check_record()
    check_answers(world, answers)
    for worker in world.podwake.workers:
        assert "level=error" not in worker.output()
    with pytest.raises(SandboxError, match="Forbidden"):  # The role is still the release's.
        world.cluster.kubectl("get", "jobs", "--as=podwake")


def test_upgrade_from_what_the_release_stored(kafka, postgres, tmp_path):
    with ExitStack() as running:
        cluster = new_cluster(tmp_path / "cluster")
        running.callback(cluster.etcd.stop)
        # No old ingest runs meanwhile, so its last proof must stay fresh while the servers start.
        settings = {"kubeconfig": cluster.kubeconfig_for("podwake"), "stale_after": "10m"}
        podwake = running.enter_context(unmigrated(kafka, postgres, None, tmp_path, **settings))
        dump = Dump(DUMP, podwake)
        cluster.etcd.start()
        dump.load_etcd(cluster)
        dump.load_kafka()
        dump.load_postgres()
        world = World(running.enter_context(cluster), podwake)
        churn = Churn(world.api, random.Random(2), resume=True)
        judge, revision = Judge(world, churn), world.revision()
        running.enter_context(Nodes(cluster.kubeconfig_for("kubelet")))
        assert {row.verb for row in podwake.sql("TABLE intents")} >= {"create", "delete"}

        podwake.migrate()
        check_answers(world, dump.answers())

        world.wait_until_enforcing(podwake.start(*CONSUMERS))
        # The old ingest logged this scale-up, and no old worker lived to see it.
        steady = churn.spaces[2].get("ReplicaSet", "steady")
        eventually(lambda: len(churn.spaces[2].active(steady)), 5)

        with churn:
            podwake.start("ingest")
            churn_until_all_is_exercised(churn, judge)
        check_outcome(world, judge, dump.answers(), revision)
        judge.audit()


@pytest.fixture
def released(tmp_path):
    """The executable in PODWAKE_TEST_RELEASED, or else one built from the git history."""
    if given := os.environ.get("PODWAKE_TEST_RELEASED"):
        return Path(given).absolute()
    source, venv = tmp_path / "source", tmp_path / "venv"
    subprocess.run(["git", "clone", "-qn", Path(__file__).parents[2], source], check=True)
    if subprocess.run(["git", "-C", source, "checkout", "-q", RELEASE_COMMIT]).returncode:
        pytest.fail(f"git has no commit {RELEASE_COMMIT}: set PODWAKE_TEST_RELEASED")
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    install = [venv / "bin" / "pip", "install", "-q", "-c", source / "constraints.txt", source]
    subprocess.run(install, check=True)
    return venv / "bin" / "podwake"


@pytest.mark.long
def test_upgrade_of_the_running_release(released, kafka, postgres, tmp_path):
    with released_world(released, kafka, postgres, tmp_path, base=DEFAULTS) as started:
        world, release, nodes = started
        podwake = world.podwake
        old_ingest, old_workers = release.start("ingest"), []
        for _ in range(2):
            old_workers.append(release.start(*CONSUMERS))
            world.wait_until_enforcing(old_workers[-1])
        answers = play_story(world, release, nodes)
        churn = Churn(world.api, random.Random(3))
        judge = Judge(world, churn)
        judge.settle()
        revision = world.revision()

        with churn:
            churn_until_all_is_exercised(churn, judge)
            podwake.migrate()
            churn_until_all_is_exercised(churn, judge)
            for old in old_workers:
                # As documented, an old worker exits when it takes a partition after the migration.
                assert old.stop() == 0 or "upgrade me" in old.output()
                world.wait_until_enforcing(podwake.start(*CONSUMERS))
                churn_until_all_is_exercised(churn, judge)
            assert old_ingest.stop() == 0
            podwake.start("ingest")
            churn_until_all_is_exercised(churn, judge)
        check_outcome(world, judge, answers, revision)
        for old in old_workers:
            podwake.workers.remove(old)  # or the installation would take that exit for a crash
