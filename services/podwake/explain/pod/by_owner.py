"""Causes that lie with the pod's controller."""

from collections import Counter
from itertools import pairwise

from podwake.controllers.replica import order, rules
from podwake.controllers.replica.index import KINDS
from podwake.explain import format
from podwake.explain.answer import Fact, fact, moment
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Departure, logged_owner
from podwake.kinds.base import Object
from podwake.kinds.node import NODE
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import WORKFLOW
from podwake.kinds.workload import STATEFUL_SET, Workload
from podwake.model.past import Track, Version

_TEMPLATE_HASH = "controller-revision-hash"
_EVENT_WITHIN = 3
_DECISION_WITHIN = 10


def by_controller(d: Departure) -> Cause | None:
    if d.owner and d.pod.owner_kind in KINDS:
        return _surplus(d, d.owner)
    said = _deletion_record(d)
    owner = d.owner.before(d.turn) if d.owner else None
    if d.owner and owner and owner.kind == STATEFUL_SET and not owner.terminating:
        ordinal = d.pod.name.rpartition("-")[2]
        drop = _last_drop(d.owner, d.turn)
        # Ordinals need not start at 0, so a high one alone shows nothing.
        if ordinal.isdecimal() and int(ordinal) >= owner.replicas and (drop or said):
            told = f"was deleted because {format.titled(owner)} was scaled to {owner.replicas}"
            facts = [*(_scaled(*drop) for drop in filter(None, [drop])), *said]
            return Cause("scale-down", "observed" if said and drop else "inferred", told, facts)
    if d.pod.owner_kind in (STATEFUL_SET, "DaemonSet") and (new := successor(d)):
        hashes = [pod.labels.get(_TEMPLATE_HASH) for pod in (d.pod, new.state)]
        if hashes[0] != hashes[1]:
            told = f"was replaced in a rollout of {format.owner_of(d.pod)}"
            changed = fact(new, f"its successor has revision {hashes[1]}, and it had {hashes[0]}")
            return Cause("rollout", "observed" if said else "inferred", told, [*said, changed])
    return None


def by_owners_deletion(d: Departure) -> Cause | None:
    if not logged_owner(d.pod):
        return None
    tracks = filter(None, (d.deployment, d.owner))
    gone = [t.deletion for t in tracks if t.deletion and t.deletion.precedes(d.turn)]
    if d.owner is None or d.owner.deletion not in gone:
        return None
    return Cause(
        "owner-deleted",
        "inferred",
        f"was garbage-collected because {format.titled(gone[0].state)} was deleted",
        [fact(version, f"{format.titled(version.state)} was deleted") for version in gone],
    )


def by_unlogged_owner(d: Departure) -> Cause | None:
    """Such an owner may have been deleted, scaled or updated, and history would not show it."""
    if not d.pod.owner_uid or d.owner or d.pod.owner_kind in (NODE, WORKFLOW):
        return None
    owner = format.owner_of(d.pod)
    if said := _deletion_record(d):
        return Cause("unknown", "unknown", f"was deleted by {owner}, which did not say why", said)
    told = f"was deleted, either directly or through {owner}, of which podwake has no record"
    return Cause("unknown", "unknown", told)


def successor(d: Departure) -> Version[Pod] | None:
    """The first version of the pod that took its place."""
    if d.pod.owner_kind in (*KINDS, "DaemonSet", "Job"):
        later = (t for t in d.peers if d.turn.precedes(t.versions[0]))
        born = sorted(later, key=lambda track: track.versions[0].state.revision)
        born = [track for track in born if track.state.owner_uid == d.pod.owner_uid]
        if d.pod.owner_kind == "DaemonSet":
            born = [track for track in born if track.state.node == d.pod.node]
        elif family := d.tally(d.turn).families.get(d.pod.owner_uid):
            # Pods that went before it are replaced before it.
            born = born[max(0, family.owner.replicas - len(family.members)) :]
        return born[0].versions[0] if born else None
    return d.namesake.versions[0] if d.namesake else None


def counterpart(d: Departure) -> Version[Pod] | None:
    """In a Deployment's rollout, the new pod that came as far into it as this one went."""
    own, wanted = d.tally(d.turn).families.get(d.pod.owner_uid), d.deployment
    if own is None or wanted is None:
        return None
    newest = max((track.state for track in d.replica_sets), key=_rollout)
    born = [t.versions[0] for t in d.peers if t.state.owner_uid == newest.uid != own.owner.uid]
    born.sort(key=lambda version: (version.state.created_at, version.state.revision))
    return next(iter(born[max(0, wanted.state.replicas - len(own.members)) :]), None)


