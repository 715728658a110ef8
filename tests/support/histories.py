"""Seeded random histories, played move by move on two clusters at once.

Controllers name pods at random, so the kubelet played here gives each a serial number: its restart
count. That tells the pods apart across clusters, and leaves no tie in the scale-down order.
"""

import random
import time
from collections import Counter, defaultdict

from podwake.kinds.times import stamp
from tests.support.api import POD_SPEC, controller_of, reference

RS, RC, BUDGET = "ReplicaSet", "ReplicationController", "PodDisruptionBudget"
KINDS = ("Pod", RS, RC, "Deployment", BUDGET)
NODES = ("n0", "n1", "n2", "n3")
APPS = "abcde"
"""An owner takes only its own app's pods, since a contested orphan could go to either."""
ROLLOUT = "de"
"""The two ReplicaSets of one Deployment."""

# Each age is far from a power of two nanoseconds, where the order would change with the clock.
_READY_SINCE = [stamp(time.time() - 1.5 * 2**power / 1e9) for power in (44, 46)]
_AMOUNTS = (0, 1, 1, 2, 3, "0%", "25%", "34%", "50%", "100%")


def survey(api):
    """By namespace and kind, all of a cluster's objects. Owners are read before their pods."""
    found = defaultdict(lambda: defaultdict(list))
    for kind in reversed(KINDS):
        where = api.path(kind).replace(f"/namespaces/{api.namespace}", "")
        for obj in api.call("GET", where)["items"]:
            found[obj["metadata"]["namespace"]][kind].append(obj)
    return found


def serial(pod):
    return next((c["restartCount"] for c in pod["status"].get("containerStatuses", ())), None)


def name_of(obj):
    return obj["metadata"]["name"]


def ending(obj):
    return "deletionTimestamp" in obj["metadata"]


def active(pod):
    return not ending(pod) and pod["status"]["phase"] not in ("Succeeded", "Failed")


def _owner_name(pod):
    return next((o["name"] for o in pod["metadata"].get("ownerReferences", ())), "")


def _selects(owner, pod):
    selector, labels = owner["spec"]["selector"], pod["metadata"].get("labels", {})
    if "matchExpressions" not in selector:
        return selector.get("matchLabels", selector).items() <= labels.items()
    return all(
        (labels.get(e["key"]) in e["values"] if "values" in e else e["key"] in labels)
        == (e["operator"] in ("In", "Exists"))
        for e in selector["matchExpressions"]
    )


def unrest(objects):
    """The work that the replica controller or the garbage collector has yet to do, if any."""
    pods, owners = objects["Pod"], objects[RS] + objects[RC]
    staying = {owner["metadata"]["uid"] for owner in owners if not ending(owner)}
    if any(controller_of(pod) not in {None, *staying} and not ending(pod) for pod in pods):
        return "a deleted owner has a pod"
    for owner in owners:
        own = [pod for pod in pods if controller_of(pod) == owner["metadata"]["uid"]]
        if ending(owner):
            if not own or "orphan" in owner["metadata"]["finalizers"]:
                return f"{name_of(owner)} has yet to go"
            continue
        wanted = [
            pod
            for pod in filter(active, pods)
            if _selects(owner, pod) and (pod in own or not controller_of(pod))
        ]
        counts = {len(wanted), owner["spec"]["replicas"], owner["status"]["replicas"]}
        current = owner["status"].get("observedGeneration") == owner["metadata"]["generation"]
        if wanted != list(filter(active, own)) or len(counts) > 1 or not current:
            return f"{name_of(owner)} lacks its pods"
    return ""


def settled_state(objects):
    """All that clients can see, except generated names, UIDs and times."""
    state = {}
    for pod in objects["Pod"]:
        meta = pod["metadata"]
        state["Pod", serial(pod) or name_of(pod)] = (
            [meta.get(key) for key in ("generateName", "labels", "annotations", "finalizers")],
            [{**owner, "uid": None} for owner in meta.get("ownerReferences", ())],
            pod["spec"],
            pod["status"]["phase"],
            ending(pod),
        )
    for kind in RS, RC:
        state |= {(kind, name_of(owner)): owner["status"] for owner in objects[kind]}
    for budget in objects[BUDGET]:
        status = dict(budget["status"])
        told = [
            (c["type"], c["status"], c["reason"], c.get("observedGeneration"))
            for c in status.pop("conditions", ())
        ]
        if told and told[0][2] == "SyncFailed":
            # After SyncFailed the other numbers are left over from the last sync, so ignore them.
            status, told = status["disruptionsAllowed"], told[0][:3]
        state[BUDGET, name_of(budget)] = status, told
    return state


