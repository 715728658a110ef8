"""The objects that the comparisons in race.py create."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from benchmarks.pods import Json, labels, pod_spec
from benchmarks.witness import each
from podwake.kinds.paths import path
from podwake.kube.writable import WritableClient
from tests.support.cluster import Cluster

NODE = "node-1"
PER_BUDGET = 5


def readiness(ready: bool) -> Json:
    return {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}}


async def namespace(api: WritableClient, name: str) -> None:
    await api.post(path("Namespace"), {"metadata": {"name": name}})


async def node(api: WritableClient, name: str, ready: bool) -> None:
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    await api.post(path("Node"), {"metadata": {"name": name}, "status": status})


async def pod(
    api: WritableClient,
    where: str,
    name: str,
    app: str,
    on: str = NODE,
    owners: Sequence[Json] = (),
) -> None:
    metadata = {"name": name, "labels": labels(app), "ownerReferences": owners}
    await api.request("POST", path("Pod", where), {"metadata": metadata, "spec": pod_spec(on)})


async def replica_set(api: WritableClient, where: str, name: str, replicas: int, on: str) -> Json:
    """Return the owner reference for its pods."""
    template = {"metadata": {"labels": labels(name)}, "spec": pod_spec(on)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    made = await api.post(path("ReplicaSet", where), {"metadata": {"name": name}, "spec": spec})
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": True}
    return reference | {"uid": made["metadata"]["uid"]}


def budgeted(directory: Path, budgets: int, namespaces: int) -> Path:
    """An etcd of budgets, each over a ReplicaSet of five ready pods. Neither has a status yet."""

    async def fill(api: WritableClient) -> None:
        async def one(n: int) -> None:
            where, app = f"team-{n % namespaces}", f"app-{n}"
            spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": PER_BUDGET - 2}
            await api.post(
                path("PodDisruptionBudget", where), {"metadata": {"name": app}, "spec": spec}
            )
            owner = await replica_set(api, where, app, PER_BUDGET, NODE)
            for name in (f"{app}-{index}" for index in range(PER_BUDGET)):
                await pod(api, where, name, app, owners=[owner])
                await api.patch(path("Pod", where, name, "status"), readiness(True))

        async with api:
            await node(api, NODE, True)
            await each(lambda n: namespace(api, f"team-{n}"), range(namespaces))
            await each(one, range(budgets))

    filled = directory / f"filled-{budgets}-{namespaces}"
    if not filled.exists():
        with TemporaryDirectory(dir=directory) as scratch:
            with Cluster(Path(scratch), audited=False) as cluster:
                uvloop.run(fill(WritableClient(str(cluster.kubeconfig))))
            (cluster.data_dir / "etcd").rename(filled)
    return filled


def copy_of(etcd: Path | None, directory: Path, audited: bool = False) -> Cluster:
    """A new API server on a copy of an etcd data directory."""
    if etcd:
        shutil.copytree(etcd, directory / "etcd")
    return Cluster(directory, audited=audited)
