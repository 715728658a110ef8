"""As much of an API server and of ingest as the controllers need, in memory."""

import json
from collections import defaultdict

from podwake.kinds.paths import RESOURCES
from podwake.kinds.registry import KINDS
from podwake.kinds.times import stamp
from podwake.kube.client import api_error
from podwake.model import entries
from podwake.settings import Settings

KIND_OF = {plural: kind for kind, (_, plural) in RESOURCES.items()}
PROJECT = {kind: KINDS[kind].projection(Settings()) for kind in entries.TOPIC_OF}
NAMESPACE = "ns"


def merge(target, patch):
    """A strategic merge, for lists whose items merge by type or by UID."""
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        elif isinstance(value, list):
            items = {item.get("type") or item.get("uid"): item for item in target.get(key, ())}
            for item in value:
                name = item.get("type") or item.get("uid")
                merge(items.setdefault(name, {}), item)
            target[key] = [item for item in items.values() if "$patch" not in item]
        else:
            target[key] = value


class Cluster:
    """`check(verb, pod)` is called before each creation and deletion that podwake asks for.

    The verb is "submit" for the creation of a Workflow.
    """

    def __init__(self, clock, check, log_id="log"):
        self.objects = defaultdict(dict)
        self.log = {
            topic: [
                entries.Marker(1, 0, edge, kind, "FIRST", 0)
                for kind in kinds
                for edge in ("BEGIN", "END")
            ]
            for topic, kinds in entries.KINDS_OF.items()
        }
        self.progress, self.log_id = [], log_id
        self._clock, self._check, self._revision = clock, check, 0

    def prove(self):
        kinds = dict.fromkeys(entries.TOPIC_OF, entries.KindProgress(proven_at=self._clock()))
        topics = {topic: entries.TopicProgress([len(log)], [0]) for topic, log in self.log.items()}
        progress = entries.Progress(1, self._clock(), self.log_id, "cluster", "", kinds, topics)
        self.progress.append(progress)

    def create(self, kind, name, spec, status=None, **metadata):
        metadata |= {"name": name, "uid": f"{name}/{self._revision}", "generation": 1}
        metadata |= {"creationTimestamp": stamp(self._clock())}
        metadata |= {} if kind == "Node" else {"namespace": NAMESPACE}
        parts = {"metadata": metadata, "spec": spec, "status": status or {}}
        self.objects[kind][name] = {"apiVersion": RESOURCES[kind][0], "kind": kind, **parts}
        return self.publish(kind, name)

    def patch(self, kind, name, patch):
        obj = self.objects[kind][name]
        merge(obj, patch)
        obj["metadata"]["generation"] += "spec" in patch
        return self.publish(kind, name)

    def terminate(self, name):
        meta = {"deletionTimestamp": stamp(self._clock() + 30), "deletionGracePeriodSeconds": 30}
        self.patch("Pod", name, {"metadata": meta})

    def remove(self, kind, name):
        self.publish(kind, name, "DELETED")
        del self.objects[kind][name]

    def publish(self, kind, name, op="CHANGED"):
        self._revision += 1
        obj = self.objects[kind][name]
        obj["metadata"]["resourceVersion"] = str(self._revision)
        if kind in PROJECT:
            record = PROJECT[kind](json.dumps(obj).encode())
            self.log[entries.TOPIC_OF[kind]].append(entries.Entry(1, self._clock(), op, record))
        return obj

    def serve(self, method, path, body, params):
        def refuse(code, reason, message=""):
            told = json.dumps({"reason": reason, "message": message}).encode()
            return api_error(method, path, code, told)

        if "/configmaps/" in path:
            raise refuse(404, "NotFound")
        scope = "/v1/" if "/nodes/" in path else f"/namespaces/{NAMESPACE}/"
        plural, name, *_ = *path.partition(scope)[2].split("/"), ""
        kind = KIND_OF[plural]
        if method == "POST":
            meta = dict(body["metadata"])
            if meta["name"] in self.objects[kind]:
                raise refuse(409, "AlreadyExists")
            if kind == "Workflow":
                self._check("submit", body)
            if kind != "Pod":
                return self.create(kind, meta.pop("name"), body["spec"], **meta)
            self._check("create", body)
            return self.create(kind, meta.pop("name"), body["spec"], {"phase": "Pending"}, **meta)
        if not name:
            labels = {tuple(term.split("=")) for term in params["labelSelector"].split(",")}
            every = self.objects[kind].values()
            found = [o for o in every if labels <= o["metadata"]["labels"].items()]
            if "fieldSelector" in params:
                phases = [
                    t.removeprefix("status.phase!=") for t in params["fieldSelector"].split(",")
                ]
                found = [o for o in found if o["status"]["phase"] not in phases]
            return {"metadata": {"resourceVersion": str(self._revision)}, "items": found}
        if (obj := self.objects[kind].get(name)) is None:
            raise refuse(404, "NotFound")
        if method == "GET":
            return obj
        held = body.get("preconditions") or body.get("metadata", {})
        for field in {"uid", "resourceVersion"} & set(held):
            if held[field] != obj["metadata"][field]:
                raise refuse(409, "Conflict", field.upper())
        if method == "PATCH":
            if kind == "Pod" and body.get("status", {}).get("phase"):
                self._check("delete", obj)
            return self.patch(kind, name, body)
        if method == "PUT":
            obj.clear()
            obj.update(body)
            return self.publish(kind, name)
        if kind == "Pod":
            self._check("delete", obj)
        if kind != "Pod" or body.get("gracePeriodSeconds") == 0:
            self.remove(kind, name)
        elif "deletionTimestamp" not in obj["metadata"]:
            self.terminate(name)
        return obj
