"""The memory that a view and each controller's index of it take, by Python's own count."""

import gc
import tracemalloc

import msgspec

from benchmarks.generated import Generated
from benchmarks.measure import row
from podwake.controllers.disruption.index import Index as DisruptionIndex
from podwake.controllers.node_cleanup.index import Index as CleanupIndex
from podwake.controllers.replica.index import Index as ReplicaIndex
from podwake.kinds import sharing
from podwake.kinds.budget import BUDGET, project_budget
from podwake.kinds.node import NODE, project_node
from podwake.kinds.pod import POD, project_pod
from podwake.kinds.workload import REPLICA_SET, project_workload
from podwake.log.codec import Codec
from podwake.model.entries import Entry
from podwake.model.view import View


def main(pods: int = 150_000) -> None:
    """Bytes per pod in each controller's view, its owners, budgets and indexes included."""
    cluster, codec = Generated(pods), Codec()
    listed = {name: map(msgspec.json.encode, items) for name, items in cluster.lists.items()}
    objects = [
        *(project_pod(pod.render()) for shape in cluster.pods.values() for pod in shape),
        *(project_workload(REPLICA_SET, one) for one in listed["replicasets"]),
        *map(project_budget, listed["poddisruptionbudgets"]),
        *map(project_node, listed["nodes"]),
    ]
    log = [(obj.kind, codec.encode(Entry(1, 1, "LISTED", obj))) for obj in objects]
    readers = {
        "replica": (ReplicaIndex, [REPLICA_SET]),
        "node-cleanup": (lambda view: CleanupIndex(), [NODE]),
        "disruption": (DisruptionIndex, [REPLICA_SET, BUDGET]),
    }
    for name, (indexing, kinds) in readers.items():
        sharing.TEXTS.clear()
        tracemalloc.start()
        view, codec = View(), Codec(lean=True)
        index = indexing(view)
        for kind, value in log:
            if kind in (POD, *kinds):
                index.apply(view.apply(codec.decode(value).object))
        gc.collect()
        row(name, tracemalloc.get_traced_memory()[0] // pods)
        tracemalloc.stop()
