"""A generated cluster, served as list and watch, for rates that a local API server cannot reach."""

import asyncio
import json
import random
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import web

from benchmarks.pods import full_pod

NODES = 5000
BIG = 5000
SHAPES = ("plain", "one owner", "wide selectors", "orphans")
_PER_OWNER = 10
_PER_NAMESPACE = 100


@dataclass(slots=True)
class _Pod:
    template: bytes
    uid: bytes
    node: int
    ready: bool = True
    revision: int = 1

    def render(self) -> bytes:
        ready = b"True" if self.ready else b"False"
        return self.template % {
            b"uid": self.uid,
            b"revision": self.revision,
            b"node": self.node,
            b"ready": ready,
        }


class Generated:
    """Owners of ten pods, each under a budget, plus a namespace for each worst-case shape."""

    def __init__(self, pods: int, seed: int = 7) -> None:
        self._rng = random.Random(seed)
        self._revision = 1
        self._unsent: list[tuple[str, int]] = []
        self.lists: dict[str, list[Any]] = {"replicasets": [], "poddisruptionbudgets": []}
        self.lists["nodes"] = [
            {"metadata": self._meta("", f"node-{n}"), "status": {"conditions": [_READY]}}
            for n in range(NODES)
        ]
        self.pods: dict[str, list[_Pod]] = {shape: [] for shape in SHAPES}
        share = min(BIG, pods // 3)
        self._family("one owner", "big", "big", share)
        for n in range(share // 2 // _PER_OWNER):
            self._family("wide selectors", "wide", f"app-{n}", _PER_OWNER)
            self._family("orphans", "loose", f"app-{n}", 0)
            self._add_pods("orphans", "loose", f"stray-{n}", _PER_OWNER, None)
        others = {"key": "app", "operator": "NotIn", "values": ["app-0"]}
        self._budget("wide", "all", {}, share // 2)
        self._budget("wide", "most", {"matchExpressions": [others]}, share // 2 - _PER_OWNER)
        for n in range((pods - 2 * share) // _PER_OWNER):
            namespace = f"team-{n * _PER_OWNER // _PER_NAMESPACE}"
            self._family("plain", namespace, f"app-{n}", _PER_OWNER)

    @contextmanager
    def served(self, kubeconfig: Path) -> Iterator[None]:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        port = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        kubeconfig.write_text(json.dumps(config))
        try:
            yield
        finally:
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)

    @property
    def sending(self) -> bool:
        return bool(self._unsent)

    def change(self, shape: str, count: int) -> None:
        """Send that many changes: readiness flips, and one time in ten a pod replaced."""
        self._unsent += [(shape, 100)] * (count // 100)

    def _events(self, shape: str, count: int) -> Iterator[bytes]:
        pods = self.pods[shape]
        for step in range(count):
            if step % 10 != 1:
                pod = self._rng.choice(pods)
            self._revision = pod.revision = self._revision + 1
            kind = (b"DELETED", b"ADDED", b"MODIFIED")[min(step % 10, 2)]
            if kind == b"ADDED":
                pod.uid = self._uid().encode()
            pod.ready = not pod.ready
            yield b'{"type":"%s","object":%s}\n' % (kind, pod.render())

    def _uid(self) -> str:
        return str(uuid.UUID(int=self._rng.getrandbits(128)))

    def _meta(self, namespace: str, name: str) -> dict[str, Any]:
        identity = {"namespace": namespace, "name": name, "uid": self._uid()}
        return identity | {"resourceVersion": "1", "generation": 1}

    def _family(self, shape: str, namespace: str, name: str, size: int) -> None:
        selector = {"matchLabels": {"app": name}}
        counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), size)
        owner = {
            "metadata": self._meta(namespace, name),
            "spec": {"replicas": size, "selector": selector},
            "status": {"observedGeneration": 1, "fullyLabeledReplicas": size, **counts},
        }
        self.lists["replicasets"].append(owner)
        self._budget(namespace, name, selector, size)
        self._add_pods(shape, namespace, name, size, owner["metadata"])

    def _budget(self, namespace: str, name: str, selector: object, size: int) -> None:
        spec = {"selector": selector, "maxUnavailable": 1}
        reason = "SufficientPods" if size else "InsufficientPods"
        status = {
            "observedGeneration": 1,
            "expectedPods": size,
            "currentHealthy": size,
            "desiredHealthy": max(0, size - 1),
            "disruptionsAllowed": min(1, size),
            "conditions": [
                {"type": "DisruptionAllowed", "reason": reason, "observedGeneration": 1}
            ],
        }
        self.lists["poddisruptionbudgets"].append(
            {"metadata": self._meta(namespace, name), "spec": spec, "status": status}
        )

    def _add_pods(self, shape: str, namespace: str, app: str, size: int, owner: Any) -> None:
        pod = full_pod(namespace, f"{app}-%(uid).8s", app, "node-%(node)d", "%(ready)s")
        pod["metadata"] |= {"uid": "%(uid)s", "resourceVersion": "%(revision)d"}
        if owner:
            reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True}
            pod["metadata"]["ownerReferences"] = [reference | {"name": app, "uid": owner["uid"]}]
        template = json.dumps(pod, separators=(",", ":")).encode()
        self.pods[shape] += [
            _Pod(template, self._uid().encode(), self._rng.randrange(NODES)) for _ in range(size)
        ]

    async def _start(self) -> int:
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return int(self._runner.addresses[0][1])

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        resource = request.path.rpartition("/")[2]
        if resource == "kube-system":
            return web.json_response({"metadata": {"uid": "generated"}})
        meta = {"resourceVersion": str(self._revision)}
        if "fieldSelector" in request.query:  # ingest's consistent read
            return web.json_response({"metadata": meta, "items": []})
        if "/namespaces/" in request.path or "/nodes/" in request.path:
            return web.json_response({"reason": "NotFound"}, status=404)
        if "watch" in request.query:
            return await self._watch(request, resource)
        if resource != "pods":
            return web.json_response({"metadata": meta, "items": self.lists.get(resource, [])})
        pods = [pod for shape in self.pods.values() for pod in shape]
        start = int(request.query.get("continue", 0))
        if (end := start + int(request.query["limit"])) < len(pods):
            meta["continue"] = str(end)
        items = b",".join(pod.render() for pod in pods[start:end])
        return web.Response(
            body=b'{"metadata":%s,"items":[%s]}' % (json.dumps(meta).encode(), items)
        )

    async def _watch(self, request: web.BaseRequest, resource: str) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        until = self._loop.time() + int(request.query["timeoutSeconds"])
        while (left := until - self._loop.time()) > 0:
            if resource == "pods" and self._unsent:
                await response.write(b"".join(self._events(*self._unsent[0])))
                self._unsent.pop(0)
                await asyncio.sleep(0)
            else:
                await asyncio.sleep(min(left, 0.05) if resource == "pods" else left)
        return response


_READY = {"type": "Ready", "status": "True"}
