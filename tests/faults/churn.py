"""Steady work for every controller, shaped so that the right outcome is never in doubt."""

import itertools
import threading
from contextlib import contextmanager, suppress

from podwake.kinds.base import INSTANCE_LABEL
from podwake.log.topics import partition_of
from tests.faults.world import PARTITIONS
from tests.support.api import Api, Refused

ON_NODE = {"nodeName": "node-1"}
GUARDED = {"min": {"minAvailable": 3}, "max": {"maxUnavailable": "20%"}}
"""Budgets, each over the ReplicaSet of the same name, whose pods are only ever evicted."""
MUST_STAY_HEALTHY = {"min": 3, "max": 4}


class Churn:
    """In each namespace, `steady` loses pods, `scaled` is scaled, and the guarded are evicted from.

    Pods named `doomed-*` are for node-cleanup to remove, and `spared-*` ones it must leave.
    With `resume`, the cluster has the objects of an earlier run.
    """

    def __init__(self, api, rng, resume=False):
        self._rng = rng
        self._numbers = itertools.count(10_000 if resume else 0)
        self._running = threading.Lock()
        self._stopped = threading.Event()
        self._failure = None
        self.evictions = 0
        self.moves = [self._evict] * 4 + [self._delete, self._relabel, self._scale, self._scale]
        self.moves += [self._workflow, self._lose_node, self._flap_node]
        by_partition = {partition_of(f"churn-{n}", PARTITIONS): f"churn-{n}" for n in range(30)}
        if resume:
            self.spaces = [Api(api.cluster, name) for name in by_partition.values()]
            return
        self.spaces = [api.fresh_namespace(name) for name in by_partition.values()]
        for space in self.spaces:
            space.pod("bystander", node="node-1")
            space.workload("steady", 3, pod=ON_NODE)
            space.workload("scaled", 3, pod=ON_NODE)
            for name, limit in GUARDED.items():
                space.workload(name, 5, pod=ON_NODE)
                space.budget(name, {"app": name}, **limit)

    def __enter__(self):
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    @contextmanager
    def paused(self):
        with self._running:
            if self._failure:
                raise self._failure
            yield

    def _run(self):
        while not self._stopped.wait(0.25):
            try:
                with self._running, suppress(Refused):
                    self._rng.choice(self.moves)(self._rng.choice(self.spaces))
            except Exception as error:
                self._failure = error
                return

    def _pods(self, space, app):
        pods = space.list("Pod", labelSelector=f"app={app}")
        return [p["metadata"]["name"] for p in pods if "deletionTimestamp" not in p["metadata"]]

    def _evict(self, space):
        for name in self._pods(space, self._rng.choice(list(GUARDED))):
            self.evictions += space.evict(name) == 201

    def _delete(self, space):
        for name in self._pods(space, "steady")[:2]:
            space.delete("Pod", name, gracePeriodSeconds=self._rng.choice([0, 30]))

    def _relabel(self, space):
        for name in self._pods(space, "stray"):
            space.delete("Pod", name)
        for name in self._pods(space, "steady")[:1]:
            space.relabel(name, app="stray")

    def _scale(self, space):
        if (
            len(self._pods(space, "scaled"))
            == space.get("ReplicaSet", "scaled")["spec"]["replicas"]
        ):
            space.scale("scaled", self._rng.randint(0, 6))

    def workflow_spec(self, main, *templates):
        gc = {"strategy": "OnPodCompletion", "deleteDelayDuration": "0s"}
        return {"entrypoint": main["name"], "podGC": gc, "templates": [main, *templates]}

    def _workflow(self, space, later=()):
        """`later` adds fields to the template of the last two steps."""
        steps = [
            [{"name": "a", "template": "step"}],
            [{"name": n, "template": "later"} for n in "bc"],
        ]
        step = {"name": "step", "container": {"image": "step"}}
        spec = self.workflow_spec(
            {"name": "main", "steps": steps}, step, {**step, "name": "later", **dict(later)}
        )
        self.submit(space, spec)

    def submit(self, space, spec, **labels):
        labels[INSTANCE_LABEL] = "podwake"
        space.create("Workflow", f"flow-{next(self._numbers)}", spec, labels=labels)

    def _lose_node(self, space):
        node, name = self._node(space), f"doomed-{next(self._numbers)}"
        space.pod(name, node=node)
        space.delete("Node", node)

    def _flap_node(self, space):
        node, name = self._node(space), f"spared-{next(self._numbers)}"
        space.set_node_ready(node, False)
        space.out_of_service(node)
        self._stopped.wait(0.1)
        space.set_node_ready(node, True)
        space.pod(name, node=node)
        space.delete("Pod", name)

    def _node(self, space):
        name = f"bare-{next(self._numbers)}"
        space.create("Node", name, {"unschedulable": True})
        return name
