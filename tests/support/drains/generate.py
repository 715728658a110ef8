"""Seeded random clusters that use every rule of the scheduler's filter."""

from tests.support.drains.site import HOSTNAME, ZONE, is_ready

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
_GPU = "example.com/gpu"
_BUDGETS = (
    *[{"maxUnavailable": 1}] * 10,
    *[{"maxUnavailable": 2}, {"maxUnavailable": "34%"}, {"minAvailable": "50%"}] * 2,
    *[{"minAvailable": 1}] * 2,
    *[None] * 4,
)


def populate(site, random):
    """Makes 3 to 6 nodes and 3 to 6 workloads, and lets the real scheduler place them."""
    zones = "abc"[: random.randint(1, 3)]
    for number in range(random.randint(3, 6)):
        site.node(
            zones[number % len(zones)],
            random.choice([4, 4, 8]),
            {"disk": random.choice(["ssd", "ssd", "hdd"]), "generation": str(random.randint(1, 4))},
            [_TAINT] if number and random.random() < 0.15 else [],
            pods=random.choice(["30", "30", "30", "7"]),
            **({_GPU: "2"} if random.random() < 0.6 else {}),
        )
    if random.random() < 0.3:
        spec = site.spec(
            containers=[_container("agent", 200)], tolerations=[{"operator": "Exists"}]
        )
        template = {"metadata": {"labels": {"app": "agent"}}, "spec": spec}
        selector = {"matchLabels": {"app": "agent"}}
        site.api.create("DaemonSet", "agent", {"selector": selector, "template": template})
    # Some nodes join late, so that several pods of a workload share a node, and budgets matter.
    late = list(site.nodes)[len(site.nodes) - random.randint(0, len(site.nodes) // 2) :]
    for name in late:
        site.api.patch("Node", name, {"spec": {"unschedulable": True}})
    workloads = [_workload(site, random, number) for number in range(random.randint(3, 6))]
    site.settle()
    site.uncordon(*late)
    site.settle()
    pods = site.pods()
    for name, kind in workloads:
        # A budget over Pending pods is closed, which tests no placement. Most are scaled to fit.
        own = [pod for pod in pods if pod["metadata"]["labels"]["app"] == name]
        if not all(map(is_ready, own)) and random.random() < 0.9:
            site.api.scale(name, sum(map(is_ready, own)), kind)
        if budget := random.choice(_BUDGETS):
            site.api.budget(name, {"app": name}, **budget)
    site.settle()


def _workload(site, random, number):
    name, replicas = f"w{number}", random.randint(2, 7)
    pod = {"containers": [_container("app", random.choice([100, 250, 250, 500, 500, 1000, 1500]))]}
    for rule in random.sample(_RULES, random.choice([0, 1, 1, 2])):
        _merge(pod, rule(site, random, name, f"w{random.randrange(number)}" if number else name))
    if random.random() > 0.25:
        site.workload(name, replicas, pod=pod)
        return name, "Deployment"
    spec = {"podManagementPolicy": random.choice(["Parallel", "OrderedReady"])}
    if random.random() < 0.7:
        local = random.random() < 0.2
        for ordinal in range(replicas):
            node = random.choice(list(site.nodes))
            zone = f"{site.name}-{site.nodes[node]['zone']}"
            site.volume(f"data-{name}-{ordinal}", *((HOSTNAME, node) if local else (ZONE, zone)))
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    site.workload(name, replicas, "StatefulSet", pod, **spec)
    return name, "StatefulSet"


def _merge(into, more):
    for key, value in more.items():
        if isinstance(value, dict) and key in into:
            _merge(into[key], value)
        elif key == "containers":
            _merge(into[key][0], value[0])
        else:
            into[key] = value


def _container(name, millicores, **more):
    requests = {"cpu": f"{millicores}m", "memory": "256Mi"}
    return {"name": name, "image": "app", "resources": {"requests": requests}, **more}


def _term(app, key):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def _memory(site, random, name, other):
    return {"containers": [{"resources": {"requests": {"memory": f"{random.randint(1, 3)}Gi"}}}]}


def _init_and_sidecar(site, random, name, other):
    both = [_container("init", 1200), _container("sidecar", 300, restartPolicy="Always")]
    return {"initContainers": random.sample(both, random.randint(1, 2))}


def _overhead(site, random, name, other):
    return {"runtimeClassName": "sandboxed"}


def _priority(site, random, name, other):
    return {"priorityClassName": "high"}


def _gpu(site, random, name, other):
    return {"containers": [{"resources": {"limits": {_GPU: "1"}}}]}


def _selector(site, random, name, other):
    pinned = {HOSTNAME: random.choice(list(site.nodes))}
    return {"nodeSelector": random.choice([{"disk": "ssd"}] * 3 + [pinned])}


def _node_affinity(site, random, name, other):
    options = [
        {"matchExpressions": [{"key": "generation", "operator": "Gt", "values": ["1"]}]},
        {"matchExpressions": [{"key": "disk", "operator": "NotIn", "values": ["ssd"]}]},
        {
            "matchFields": [
                {"key": "metadata.name", "operator": "NotIn", "values": [*site.nodes][:1]}
            ]
        },
    ]
    terms = random.sample(options, random.randint(1, 2))
    return {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}}


def _toleration(site, random, name, other):
    return {"tolerations": [_TAINT]}


def _host_port(site, random, name, other):
    port = random.choice([80, 443])
    return {"containers": [{"ports": [{"containerPort": port, "hostPort": port}]}]}


def _anti_affinity(site, random, name, other):
    term = _term(random.choice([name, name, other]), random.choice([HOSTNAME, HOSTNAME, ZONE]))
    return {"affinity": {"podAntiAffinity": {_REQUIRED: [term]}}}


def _affinity(site, random, name, other):
    term = _term(random.choice([name, other, other]), random.choice([HOSTNAME, ZONE, ZONE]))
    return {"affinity": {"podAffinity": {_REQUIRED: [term]}}}


def _spread(site, random, name, other):
    constraints = [
        _term(name, key)
        | {"maxSkew": random.choice([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
        | random.choice([{}, {}, {"nodeTaintsPolicy": "Honor"}, {"minDomains": 3}])
        | random.choice([{}, {"matchLabelKeys": ["pod-template-hash"]}])
        # Only this site's nodes have that key, so other sites' nodes do not count.
        | ({"nodeAffinityPolicy": "Ignore"} if key.startswith(site.name) else {})
        for key in random.sample([HOSTNAME, ZONE, f"{site.name}/zone"], random.choice([1, 1, 2]))
    ]
    return {"topologySpreadConstraints": constraints}


def _empty_dir(site, random, name, other):
    return {"volumes": [{"name": "scratch", "emptyDir": {}}]}


_RULES = (
    *(_memory, _init_and_sidecar, _overhead, _priority, _gpu, _selector, _node_affinity),
    *(_toleration, _host_port, _anti_affinity, _affinity, _spread, _spread, _empty_dir),
)


def create_classes(api):
    """The cluster-wide objects that the pods name."""
    runtime = {"handler": "sandboxed", "overhead": {"podFixed": {"cpu": "400m"}}}
    for where, name, body in (
        ("node.k8s.io/v1/runtimeclasses", "sandboxed", runtime),
        ("scheduling.k8s.io/v1/priorityclasses", "high", {"value": 1000}),
    ):
        api.call("POST", f"/apis/{where}", {"metadata": {"name": name}, **body})
