"""Who holds a namespace's locks, from the API server's lists of its workflows and pods.

A pod can outlast its holder: it may be stopping, or its workflow may have been deleted. So each pod
names the locks that it runs under, and counts as their holder until it has ended.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from podwake.controllers.workflow.engine import cleanup, limits, names, times
from podwake.controllers.workflow.engine.cluster_state import run_number
from podwake.controllers.workflow.engine.lock_state import Holders, holders_in
from podwake.controllers.workflow.engine.nodes import Node, Nodes
from podwake.controllers.workflow.engine.pod_draft import PodDraft
from podwake.controllers.workflow.engine.spec import Json

UNFINISHED_PODS = "status.phase!=Succeeded,status.phase!=Failed"
"""A field selector."""


class Record(NamedTuple):
    """The locks that one workflow or pod records."""

    name: str
    run: tuple[str, int]
    """The workflow's UID and run number, since a holder's name can be used again."""
    holders: Holders
    until: float = math.inf


class Census(NamedTuple):
    others: Holders
    """The holders that the namespace's other workflows have saved."""
    pods: dict[str, list[str]]
    """By lock, a pod for each holder that has let go while that pod may still run."""


def of_workflow(workflow: Json) -> Record:
    meta = workflow["metadata"]
    ended = meta.get("labels", {}).get(names.COMPLETED) == "true" or "deletionTimestamp" in meta
    try:
        holders = {} if ended else holders_in(workflow.get("status") or {})
    except msgspec.ValidationError:  # its own next pass ends it
        holders = {}
    return Record(meta["name"], (meta["uid"], run_number(meta.get("annotations", {}))), holders)


def of_pod(pod: Json) -> Record:
    meta = pod["metadata"]
    try:
        holders = msgspec.json.decode(meta["annotations"][names.LOCKS], type=Holders)
        run = meta["annotations"][names.WORKFLOW_UID], run_number(meta["labels"])
    except (KeyError, msgspec.DecodeError):
        return Record(meta["name"], ("", 0), {})
    until = math.inf
    # A finalizer can keep a force-deleted pod, whose kubelet will never report its end.
    if meta.get("deletionGracePeriodSeconds") == 0:
        until = times.parse_time(meta.get("deletionTimestamp")) + cleanup.grace_of(meta["labels"])
    return Record(meta["name"], run, holders, until)


def census(uid: str, workflows: Iterable[Record], pods: Iterable[Record], now: float) -> Census:
    """As the workflow `uid` sees it. `pods` must have been listed after `workflows`."""
    found, counted = Census(defaultdict(list), defaultdict(list)), set()
    for workflow in workflows:
        for lock, holder in _pairs(workflow):
            counted.add((workflow.run, lock, holder))
            if workflow.run[0] != uid:
                found.others[lock].append(holder)
    for pod in pods:
        for lock, holder in _pairs(pod):
            if pod.until > now and (pod.run, lock, holder) not in counted:
                counted.add((pod.run, lock, holder))
                found.pods[lock].append(pod.name)
    return found


def _pairs(record: Record) -> Iterator[tuple[str, str]]:
    return ((lock, holder) for lock, holders in record.holders.items() for holder in holders)


def above(node: Node, nodes: Nodes, workflow: str) -> Iterator[str]:
    """The names under which the node, and all that it runs inside, would hold a lock."""
    yield workflow
    for _ in range(2 * limits.DEPTH + 2):
        yield f"{workflow}/{node.id}"
        retry = nodes.named(node.name.rpartition("(")[0]) if node.retried else None
        if (outer := retry or nodes.by_id.get(node.boundary)) is None:
            return
        node = outer


def mark(pod: PodDraft) -> None:
    """Record on a pod the locks that it runs under."""
    evaluator, labels, notes = pod.evaluator, pod.metadata["labels"], pod.metadata["annotations"]
    labels.pop(names.HOLDS_LOCK, None)
    if not evaluator.lock_holders:
        return
    own = set(above(pod.execution.node, evaluator.nodes, evaluator.holder))
    held = {lock: sorted(own.intersection(some)) for lock, some in evaluator.lock_holders.items()}
    if held := {lock: holders for lock, holders in held.items() if holders}:
        grace = pod.spec.get("terminationGracePeriodSeconds", cleanup.DEFAULT_GRACE)
        labels |= {names.HOLDS_LOCK: "true", names.GRACE: str(grace)}
        notes[names.LOCKS] = msgspec.json.encode(held).decode()
        notes[names.WORKFLOW_UID] = evaluator.metadata["uid"]