def _surplus(d: Departure, owner: Track[Workload]) -> Cause | None:
    index = d.tally(d.turn)
    family = index.families.get(d.pod.owner_uid)
    said = _deletion_record(d)
    surplus = (
        family is not None
        and d.pod.uid in family.members
        and rules.plan(index, family, rules.Pending(), d.turn.at).rule == "delete"
    )
    if not said and not surplus:
        return None
    drop = _last_drop(owner, d.turn)
    facts = [*said]
    if drop:
        facts += [_scaled(*drop), *_choice(d, drop[1])]
    elif family:
        had = f"{format.titled(family.owner)} had {len(family.members)} pods"
        facts.append(fact(d.turn, f"{had} and wanted {family.owner.replicas}"))
    cause = _in_deployment(d, drop[1]) if drop else None
    if cause is None:
        why = f"was scaled to {drop[1].state.replicas}" if drop else "had too many pods"
        told = f"was deleted because {format.titled(owner.state)} {why}"
        cause = Cause("scale-down", "inferred" if d.deployment else "observed", told)
    confidence = cause.confidence if said and surplus else "inferred"
    return cause._replace(confidence=confidence, evidence=[*cause.evidence, *facts])


def _in_deployment(d: Departure, scaled: Version[Workload]) -> Cause | None:
    """Why a Deployment scaled its ReplicaSet down."""
    seen = d.deployment.until(scaled) if d.deployment else []
    if d.deployment is None or not seen:
        return None
    deployment, own = seen[-1].state, scaled.state
    drop = _last_drop(d.deployment, scaled)
    just_scaled = drop is not None and drop[1].state.generation == deployment.generation
    newer = [
        version
        for track in d.replica_sets
        for version in track.versions
        if version.state.uid != own.uid and _rollout(version.state) > _rollout(own)
    ]
    begun = [version for version in newer if version.precedes(scaled)]
    if not begun and own.replicas >= deployment.replicas:
        told = f"was deleted because {format.titled(deployment)} was scaled to {own.replicas}"
        return Cause("scale-down", "observed", told, [_scaled(*drop)]) if drop else None
    # With the Recreate strategy, the new ReplicaSet comes only after the old pods have gone.
    recreating = own.replicas == 0 and deployment.observed_generation < deployment.generation
    if not begun and not recreating:
        return None
    facts = [fact(seen[-1], f"{format.titled(deployment)} was changed")] if recreating else []
    told = f"was replaced in a rollout of {format.titled(deployment)}"
    if newer:
        new = min(begun or newer, key=lambda version: (-_rollout(version.state), version.at))
        told += f" to revision {new.state.rollout}"
        facts = [fact(new, f"{format.titled(new.state)} became revision {new.state.rollout}")]
    if drop and just_scaled:  # in mid-rollout, a scale-down takes from every ReplicaSet
        return Cause("rollout", "inferred", told, [*facts, _scaled(*drop)])
    return Cause("rollout", "observed" if newer else "inferred", told, facts)


def _deletion_record(d: Departure) -> list[Fact]:
    """Where the owner's controller says that it deleted the pod."""
    for decision in d.decisions:
        named = decision.rule == "delete" and d.pod.uid in decision.outcome.get("uids", ())
        if named and abs(decision.at - d.asked_at) <= _DECISION_WITHIN:
            return [Fact("podwake decided to delete it", moment(decision.at))]
    for version in d.events:
        event = version.state
        # A StatefulSet reuses names, so the Event may be about an earlier or a later pod.
        ours = abs(event.last_at - d.asked_at) <= _EVENT_WITHIN and version.at > d.turn.at - 1
        if event.reason == "SuccessfulDelete" and d.pod.name in event.pods and ours:
            return [fact(version, f"{format.owner_of(d.pod)} reported deleting it")]
    return []


def _choice(d: Departure, scaled: Version[Workload]) -> list[Fact]:
    """Why this pod went rather than the one that the scale-down order would have taken next."""
    index = d.tally(scaled)
    family = index.families.get(d.pod.owner_uid)
    if family is None or d.pod.uid not in family.members:
        return []
    ranked = rules.victims(index, family, rules.Pending(), len(family.members) - 1, scaled.at)
    going = ranked[: len(family.members) - scaled.state.replicas]
    staying = [pod for pod in (*ranked, *family.members.values()) if pod not in going]
    pod = family.members[d.pod.uid]
    if pod not in going or not scaled.state.replicas:
        return []
    crowding = Counter(peer.node for peer in index.related(family.owner))
    why = order.compare(pod, staying[0], crowding, scaled.at)[1]
    text = f"it was ahead of {staying[0].name} in the scale-down order ({why})"
    return [Fact(text, moment(scaled.at), uid=staying[0].uid)]


def _last_drop(
    track: Track[Workload], until: Version[Object]
) -> tuple[int, Version[Workload]] | None:
    """The replicas before, and the version after, its latest scale-down."""
    steps = pairwise(track.until(until))
    drops = [(a.state.replicas, b) for a, b in steps if b.state.replicas < a.state.replicas]
    return drops[-1] if drops else None


def _scaled(before: int, version: Version[Workload]) -> Fact:
    new = version.state
    return fact(version, f"{format.titled(new)} was scaled from {before} to {new.replicas}")


def _rollout(workload: Workload) -> int:
    return int(workload.rollout) if workload.rollout.isdecimal() else 0
