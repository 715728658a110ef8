"""How fast workflows run, against the same pod calls made with no controller at all.

This process plays a kubelet that ends each pod at once.
"""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from statistics import median

import msgspec
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.measure import cpu, row, workbench
from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.advance import advance
from podwake.controllers.workflow.engine.cluster_state import ClusterState
from podwake.kinds.api_json import MERGE, Json
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.paths import path
from podwake.kube import watch
from podwake.kube.connection import Connection
from podwake.kube.writable import WritableClient
from podwake.runtime.api import AT_ONCE
from tests.support.cluster import Cluster
from tests.support.installation import Installation

Shape = tuple[int, int, int]
"""How many workflows, how many groups of steps in each, and how many steps in a group."""
Groups = list[list[int]]
"""The IDs of processes whose CPU time is added up."""

STEP = {"name": "step", "container": {"image": "busybox", "command": ["true"]}}
ENDED = {"name": "main", "image": "busybox", "state": {"terminated": {"exitCode": 0}}}
SUCCEEDED = {"status": {"phase": "Succeeded", "containerStatuses": [ENDED]}}


def workflow(name: str, length: int, width: int) -> Json:
    loop = {"withSequence": {"count": width}} if width > 1 else {}
    steps = [[{"name": f"s{index}", "template": "step", **loop}] for index in range(length)]
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": name, "labels": {INSTANCE_LABEL: "podwake"}},
        "spec": {"entrypoint": "main", "templates": [{"name": "main", "steps": steps}, STEP]},
    }


class Kubelet:
    """Ends each pod of a namespace after `run_for` seconds, and notes when things happen."""

    def __init__(self, api: WritableClient, namespace: Json, pods: int, run_for: float) -> None:
        self.api, self.namespace = api, namespace["metadata"]["name"]
        self._revision = int(namespace["metadata"]["resourceVersion"])
        self._began = time.perf_counter()
        self.seconds = 0.0
        self.appeared: list[float] = []
        self.ended: list[float] = []
        self.succeeded: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._expected, self._run_for = pods, run_for
        self._slots = asyncio.Semaphore(32)

    def stop_clock(self) -> None:
        self.seconds = time.perf_counter() - self._began

    async def follow(self) -> None:
        """Watch until every pod is labelled completed, which is the last write to a pod."""
        completed = set()
        changes = self._changes(path("Pod", self.namespace))
        async with aclosing(changes), asyncio.TaskGroup() as tasks:
            async for change, meta in changes:
                if change == "ADDED":
                    self.appeared.append(time.perf_counter())
                    tasks.create_task(self._end(meta["name"]))
                elif change == "MODIFIED":
                    self.succeeded[meta["name"]].set()
                    if meta["labels"][names.COMPLETED] == "true":
                        completed.add(meta["name"])
                if completed and len(completed) == self._expected:
                    return

    async def await_workflows(self, count: int) -> None:
        where = f"{path('Workflow', self.namespace)}?labelSelector={names.COMPLETED}=true"
        async with aclosing(self._changes(where)) as changes:
            async for change, _ in changes:
                if (count := count - (change == "ADDED")) == 0:
                    return

    async def _changes(self, where: str) -> AsyncGenerator[tuple[str, Json], None]:
        revision, connection = self._revision, Connection(self.api)
        try:
            while True:  # the server ends a watch that falls behind
                async for events in watch.watch(connection, where, revision, 3600):
                    for event in events:
                        meta = msgspec.json.decode(event.object)["metadata"]
                        revision = int(meta["resourceVersion"])
                        yield event.type, meta
        finally:
            await connection.close()

    async def _end(self, name: str) -> None:
        await asyncio.sleep(self._run_for)
        async with self._slots:
            self.ended.append(time.perf_counter())
            await self.api.request(
                "PATCH", path("Pod", self.namespace, name, "status"), SUCCEEDED, content_type=MERGE
            )


