"""Causes that lie with the pod's controller."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from podwake.controllers.replica import order, rules
from podwake.controllers.replica.index import KINDS
from podwake.explain import format
from podwake.explain.answer import Confidence, Fact, fact, moment
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.replacement import successor
from podwake.explain.workload.owners import owner_is_recorded, revision_of
from podwake.kinds.base import Object
from podwake.kinds.node import NODE
from podwake.kinds.workflow import WORKFLOW
from podwake.kinds.workload import STATEFUL_SET, Workload
from podwake.model.past import Track, Version

_TEMPLATE_HASH = "controller-revision-hash"
_EVENT_WITHIN = 3
_DECISION_WITHIN = 10


class _Record(NamedTuple):
    """A controller's own statement that it deleted the pod. `facts` is empty if there is none."""

    facts: list[Fact]
    actor: str | None = None


def stateful_set_scaled(ending: Ending) -> Cause | None:
    if ending.had_finished or ending.owner is None:
        return None
    owner = ending.owner.before(ending.start)
    if owner is None or owner.kind != STATEFUL_SET or owner.terminating:
        return None
    ordinal = ending.pod.name.rpartition("-")[2]
    drop, record = _last_drop(ending.owner, ending.start), _deletion_record(ending)
    # Ordinals need not start at 0, so a high ordinal alone does not prove a scale-down.
    if not ordinal.isdecimal() or int(ordinal) < owner.replicas or not (drop or record.facts):
        return None
    text = f"was deleted because {format.titled(owner)} was scaled to {owner.replicas}"
    facts = [_scaled(*drop), *record.facts] if drop else record.facts
    confidence: Confidence = "observed" if record.facts and drop else "inferred"
    return Cause("scale-down", confidence, text, facts, record.actor)


def revision_replaced(ending: Ending) -> Cause | None:
    """A rollout of a StatefulSet or a DaemonSet, which shows in the successor's template hash."""
    if ending.had_finished or ending.pod.owner_kind not in (STATEFUL_SET, "DaemonSet"):
        return None
    if (new := successor(ending)) is None:
        return None
    old_hash, new_hash = (pod.labels.get(_TEMPLATE_HASH) for pod in (ending.pod, new.state))
    if old_hash == new_hash:
        return None
    record = _deletion_record(ending)
    text = f"was replaced in a rollout of {format.owner_of(ending.pod)}"
    changed = fact(new, f"its successor has revision {new_hash}, and it had {old_hash}")
    confidence: Confidence = "observed" if record.facts else "inferred"
    return Cause("rollout", confidence, text, [*record.facts, changed], record.actor)


def deleted(ending: Ending) -> Cause | None:
    if not owner_is_recorded(ending.pod):
        return None
    tracks = filter(None, (ending.deployment, ending.owner))
    gone = [t.deletion for t in tracks if t.deletion and t.deletion.precedes(ending.start)]
    if ending.owner is None or ending.owner.deletion not in gone:
        return None
    return Cause(
        "owner-deleted",
        "inferred",
        f"was garbage-collected because {format.titled(gone[0].state)} was deleted",
        [fact(version, f"{format.titled(version.state)} was deleted") for version in gone],
    )


def unrecorded(ending: Ending) -> Cause | None:
    """An owner that is not in history may have been deleted, scaled or updated unseen."""
    if not ending.pod.owner_uid or ending.owner or ending.pod.owner_kind in (NODE, WORKFLOW):
        return None
    owner = format.owner_of(ending.pod)
    if (record := _deletion_record(ending)).facts:
        text = f"was deleted by {owner}, which did not say why"
        return Cause("unknown", "unknown", text, record.facts, record.actor)
    text = f"was deleted, either directly or through {owner}, of which podwake has no record"
    return Cause("unknown", "unknown", text)


def surplus(ending: Ending) -> Cause | None:
    """Its ReplicaSet or ReplicationController had more pods than it wanted."""
    owner = ending.owner
    if ending.had_finished or owner is None or ending.pod.owner_kind not in KINDS:
        return None
    index = ending.index_before(ending.start)
    family = index.families.get(ending.pod.owner_uid)
    record = _deletion_record(ending)
    too_many = (
        family is not None
        and ending.pod.uid in family.members
        and rules.plan(index, family, rules.Pending(), ending.start.at).rule == "delete"
    )
    if not record.facts and not too_many:
        return None
    drop = _last_drop(owner, ending.start)
    facts = [*record.facts]
    if drop:
        facts += [_scaled(*drop), *_why_this_pod(ending, drop[1])]
    elif family:
        had = f"{format.titled(family.owner)} had {len(family.members)} pods"
        facts.append(fact(ending.start, f"{had} and wanted {family.owner.replicas}"))
    cause = _in_deployment(ending, drop[1]) if drop else None
    if cause is None:
        why = f"was scaled to {drop[1].state.replicas}" if drop else "had too many pods"
        text = f"was deleted because {format.titled(owner.state)} {why}"
        cause = Cause("scale-down", "inferred" if ending.deployment else "observed", text)
    confidence = cause.confidence if record.facts and too_many else "inferred"
    return replace(
        cause, confidence=confidence, evidence=[*cause.evidence, *facts], actor=record.actor
    )


