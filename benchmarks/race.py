"""The same work against podwake and against a tuned kube-controller-manager."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import uvloop

from benchmarks import objects
from benchmarks.measure import cpu, memory, quantile, row, workbench
from benchmarks.witness import each, until, watching
from podwake.kinds.api_json import STRATEGIC
from podwake.kinds.budget import BUDGET, Budget, project_budget
from podwake.kinds.paths import path
from podwake.kinds.pod import POD, Pod, project_pod
from podwake.kinds.workload import REPLICA_SET, Workload, project_workload
from podwake.kube.writable import WritableClient
from podwake.sandbox.nodes import Nodes
from podwake.sandbox.stack import Stack
from podwake.settings import CONTROLLERS
from tests.support.cluster import TWINS, Cluster
from tests.support.installation import EVERYTHING, Installation

BUDGETS = 2000
PEER = "kube-controller-manager"

Results = dict[str, float]

_as_replica_set = partial(project_workload, REPLICA_SET)


@dataclass
class Runner:
    cluster: Cluster
    api: WritableClient
    start: Callable[[], None]
    """Starts the controllers, without waiting for them."""
    wait: Callable[[], None]
    """Waits until the controllers are enforcing."""
    own: Callable[[], list[int]]
    servers: list[int]
    user: str


Race = Callable[[Runner], Awaitable[Results]]


@contextmanager
def _entered(name: str, stack: Stack, cluster: Cluster) -> Iterator[Runner]:
    api = WritableClient(str(cluster.kubeconfig), agent="benchmark")
    if name == PEER:
        manager = cluster.controller_manager(TWINS, ["--concurrent-replicaset-syncs=50"])
        yield Runner(cluster, api, manager.start, manager.check, lambda: [manager.pid], [], PEER)
        return
    podwake = Installation(
        stack.kafka, stack.database_url, cluster, cluster.data_dir, base={}, enforce="all"
    )

    def wait() -> None:
        for service in CONTROLLERS:
            podwake.wait_for(service, "enforcing")

    with podwake:
        yield Runner(
            cluster,
            api,
            lambda: podwake.start(*EVERYTHING) and None,
            wait,
            lambda: [worker.pid for worker in podwake.workers],
            [stack.broker.pid, stack.database.pid],
            "podwake",
        )


async def budgets(runner: Runner, namespaces: int, per_second: int) -> Results:
    """Each change of readiness calls for two writes: its budget's status and its owner's."""
    api, layout = runner.api, f"{namespaces} namespace{'s' * (namespaces > 1)}"
    first: dict[tuple[str, str], float] = {}
    shown: dict[tuple[str, str, bool], float] = {}
    sent: dict[tuple[str, bool], float] = {}
    kinds = BUDGET, REPLICA_SET

    def hook(_: str, obj: Budget | Workload, at: float) -> None:
        ready = obj.current_healthy if isinstance(obj, Budget) else obj.ready_replicas
        if ready == objects.PER_BUDGET:
            first.setdefault((obj.kind, obj.name), at)
        if (change := (obj.name, ready == objects.PER_BUDGET)) in sent:
            shown.setdefault((obj.kind, *change), at)

    async def flip(n: int, ready: bool, at: float) -> None:
        await asyncio.sleep(at - time.monotonic())
        if ready:  # a controller that lags would otherwise never show the first change
            await until(lambda: all((kind, f"app-{n}", False) in shown for kind in kinds))
        sent[f"app-{n}", ready] = time.monotonic()
        where = path("Pod", f"team-{n % namespaces}", f"app-{n}-0", "status")
        await api.request("PATCH", where, objects.readiness(ready), content_type=STRATEGIC)

    async with (
        watching(api, BUDGET, project_budget, hook),
        watching(api, REPLICA_SET, _as_replica_set, hook),
    ):
        began = time.monotonic()
        await asyncio.to_thread(runner.start)
        await until(lambda: len(first) == 2 * BUDGETS)
        await asyncio.sleep(10)
        chosen, now = random.Random(1).sample(range(BUDGETS), BUDGETS // 2), time.monotonic()
        flips = [(n, ready) for ready in (False, True) for n in chosen]
        before = cpu(*runner.own()), cpu(*runner.servers)
        await asyncio.gather(*(flip(*f, now + step / per_second) for step, f in enumerate(flips)))
        await until(lambda: len(shown) == 2 * BUDGETS)
        await asyncio.sleep(1)  # for the last commits
        own, servers = cpu(*runner.own()) - before[0], cpu(*runner.servers) - before[1]
    took = [(shown[BUDGET, *change] - at) * 1000 for change, at in sent.items()]
    budgets_done = max(at for (kind, _), at in first.items() if kind == BUDGET)
    return {
        f"{layout}: a budget shows a change, median (ms)": median(took),
        "  p99 (ms)": quantile(took, 0.99),
        "  CPU for a change, own processes (ms)": own * 1000 / BUDGETS,
        "  CPU for a change, with Kafka and Postgres (ms)": (own + servers) * 1000 / BUDGETS,
        "  first start until all budgets have a status (s)": budgets_done - began,
        "  and all their owners too (s)": max(first.values()) - began,
        "  memory, own processes (MB)": memory(*runner.own()) / 1e6,
        "  memory, with Kafka and Postgres (MB)": memory(*runner.own(), *runner.servers) / 1e6,
    }


async def cleanup(runner: Runner) -> Results:
    """Time force deletions at points spread over kube-controller-manager's 20 s GC period."""
    api, since, took = runner.api, {}, {}

    def hook(change: str, pod: Pod, at: float) -> None:
        if change == "DELETED":
            took[pod.name] = at - since[pod.name]

    names = [f"{way}-{n}" for n in range(5) for way in ("tainted", "deleted")]
    await objects.namespace(api, "cleanup")
    for name in names:
        await objects.node(api, name, ready=False)
        await objects.pod(api, "cleanup", name, name, on=name)
        await api.request("DELETE", path("Pod", "cleanup", name), {"gracePeriodSeconds": 1})
    taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    async with watching(api, POD, project_pod, hook, "cleanup"):
        for name in names:
            await asyncio.sleep(2)
            since[name] = time.monotonic()
            if name.startswith("tainted"):
                await api.patch(path("Node", "", name), {"spec": {"taints": [taint]}})
            else:
                await api.request("DELETE", path("Node", "", name))
        await until(lambda: len(took) == len(names))
    return {
        f"Terminating pod gone, node {way}, median (s)": median(
            seconds for name, seconds in took.items() if name.startswith(way)
        )
        for way in ("tainted", "deleted")
    }


