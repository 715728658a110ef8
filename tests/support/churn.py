"""Ends pods in every way, beside the built-in controllers, and notes why each one went."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from podwake.kinds.times import stamp
from podwake.sandbox.cluster import COMPANIONS
from tests.support.api import Api
from tests.support.cluster import TWINS
from tests.support.waiting import eventually

CLUSTER = {
    "scheduler": True,
    # Taint eviction works only beside the node lifecycle controller, which gets no heartbeats.
    "controllers": (*COMPANIONS, *TWINS, "taint-eviction-controller", "nodelifecycle"),
    "manager_flags": ("--terminated-pod-gc-threshold=1", "--node-monitor-grace-period=24h"),
    "audited": False,
}
_KINDS = "Deployment", "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"
_SLOT = "example.com/slot"
_wait = partial(eventually, timeout=150)


class App:
    """A workload whose pods are ended one way at a time, so that the cause of each is known."""

    def __init__(self, api, name, kind, size, rng, truth, pool="general", **pod):
        self.api, self.name, self.kind, self.size = api, name, kind, size
        self.rng, self.truth = rng, truth
        spec = {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
        if kind == "Deployment":
            spec = {"strategy": {"type": rng.choice(["RollingUpdate", "Recreate"])}}
        api.workload(name, size, kind, {"nodeSelector": {"pool": pool}, **pod}, **spec)
        self.settle()

    def listed(self):
        pods = self.api.list("Pod", labelSelector=f"app={self.name}")
        return {pod["metadata"]["uid"]: pod for pod in pods}

    def settle(self, without=()):
        def settled():
            pods = {uid: pod for uid, pod in self.listed().items() if not evicted(pod)}
            fine = all(map(running, pods.values())) and not pods.keys() & set(without)
            self.pods = pods
            return fine and len(pods) == self.size

        _wait(settled)

    def note(self, cause, uids):
        self.truth.update(dict.fromkeys(uids, cause))

    def each(self, cause, act):
        by_name = {pod["metadata"]["name"]: uid for uid, pod in self.pods.items()}
        names = self.rng.sample(sorted(by_name), self.rng.randint(1, 2))
        for name in names:
            act(name)
        self.note(cause, [by_name[name] for name in names])
        self.settle(without=[by_name[name] for name in names])

    def scale_down(self):
        before, full = self.pods, self.size
        for size in self.rng.randrange(full), full:
            self.size = size
            self.api.scale(self.name, size, self.kind)
            self.settle()
        self.note("scale-down", before.keys() - self.pods.keys())

    def rollout(self):
        before = self.pods
        template = {"metadata": {"annotations": {"round": str(self.rng.random())}}}
        self.api.patch(self.kind, self.name, {"spec": {"template": template}})
        self.note("rollout", before)
        self.settle(without=before)

    def evict(self):
        self.each("eviction", self.api.evict)

    def delete(self):
        options = self.rng.choice([{}, {"gracePeriodSeconds": 0}])
        self.each("direct-delete", lambda name: self.api.delete("Pod", name, **options))

    def squeeze(self):
        """The simulated kubelets feel no pressure, so this writes the status as a real one does."""
        target = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
        conditions = [
            target | {"lastTransitionTime": stamp(0)},
            {"type": "Ready", "status": "False"},
        ]
        status = {"status": {"phase": "Failed", "reason": "Evicted", "conditions": conditions}}
        self.each("node-pressure", lambda name: self.api.patch("Pod", name, status, "status"))

    def end(self, cause, act):
        self.note(cause, self.pods)
        act()
        _wait(lambda: not self.listed().keys() & self.pods.keys())


def running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def evicted(pod):
    return pod["status"].get("reason") == "Evicted"


class Churn:
    def __init__(self, cluster, nodes, seed, size):
        self.truth = {}
        """The cause, by UID."""
        self._admin, self._nodes, self._seed, self._size = Api(cluster), nodes, seed, size
        self._shared = [self._admin.fresh_namespace() for _ in range(2)]
        for name in "general-1", "general-2":
            nodes.add(name, {"pool": "general"})
        cluster.kubectl("create", "priorityclass", "urgent", "--value=1000")

    def run(self, apps, scenes):
        """End pods in all ways at once, in shared namespaces, so that causes could be confused."""
        jobs = [partial(getattr(self, scene), f"s{i}") for i, scene in enumerate(scenes)]
        jobs += [partial(self.lifetime, f"app{i}", _KINDS[i % len(_KINDS)]) for i in range(apps)]
        with ThreadPoolExecutor(8) as pool:
            for future in [pool.submit(job) for job in jobs]:
                future.result()

    def app(self, name, kind=None, api=None, **options):
        rng = random.Random(f"{self._seed} {name}")
        api, kind = api or rng.choice(self._shared), kind or rng.choice(_KINDS)
        return App(api, name, kind, self._size, rng, self.truth, **options)

    def app_with_node(self, name, **options):
        self._nodes.add(name, {"pool": name})
        slots = {field: {_SLOT: str(self._size)} for field in ("capacity", "allocatable")}
        self._admin.patch("Node", name, {"status": slots}, "status")
        return self.app(name, pool=name, **options)

    def lifetime(self, name, kind):
        app = self.app(name, kind)
        steps = [app.scale_down, app.evict, app.delete, app.squeeze]
        steps += [app.rollout] if kind in ("Deployment", "StatefulSet") else []
        for step in app.rng.sample(steps, len(steps)):
            step()
        policy = app.rng.choice(["Background", "Foreground"])
        app.end("owner-deleted", lambda: app.api.delete(kind, name, propagationPolicy=policy))

    def preemption(self, name):
        def needing(slots):
            limits = {"limits": {_SLOT: str(slots)}}
            return [{"name": "app", "image": "app", "resources": limits}]

        app = self.app_with_node(name, containers=needing(1))
        spec = {"priorityClassName": "urgent", "nodeSelector": {"pool": name}}
        spec["containers"] = needing(self._size)
        app.end("preemption", lambda: app.api.pod(f"{name}-urgent", spec=spec))

    def taint(self, name):
        taints = {"spec": {"taints": [{"key": "example.com/repair", "effect": "NoExecute"}]}}
        self.app_with_node(name).end("taint", lambda: self._admin.patch("Node", name, taints))

    def out_of_service(self, name):
        app = self.app_with_node(name)
        self._nodes.kill(name)
        app.end("node-out-of-service", lambda: self._admin.out_of_service(name))

    def node_missing(self, name):
        app = self.app_with_node(name)
        self._nodes.kill(name)
        app.end("node-missing", lambda: self._admin.delete("Node", name))

    def namespace(self, name):
        api = self._admin.fresh_namespace()
        app = self.app(name, api=api)
        app.end("namespace-deleted", lambda: api.delete("Namespace", api.namespace))
        _wait(lambda: api.get("Namespace", api.namespace) is None)

    def finished(self, name):
        api, spec = self._shared[0], {"restartPolicy": "Never"}
        names = [f"{name}-{i:02}" for i in range(self._size + 1)]
        pods = [api.pod(pod, node="general-1", spec=spec) for pod in names]
        # The pod garbage collector keeps one finished pod.
        self.truth.update({pod["metadata"]["uid"]: "finished-pod-cleanup" for pod in pods[:-1]})
        _wait(lambda: not any(api.get("Pod", pod) for pod in names[:-1]))
