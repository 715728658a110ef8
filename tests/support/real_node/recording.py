"""What a kubelet wrote about one pod or node, and the files in which the real one's is kept.

A file has one object on each line: the versions in order, then the Events as they last stood.
All are as the API server sent them, less `managedFields` and any `spec` that did not change.
"""

import json
import ssl
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException, HTTPSConnection
from itertools import groupby
from pathlib import Path
from threading import Thread

DIRECTORY = Path(__file__).with_name("recorded")


@dataclass(frozen=True)
class Recording:
    versions: list[dict]
    events: list[dict]

    def save(self, name):
        lines, spec = [], None
        for obj in *self.versions, *self.events:
            trimmed = obj | {"metadata": _without(obj["metadata"], "managedFields")}
            if obj.get("spec") == spec:
                trimmed = _without(trimmed, "spec")
            spec = obj.get("spec")
            lines.append(json.dumps(trimmed, separators=(",", ":")) + "\n")
        (DIRECTORY / f"{name}.jsonl").write_text("".join(lines))


def recorded(name):
    """The real kubelet's `Recording` of the scenario `name`, or of "node"."""
    versions, events = [], []
    for obj in map(json.loads, (DIRECTORY / f"{name}.jsonl").read_text().splitlines()):
        if obj["kind"] == "Event":
            events.append(obj)
        else:
            versions.append(obj if "spec" in obj else obj | {"spec": versions[-1]["spec"]})
    return Recording(versions, events)


def without_heartbeats(nodes):
    """Those of a node's versions in which its spec or a condition changed."""

    def state(node):
        return node["spec"], [
            _without(c, "lastHeartbeatTime") for c in node["status"]["conditions"]
        ]

    return [next(same) for _, same in groupby(nodes, state)]


def _without(mapping, key):
    return {other: value for other, value in mapping.items() if other != key}


def _key(kind, identity):
    return identity["name" if kind == "Node" else "uid"]


class Recorder:
    """Keeps every version of every pod, node and Event, until the API server stops."""

    def __init__(self, cluster):
        self.versions = defaultdict(list)  # By a pod's uid or a node's name.
        self.deleted = set()
        self._events = {}
        for resource in "pods", "nodes", "events":
            watch = partial(_watch, cluster, resource)
            Thread(target=self._follow, args=[watch, watch(0)], daemon=True).start()

    def events(self, key):
        events = list(self._events.values())
        return [e for e in events if _key(e["involvedObject"]["kind"], e["involvedObject"]) == key]

    def _follow(self, watch, response):
        revision = 0
        with suppress(OSError, HTTPException):
            while True:
                with response:
                    for change in map(json.loads, response):
                        if change.get("type", "ERROR") == "ERROR":
                            return
                        revision = change["object"]["metadata"]["resourceVersion"]
                        self._keep(change["type"], change["object"])
                response = watch(revision)  # a busy server drops a watcher that falls behind

    def _keep(self, change, obj):
        key = _key(obj["kind"], obj["metadata"])
        if obj["kind"] == "Event":
            self._events[key] = obj
            return
        self.versions[key].append(obj)
        if change == "DELETED":
            self.deleted.add(key)


def _watch(cluster, resource, revision):
    """Returns once the server has begun the watch, so that no later version is missed."""
    context = ssl.create_default_context(cafile=cluster.certificate)
    connection = HTTPSConnection("127.0.0.1", cluster.port, context=context)
    headers = {"Authorization": f"Bearer {cluster.tokens['admin']}"}
    where = f"/api/v1/{resource}?watch=1&resourceVersion={revision}"
    connection.request("GET", where, None, headers | {"Connection": "close"})
    return connection.getresponse()
