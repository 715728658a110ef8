"""Causes that lie with the pod's node, or with a pod garbage collector."""

from collections.abc import Callable
from itertools import pairwise

from podwake.controllers.node_cleanup import rules
from podwake.explain.answer import Fact, fact, moment
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending, finish
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import Version

_CALL_LANDS_WITHIN = 10
"""If the pod outlived podwake's decision by more seconds than this, the call must have failed."""
_SHORTEST_QUARANTINE = 30

_FORCED = {
    rules.NODE_MISSING: "was force-deleted because its node {} no longer existed",
    rules.OUT_OF_SERVICE: "was force-deleted because its node {} was marked out of service",
}
_COLLECTED = {rules.OVER_THRESHOLD: "too many pods had finished", rules.TOO_OLD: "of its age"}


def force_deleted(ending: Ending) -> Cause | None:
    """A collector's force deletion, which may complete a deletion that began for another reason."""
    versions = ending.track.versions
    forced = next((v for v in versions if v.deleted or v.state.force_deleted), None)
    if forced is None or forced.since:
        return None
    for decision in ending.decisions:
        in_time = forced.at < decision.at + _CALL_LANDS_WITHIN
        if decision.enforced and decision.rule in _FORCED and in_time:
            record = Fact("podwake decided to force-delete it", moment(decision.at))
            return _forced(ending, decision.rule, forced, [record], "podwake")
    if cause := collected_by_builtin(ending, forced):
        return cause
    seen, earlier = ending.node.until(forced), versions[: versions.index(forced)]
    if not seen or not earlier:
        return None
    node = None if seen[-1].deleted else seen[-1].state
    # The built-in collector would have marked a pod of a missing node, unless it had finished.
    if node is None and not earlier[-1].state.terminal:
        return None
    given = rules.Given(_SHORTEST_QUARANTINE, missing_since=seen[-1].at)
    due = rules.due(earlier[-1].state, node, given)
    if due is None or due.rule not in _FORCED or due.at > forced.at:
        return None
    return _forced(ending, due.rule, forced, [], None)


def collected_by_builtin(ending: Ending, version: Version[Pod]) -> Cause | None:
    if version.state.disruption_reason != "DeletionByPodGC":
        return None
    mark = ending.disruption_mark(version)
    return _forced(ending, rules.NODE_MISSING, version, [mark], "pod-garbage-collector")


def collected_by_podwake(ending: Ending) -> Cause | None:
    if not ending.had_finished:
        return None
    for decision in ending.decisions:
        if decision.enforced and decision.rule in _COLLECTED:
            text = f"was collected because {_COLLECTED[decision.rule]}"
            facts = [finish(ending.pod), Fact("podwake decided to delete it", moment(decision.at))]
            return Cause("finished-pod-cleanup", "observed", text, facts, "podwake")
    return None


def cordoned(ending: Ending) -> Cause | None:
    cordon = _since(ending, ending.start, lambda n: "was cordoned" if n.unschedulable else "")
    text = f"while {ending.pod.node} was cordoned, as in a drain"
    return Cause("node-cordoned", "inferred", text, cordon) if cordon else None


def pressure(ending: Ending) -> list[Fact]:
    def describe(node: Node) -> str:
        return f"reported {' and '.join(node.pressures)}" if node.pressures else ""

    return _since(ending, ending.start, describe)


def taints(ending: Ending, when: Version[Pod]) -> list[Fact]:
    def describe(node: Node) -> str:
        keys = ", ".join(taint.key for taint in node.taints if taint.effect == "NoExecute")
        return f"had the NoExecute taint {keys}" if keys else ""

    return _since(ending, when, describe)


def _forced(
    ending: Ending, rule: str, when: Version[Pod], records: list[Fact], actor: str | None
) -> Cause:
    missing = rule == rules.NODE_MISSING
    if missing:
        gone = [version for version in ending.node.until(when) if version.deleted]
        facts = [fact(version, f"node {ending.pod.node} was deleted") for version in gone[-1:]]
    else:
        facts = _since(ending, when, lambda node: "" if node.ready else "was not ready")
        facts += taints(ending, when)
    return Cause(
        "node-missing" if missing else "node-out-of-service",
        "observed" if records else "inferred",
        _FORCED[rule].format(ending.pod.node),
        [*facts, *records],
        actor,
    )


def _since(ending: Ending, when: Version[Pod], describe: Callable[[Node], str]) -> list[Fact]:
    """What `describe` says of the node at `when`, if anything, dated by when it became true."""
    seen = ending.node.until(when)
    if not seen or seen[-1].deleted or not (text := describe(seen[-1].state)):
        return []
    changes = [new for old, new in pairwise(seen) if describe(old.state) != describe(new.state)]
    return [fact((changes or seen[:1])[-1], f"node {ending.pod.node} {text}")]