def _in_deployment(ending: Ending, scaled: Version[Workload]) -> Cause | None:
    """Why a Deployment scaled its ReplicaSet down."""
    seen = ending.deployment.until(scaled) if ending.deployment else []
    if ending.deployment is None or not seen:
        return None
    deployment, own = seen[-1].state, scaled.state
    drop = _last_drop(ending.deployment, scaled)
    just_scaled = drop is not None and drop[1].state.generation == deployment.generation
    newer = [
        version
        for track in ending.replica_sets
        for version in track.versions
        if version.state.uid != own.uid and revision_of(version.state) > revision_of(own)
    ]
    begun = [version for version in newer if version.precedes(scaled)]
    if not begun and own.replicas >= deployment.replicas:
        text = f"was deleted because {format.titled(deployment)} was scaled to {own.replicas}"
        return Cause("scale-down", "observed", text, [_scaled(*drop)]) if drop else None
    # With the Recreate strategy, the new ReplicaSet comes only after the old pods have gone.
    recreating = own.replicas == 0 and deployment.observed_generation < deployment.generation
    if not begun and not recreating:
        return None
    facts = [fact(seen[-1], f"{format.titled(deployment)} was changed")] if recreating else []
    text = f"was replaced in a rollout of {format.titled(deployment)}"
    if newer:
        new = min(begun or newer, key=lambda version: (-revision_of(version.state), version.at))
        text += f" to revision {new.state.rollout}"
        facts = [fact(new, f"{format.titled(new.state)} became revision {new.state.rollout}")]
    if drop and just_scaled:  # in mid-rollout, a scale-down takes from every ReplicaSet
        return Cause("rollout", "inferred", text, [*facts, _scaled(*drop)])
    return Cause("rollout", "observed" if newer else "inferred", text, facts)


def _deletion_record(ending: Ending) -> _Record:
    for decision in ending.decisions:
        named = decision.rule == "delete" and ending.pod.uid in decision.outcome.get("uids", ())
        if named and abs(decision.at - ending.asked_at) <= _DECISION_WITHIN:
            return _Record([Fact("podwake decided to delete it", moment(decision.at))], "podwake")
    for version in ending.events:
        event = version.state
        # A StatefulSet reuses names, so the Event may be about an earlier or a later pod.
        ours = (
            abs(event.last_at - ending.asked_at) <= _EVENT_WITHIN
            and version.at > ending.start.at - 1
        )
        if event.reason == "SuccessfulDelete" and ending.pod.name in event.pods and ours:
            reported = fact(version, f"{format.owner_of(ending.pod)} reported deleting it")
            return _Record([reported], event.source or None)
    return _Record([])


def _why_this_pod(ending: Ending, scaled: Version[Workload]) -> list[Fact]:
    """Why this pod went rather than the one that the scale-down order would have taken next."""
    index = ending.index_before(scaled)
    family = index.families.get(ending.pod.owner_uid)
    if family is None or ending.pod.uid not in family.members:
        return []
    ranked = rules.victims(index, family, rules.Pending(), len(family.members) - 1, scaled.at)
    going = ranked[: len(family.members) - scaled.state.replicas]
    staying = [pod for pod in (*ranked, *family.members.values()) if pod not in going]
    pod = family.members[ending.pod.uid]
    if pod not in going or not scaled.state.replicas:
        return []
    crowding = Counter(peer.node for peer in index.related(family.owner))
    why = order.compare(pod, staying[0], crowding, scaled.at)[1]
    text = f"it was ahead of {staying[0].name} in the scale-down order ({why})"
    return [Fact(text, moment(scaled.at), uid=staying[0].uid)]


def _last_drop(
    track: Track[Workload], until: Version[Object]
) -> tuple[int, Version[Workload]] | None:
    """Its latest scale-down: the replicas before it, and the version after it."""
    steps = pairwise(track.until(until))
    drops = [(a.state.replicas, b) for a, b in steps if b.state.replicas < a.state.replicas]
    return drops[-1] if drops else None


def _scaled(before: int, version: Version[Workload]) -> Fact:
    new = version.state
    return fact(version, f"{format.titled(new)} was scaled from {before} to {new.replicas}")
