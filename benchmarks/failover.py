"""How long work stops when a process ends, on a real API server with 15,000 pods."""

import asyncio
import signal
import time

import uvloop

from benchmarks import objects
from benchmarks.measure import row, workbench
from benchmarks.witness import each, until, watching
from podwake.kinds.budget import BUDGET, Budget, project_budget
from podwake.kinds.paths import path
from podwake.kinds.pod import POD, Pod, project_pod
from podwake.kube.writable import WritableClient
from podwake.log.topics import partition_of
from tests.support.installation import Installation, Worker

NAMESPACES = 200
SERVICES = ("ingest", "replica", "disruption")


async def _trials(
    api: WritableClient, podwake: Installation, workers: dict[str, list[Worker]]
) -> None:
    """In a namespace of each partition, a pod must be replaced and a budget must change."""
    count = podwake.settings.partitions
    probes = {partition_of(f"team-{n}", count): n for n in range(NAMESPACES)}.values()
    pods: dict[str, str] = {}
    answers: list[float] = []
    ready = True

    def replaced(change: str, pod: Pod, at: float) -> None:
        if change == "ADDED":
            pods[pod.namespace] = pod.name
            answers.append(at)

    def followed(change: str, budget: Budget, at: float) -> None:
        if budget.current_healthy == objects.PER_BUDGET - (not ready):
            answers.append(at)

    async def provoke(n: int) -> None:
        where = f"team-{n}"
        await api.request("DELETE", path("Pod", where, pods[where]))
        await api.patch(path("Pod", where, f"app-{n}-0", "status"), objects.readiness(ready))

    async with (
        api,
        watching(api, POD, project_pod, replaced),
        watching(api, BUDGET, project_budget, followed),
    ):
        await each(lambda n: objects.replica_set(api, f"team-{n}", "probe", 1, ""), probes)
        await until(lambda: len(pods) == count)
        row("Process", "Signal", "Seconds until work resumed everywhere", "New lists of pods")
        for service, pair in workers.items():
            for how in signal.SIGTERM, signal.SIGKILL:
                await asyncio.sleep(8)
                lists, ready = _pod_lists(podwake), not ready
                answers.clear()
                ended, began = pair.pop(0), time.monotonic()  # the elder ingest is the active one
                ended.send_signal(how)
                await asyncio.sleep(0.05)
                await each(provoke, probes)
                await until(lambda: len(answers) >= 2 * count)
                took = max(answers) - began
                pair.append(await asyncio.to_thread(podwake.run, service))
                await asyncio.to_thread(pair[-1].wait_until_started)
                row(service, how.name, f"{took:.1f}", _pod_lists(podwake) - lists)


def _pod_lists(podwake: Installation) -> int:
    asked = podwake.cluster.requests("podwake")
    return sum((r.verb, r.resource, r.namespace) == ("list", "pods", "") for r in asked)


def main() -> None:
    """How long work stops when a process ends."""
    with workbench() as (stack, directory):
        etcd = objects.budgeted(directory, 15_000 // objects.PER_BUDGET, NAMESPACES)
        with (
            objects.copy_of(etcd, directory / "cluster", audited=True) as cluster,
            Installation(
                stack.kafka, stack.database_url, cluster, directory, base={}, enforce="all"
            ) as podwake,
        ):
            workers = {service: [podwake.run(service)] for service in SERVICES}
            for service, pair in workers.items():
                pair.append(podwake.run(service))
            time.sleep(20)  # for every budget's first status
            uvloop.run(
                _trials(
                    WritableClient(str(cluster.kubeconfig), agent="benchmark"), podwake, workers
                )
            )
