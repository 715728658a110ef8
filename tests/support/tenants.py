"""A console with sign-in, over a history of two tenants. Every name of the second has SECRET."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress

import urllib3

from podwake.console import service
from podwake.kinds.base import Detail
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.event import Event
from podwake.kinds.job import Job
from podwake.kinds.namespace import Namespace
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.kinds.workload import ReplicaSet
from podwake.model.audit import Batch, Call, Minute
from podwake.sandbox.process import free_port, is_free
from podwake.settings import Settings
from podwake.store import audit, tables
from tests.support.past import store_causes
from tests.support.waiting import eventually

SECRET = "zq9"
OTHER = f"shop{SECRET}"
"""So near to `shop` that it would be offered for a slip."""


def tell(story):
    """Returns the UIDs of all objects, by name."""
    made = [story.node("n1", labels={"gpus": "4", "pool": "web"}), story.node("n2")]
    for namespace, mark in (OTHER, SECRET), ("shop", ""):
        made += _tenant(story, namespace, mark)
    story.wait(60)
    winner = story.pod(f"winner{SECRET}", namespace=OTHER)
    victim, hit = story.pod("victim"), story.pod("hit")
    stuck, forced = story.pod("stuck", node="n2"), story.pod("forced", node="n2")
    story.wait(60)
    about = {"subject_kind": "Pod", "subject_name": "victim", "subject_uid": victim.uid}
    about |= {"related_kind": "Pod", "related_name": winner.name, "related_uid": winner.uid}
    details = (Detail("preempted", {"pod": winner.name}),)
    made.append(
        story.add(
            Event, "victim.1", reason="Preempted", last_at=story.now, details=details, **about
        )
    )
    story.terminate(victim, disruption_reason="PreemptionByScheduler", disruption_at=story.now)
    story.delete(victim)
    story.terminate(hit)
    call = {"at": story.now - 0.1, "done_at": story.now, "verb": "delete", "kind": "Pod"}
    user = f"system:serviceaccount:{OTHER}:bot"
    calls = [Call(**call, namespace="shop", name="hit", uid=hit.uid, username=user)]
    first = story.now // 60 * 60
    minutes = [Minute("", at, at, at + 59.9) for at in range(first - 180, first + 180, 60)]
    audit.add(story.database, Batch(calls, minutes))
    story.delete(hit)
    story.terminate(stuck)
    story.delete(forced)
    story.wait(120)
    story.change(made[1], ready=False, ready_at=story.now)
    store_causes(story)
    return {thing.name: thing.uid for thing in (*made, winner, victim, hit, stuck, forced)}


def _tenant(story, namespace, mark):
    here = {"namespace": namespace}
    owner = story.selecting(ReplicaSet, f"web{mark}", replicas=2, **here)
    evicted, *pods = (story.pod(f"web{mark}-{n}", owner, **here) for n in range(3))
    step = WorkflowNode("main", "Pod", "Failed", "main", "", (), story.now - 5, story.now)
    made = [
        story.add(Namespace, namespace, namespace=""),
        story.selecting(DaemonSet, f"agent{mark}", app="agent", **here),
        story.add(Job, f"load{mark}", **here),
        story.add(Workflow, f"report{mark}", phase="Failed", nodes=(step,), **here),
        story.add(Pod, f"pending{mark}", phase="Pending", **here),
        story.budget(f"guard{mark}", 2, 2, 2, min_available=2, **here),
    ]
    story.wait(60)
    story.terminate(evicted, disruption_reason="EvictionByEvictionAPI", disruption_at=story.now)
    story.delete(evicted)
    about = {"uid": owner.uid, "key": owner.uid, "kind": owner.kind, "name": owner.name, **here}
    finding = {"rule": "hot-loop", "summary": "loops", "opened_at": story.now}
    story.journal.put(tables.findings, about | finding)
    return [owner, evicted, *pods, *made]


def bind(cluster, role, subject, namespace=None, kind="User"):
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
        "metadata": {"name": f"{subject}-{role}", "namespace": namespace},
        "subjects": [{"kind": kind, "name": subject}],
        "roleRef": {"kind": "ClusterRole", "name": role},
    }
    cluster.kubectl("create", "--validate=false", "-f", "-", stdin=json.dumps(binding))


@contextmanager
def console(**settings):
    """Runs in a thread, so that it shares a test's clock. Yields its URL."""
    port, loop = free_port(), asyncio.new_event_loop()
    running = loop.create_task(
        service.run(Settings(console_address=f"127.0.0.1:{port}", **settings))
    )

    def serve():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(running)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        eventually(lambda: running.done() or not is_free(port))
        if running.done():
            running.result()
        yield f"http://127.0.0.1:{port}"
    finally:
        loop.call_soon_threadsafe(running.cancel)
        thread.join()
        loop.close()


def get(url, token=None, headers=(), **parameters):
    headers = {**dict(headers), **({"Authorization": f"Bearer {token}"} if token else {})}
    return urllib3.request(
        "GET", url, fields=parameters, headers=headers, retries=False, timeout=60
    )