@asynccontextmanager
async def timed(api: WritableClient, pods: int, run_for: float = 0) -> AsyncIterator[Kubelet]:
    """On leaving, it waits until that many pods are labelled, unless `pods` is 0."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    made = await api.post(path("Namespace"), {"metadata": {"name": name}})
    kubelet = Kubelet(api, made, pods, run_for)
    async with asyncio.TaskGroup() as tasks:
        following = tasks.create_task(kubelet.follow())
        yield kubelet
        if not pods:
            following.cancel()


async def with_podwake(
    api: WritableClient, count: int, length: int, width: int, run_for: float = 0
) -> Kubelet:
    async with timed(api, count * length * width, run_for) as kubelet:
        where = path("Workflow", kubelet.namespace)
        posts = (api.post(where, workflow(f"wf-{n}", length, width)) for n in range(count))
        await asyncio.gather(kubelet.await_workflows(count), *posts)
        kubelet.stop_clock()
    phases = [item["status"]["phase"] for item in (await api.get(where))["items"]]
    assert phases == ["Succeeded"] * count and len(kubelet.appeared) == count * length * width
    return kubelet


async def bare(api: WritableClient, count: int, length: int, width: int) -> Kubelet:
    """Create and await the pods that podwake would, as many at a time as it does."""
    sample = workflow("wf", 1, 1)
    sample["metadata"] |= {"namespace": "", "uid": str(uuid.uuid4())}
    sample["status"] = {"artifactRepositoryRef": {"default": True}}  # so that it reads nothing
    [request] = advance(sample, ClusterState(""), time.time()).pod_requests
    assert request.manifest
    manifest = msgspec.json.decode(request.manifest)

    async def run(n: int) -> None:
        slots = asyncio.Semaphore(AT_ONCE)

        async def create(name: str) -> None:
            async with slots:
                pod = manifest | {"metadata": manifest["metadata"] | {"name": name}}
                await api.request("POST", path("Pod", kubelet.namespace), pod)
            await kubelet.succeeded[name].wait()

        for step in range(length):
            await asyncio.gather(*(create(f"wf-{n}-{step}-{item}") for item in range(width)))

    async with timed(api, 0) as kubelet:
        await asyncio.gather(*map(run, range(count)))
        kubelet.stop_clock()
    return kubelet


async def after_force_delete(api: WritableClient) -> float:
    """Seconds from force-deleting a running step's pod until its workflow has ended."""
    name = f"wf-{uuid.uuid4().hex[:8]}"
    await api.post(path("Workflow", "default"), workflow(name, 1, 1))
    selector = {"labelSelector": f"{names.WORKFLOW}={name}"}
    while not (pods := (await api.get(path("Pod", "default"), selector))["items"]):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    pod = path("Pod", "default", pods[0]["metadata"]["name"])
    await api.patch(f"{pod}/status", {"status": {"phase": "Running"}})
    await asyncio.sleep(0.5)
    began = time.perf_counter()
    await api.delete(pod, pods[0]["metadata"]["uid"], gracePeriodSeconds=0)
    where = path("Workflow", "default", name)
    while "finishedAt" not in (await api.get(where))["status"]:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    return time.perf_counter() - began


async def calls_so_far(api: WritableClient) -> int:
    """The API server's count of calls about single pods, Workflows and ConfigMaps."""
    lines = (await api.read("/metrics")).decode().splitlines()
    counted = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    return sum(
        int(sample.value)
        for family in text_string_to_metric_families(counted)
        for sample in family.samples
        if sample.labels["resource"] in ("pods", "workflows", "configmaps")
        and not sample.labels["subresource"]
        and sample.labels["verb"] not in ("LIST", "WATCH")
    )


async def cost(api: WritableClient, groups: Groups, shape: Shape) -> list[float]:
    """Seconds taken, podwake's calls for each step, and the CPU seconds of each group."""
    count, length, width = shape
    calls, before = await calls_so_far(api), [cpu(*pids) for pids in groups]
    seconds = (await with_podwake(api, *shape)).seconds
    await asyncio.sleep(1)  # for what podwake still has to store
    used = [cpu(*pids) - earlier for pids, earlier in zip(groups, before, strict=True)]
    calls = await calls_so_far(api) - calls - count
    return [seconds, calls / (count * length * width), *used]


async def measure(
    plain: Cluster, served: Cluster, groups: Groups, fan_out: int, repeats: int
) -> None:
    """The two clusters take turns, so that a change in the machine's load falls on both."""
    shapes = {
        "A chain of 30": (1, 30, 1),
        f"A fan-out of {fan_out:,}": (1, 1, fan_out),
        "200 workflows of three steps": (200, 3, 1),
    }
    async with (
        WritableClient(str(plain.kubeconfig)) as alone,
        WritableClient(str(served.kubeconfig)) as api,
    ):
        await bare(alone, 1, 2, 50)  # to warm the servers up
        await with_podwake(api, 1, 2, 50)
        chain = await with_podwake(api, 1, 61, 1, run_for=0.1)
        gaps = [(b - a) * 1000 for a, b in zip(chain.ended, chain.appeared[1:], strict=False)]
        row("Between steps, median and worst (ms)", f"{median(gaps):.0f}", f"{max(gaps):.0f}")
        ends = [await after_force_delete(api) * 1000 for _ in range(5)]
        row("From a force delete to the workflow's end, worst (ms)", f"{max(ends):.0f}")
        meters = "CPU: podwake (s)", "Kafka and Postgres", "API server and etcd"
        row("Work", "Its pod calls (s)", "podwake (s)", "Calls a step", *meters)
        for name, shape in shapes.items():
            runs = []
            for _ in range(repeats):
                ours = await cost(api, groups, shape)
                runs.append([(await bare(alone, *shape)).seconds, *ours])
            row(name, *(f"{median(column):.2f}" for column in zip(*runs, strict=True)))


def main(fan_out: int = 500, repeats: int = 3) -> None:
    """Workflows, against the same pod calls made with no controller."""
    with (
        workbench() as (stack, directory),
        Cluster(directory / "plain", audited=False) as plain,
        Cluster(directory / "cluster", audited=False) as cluster,
    ):
        cluster.install_crds()
        servers = stack.kafka, stack.database_url, cluster
        with Installation(*servers, directory, base={}, enforce="workflow") as podwake:
            groups = [
                [podwake.run("ingest", "workflow").pid],
                [stack.broker.pid, stack.database.pid],
                [cluster.api.pid, cluster.etcd.pid],
            ]
            uvloop.run(measure(plain, cluster, groups, fan_out, repeats))
