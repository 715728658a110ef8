"""Judges podwake from the API server's side: by an independent watch, and by the audit log."""

import json
import ssl
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from podwake.kinds import times
from podwake.kinds.paths import path
from tests.faults.churn import GUARDED, MUST_STAY_HEALTHY
from tests.support.api import Refused, controller_of
from tests.support.waiting import eventually

KINDS = "Pod", "ReplicaSet"


def active(pod):
    ended = pod["status"]["phase"] in ("Succeeded", "Failed")
    return "deletionTimestamp" not in pod["metadata"] and not ended


def ready(pod):
    return any(
        (c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", ())
    )


def revision(obj):
    return int(obj["metadata"]["resourceVersion"])


def app(pod):
    return pod["metadata"]["namespace"], pod["metadata"].get("labels", {}).get("app")


class Judge:
    def __init__(self, world, churn):
        self._world, self._churn, self._api = world, churn, world.api
        self.seen = Counter()
        self.given_up = set()
        self.begin()

    def begin(self):
        """Record the cluster's initial state. Call this while nothing is changing."""
        lists = [self._api.call("GET", path(kind)) for kind in KINDS]
        self._revision = revision(lists[0])
        self._pods = {pod["metadata"]["uid"]: pod for pod in lists[0]["items"]}
        self._wanted = {}
        for owner in lists[1]["items"]:
            self._replica_set("ADDED", owner)
        self._attempts = defaultdict(set)
        self._born = {}
        self._record()

    def settle(self):
        """Wait for convergence, then judge all that has happened since the last time."""
        eventually(self._unsettled, [], timeout=180)
        for kind, event in self._replay():
            (self._pod if kind == "Pod" else self._replica_set)(event["type"], event["object"])
        eventually(self._missing_from_history, [], timeout=120)
        self._born.clear()
        self._tidy()

    def revision(self):
        return revision(self._api.call("GET", path("Pod"), limit=1))

    def audit(self):
        """Only a scale-down, a lost node and a workflow's own clean-up may delete a pod."""
        deleted = Counter()
        for request in self._world.cluster.requests("podwake"):
            if (request.verb, request.resource) == ("delete", "pods"):
                assert request.name.startswith(("scaled-", "doomed-", "flow-")), request
                deleted[f"deleted {request.name.partition('-')[0]}"] += 1
        self.seen |= deleted

    def _unsettled(self):
        time.sleep(0.3)  # each poll is expensive
        pods = self._api.call("GET", path("Pod"))["items"]
        healthy = Counter(controller_of(pod) for pod in pods if active(pod) and ready(pod))
        owned = Counter(controller_of(pod) for pod in pods if active(pod))
        left = [p["metadata"]["name"] for p in pods if p["metadata"]["name"].startswith("doomed")]
        for owner in self._api.call("GET", path("ReplicaSet"))["items"]:
            uid, wanted = owner["metadata"]["uid"], owner["spec"]["replicas"]
            said = owner["status"]["replicas"], owner["status"].get("availableReplicas", 0)
            if {healthy[uid], owned[uid], *said} != {wanted}:
                left.append((owner["metadata"]["name"], wanted, healthy[uid], owned[uid], said))
        if left:
            return left
        for space in self._churn.spaces:
            for name in GUARDED:
                least = MUST_STAY_HEALTHY[name]
                if (status := space.budget_status(name)) != (5, least, 5, 5 - least):
                    left.append((space.namespace, name, status))
        for flow in self._api.call("GET", path("Workflow"))["items"]:
            phase = flow.get("status", {}).get("phase")
            if phase in ("Failed", "Error"):
                # Where a gap hides whether a step ran, failing it is the one way not to repeat it.
                assert "a gap in podwake's log" in str(flow["status"]), flow["status"]
                self.given_up.add(flow["metadata"]["uid"])
            elif phase != "Succeeded":
                left.append((flow["metadata"]["name"], phase))
        return left

    def _replay(self):
        """Every change since the last call, in etcd's order."""
        space = self._churn.spaces[0]
        # Change an object of each kind, as a marker at which to stop reading that kind's watch.
        note = {"metadata": {"annotations": {"judged": str(self._revision)}}}
        mark = space.patch("Pod", "bystander", note)
        space.patch("ReplicaSet", "steady", note)
        events = [event for recording in self._recordings for event in recording.result(60)]
        self._revision = revision(mark)
        self._record()
        return [(kind, event) for at, kind, event in sorted(events) if at <= self._revision]

    def _record(self):
        """Watch until the next markers. Compaction would overtake a watch that was opened later."""

        def record(kind, lines, recording):
            events = []
            try:
                for event in map(json.loads, lines):
                    assert event["type"] != "ERROR", event
                    events.append((revision(event["object"]), kind, event))
                    if event["object"]["metadata"].get("annotations", {}).get("judged") == since:
                        recording.set_result(events)
                        return
            except Exception as error:
                recording.set_exception(error)
            finally:
                lines.close()

        since, self._recordings = str(self._revision), [Future() for _ in KINDS]
        for kind, recording in zip(KINDS, self._recordings, strict=True):
            arguments = kind, self._watch(kind, since), recording
            threading.Thread(target=record, args=arguments, daemon=True).start()

    def _watch(self, kind, since):
        cluster = self._api.cluster
        url = f"{cluster.url}{path(kind)}?watch=true&resourceVersion={since}"
        request = Request(url, headers={"Authorization": f"Bearer {cluster.tokens['admin']}"})
        tls = ssl.create_default_context(cafile=cluster.certificate)
        return build_opener(ProxyHandler({}), HTTPSHandler(context=tls)).open(request, timeout=900)

    def _replica_set(self, change, owner):
        self._wanted[owner["metadata"]["namespace"], owner["metadata"]["name"]] = owner["spec"][
            "replicas"
        ]

    def _pod(self, change, pod):
        meta = pod["metadata"]
        old = self._pods.pop(meta["uid"], None)
        if change != "DELETED":
            self._pods[meta["uid"]] = pod
        siblings = [
            other for other in self._pods.values() if app(other) == app(pod) and active(other)
        ]
        wanted, (_, name) = self._wanted.get(app(pod)), app(pod)
        if change == "ADDED":
            self._born[meta["uid"]] = times.parse(meta["creationTimestamp"])
            self.seen["pods"] += 1
            assert wanted is None or len(siblings) <= wanted, f"surplus: {meta}"
            if step := meta.get("annotations", {}).get("workflows.argoproj.io/node-id"):
                attempts = self._attempts[controller_of(pod), step]
                attempts.add(meta["uid"])
                assert len(attempts) == 1, f"a step ran twice: {meta}"
                self.seen["steps"] += 1
        elif old and active(old) and (change == "DELETED" or not active(pod)):
            if name == "scaled":
                assert len(siblings) >= wanted, f"deleted one too many: {meta}"
            if name in GUARDED and ready(old):
                healthy = sum(map(ready, siblings))
                assert healthy >= MUST_STAY_HEALTHY[name], f"budget exceeded: {meta}"
                self.seen["evictions"] += 1

    def _missing_from_history(self):
        time.sleep(0.1)
        sql = self._world.podwake.sql
        known = dict(sql("SELECT uid, deleted_at IS NULL FROM objects WHERE kind = 'Pod'"))
        live = {pod["metadata"]["uid"] for pod in self._api.call("GET", path("Pod"))["items"]}
        gaps = [
            (
                (since - timedelta(seconds=1)).timestamp(),
                until.timestamp(),
            )  # timestamps are rounded down
            for since, until in sql("SELECT since, until FROM gaps WHERE kind = 'Pod'")
        ]
        unexplained = [
            uid
            for uid, at in self._born.items()
            if uid not in known and not any(since <= at <= until for since, until in gaps)
        ]
        return [*unexplained, *(live ^ {uid for uid, exists in known.items() if exists})]

    def _tidy(self):
        """Delete finished objects, so that the cluster does not grow from round to round."""
        for space in self._churn.spaces:
            for pod in space.list("Pod"):
                if pod["metadata"]["name"].startswith("spared-"):
                    space.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
                    space.delete("Node", pod["spec"]["nodeName"])
            busy = {controller_of(pod) for pod in space.list("Pod")}
            for flow in space.list("Workflow"):
                if flow["metadata"]["uid"] not in busy:
                    with suppress(Refused):  # it may have gone since it was listed
                        space.delete("Workflow", flow["metadata"]["name"])