class History:
    """One namespace of each cluster. `seen` holds their objects as last surveyed."""

    def __init__(self, seed, apis):
        self.namespace = f"seed-{seed}"
        self.apis = [api.fresh_namespace(self.namespace) for api in apis]
        self.seen = [defaultdict(list) for _ in apis]
        self.told = []
        self.moves = Counter()
        self._random = random.Random(seed)
        self._serials = iter(self._random.sample(range(1, 10_000), 9_999))

    def begin(self):
        self._deployment()
        for _ in range(2):
            self._create_owner()
        self._budget()

    def move(self):
        weights = {
            self._create_owner: 3,
            self._scale: 5,
            self._delete_owner: 2,
            self._budget: 3,
            self._bare_pod: 1,
            self._relabel: 4,
            self._disown: 1,
            self._delete_pod: 2,
            self._evict: 4,
            self._readiness: 2,
            self._finish: 1,
            self.end_terminations: 1,
        }
        while True:
            (chosen,) = self._random.choices(list(weights), list(weights.values()))
            if said := chosen():
                self.told.append(said)
                self.moves[" ".join(word for word in said.split() if word.isalpha())] += 1
                return

    def start_new_pods(self, nodes):
        """One owner's new pods are alike, so any pairing of them across clusters will do."""
        new = [
            sorted((pod for pod in seen["Pod"] if not serial(pod)), key=_owner_name)
            for seen in self.seen
        ]
        for pair in zip(*new, strict=True):
            choose = self._random.choice
            node = choose([None, *nodes, *nodes])
            phase = choose(["Pending", "Unknown", *["Running"] * 10]) if node else "Pending"
            ready = phase == "Running" and self._random.random() < 0.9
            container = {
                **POD_SPEC["containers"][0],
                "restartCount": next(self._serials),
                "state": {"running": {"startedAt": _READY_SINCE[-1]}},
            }
            cost = {"controller.kubernetes.io/pod-deletion-cost": choose(["-1", "1", *"000000"])}
            status = {"phase": phase, "containerStatuses": [container], **self._ready(ready)}
            for api, name in zip(self.apis, map(name_of, pair), strict=True):
                if node:
                    binding = {"metadata": {"name": name}, "target": {"name": node}}
                    api.call("POST", api.path("Pod", name, "binding"), binding)
                body = {"metadata": {"annotations": cost}, "status": status}
                api.patch("Pod", name, body, "status")

    def end_terminations(self):
        for api, seen in zip(self.apis, self.seen, strict=True):
            for pod in filter(ending, seen["Pod"]):
                api.delete("Pod", name_of(pod), gracePeriodSeconds=0)
        return any(map(ending, self.seen[0]["Pod"])) and "end terminations"

    def _ready(self, ready):
        since = self._random.choice(_READY_SINCE)
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": since}
        return {"conditions": [condition]}

    def _owners(self):
        return [(kind, name_of(owner)) for kind in (RS, RC) for owner in self.seen[0][kind]]

    def _on_a_pod(self, verb, do, fit=active):
        if not (serials := sorted(serial(pod) for pod in self.seen[0]["Pod"] if fit(pod))):
            return None
        chosen = self._random.choice(serials)
        answers = [
            do(api, next(name_of(pod) for pod in seen["Pod"] if serial(pod) == chosen))
            for api, seen in zip(self.apis, self.seen, strict=True)
        ]
        if verb == "evict":
            assert answers[0] == answers[1], (self.namespace, answers, self.told)
            verb += {201: " granted", 429: " refused", 500: " ambiguous"}[answers[0]]
        return f"{verb} #{chosen}"

    def _expression(self):
        """A selector expression that the labels of every template satisfy."""
        return self._random.choice(
            [
                {"key": "tier", "operator": "In", "values": ["front", "side"]},
                {"key": "tier", "operator": "NotIn", "values": ["back"]},
                {"key": "tier", "operator": "Exists"},
                {"key": "debug", "operator": "DoesNotExist"},
            ]
        )

    def _workload(self, kind, app, parents=(None, None)):
        choose = self._random.choice
        labels = {"app": app, "tier": choose(["front", "side"])}
        meta = {"labels": labels, "annotations": {"from": app}}
        spec = {
            "template": {"metadata": meta, "spec": POD_SPEC},
            "selector": {"app": app},
            "minReadySeconds": choose([0, 0, 36_000]),  # between the two ages of readiness
        }
        if kind == RS:
            own = {"key": "app", "operator": "In", "values": [app]}
            expressions = {"matchExpressions": [own, self._expression()]}
            spec["selector"] = choose([{"matchLabels": {"app": app}}, *[expressions] * 3])
        replicas = self._random.randint(1, 4)
        for api, parent in zip(self.apis, parents, strict=True):
            above = {"ownerReferences": [reference(parent)]} if parent else {}
            made = api.workload(app, replicas, kind, meta=above, **spec)
        self.seen[0][kind].append(made)

    def _deployment(self):
        replicas = self._random.randint(2, 6)
        parents = [api.workload("rollout", replicas, "Deployment") for api in self.apis]
        for app in ROLLOUT:
            self._workload(RS, app, parents)

    def _create_owner(self):
        if not (free := sorted(set(APPS) - {name for _, name in self._owners()})):
            return None
        kind, app = self._random.choice([RS, RS, RC]), self._random.choice(free)
        self._workload(kind, app)
        return f"create {kind} '{app}'"

    def _scale(self):
        kind, name = self._random.choice([("Deployment", "rollout"), *self._owners()])
        replicas = self._random.randint(0, 5)
        for api in self.apis:
            api.scale(name, replicas, kind)
        return f"scale {kind} '{name}' {replicas}"

    def _delete_owner(self):
        # A Deployment's ReplicaSet that goes before its pods is one of the deliberate differences.
        staying = [
            (kind, name_of(owner))
            for kind in (RS, RC)
            for owner in self.seen[0][kind]
            if not ending(owner) and name_of(owner) not in ROLLOUT
        ]
        if not staying:
            return None
        kind, name = self._random.choice(staying)
        policy = self._random.choice(["Orphan", "Orphan", "Background", "Foreground"])
        for api in self.apis:
            api.delete(kind, name, propagationPolicy=policy)
        return f"delete owner {policy} '{name}'"

    def _budget(self):
        choose = self._random.choice
        apps = {"key": "app", "operator": "In", "values": self._random.sample(APPS, 3)}
        selectors = [
            None,
            {},
            {"matchLabels": {"app": choose(APPS)}},
            {"matchExpressions": [self._expression()]},
            *[{"matchExpressions": [apps, self._expression()]}] * 4,
        ]
        name, form = choose(["x", "x", "y"]), choose(["neither", *["min", "max"] * 5])
        spec = {
            "selector": choose(selectors),
            "minAvailable": choose(_AMOUNTS) if form == "min" else None,
            "maxUnavailable": choose(_AMOUNTS) if form == "max" else None,
        }
        for api in self.apis:
            if name in map(name_of, self.seen[0][BUDGET]):
                api.patch(BUDGET, name, {"spec": {"$patch": "replace", **spec}})
            else:
                api.create(BUDGET, name, spec)
        return f"budget {form} '{name}' {spec}"

    def _bare_pod(self):
        # The pod matches no selector yet, so that it gets its serial number before it is adopted.
        name = f"bare-{len(self.told)}"
        for api in self.apis:
            api.pod(name, {"tier": "front"})
        return "create pod"

    def _relabel(self):
        key = self._random.choice(["app", "app", "tier", "debug"])
        values = {"app": APPS, "tier": ["front", "side", "back"], "debug": ["on", "on"]}[key]
        change = {key: self._random.choice([None, *values])}
        said = self._on_a_pod("relabel", lambda api, name: api.relabel(name, **change), serial)
        return said and f"{said} {change}"

    def _disown(self):
        change = {"metadata": {"ownerReferences": None}}
        return self._on_a_pod("disown", lambda api, name: api.patch("Pod", name, change))

    def _delete_pod(self):
        return self._on_a_pod("delete pod", lambda api, name: api.delete("Pod", name))

    def _evict(self):
        return self._on_a_pod("evict", lambda api, name: api.evict(name))

    def _set_status(self, verb, status):
        def running(pod):
            return active(pod) and pod["status"]["phase"] == "Running"

        body = {"status": status}
        return self._on_a_pod(verb, lambda api, pod: api.patch("Pod", pod, body, "status"), running)

    def _readiness(self):
        return self._set_status("readiness", self._ready(self._random.random() < 0.3))

    def _finish(self):
        phase = self._random.choice(["Succeeded", "Failed"])
        return self._set_status("finish", {"phase": phase, **self._ready(False)})
