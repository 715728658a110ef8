"""A small cluster of a test's own, inside a shared control plane, and real drains of it.

Its pods select its nodes by a label, so many sites can be drained at once.
"""

import os
import shlex
import subprocess
import time

from podwake.explain.placement.node_rules import CORDON
from podwake.sandbox.tools import tool
from tests.support.api import Api, Refused
from tests.support.waiting import eventually

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
CONSENTS = ("--ignore-daemonsets", "--delete-emptydir-data", "--force")
CLUSTER = {
    "audited": False,
    "scheduler": True,
    "controllers": (
        *("deployment", "replicaset", "statefulset", "daemonset", "disruption"),
        *("garbagecollector", "nodelifecycle", "podgc"),
    ),
    # The simulated kubelets send no heartbeats. The controller is there to taint cordoned nodes.
    "manager_flags": ("--node-monitor-grace-period=24h", "--node-startup-grace-period=24h"),
}

_WORKLOADS = ("Deployment", "StatefulSet")
_QUIET = 2


class Site:
    def __init__(self, cluster, kubelets):
        self.api, self._cluster, self._kubelets = Api(cluster).fresh_namespace(), cluster, kubelets
        self.name, self.nodes, self._made = self.api.namespace, {}, 0

    def node(self, zone="a", cpu=4, labels=None, taints=(), **more):
        self._made += 1
        name = f"{self.name}-n{self._made}"
        own = {"site": self.name, ZONE: f"{self.name}-{zone}", f"{self.name}/zone": zone}
        room = {"cpu": str(cpu), "memory": f"{cpu * 2}Gi", "pods": "30"} | more
        # Pods cannot select it until it has its room and its taints.
        self._kubelets.add(name)
        self.api.patch("Node", name, {"status": {"capacity": room, "allocatable": room}}, "status")
        ready = {"metadata": {"labels": own | (labels or {})}, "spec": {"taints": list(taints)}}
        self.api.patch("Node", name, ready)
        self.nodes[name] = {"zone": zone, "cpu": cpu, "labels": labels, "taints": taints, **more}
        return name

    def node_like(self, name):
        return self.node(**self.nodes[name])

    def spec(self, **spec):
        return spec | {"nodeSelector": {"site": self.name} | spec.get("nodeSelector", {})}

    def workload(self, name, replicas, kind="Deployment", pod=None, **spec):
        return self.api.workload(name, replicas, kind, self.spec(**pod or {}), **spec)

    def volume(self, claim, key, value):
        """A bound claim, whose volume only nodes with that label can reach."""
        name = f"{self.name}-{claim}"
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
        size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
        spec = modes | {
            "capacity": size,
            "hostPath": {"path": "/nonexistent"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        self.api.call(
            "POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec}
        )
        spec = modes | {"volumeName": name, "resources": {"requests": size}}
        bound = {"pv.kubernetes.io/bind-completed": "yes"}
        self.api.create("PersistentVolumeClaim", claim, spec, annotations=bound)

    def pods(self, node=None):
        return [p for p in self.api.list("Pod") if node in (None, p["spec"].get("nodeName"))]

    def settle(self):
        eventually(self._at_rest, timeout=240)

    def settle_on_nodes(self):
        """A pod can be unschedulable for a moment, until the scheduler hears of a node's change."""
        eventually(lambda: (at := self._at_rest()) and all(at["pods"].values()), timeout=240)

    def uncordon(self, *nodes):
        for node in nodes:
            self.api.patch("Node", node, {"spec": {"unschedulable": False}})
        for node in nodes:
            eventually(lambda node=node: CORDON.key not in str(self.api.get("Node", node)["spec"]))

    def run(self, command):
        self._cluster.kubectl(*shlex.split(command)[1:])

    def drain(self, *nodes, flags=CONSENTS, quiet=_QUIET):
        """`drained`, `refused` or `hangs`. A hang is known by the cluster's state."""
        own = (
            f"--kubeconfig={self._cluster.kubeconfig}",
            f"--cache-dir={self._cluster.data_dir / 'kubectl'}",
        )
        command = [tool("kubectl"), *own, "drain", *nodes, *flags]
        silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(command, env=os.environ | {"KUBERC": "off"}, **silent) as kubectl:
            try:
                return self._follow(kubectl, nodes, quiet)
            finally:
                kubectl.kill()

    def remove(self, node):
        self._kubelets.kill(node)
        self.api.delete("Node", node)
        for pod in self.pods(node):  # as pod garbage collection would, 40 s later
            self._delete_pod(pod)

    def close(self):
        for kind in *_WORKLOADS, "ReplicaSet", "DaemonSet", "PodDisruptionBudget", "Pod":
            self.api.call("DELETE", self.api.path(kind), {"gracePeriodSeconds": 0})
        self.api.call("DELETE", self.api.path("Node"), labelSelector=f"site={self.name}")

    def _follow(self, kubectl, nodes, quiet):
        # A budget stalls for 2 minutes if it misses the eviction of a pod whose name is reused.
        last, since, retried, deadline = None, 0, None, time.monotonic() + 900
        while time.monotonic() < deadline:
            try:
                return "refused" if kubectl.wait(1) else "drained"
            except subprocess.TimeoutExpired:
                state = self._at_rest()
            if not state or state != last or not self._all_refused(nodes):
                last, since = state, time.monotonic()
            elif time.monotonic() - since >= quiet:
                pending = [pod for pod in self.pods() if not pod["spec"].get("nodeName")]
                placed = {uid for uid, node in state["pods"].items() if node}
                if retried == placed or not pending:
                    return "hangs"
                # The scheduler may leave a pod that now fits unexamined for 5 minutes.
                for pod in pending:
                    self._delete_pod(pod)
                retried = placed
        raise AssertionError(f"the drain of {nodes} neither ended nor came to rest")

    def _all_refused(self, nodes):
        """Whether the API refuses every pod of the node that kubectl has reached."""
        for node in nodes:
            owned = (
                (pod, pod["metadata"].get("ownerReferences", [{}])[0]) for pod in self.pods(node)
            )
            if left := [pod for pod, owner in owned if owner.get("kind") != "DaemonSet"]:
                return not any(self._evictable(pod["metadata"]["name"]) for pod in left)
        return False

    def _evictable(self, name):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            self.api.call("POST", self.api.path("Pod", name, "eviction"), body, dryRun="All")
        except Refused as error:
            return error.status != 429
        return True

    def _delete_pod(self, pod):
        try:
            self.api.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
        except Refused as error:
            if error.status != 404:
                raise

    def _at_rest(self):
        """Where the pods are, if the scheduler and all controllers have done what they can."""
        pods = self.pods()
        if not all(map(_at_rest, pods)):
            return None

        def selected(thing):
            selector = thing["spec"]["selector"]
            wanted = selector.get("matchLabels", {}) | {
                one["key"]: one["values"][0] for one in selector.get("matchExpressions", ())
            }
            return [
                pod for pod in pods if wanted.items() <= pod["metadata"].get("labels", {}).items()
            ]

        for workload in (one for kind in _WORKLOADS for one in self.api.list(kind)):
            own, spec = selected(workload), workload["spec"]
            waits = spec.get("podManagementPolicy") == "OrderedReady" and not all(
                map(is_ready, own)
            )
            if len(own) != spec["replicas"] and not waits:
                return None
            if workload["status"].get("readyReplicas", 0) != sum(map(is_ready, own)):
                return None
        for budget in self.api.list("PodDisruptionBudget"):
            status = budget["status"]
            if any(one["reason"] == "SyncFailed" for one in status.get("conditions", ())):
                continue
            current = status.get("observedGeneration") == budget["metadata"]["generation"]
            if not current or status["currentHealthy"] != sum(map(is_ready, selected(budget))):
                return None
        return {"pods": {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in pods}}


def is_ready(pod):
    return _condition(pod, "Ready") == "True"


def _at_rest(pod):
    meta = pod["metadata"]
    # nominatedNodeName tells nothing, since it can outlast the preemption that set it.
    if "deletionTimestamp" in meta:
        return False
    if meta.get("annotations", {}).get("sandbox.podwake.io/ready") == "false":
        return pod["status"]["phase"] == "Running" or _condition(pod, "PodScheduled") == "False"
    return is_ready(pod) or _condition(pod, "PodScheduled") == "False"


def _condition(pod, name):
    return next((c["status"] for c in pod["status"].get("conditions", ()) if c["type"] == name), "")
