"""The faults. Each leaves every server and process running again when it returns."""

import asyncio
import signal
import time

import psycopg
from confluent_kafka import KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from podwake.errors import Outage
from podwake.kinds.paths import path
from podwake.log.reader import read_claims
from podwake.log.topics import Topics
from tests.faults.world import CONSUMERS, PARTITIONS, frozen
from tests.support.proxy import expired, hang_up, is_watch
from tests.support.waiting import eventually

PAST_THE_SESSION = 7.5
RESOURCES = "pods", "replicasets", "poddisruptionbudgets", "nodes", "workflows"
FAULTS = {}
OVERLAPPING = set()


def fault(function):
    FAULTS[function.__name__] = function
    return function


def overlapping_fault(function):
    """A fault that replaces no process and waits for none, so several can be under way at once."""
    OVERLAPPING.add(function.__name__)
    return fault(function)


def retried(call):
    """Call until it succeeds. After a fault, a server may refuse a call for a moment."""
    failures = []

    def attempt():
        try:
            return [call()]
        except (Outage, KafkaException, psycopg.Error) as error:
            failures.append(error)
            return None

    try:
        return eventually(attempt, timeout=120)[0]
    except AssertionError as timeout:
        raise timeout from failures[-1]


def active_ingest(world):
    def last_term(process):
        lines = [line for line in process.output().splitlines() if "event=active" in line]
        return max(lines, default="")

    return max(world.ingests, key=last_term)


def stop(process):
    assert process.stop() == 0, process.output()[-20_000:]


def restart(world, process, how):
    stop(process) if how == signal.SIGTERM else process.stop(how)
    world.replace(process)


@fault
def kill_worker(world, rng):
    restart(world, rng.choice(world.workers), signal.SIGKILL)


@fault
def kill_workers_in_mid_call(world, rng):
    """Kill workers just before or just after a pod's creation or deletion reaches the server."""
    method, lands = rng.choice(["POST", "POST", "DELETE"]), rng.random() < 0.7
    victims = [one for one in (*world.ingests, *world.workers) if "replica" in one.services]

    async def strike(request, forward):
        for worker in victims:
            worker.kill()
        if lands:
            await forward()
        return hang_up(request)

    struck = world.proxy.once(lambda r: r.method == method and "/pods" in r.path, strike)
    assert struck.wait(120)
    for worker in victims:
        restart(world, worker, signal.SIGKILL)


@fault
def kill_ingest(world, rng):
    restart(world, active_ingest(world), rng.choice([signal.SIGKILL, signal.SIGTERM]))


@overlapping_fault
def freeze_worker(world, rng):
    with frozen(rng.choice(world.workers).pid):
        time.sleep(PAST_THE_SESSION + rng.random())


@overlapping_fault
def freeze_ingest(world, rng):
    with frozen(active_ingest(world).pid):
        time.sleep(PAST_THE_SESSION + rng.random())


@fault
def join_and_leave(world, rng):
    world.workers.append(world.podwake.start(*CONSUMERS))
    world.wait_until_started()
    time.sleep(rng.uniform(0, 2))
    stop(world.workers.pop(rng.randrange(len(world.workers) - 1)))


@fault
def restart_kafka(world, rng):
    world.stack.broker.kill()
    world.stack.broker.start()
    retried(Topics(world.podwake.settings).layout)


@overlapping_fault
def cut_off_kafka(world, rng):
    with frozen(world.stack.broker.pid):
        time.sleep(rng.uniform(2, 12))


@fault
def restart_postgres(world, rng):
    world.stack.database.stop()
    time.sleep(rng.uniform(0, 3))
    world.stack.database.start()


@overlapping_fault
def cut_off_postgres(world, rng):
    with frozen(world.stack.database.pid):
        time.sleep(rng.uniform(2, 12))


@fault
def restart_api_server(world, rng):
    world.cluster.api.stop()
    world.cluster.api.start()


@overlapping_fault
def cut_off_api_server(world, rng):
    with frozen(world.cluster.api.pid):
        time.sleep(rng.uniform(2, 8))


@overlapping_fault
def delay_one_topic(world, rng):
    with world.proxy.holding(rng.choice(["pods", *RESOURCES])):
        time.sleep(rng.uniform(2, 6))


@overlapping_fault
def lag_api_server(world, rng):
    with world.etcd_link.stalled():
        time.sleep(rng.uniform(4, 13))


@overlapping_fault
def skew_a_clock(world, rng):
    process = rng.choice([active_ingest(world), rng.choice(world.workers)])
    with world.podwake.skewed(process, rng.choice([3600, 3600, 20, -20, -3600])):
        time.sleep(rng.uniform(3, 7))


@overlapping_fault
def compact_past_the_watches(world, rng):
    with world.proxy.holding("events", rng.choice(RESOURCES)):
        time.sleep(1.5)
        revision = world.api.call("GET", path("Node"), limit=1)["metadata"]["resourceVersion"]
        time.sleep(2)  # so that the judge's own watches are past it
        world.cluster.compact(revision)


@fault
def expire_a_watch(world, rng):
    resource = rng.choice(["pods", *RESOURCES])
    with world.proxy.holding(resource):
        time.sleep(rng.uniform(0, 3))
        done = world.proxy.once(lambda request: is_watch(request, resource), expired)
    assert done.wait(120)


@fault
def rewind_offsets(world, rng):
    world.podwake.rewind()


@fault
def damage_a_record(world, rng):
    producer = Producer({"bootstrap.servers": world.stack.kafka, "log_level": 0})
    topic = rng.choice(["pods", "pdbs", "workloads", "nodes"])
    partition = 0 if topic == "nodes" else rng.randrange(PARTITIONS)
    producer.produce(f"{world.podwake.settings.topic_prefix}.{topic}", b"junk", partition=partition)
    assert producer.flush(60) == 0


@fault
def let_retention_pass(world, rng):
    def snapshots():
        report = asyncio.run(read_claims(topics, topics.layout()))[0].latest
        # Just after Kafka is wiped, the only progress reports may describe the deleted topics.
        if not report or "pods" not in report.topics:
            raise Outage("ingest has not reported on these topics")
        return report.topics["pods"].snapshots

    topics = Topics(world.podwake.settings)
    stopped, before = list(world.workers), retried(snapshots)
    for worker in stopped:
        stop(worker)
    time.sleep(2)
    world.proxy.once(lambda request: is_watch(request, "pods"), expired)
    eventually(lambda: all(map(int.__gt__, retried(snapshots), before)), timeout=120)
    cuts = [TopicPartition(topics.name("pods"), *at) for at in enumerate(retried(snapshots))]
    admin = AdminClient({"bootstrap.servers": world.stack.kafka, "log_level": 0})
    retried(lambda: [done.result() for done in admin.delete_records(cuts).values()])
    for worker in stopped:
        world.replace(worker)


@fault
def wipe_postgres(world, rng):
    # It can lose a deadlock with a commit.
    retried(lambda: world.podwake.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
    world.podwake.migrate()


@fault
def wipe_topics(world, rng):
    world.podwake.delete_topics()
    time.sleep(rng.uniform(0, 2))
    retried(Topics(world.podwake.settings).create)
