"""Ends pods in every way, beside the built-in controllers, and notes why each one went."""

import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from podwake.kinds.times import stamp
from tests.support.api import POD_SPEC, Api, Refused
from tests.support.real_node.recording import Recorder
from tests.support.waiting import eventually

CLUSTER = {
    "scheduler": True,
    "controllers": ("*",),
    # The simulated nodes send no heartbeats.
    "manager_flags": ("--terminated-pod-gc-threshold=1", "--node-monitor-grace-period=24h"),
}
_RESTARTS = {"oom": "oom-killed", "crash": "container-failed", "liveness": "liveness-probe"}
_KINDS = "Deployment", "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"
_SLOT = "example.com/slot"
_wait = partial(eventually, timeout=150)


class App:
    """A workload. While its controller ends pods for one reason, others end for other reasons."""

    def __init__(self, churn, api, name, kind, size, rng, pool="general", **pod):
        self.churn, self.api, self.name, self.kind, self.size = churn, api, name, kind, size
        self.rng, self.pod = rng, {"nodeSelector": {"pool": pool}, **pod}
        self.create()
        self.settle()

    def create(self):
        if self.kind in ("Job", "DaemonSet"):
            self.api.create(self.kind, self.name, self.spec())
            return
        spec = {"podManagementPolicy": "Parallel"} if self.kind == "StatefulSet" else {}
        if self.kind == "Deployment":
            spec = {"strategy": {"type": self.rng.choice(["RollingUpdate", "Recreate"])}}
        self.api.workload(self.name, self.size, self.kind, self.pod, **spec)

    def spec(self):
        meta, pod = {"labels": {"app": self.name}}, POD_SPEC | self.pod
        if self.kind == "DaemonSet":
            template = {"metadata": meta, "spec": pod}
            return {"selector": {"matchLabels": meta["labels"]}, "template": template}
        meta["annotations"] = {"sandbox.podwake.io/run-seconds": "inf"}
        template = {"metadata": meta, "spec": pod | {"restartPolicy": "Never"}}
        return {"parallelism": self.size, "completions": 1000, "template": template}

    def listed(self):
        pods = self.api.list("Pod", labelSelector=f"app={self.name}")
        return {pod["metadata"]["uid"]: pod for pod in pods}

    def settle(self, without=()):
        def settled():
            self.pods = {uid: pod for uid, pod in self.listed().items() if not finished(pod)}
            fine = all(map(running, self.pods.values())) and not self.pods.keys() & set(without)
            if self.kind == "Deployment" and self.size and not self.pods:
                # With Recreate, a failed old pod keeps the controller from seeing the others go.
                nudge = {"metadata": {"labels": {"nudge": uuid.uuid4().hex}}}
                self.api.patch(self.kind, self.name, nudge)
            return fine and len(self.pods) == self.size

        _wait(settled)

    def scaled(self):
        """Whether its controllers have acted on the latest spec."""
        owners = [self.api.get(self.kind, self.name)]
        if self.kind == "Deployment":
            owners += self.api.list("ReplicaSet", labelSelector=f"app={self.name}")
        return all(
            one["status"].get("observedGeneration") == one["metadata"]["generation"]
            and one["status"].get("replicas", 0) == one["spec"]["replicas"]
            for one in owners
        )

    def note(self, cause):
        """Gives that cause to each of its pods that has been deleted and has none yet."""
        self.churn.catch_up()
        for uid, versions in self.churn.seen.versions.copy().items():
            meta = versions[-1]["metadata"]
            ours = meta.get("labels", {}).get("app") == self.name
            if ours and ("deletionTimestamp" in meta or uid in self.churn.seen.deleted):
                self.churn.truth.setdefault(uid, cause)

    def disturb(self):
        """Ends up to two pods. A precondition on each call proves that nothing else came first."""
        for _ in range(2):
            time.sleep(self.rng.random() * 0.3)
            act, choice = (
                self.rng.choice([self.evict, self.delete, self.squeeze]),
                self.rng.random(),
            )
            pods = [pod for pod in self.listed().values() if running(pod)]
            if act == self.squeeze:  # The kubelet's report of a restart would overwrite the status.
                faults = self.churn.faults
                pods = [p for p in pods if p["metadata"]["uid"] not in faults or restarts(p)]
            if pods:
                meta = pods[int(choice * len(pods))]["metadata"]
                with suppress(Refused):
                    cause = act(meta["name"], {"resourceVersion": meta["resourceVersion"]})
                    self.churn.truth[meta["uid"]] = cause

    def evict(self, name, unchanged):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        body["deleteOptions"] = {"preconditions": unchanged}
        self.api.call("POST", self.api.path("Pod", name, "eviction"), body)
        return "eviction"

    def delete(self, name, unchanged):
        options = self.rng.choice([{}, {"gracePeriodSeconds": 0}])
        self.api.delete("Pod", name, preconditions=unchanged, **options)
        return "direct-delete"

    def squeeze(self, name, unchanged):
        """Writes the status as a kubelet does: real pressure would stop the node for all apps."""
        target = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
        conditions = [
            target | {"lastTransitionTime": stamp(time.time())},
            {"type": "Ready", "status": "False"},
        ]
        status = {"phase": "Failed", "reason": "Evicted", "conditions": conditions}
        self.api.patch("Pod", name, {"metadata": unchanged, "status": status}, "status")
        return "node-pressure"

    def fail(self, pod, fault):
        asked = {"fail": fault, "fail-times": "1", "fail-seconds": "1.5"}
        notes = {f"sandbox.podwake.io/{key}": value for key, value in asked.items()}
        self.api.patch("Pod", pod["metadata"]["name"], {"metadata": {"annotations": notes}})

    def restart(self):
        fresh = [pod for uid, pod in self.pods.items() if uid not in self.churn.faults]
        for pod in fresh[: self.size // 2 + 1]:
            fault = self.rng.choice(sorted(_RESTARTS))
            self.churn.faults[pod["metadata"]["uid"]] = _RESTARTS[fault]
            self.fail(pod, fault)
        self.disturb()
        uids = {pod["metadata"]["uid"] for pod in fresh[: self.size // 2 + 1]}
        _wait(
            lambda: all(restarts(p) for u, p in self.listed().items() if u in uids and running(p))
        )
        self.settle()

    def outgrow(self):
        uid, pod = next(iter(self.pods.items()))
        if uid not in self.churn.faults:
            self.fail(pod, "storage")
            self.churn.truth[uid] = "storage-limit"
            self.settle(without=[uid])

    def scale_down(self):
        full, self.size = self.size, self.rng.randrange(self.size)
        self.api.scale(self.name, self.size, self.kind)
        self.disturb()
        _wait(self.scaled)  # `disturb` alone can leave the right number of pods.
        self.settle()
        self.note("scale-down")
        self.size = full
        self.api.scale(self.name, full, self.kind)
        self.settle()

    def rollout(self):
        before, image = self.pods, f"app:{self.rng.randrange(10**6)}"
        template = {"spec": {"containers": [{"name": "app", "image": image}]}}
        self.api.patch(self.kind, self.name, {"spec": {"template": template}})
        self.disturb()
        _wait(lambda: all(finished(p) or image_of(p) == image for p in self.listed().values()))
        self.settle(without=before)
        self.note("rollout")

    def end(self, cause, act, overlap=False):
        before = self.pods
        act()
        if overlap:
            self.disturb()
            _wait(lambda: all(map(finished, self.listed().values())))
            self.note(cause)
        else:
            self.churn.truth.update(dict.fromkeys(before, cause))
            _wait(lambda: all(finished(p) for uid, p in self.listed().items() if uid in before))


def running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def finished(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def restarts(pod):
    return sum(status["restartCount"] for status in pod["status"].get("containerStatuses", ()))


class Churn:
    def __init__(self, cluster, nodes, seed, size):
        self.truth = {}
        """The cause of each pod's end, by UID."""
        self.faults = {}
        """The cause of each pod's restart, by UID."""
        self.seen = Recorder(cluster)
        self._admin, self._nodes, self._seed, self._size = Api(cluster), nodes, seed, size
        self._shared = [self._admin.fresh_namespace() for _ in range(2)]
        for name in "general-1", "general-2":
            nodes.add(name, {"pool": "general"})
        cluster.kubectl("create", "priorityclass", "urgent", "--value=1000")

    def run(self, apps, scenes):
        """End pods in all ways at once, in shared namespaces, so that causes could be confused."""
        jobs = [partial(getattr(self, scene), f"s{i}") for i, scene in enumerate(scenes)]
        jobs += [partial(self.lifetime, f"app{i}", _KINDS[i % len(_KINDS)]) for i in range(apps)]
        with ThreadPoolExecutor(12) as pool:
            for future in [pool.submit(job) for job in jobs]:
                future.result()

    def catch_up(self):
        """Waits until `seen` has had every change so far."""
        marker = self._admin.pod(f"marker-{uuid.uuid4().hex}", spec={"schedulerName": "none"})
        _wait(lambda: marker["metadata"]["uid"] in self.seen.versions)

    def restarted(self):
        """The cause of each restart that took place before its pod ended, by UID."""
        return {
            uid: cause
            for uid, cause in self.faults.items()
            if any(restarts(pod) and not finished(pod) for pod in self.seen.versions[uid])
        }

    def app(self, name, kind=None, api=None, **options):
        rng = random.Random(f"{self._seed} {name}")
        api, kind = api or rng.choice(self._shared), kind or rng.choice(_KINDS)
        return App(self, api, name, kind, options.pop("size", self._size), rng, **options)

    def app_with_node(self, name, **options):
        self._nodes.add(name, {"pool": name})
        slots = {field: {_SLOT: str(self._size)} for field in ("capacity", "allocatable")}
        self._admin.patch("Node", name, {"status": slots}, "status")
        return self.app(name, pool=name, **options)

    def lifetime(self, name, kind):
        app = self.app(name, kind)
        steps = [app.scale_down, app.restart, app.outgrow]
        steps += [app.rollout] if kind in ("Deployment", "StatefulSet") else []
        for step in app.rng.sample(steps, len(steps)):
            step()
        policy = app.rng.choice(["Background", "Foreground"])
        delete = partial(app.api.delete, kind, name, propagationPolicy=policy)
        app.end("owner-deleted", delete, overlap=True)

    def job(self, name):
        app = self.app(name, "Job")
        patch = partial(app.api.patch, "Job", name)
        app.end("job-suspended", lambda: patch({"spec": {"suspend": True}}))
        patch({"spec": {"suspend": False}})
        app.settle()
        app.end("job-failed", lambda: patch({"spec": {"activeDeadlineSeconds": 1}}))

    def daemon_set(self, name):
        self._nodes.add(name, {"pool": name})
        app = self.app(name, "DaemonSet", size=1, pool=name)
        app.rollout()
        relabel = {"metadata": {"labels": {"pool": "none"}}}
        app.end("node-ineligible", lambda: self._admin.patch("Node", name, relabel))

    def autoscaler(self, name):
        app = self.app(name, "Deployment")
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        app.api.create(
            "HorizontalPodAutoscaler", name, {"scaleTargetRef": target, "maxReplicas": 1}
        )
        app.size = 1
        app.settle()
        app.note("scale-down")

    def shutdown(self, name):
        self.app_with_node(name).end("node-shutdown", lambda: self._nodes.shut_down(name))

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
