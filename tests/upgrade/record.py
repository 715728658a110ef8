"""Runs a released podwake and saves what it stored: `python -m tests.upgrade.record --help`."""

import random
import signal
import socket
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from podwake.sandbox.nodes import Nodes
from podwake.sandbox.stack import Stack
from tests.faults.churn import Churn
from tests.faults.judge import Judge
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from tests.upgrade import dump, story
from tests.upgrade.world import CONSUMERS, Release, World, new_cluster, unmigrated


@contextmanager
def released_world(executable, kafka, postgres, directory, **settings):
    """A cluster with its nodes, and the release's roles, topics and tables."""
    with ExitStack() as running:
        cluster = running.enter_context(new_cluster(directory / "cluster", story.CONTROLLERS))
        cluster.install_crds()
        nodes = running.enter_context(Nodes(cluster.kubeconfig_for("kubelet")))
        podwake = running.enter_context(unmigrated(kafka, postgres, cluster, directory, **settings))
        release = Release(executable, podwake)
        release.apply_roles()
        release.cli("migrate").check_returncode()
        yield World(cluster, podwake), release, nodes


def play_story(world, release, nodes):
    """Return the release's answers about it."""
    played = story.Story(world, nodes)
    played.play()
    ended = time.time()
    fresh_at = "SELECT min(fresh_at) FROM partitions WHERE service = 'history'"
    eventually(lambda: world.podwake.sql(fresh_at)[0][0].timestamp() > ended + 2)
    return [release.ask(*question) for question in played.questions]


def _stop_with_work_in_flight(world, churn, proxy, ingest, consumers):
    """Leave a running step, creations and deletions that the log lacks, and unread records."""
    first, second, third = churn.spaces
    sql = world.podwake.sql
    story.create_workflow(third, "flow-running", {"sandbox.podwake.io/run-seconds": "5"})
    second.scale("scaled", 4)
    eventually(lambda: second.status("ReplicaSet", "scaled", "readyReplicas"), (4,))
    eventually(lambda: sql("SELECT FROM workflow_attempts WHERE workflow = 'flow-running'") != [])
    with proxy.holding("pods"):
        first.scale("scaled", 9)
        second.scale("scaled", 2)
        verbs = "SELECT DISTINCT verb FROM intents WHERE service = 'replica' ORDER BY 1"
        eventually(lambda: [row.verb for row in sql(verbs)], ["create", "delete"])
        consumers.stop(signal.SIGKILL)
        third.scale("steady", 5)
        time.sleep(0.3)  # for ingest to log that
        ingest.stop(signal.SIGKILL)


def record(executable: Path, into: Path):
    """Run the released podwake EXECUTABLE, and save its data in the directory INTO."""
    with ExitStack() as running:
        directory = Path(running.enter_context(TemporaryDirectory()))
        stack = running.enter_context(Stack(directory / "stack"))
        world, release, nodes = running.enter_context(
            released_world(executable.absolute(), stack.kafka, stack.database_url, directory)
        )
        proxy = running.enter_context(Proxy(world.cluster, directory))
        ingest = release.start("ingest", kubeconfig=proxy.kubeconfig, watch_time="3s")
        consumers = release.start(*CONSUMERS)
        world.wait_until_enforcing(consumers)
        answers = play_story(world, release, nodes)
        churn = Churn(world.api, random.Random(1))
        judge = Judge(world, churn)
        judge.settle()
        with churn:
            time.sleep(6)
        judge.settle()
        _stop_with_work_in_flight(world, churn, proxy, ingest, consumers)
        world.cluster.api.stop()
        into.mkdir(exist_ok=True)
        dump.save(into, world, answers, socket.gethostname())


if __name__ == "__main__":
    typer.run(record)
