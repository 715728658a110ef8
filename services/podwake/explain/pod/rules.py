"""The causes of a pod's end, as two tables of rules.

The first row of `RULES` that finds a cause says how the pod ended. `BECAUSE` then extends that to a
chain: its first row that explains the latest link adds the next, until none does.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from podwake.explain.answer import fact
from podwake.explain.pod import (
    by_actor,
    by_elimination,
    by_job,
    by_kubelet,
    by_mark,
    by_namespace,
    by_node,
    by_owner,
    by_writer,
    node_causes,
)
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.node_history import NodeHistory
from podwake.kinds.base import Object
from podwake.model.past import Version

Find = Callable[[Ending], Cause | None]


class Rule(NamedTuple):
    find: Find
    marked: bool = False
    """Whether it reads the cause from the pod's own status."""
    like_namespace: bool = False
    """Whether a deletion of the pod's namespace could look the same. The evidence then says so."""


class Because(NamedTuple):
    explains: Collection[Mechanism]
    find: Find


def _force_deleted(ending: Ending) -> Cause | None:
    """A force deletion outranks the cause of a deletion that it completed, but names it."""
    if (forced := by_node.force_deleted(ending)) is None:
        return None
    # Without a grace period there was no earlier deletion, unless the pod was marked for one.
    others = (rule for rule in RULES if rule.find is not _force_deleted)
    began = _first(ending, (rule for rule in others if rule.marked or ending.pod.deletion_grace))
    if began is None or began.mechanism == forced.mechanism:
        return forced
    earlier = fact(ending.start, f"its deletion had begun for another cause: {began.mechanism}")
    return replace(forced, evidence=[*forced.evidence, earlier])


def _of_node(find: Callable[[NodeHistory, Version[Object]], Cause | None]) -> Find:
    return lambda ending: find(ending.node, ending.start) if ending.pod.node else None


def _when_forced(find: Callable[[NodeHistory, Version[Object]], Cause | None]) -> Find:
    return lambda ending: find(ending.node, by_node.forced_at(ending) or ending.start)


RULES: Sequence[Rule] = (
    Rule(by_job.workflow_stopped_it),
    Rule(by_kubelet.ended, marked=True),
    Rule(by_kubelet.container_failed, marked=True),
    Rule(by_elimination.failed),
    Rule(_force_deleted),
    Rule(by_mark.evicted, marked=True),
    Rule(by_mark.preempted, marked=True),
    Rule(by_mark.tainted, marked=True),
    Rule(by_mark.collected, marked=True),
    Rule(by_mark.unknown_reason, marked=True),
    # The rules below rely on `ending.before`, and on the order of changes around the deletion.
    Rule(by_elimination.unwatched),
    Rule(by_node.collected_by_podwake),
    Rule(by_elimination.forced_by_hand),
    Rule(by_owner.surplus),
    Rule(by_owner.stateful_set_scaled),
    Rule(by_owner.daemon_set_left),
    Rule(by_owner.revision_replaced),
    Rule(by_job.job_stopped_it),
    Rule(by_job.workflow_deleted_it),
    Rule(by_namespace.deleted),
    Rule(by_owner.deleted, like_namespace=True),
    Rule(by_elimination.finished, like_namespace=True),
    Rule(by_owner.unexplained, like_namespace=True),
    Rule(by_elimination.incomplete_record, like_namespace=True),
    Rule(by_elimination.node_hidden, like_namespace=True),
    Rule(by_elimination.deleted_directly, like_namespace=True),
)

_CALLED: tuple[Mechanism, ...] = ("eviction", "direct-delete", "disruption")
"""Calls that any tool can make."""
_FORCED: tuple[Mechanism, ...] = ("node-missing", "node-out-of-service")
_NODE_LOST: tuple[Mechanism, ...] = (*_FORCED, "node-shutdown", "node-failed")

BECAUSE: Sequence[Because] = (
    Because(["scale-down"], by_writer.scaled),
    Because(["rollout"], by_writer.template_changed),
    Because(["owner-deleted", "finished-pod-cleanup"], by_job.job_removed),
    Because([*_CALLED, "unknown"], by_actor.known_tool),
    Because([*_CALLED, "unknown"], by_actor.any_tool),
    Because(_FORCED, _when_forced(node_causes.failed)),
    Because(["taint"], by_node.tainted_for_failure),
    Because(
        [*_CALLED, *_NODE_LOST, "taint", "node-removal"], _of_node(node_causes.spot_interruption)
    ),
    Because([*_CALLED, *_NODE_LOST, "taint"], _of_node(node_causes.being_removed)),
    Because(_CALLED, _of_node(node_causes.cordoned)),
    Because(
        ["eviction", "disruption", "node-cordoned", *_NODE_LOST], _of_node(node_causes.announced)
    ),
    Because(["eviction", "disruption", "taint"], _of_node(node_causes.tainted)),
    Because(_NODE_LOST, _of_node(node_causes.spot_instance)),
    Because(["eviction"], by_elimination.unknown_client),
)


def chain(ending: Ending) -> list[Cause]:
    """How the pod ended, then what led to that, and so on back to the root cause."""
    first = _first(ending, RULES)
    assert first is not None, "the last rule fits any pod"
    causes = [first]
    while True:
        found = (row.find(ending) for row in BECAUSE if causes[-1].mechanism in row.explains)
        # No mechanism comes twice, so rows that explain each other cannot loop.
        seen = {cause.mechanism for cause in causes}
        link = next((cause for cause in found if cause and cause.mechanism not in seen), None)
        if link is None:
            return causes
        causes.append(link)
        if link.mechanism == "unknown":
            return causes


def _first(ending: Ending, rules: Iterable[Rule]) -> Cause | None:
    for rule in rules:
        if cause := rule.find(ending):
            doubt = by_namespace.doubt(ending) if rule.like_namespace else []
            return replace(cause, evidence=[*cause.evidence, *doubt])
    return None
