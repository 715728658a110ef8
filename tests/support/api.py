"""A blocking client with which tests act as users and kubelets, and judge the outcome."""

import json
import ssl
import time
import uuid
from urllib.parse import urlencode

import urllib3

from podwake.kinds.paths import RESOURCES, path, resource_path
from podwake.kinds.times import stamp

POD_SPEC = {"containers": [{"name": "app", "image": "app"}]}


class Refused(Exception):
    def __init__(self, status, body):
        super().__init__(f"{status}: {body[:500]!r}")
        self.status = status


class Api:
    """Acts as the cluster's admin, in one namespace."""

    def __init__(self, cluster, namespace="default", pool=None):
        self.cluster, self.namespace = cluster, namespace
        self._pool = pool or urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cafile=cluster.certificate),
            maxsize=32,
            retries=False,
            timeout=60,
        )

    def fresh_namespace(self, name=None):
        name = name or f"t-{uuid.uuid4().hex[:8]}"
        self.call("POST", path("Namespace"), {"metadata": {"name": name}})
        return Api(self.cluster, name, self._pool)

    def call(self, method, where, body=None, content="application/json", **params):
        response = self._pool.request(
            method,
            self.cluster.url + where + (f"?{urlencode(params)}" if params else ""),
            body=None if body is None else json.dumps(body),
            headers={
                "Authorization": f"Bearer {self.cluster.tokens['admin']}",
                "Content-Type": content,
            },
        )
        if response.status >= 300:
            raise Refused(response.status, response.data)
        return json.loads(response.data)

    def path(self, kind, *parts):
        namespace = "" if kind in ("Node", "Namespace") else self.namespace
        where = RESOURCES.get(kind) or ("v1", f"{kind.lower()}s")
        return resource_path(*where, namespace, *parts)

    def create(self, kind, name, spec=None, **metadata):
        version = RESOURCES.get(kind, ["v1"])[0]
        body = {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}}
        return self.call("POST", self.path(kind), body | ({"spec": spec} if spec else {}))

    def get(self, kind, name):
        try:
            return self.call("GET", self.path(kind, name))
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, **params):
        return self.call("GET", self.path(kind), **params)["items"]

    def patch(self, kind, name, body, *subresource, merge=False):
        content = f"application/{'merge' if merge else 'strategic-merge'}-patch+json"
        return self.call("PATCH", self.path(kind, name, *subresource), body, content)

    def delete(self, kind, name, **options):
        return self.call("DELETE", self.path(kind, name), options)

    def status(self, kind, name, *fields):
        """The values of the named fields of an object's status."""
        status = self.get(kind, name)["status"]
        return tuple(status.get(field, 0) for field in fields)

    def condition(self, kind, name, wanted):
        conditions = self.get(kind, name)["status"].get("conditions") or []
        return next((c for c in conditions if c["type"] == wanted), {})

    def writes(self, verb=None, resource=None, user="podwake"):
        """What a user has written in this namespace, by the audit log, which lags the write."""
        return [
            request
            for request in self.cluster.requests(user)
            if request.is_write
            and request.namespace == self.namespace
            and verb in (None, request.verb)
            and resource in (None, request.resource)
        ]

    def reasons(self):
        """The reason of each Event."""
        return sorted(event["reason"] for event in self.list("Event"))

    # Workloads and budgets

    def workload(self, name, replicas, kind="ReplicaSet", pod=None, labels=None, meta=None, **spec):
        labels = labels or {"app": name}
        selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
        template = {"metadata": {"labels": labels}, "spec": POD_SPEC | (pod or {})}
        spec = {"replicas": replicas, "selector": selector, "template": template, **spec}
        return self.create(kind, name, spec, **(meta or {}))

    def scale(self, name, replicas, kind="ReplicaSet"):
        return self.patch(kind, name, {"spec": {"replicas": replicas}})

    def budget(self, name, labels, **spec):
        selector = {} if labels is None else {"selector": {"matchLabels": labels}}
        return self.create("PodDisruptionBudget", name, selector | spec)

    def budget_status(self, name):
        """Expected, desired, healthy and allowed; None until it is of the current generation."""
        budget = self.get("PodDisruptionBudget", name)
        status = budget["status"]
        if status.get("observedGeneration") != budget["metadata"]["generation"]:
            return None
        fields = "expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed"
        return tuple(status[field] for field in fields)

    def evict(self, name):
        """The eviction API's status code."""
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            self.call("POST", self.path("Pod", name, "eviction"), body)
        except Refused as error:
            return error.status
        return 201

    # Pods and nodes

    def pod(self, name, labels=None, node=None, owner=None, ready=False, spec=None, **metadata):
        if owner:
            metadata["ownerReferences"] = [reference(owner)]
        spec = POD_SPEC | ({"nodeName": node} if node else {}) | (spec or {})
        made = self.create("Pod", name, spec, labels=labels or {}, **metadata)
        return self.set_ready(name) if ready else made

    def admission_refusal(self):
        """Why a new pod would be refused, or "". Admission reads its rules from caches that lag."""
        body = {"metadata": {"name": "probe"}, "spec": POD_SPEC}
        try:
            self.call("POST", self.path("Pod"), body, dryRun="All")
        except Refused as error:
            return str(error)
        return ""

    def active(self, owner=None):
        """The names of the pods, of this owner if given, that are neither terminating nor done."""
        return sorted(
            pod["metadata"]["name"]
            for pod in self.list("Pod")
            if "deletionTimestamp" not in pod["metadata"]
            and pod["status"]["phase"] not in ("Succeeded", "Failed")
            and (owner is None or controller_of(pod) == owner["metadata"]["uid"])
        )

    def names(self):
        """The names of all the pods, including terminating and finished ones."""
        return sorted(pod["metadata"]["name"] for pod in self.list("Pod"))

    def ready_pods(self, prefix, count, labels, owner=None, node="somewhere"):
        names = [f"{prefix}-{n}" for n in range(count)]
        for name in names:
            self.pod(name, labels, node, owner, ready=True)
        return names

    def relabel(self, name, **labels):
        return self.patch("Pod", name, {"metadata": {"labels": labels}})

    def set_ready(self, name, ready=True, at=None):
        condition = {
            "type": "Ready",
            "status": str(ready),
            "lastTransitionTime": stamp(at or time.time()),
        }
        status = {"phase": "Running", "conditions": [condition]}
        return self.patch("Pod", name, {"status": status}, "status")

    def finish(self, name, phase="Succeeded", at=None, reason=None, message=None):
        ended = {"exitCode": int(phase != "Succeeded"), "message": message}
        ended |= dict.fromkeys(("startedAt", "finishedAt"), stamp(at or time.time()))
        container = {"name": "app", "image": "app", "state": {"terminated": ended}}
        status = {"phase": phase, "reason": reason, "containerStatuses": [container]}
        return self.patch("Pod", name, {"status": status}, "status")

    def node(self, name=None, ready=True, version="v1.34.0"):
        name = name or f"n-{uuid.uuid4().hex[:8]}"
        self.create("Node", name)
        self.patch("Node", name, {"status": {"nodeInfo": {"kubeletVersion": version}}}, "status")
        self.set_node_ready(name, ready)
        return name

    def set_node_ready(self, name, ready):
        status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
        self.patch("Node", name, {"status": status}, "status")

    def out_of_service(self, name):
        taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
        self.patch("Node", name, {"spec": {"taints": [taint]}})


def reference(owner):
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "controller": True,
        **identity,
    }


def controller_of(obj):
    owners = obj["metadata"].get("ownerReferences", [])
    return next((owner["uid"] for owner in owners if owner.get("controller")), None)
