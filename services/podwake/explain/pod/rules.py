"""The causes of a pod's end, as two tables of rules.

The first row of `RULES` that finds a cause says how the pod ended. `BECAUSE` then extends that to a
chain: its first row that explains the latest link adds the next, until none does.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from podwake.explain.answer import fact
from podwake.explain.pod import by_elimination, by_mark, by_namespace, by_node, by_owner
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.ending import Ending

Find = Callable[[Ending], Cause | None]


class Rule(NamedTuple):
    find: Find
    marked: bool = False
    """Whether it reads the cause from the pod's own status."""
    like_namespace: bool = False
    """Whether a deletion of the pod's namespace could look the same. The evidence then says so."""


class Because(NamedTuple):
    explains: Mechanism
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


RULES: Sequence[Rule] = (
    Rule(by_mark.preempted_by_kubelet, marked=True),
    Rule(by_mark.evicted_by_kubelet, marked=True),
    Rule(_force_deleted),
    Rule(by_mark.evicted, marked=True),
    Rule(by_mark.preempted, marked=True),
    Rule(by_mark.tainted, marked=True),
    Rule(by_mark.collected, marked=True),
    # The rules below rely on `ending.before`, and on the order of changes around the deletion.
    Rule(by_elimination.unwatched),
    Rule(by_node.collected_by_podwake),
    Rule(by_owner.surplus),
    Rule(by_owner.stateful_set_scaled),
    Rule(by_owner.revision_replaced),
    Rule(by_namespace.deleted),
    Rule(by_owner.deleted, like_namespace=True),
    Rule(by_elimination.finished, like_namespace=True),
    Rule(by_owner.unrecorded, like_namespace=True),
    Rule(by_elimination.incomplete_record, like_namespace=True),
    Rule(by_elimination.deleted_directly, like_namespace=True),
)

BECAUSE: Sequence[Because] = (
    Because("eviction", by_node.cordoned),
    Because("eviction", by_elimination.unknown_client),
)


def chain(ending: Ending) -> list[Cause]:
    """How the pod ended, then what led to that, and so on back to the root cause."""
    first = _first(ending, RULES)
    assert first is not None, "the last rule fits any pod"
    causes = [first]
    while True:
        found = (row.find(ending) for row in BECAUSE if row.explains == causes[-1].mechanism)
        # No mechanism comes twice, so rows that explain each other cannot loop.
        seen = {cause.mechanism for cause in causes}
        link = next((cause for cause in found if cause and cause.mechanism not in seen), None)
        if link is None:
            return causes
        causes.append(link)


def _first(ending: Ending, rules: Iterable[Rule]) -> Cause | None:
    for rule in rules:
        if cause := rule.find(ending):
            doubt = by_namespace.doubt(ending) if rule.like_namespace else []
            return replace(cause, evidence=[*cause.evidence, *doubt])
    return None
