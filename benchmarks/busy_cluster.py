"""The watch events of a cluster at work: rollouts, Jobs, crash loops, and the Events of all three.

A pod is about 4 kB, and has one to four containers and sometimes an init container.
"""

import copy
import json
import uuid
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from benchmarks.pods import Json, full_pod
from podwake.kinds.times import stamp

_SIDECARS = ("istio-proxy", "log-shipper", "metrics-exporter")
_SIZES = (1, 2, 2, 3, 3, 3, 4, 5, 6, 8, 10, 20, 40)


class Seen(NamedTuple):
    resource: str
    revision: int
    line: bytes


class BusyCluster:
    def __init__(self, seed: int, now: int) -> None:
        self._rng, self._now = Random(seed), now
        self._revision, self._uids = 1_000_000, set[str]()
        self._events: list[Json] = []

    def changes(self, apps: int) -> Iterator[Seen]:
        """Each app is rolled out four times, and runs as many Jobs. Every Event expires."""
        for rollouts in zip(*(self._app(n) for n in range(apps)), strict=True):
            for rollout in rollouts:
                yield from rollout
            expired, self._events = self._events, []
            yield from (self._see("events", event, deleted=True) for event in expired)

    def _app(self, n: int) -> Iterator[Iterator[Seen]]:
        rng, name, namespace = self._rng, f"checkout-service-{n}", f"team-{n % 40}-production"
        containers = ["app", *_SIDECARS[: rng.randrange(4)]]
        size, init = rng.choice(_SIZES), rng.random() < 0.5
        deployment = self._new("Deployment", namespace, name, None)
        cron = self._new("CronJob", namespace, f"{name}-cleanup", None)
        old: list[Json] = []

        def rollout(generation: int) -> Iterator[Seen]:
            pod = self._template(namespace, name, containers, init, generation)
            labels = pod["metadata"]["labels"]
            template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
            owner = self._new("ReplicaSet", namespace, f"{name}-{self._suffix(10)}", deployment)
            for one in owner, deployment:
                one["metadata"]["generation"] = generation
                selector = {"matchLabels": {"app": name}}
                one["spec"] = {"replicas": size, "selector": selector, "template": template}
            yield from self._event(deployment, "ScalingReplicaSet", f"Scaled up to {size}")
            made = []
            for ready in range(1, size + 1):
                made.append(self._pod(pod, owner))
                yield from self._start(made[-1], owner)
                for resource, one in ("replicasets", owner), ("deployments", deployment):
                    counts = ("replicas", "readyReplicas", "availableReplicas", "updatedReplicas")
                    one["status"] = dict.fromkeys(counts, ready)
                    yield self._see(resource, one)
                if old:
                    yield from self._stop(old.pop(), owner)
                if rng.random() < 0.05:
                    yield from self._crash(made[-1])
            old.extend(made)
            yield from self._job(cron, self._template(namespace, name, ["app"], False, generation))

        return (rollout(generation) for generation in range(1, 5))

    def _template(
        self, namespace: str, app: str, containers: list[str], init: bool, generation: int
    ) -> Json:
        pod = full_pod(namespace, "", app, "", "False")
        spec, meta = pod["spec"], pod["metadata"]
        meta["labels"] |= {"pod-template-hash": self._suffix(10), "app.kubernetes.io/name": app}
        del meta["managedFields"][1]
        spec["containers"][0]["image"] = f"registry.example/shop/{app}:1.{generation}.0"
        resources = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}}
        sidecar = {"image": "registry.example/infra/sidecar:1.22.1", "resources": resources}
        spec["containers"] += [sidecar | {"name": name} for name in containers[1:]]
        spec["initContainers"] = [sidecar | {"name": "migrate"}] * init
        lost = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        spec["tolerations"] = [
            lost | {"key": f"node.kubernetes.io/{why}"} for why in ("not-ready", "unreachable")
        ]
        return pod

    def _pod(self, template: Json, owner: Json) -> Json:
        pod, meta = copy.deepcopy(template), owner["metadata"]
        name = f"{meta['name']}-{self._suffix(5)}"
        pod["metadata"] |= self._new("Pod", meta["namespace"], name, owner)["metadata"]
        pod["status"] = {"phase": "Pending"}
        return pod

    def _start(self, pod: Json, owner: Json) -> Iterator[Seen]:
        spec, status, rng = pod["spec"], pod["status"], self._rng
        yield self._see("pods", pod)
        yield from self._event(owner, "SuccessfulCreate", f"Created pod: {pod['metadata']['name']}")
        spec["nodeName"] = f"ip-10-0-{rng.randrange(20)}-{rng.randrange(50)}.ec2.internal"
        yield self._see("pods", pod)
        waiting = {"state": {"waiting": {"reason": "PodInitializing"}}, "restartCount": 0}
        for group in "initContainer", "container":
            status[f"{group}Statuses"] = [waiting | {"name": c["name"]} for c in spec[f"{group}s"]]
        yield self._ready(pod, False)
        status["podIP"] = f"10.{rng.randrange(256)}.{rng.randrange(256)}.{rng.randrange(256)}"
        for one in status["initContainerStatuses"]:
            one["state"] = self._ended("Completed", 0)
            yield self._see("pods", pod)
        status["phase"] = "Running"
        for one in status["containerStatuses"]:
            one["state"] = {"running": {"startedAt": self._tick()}}
        yield self._see("pods", pod)
        yield self._ready(pod, True)

    def _crash(self, pod: Json) -> Iterator[Seen]:
        app = pod["status"]["containerStatuses"][0]
        for _ in range(self._rng.randrange(1, 10)):
            app["lastState"] = self._ended("OOMKilled", 137)
            app["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
            yield self._ready(pod, False)
            app["restartCount"] += 1
            app["state"] = {"running": {"startedAt": self._tick()}}
            yield self._ready(pod, True)
        yield from self._event(pod, "BackOff", "Back-off restarting failed container app")

    def _stop(self, pod: Json, owner: Json) -> Iterator[Seen]:
        meta = pod["metadata"]
        meta |= {"deletionTimestamp": self._tick(), "deletionGracePeriodSeconds": 30}
        yield self._see("pods", pod)
        yield from self._event(owner, "SuccessfulDelete", f"Deleted pod: {meta['name']}")
        for container in pod["spec"]["containers"]:
            yield from self._event(pod, "Killing", f"Stopping container {container['name']}")
        yield self._finish(pod)
        meta["deletionGracePeriodSeconds"] = 0
        yield self._see("pods", pod)
        yield self._see("pods", pod, deleted=True)

    def _job(self, cron: Json, template: Json) -> Iterator[Seen]:
        meta = cron["metadata"]
        job = self._new("Job", meta["namespace"], f"{meta['name']}-{self._now // 60}", cron)
        job["spec"] = {"template": {"spec": template["spec"]}, "backoffLimit": 6}
        yield self._see("jobs", job)
        pod, named = self._pod(template, job), job["metadata"]
        pod["metadata"]["labels"] = {
            prefix + label: named[field]
            for prefix in ("", "batch.kubernetes.io/")
            for label, field in (("job-name", "name"), ("controller-uid", "uid"))
        }
        yield from self._start(pod, job)
        job["status"] = {"active": 1, "startTime": self._tick()}
        yield self._see("jobs", job)
        yield self._finish(pod)
        job["status"] |= {"active": 0, "succeeded": 1, "completionTime": self._tick()}
        yield self._see("jobs", job)
        yield from self._event(job, "Completed", "Job completed")
        yield self._see("jobs", job, deleted=True)
        yield self._see("pods", pod, deleted=True)

    def _finish(self, pod: Json) -> Seen:
        pod["status"]["phase"] = "Succeeded"
        for one in pod["status"]["containerStatuses"]:
            one["state"] = self._ended("Completed", 0)
        return self._ready(pod, False)

    def _ready(self, pod: Json, ready: bool) -> Seen:
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": self._tick()}
        pod["status"]["conditions"] = [condition]
        for one in pod["status"]["containerStatuses"]:
            one["ready"] = ready
        return self._see("pods", pod)

    def _event(self, about: Json, reason: str, message: str) -> Iterator[Seen]:
        meta, at = about["metadata"], self._tick()
        event = self._new("Event", meta["namespace"], f"{meta['name']}.{self._suffix(16)}", None)
        subject = {"kind": about["kind"], "name": meta["name"], "uid": meta["uid"]}
        event |= {"reason": reason, "message": message, "involvedObject": subject, "count": 1}
        source = "kubelet" if about["kind"] == "Pod" else f"{about['kind'].lower()}-controller"
        event |= {"firstTimestamp": at, "lastTimestamp": at, "source": {"component": source}}
        self._events.append(event)
        yield self._see("events", event)

    def _ended(self, reason: str, code: int) -> Json:
        times = {"startedAt": self._tick(), "finishedAt": self._tick()}
        return {"terminated": {"reason": reason, "exitCode": code, **times}}

    def _new(self, kind: str, namespace: str, name: str, owner: Json | None) -> Json:
        uid = str(uuid.UUID(int=self._rng.getrandbits(128)))
        meta: Json = {"namespace": namespace, "name": name, "uid": uid}
        if owner:
            named = {field: owner["metadata"][field] for field in ("name", "uid")}
            reference = {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True}
            meta["ownerReferences"] = [reference | named]
        return {"kind": kind, "metadata": meta | {"creationTimestamp": self._tick()}}

    def _see(self, resource: str, thing: Json, deleted: bool = False) -> Seen:
        self._revision += 1
        meta = thing["metadata"]
        meta["resourceVersion"] = str(self._revision)
        verb = "DELETED" if deleted else "MODIFIED" if meta["uid"] in self._uids else "ADDED"
        self._uids.add(meta["uid"])
        event = json.dumps({"type": verb, "object": thing}, separators=(",", ":"))
        return Seen(resource, self._revision, f"{event}\n".encode())

    def _tick(self) -> str:
        self._now += 1
        return stamp(self._now)

    def _suffix(self, length: int) -> str:
        return "".join(self._rng.choices("bcdfghjklmnpqrstvwxz2456789", k=length))
