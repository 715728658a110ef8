"""A made-up incident with names as long as real ones, for the console's tests and screenshots."""

import time
from hashlib import sha256
from types import SimpleNamespace

from podwake.kinds.base import Condition, Writer
from podwake.kinds.node import Taint
from podwake.kinds.pod import Container, Termination
from podwake.kinds.pod_spec import ContainerSpec, PodSpec
from podwake.kinds.template import Template, TemplateChange
from podwake.kinds.workload import Deployment, ReplicaSet
from tests.support.past import store_causes

CHECKOUT, LEDGER = "checkout-payment-authorization", "ledger-reconciliation-worker"
NODES = [f"ip-10-42-{n + 100}-{n * 3 + 17}.eu-central-1.compute.internal" for n in range(63)]
FAILED, BLOCKED = NODES[1], NODES[60:]
BATCH_PODS = 60
"""In the namespace `batch`, this many pods are evicted and as many stay."""
_SPEC = PodSpec(containers=(ContainerSpec("app", "registry.example/app:1.41.0"),))
_NEW_SPEC = PodSpec(containers=(ContainerSpec("app", "registry.example/app:1.42.0"),))


def tell(story):
    """A rollout that crashes and a node that fails in `shop`, then evictions in `batch`."""
    story.database.bind("cluster-uid", "prod-eu")
    room = {"cpu": 8000, "memory": 32 << 30, "pods": 110}
    nodes = [story.node(name, labels={"pool": "general"}, allocatable=room) for name in NODES]
    checkout, old, old_pods = _deployment(story, CHECKOUT, NODES[:3])
    _, _, ledger_pods = _deployment(story, LEDGER, BLOCKED)
    budget = story.budget(f"{LEDGER}-pdb", 3, 3, 3, app=LEDGER, min_available=3)
    _, _, batch = _deployment(story, "render", NODES[3:33] * 4, "batch")
    story.pod("etl-1", node=NODES[0], namespace="workflows", spec=_SPEC)
    story.wait(1800)

    change = TemplateChange(2, ("containers/app/image",), Writer("argocd-controller"))
    story.change(checkout, template=Template(_NEW_SPEC, change=change))
    new = _replica_set(story, checkout, "2", 1)
    crashing = _pod(story, new, 0, NODES[2], ready=False)
    story.wait(240)
    killed = Termination("OOMKilled", 137, 0, story.now - 200, story.now)
    app = Container("app", False, "waiting", "CrashLoopBackOff", restarts=1, last=killed)
    story.change(crashing, restarts=1, containers=(app,))
    story.wait(180)

    silent = {"ready_at": story.now, "readiness": Condition("Ready", "Unknown")}
    taints = (Taint("node.kubernetes.io/unreachable", "NoExecute"),)
    story.change(nodes[1], ready=False, taints=taints, **silent)
    story.change(old_pods[1], ready=False, ready_at=story.now)
    story.change(checkout, ready_replicas=2)
    story.wait(300)
    story.terminate(
        old_pods[1], disruption_reason="DeletionByTaintManager", disruption_at=story.now
    )
    replacement = _pod(story, old, 3, NODES[0], ready=False)
    story.wait(45)
    story.change(replacement, ready=True, ready_at=story.now)
    story.change(checkout, ready_replicas=3)
    story.wait(200)
    story.change(nodes[2], unschedulable=True, cordoned_by=(Writer("kubectl"),))
    story.wait(5)
    evicted_at = story.now
    _evict(story, old_pods[2], 30)
    _pod(story, old, 4, NODES[0])
    story.wait(600)

    for pod in batch[:BATCH_PODS]:
        _evict(story, pod, 1)
    for number in range(525):
        story.change(batch[-1], ready=bool(number % 2 == 0), ready_at=story.now)
        story.wait(1)
    store_causes(story)
    story.context(fresh_at=time.time())
    return SimpleNamespace(
        deployment=checkout,
        replica_set=old,
        crashing=crashing,
        terminating=old_pods[1],
        evicted=old_pods[2],
        evicted_at=evicted_at,
        failed_node=nodes[1],
        blocked_node=nodes[60],
        budget=budget,
        refused=ledger_pods[0],
        batch=batch,
    )


def _suffix(text, length):
    return sha256(text.encode()).hexdigest()[:length]


def _deployment(story, name, nodes, namespace="shop"):
    size = {"replicas": len(nodes), "ready_replicas": len(nodes), "namespace": namespace}
    deployment = story.selecting(Deployment, name, app=name, template=Template(_SPEC), **size)
    owner = _replica_set(story, deployment, "1", len(nodes))
    return deployment, owner, [_pod(story, owner, *placed) for placed in enumerate(nodes)]


def _replica_set(story, deployment, rollout, replicas):
    name = f"{deployment.name}-{_suffix(deployment.name + rollout, 10)}"
    fields = {"namespace": deployment.namespace, "rollout": rollout, "replicas": replicas}
    return story.selecting(ReplicaSet, name, deployment, deployment.name, **fields)


def _pod(story, owner, number, node, **fields):
    name = f"{owner.name}-{_suffix(f'{owner.name}{number}', 5)}"
    fields |= {"namespace": owner.namespace, "node": node, "spec": _SPEC}
    return story.pod(name, owner, owner.owner_name, **fields)


def _evict(story, pod, seconds):
    story.terminate(pod, disruption_reason="EvictionByEvictionAPI", disruption_at=story.now)
    story.wait(seconds)
    story.delete(pod)