async def replacement(runner: Runner) -> Results:
    api, events = runner.api, asyncio.Queue[tuple[str, str, float]]()

    async def next_event(wanted: str) -> tuple[str, float]:
        while (event := await events.get())[0] != wanted:
            pass
        return event[1:]

    await objects.namespace(api, "quiet")
    hook = lambda change, pod, at: events.put_nowait((change, pod.name, at))  # noqa: E731
    async with watching(api, POD, project_pod, hook, "quiet"):
        await objects.replica_set(api, "quiet", "web", 1, on="")
        name, took = (await next_event("ADDED"))[0], []
        for _ in range(100):
            await asyncio.sleep(0.2)
            asked_at = time.monotonic()
            await api.request("DELETE", path("Pod", "quiet", name))
            name, added_at = await next_event("ADDED")
            took.append(added_at - asked_at)
    await asyncio.sleep(5)
    before = cpu(*runner.own()), cpu(*runner.servers)
    await asyncio.sleep(20)
    own, servers = cpu(*runner.own()) - before[0], cpu(*runner.servers) - before[1]
    return {
        "Pod deleted until replaced, median (ms)": median(took) * 1000,
        "Idle, own processes (% of a core)": own * 5,
        "Idle, with Kafka and Postgres (% of a core)": (own + servers) * 5,
    }


async def scale_up(runner: Runner) -> Results:
    api, ready = runner.api, {}
    names = [f"app-{n}" for n in range(100)]

    def hook(change: str, owner: Workload, at: float) -> None:
        if owner.ready_replicas == 20:
            ready.setdefault(owner.name, at)

    async def scale(name: str) -> None:
        await api.patch(path("ReplicaSet", "grow", name), {"spec": {"replicas": 20}})

    await objects.namespace(api, "grow")
    await each(lambda name: objects.replica_set(api, "grow", name, 0, objects.NODE), names)
    await asyncio.sleep(8)
    earlier = len(runner.cluster.requests(runner.user))
    before = cpu(*runner.own()), cpu(*runner.servers)
    with Nodes(runner.cluster.kubeconfig_for("kubelet"), [objects.NODE], events=False):
        async with watching(api, REPLICA_SET, _as_replica_set, hook, "grow"):
            began = time.monotonic()
            await each(scale, names)
            await until(lambda: len(ready) == len(names))
        await asyncio.sleep(5)
    own, servers = cpu(*runner.own()) - before[0], cpu(*runner.servers) - before[1]
    asked = runner.cluster.requests(runner.user)[earlier:]
    return {
        "100 ReplicaSets from 0 to 20, until ready (s)": max(ready.values()) - began,
        "  writes besides the creates": sum(r.is_write and r.resource != "pods" for r in asked),
        "  CPU, own processes (s)": own,
        "  CPU, with Kafka and Postgres (s)": own + servers,
    }


def _started(race: Race) -> Race:
    async def run(runner: Runner) -> Results:
        runner.start()
        runner.wait()
        return await race(runner)

    return run


def heat(
    stack: Stack,
    directory: Path,
    race: Race,
    etcd: Path | None = None,
    audited: bool = False,
) -> None:
    async def run(runner: Runner) -> Results:
        async with runner.api:
            return await race(runner)

    results = []
    for name in PEER, "podwake":
        cluster = objects.copy_of(etcd, Path(mkdtemp(dir=directory)), audited)
        with cluster, _entered(name, stack, cluster) as runner:
            results.append(uvloop.run(run(runner)))
    for what, theirs in results[0].items():
        ours = results[1][what]
        row(what, f"{theirs:.4g}", f"{ours:.4g}", f"{ours / theirs:.3g}" if theirs else "")


def main(
    per_second: int = 100, data_dir: Path | None = None, only: list[str] | None = None
) -> None:
    """The same work against podwake and against kube-controller-manager.

    --per-second is the rate of readiness changes under the budgets. --data-dir keeps their clusters
    for the next run. --only takes cleanup, replacement, scale-up, budgets-1 or budgets-200.
    """
    with workbench() as (stack, directory):

        def under_budgets(namespaces: int) -> None:
            etcd = objects.budgeted(data_dir or directory, BUDGETS, namespaces)
            race = partial(budgets, namespaces=namespaces, per_second=per_second)
            heat(stack, directory, race, etcd)

        heats = {
            "cleanup": partial(heat, stack, directory, _started(cleanup)),
            "replacement": partial(heat, stack, directory, _started(replacement)),
            "scale-up": partial(heat, stack, directory, _started(scale_up), audited=True),
            "budgets-1": partial(under_budgets, 1),
            "budgets-200": partial(under_budgets, 200),
        }
        row("Work", PEER, "podwake", "podwake / peer")
        for name in only or heats:
            heats[name]()
