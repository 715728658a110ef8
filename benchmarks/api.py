"""Times the API on the history that `explain` generates, alone and with many callers at once."""

import asyncio
import os
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import psycopg

from benchmarks import explain
from benchmarks.measure import cpu, quantile, row
from podwake.kinds.times import stamp
from podwake.sandbox import services
from podwake.sandbox.process import Process, free_port
from podwake.sandbox.stack import Stack
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.installation import Installation
from tests.support.tenants import bind

Calls = list[tuple[str, str]]
"""Each a user and a path."""
Times = dict[tuple[str, str], list[float]]


def calls(db: explain.Connection) -> Calls:
    """`tenant` may list pods in `big`, the largest namespace, and nowhere else."""
    ((end, uid, name, node),) = db.execute(
        "SELECT extract(epoch FROM deleted_at)::float, uid, name, node FROM objects"
        " WHERE kind = 'Pod' AND namespace = 'big' AND deleted_at IS NOT NULL"
        " ORDER BY deleted_at DESC LIMIT 1"
    )
    shared = [
        f"why-pod?name=big/{name}",
        "why-replicas?name=deploy/app10",
        "list-objects?kind=pods&namespace=big&limit=100",
        f"list-changes?since={stamp(end - 1800)}&limit=100",
        f"object-story?uid={uid}",
        "search?text=app10",
        "list-findings",
    ]
    everyones = [(user, path) for path in shared for user in ("admin", "tenant")]
    return [*everyones, ("admin", f"why-drain?nodes={node}")]


@contextmanager
def console(database_url: str, cluster: Cluster, directory: Path) -> Iterator[tuple[str, int]]:
    address = f"127.0.0.1:{free_port()}"
    env = {name: v for name, v in os.environ.items() if not name.startswith("PODWAKE_")} | {
        "PODWAKE_DATABASE_URL": database_url,
        "PODWAKE_KUBECONFIG": str(cluster.kubeconfig_for("admin")),
        "PODWAKE_CONSOLE_AUTH": "kubernetes",
        "PODWAKE_CONSOLE_ADDRESS": address,
    }
    command = [*services.PODWAKE, "run", "console"]
    server = Process("console", command, directory / "console.log", ready="listening", env=env)
    server.start()
    try:
        yield f"http://{address}/api/v1/", server.pid
    finally:
        server.stop()


async def call_for(
    seconds: float, url: str, tokens: list[dict[str, str]], mix: Calls, pause: float
) -> Times:
    """A caller for each of `tokens`. After each answer it waits for `pause` on average."""
    times: Times = defaultdict(list)
    end = time.monotonic() + seconds

    async def caller(session: aiohttp.ClientSession, own: dict[str, str], seed: int) -> None:
        rng = random.Random(seed)
        while time.monotonic() < end:
            await asyncio.sleep(rng.uniform(0, 2 * pause))
            (user, path), started = rng.choice(mix), time.perf_counter()
            headers = {"Authorization": f"Bearer {own[user]}"}
            async with session.get(url + path, headers=headers) as response:
                body = await response.read()
                assert response.status == 200, body
            times[user, path].append(time.perf_counter() - started)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(caller(session, own, n) for n, own in enumerate(tokens)))
    return times


def reactions(api: Api, seconds: float) -> list[float]:
    """From deleting a pod until its replacement is listed."""
    found, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        if pods := api.list("Pod"):
            old, started = pods[0]["metadata"], time.perf_counter()
            api.delete("Pod", old["name"])
            while not any(pod["metadata"]["uid"] != old["uid"] for pod in api.list("Pod")):
                time.sleep(0.005)
            found.append(time.perf_counter() - started)
        time.sleep(0.5)
    return found


def spread(samples: list[float]) -> str:
    return "; ".join(f"{quantile(samples, q) * 1000:.0f}" for q in (0.5, 0.95)) if samples else ""


def main(
    data_dir: Path | None = None, pods: int = 150_000, callers: int = 50, seconds: float = 20
) -> None:
    """The API's times, and a controller's beside it. --data-dir is as for `explain`."""
    with ExitStack() as running:
        scratch = Path(running.enter_context(tempfile.TemporaryDirectory()))
        stack = Stack(data_dir or scratch / "stack", postgres_settings=explain.LOADING)
        running.enter_context(stack)
        services.migrate(dict(os.environ) | stack.env)
        db = running.enter_context(psycopg.connect(stack.database_url, autocommit=True))
        if not db.execute("SELECT 1 FROM versions LIMIT 1").fetchone():
            explain.generate(db, pods)
        run(running, stack.env["PODWAKE_KAFKA"], stack.database_url, scratch, callers, seconds)


def run(
    running: ExitStack, kafka: str, database_url: str, scratch: Path, callers: int, seconds: float
) -> None:
    db = running.enter_context(psycopg.connect(database_url, autocommit=True))
    print(f"{db.execute('SELECT count(*) FROM versions').fetchall()[0][0]:,} changes")
    users = [f"{role}{n}" for role in ("admin", "tenant") for n in range(callers)]
    (scratch / "cluster").mkdir()
    cluster = Cluster(scratch / "cluster", audited=False, users=("podwake", *users))
    running.enter_context(cluster)
    api = Api(cluster).fresh_namespace("big")
    cluster.kubectl("create", "clusterrole", "pods", "--verb=list", "--resource=pods")
    bind(cluster, "pods", "system:authenticated", "big", "Group")
    admins = (f"--user={user}" for user in users[:callers])
    cluster.kubectl("create", "clusterrolebinding", "all", "--clusterrole=cluster-admin", *admins)
    tokens = [{r: cluster.tokens[f"{r}{n}"] for r in ("admin", "tenant")} for n in range(callers)]
    # The controller has its own database, on the same server.
    podwake = Installation(kafka, database_url, cluster, scratch, enforce="replica")
    running.enter_context(podwake).run("ingest", "replica")
    api.workload("web", 1)
    (url, pid), mix = running.enter_context(console(database_url, cluster, scratch)), calls(db)

    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores. Median; p95 in ms:")
    alone = asyncio.run(call_for(seconds, url, tokens[:1], mix, 0))
    for user, path in filter(alone.get, mix):
        row(user, path.partition("?")[0], spread(alone[user, path]))
    row("Callers", "Answers a second", "Answer", "Console's CPU each", "Replacing a pod")

    async def together(count: int, pause: float, asked: Calls) -> tuple[Times, list[float]]:
        asking = call_for(seconds, url, tokens[:count], asked, pause)
        return await asyncio.gather(asking, asyncio.to_thread(reactions, api, seconds))

    # A drain reads every node, so it is the one question whose cost grows with the cluster.
    others = [call for call in mix if not call[1].startswith("why-drain")]
    for label, count, pause, asked in (
        ("None", 0, 0, mix),
        (f"{callers}, pausing 2 s", callers, 2, mix),
        (f"{callers}, without a pause", callers, 0, mix),
        (f"{callers}, without a pause or a drain", callers, 0, others),
    ):
        before = cpu(pid)
        times, replaced = asyncio.run(together(count, pause, asked))
        answers = [one for some in times.values() for one in some]
        each = f"{(cpu(pid) - before) * 1000 / len(answers):.1f}" if answers else ""
        row(label, f"{len(answers) / seconds:.0f}", spread(answers), each, spread(replaced))
    print(f"Load average {os.getloadavg()[0]:.1f}.")
