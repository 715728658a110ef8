"""Causes that lie with the pod's node, or with a pod garbage collector."""

from podwake.controllers.node_cleanup import rules
from podwake.explain.answer import Fact, fact, moment
from podwake.explain.pod import node_causes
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
    versions, forced = ending.track.versions, forced_at(ending)
    if forced is None or forced.since:
        return None
    for decision in ending.decisions:
        in_time = forced.at < decision.at + _CALL_LANDS_WITHIN
        if decision.enforced and decision.rule in _FORCED and in_time:
            record = Fact("podwake decided to force-delete it", moment(decision.at))
            return _forced(ending, decision.rule, forced, [record], "podwake")
    if cause := collected_by_builtin(ending, forced):
        return cause
    seen, earlier = ending.node.track.until(forced), versions[: versions.index(forced)]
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


def no_execute(node: Node | None) -> str:
    return ", ".join(t.key for t in node.taints if t.effect == "NoExecute") if node else ""


def taints(ending: Ending, when: Version[Pod]) -> list[Fact]:
    return ending.node.since(
        when, lambda n: no_execute(n) and f"had the NoExecute taint {no_execute(n)}"
    )


def tainted_for_failure(ending: Ending) -> Cause | None:
    """Kubernetes taints a node that is not ready, but a tool may have tainted it as well."""
    keys = no_execute(ending.node.last_state(ending.start))
    return node_causes.failed(ending.node, ending.start) if "node.kubernetes.io/" in keys else None


def forced_at(ending: Ending) -> Version[Pod] | None:
    return next((v for v in ending.track.versions if v.deleted or v.state.force_deleted), None)


def _forced(
    ending: Ending, rule: str, when: Version[Pod], records: list[Fact], actor: str | None
) -> Cause:
    missing = rule == rules.NODE_MISSING
    if missing:
        gone = [version for version in ending.node.track.until(when) if version.deleted]
        facts = [fact(version, f"node {ending.pod.node} was deleted") for version in gone[-1:]]
    else:
        facts = ending.node.since(when, lambda node: "" if node.ready else "was not ready")
        facts += taints(ending, when)
    return Cause(
        "node-missing" if missing else "node-out-of-service",
        "observed" if records else "inferred",
        _FORCED[rule].format(ending.pod.node),
        [*facts, *records],
        actor,
    )
