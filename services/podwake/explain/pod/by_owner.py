"""Causes that lie with the pod's controller."""

from collections import Counter
from itertools import pairwise

from msgspec.structs import replace

from podwake.controllers.replica import order, rules
from podwake.controllers.replica.index import KINDS
from podwake.explain import format
from podwake.explain.answer import Confidence, Fact, fact, moment
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.events import between, reported
from podwake.explain.pod.owner_record import deletion_record
from podwake.explain.pod.replacement import rollout_target, successor
from podwake.explain.workload.owners import revision_of
from podwake.kinds.base import Object
from podwake.kinds.daemon_set import DAEMON_SET, DaemonSet
from podwake.kinds.node import NODE
from podwake.kinds.workload import STATEFUL_SET, Workload
from podwake.model.past import SKEW, Track, Version

_TEMPLATE_HASH = "controller-revision-hash"


def stateful_set_scaled(ending: Ending) -> Cause | None:
    if ending.had_finished or ending.owner is None:
        return None
    owner = ending.owner.before(ending.start)
    if owner is None or owner.kind != STATEFUL_SET or owner.terminating:
        return None
    ordinal = ending.pod.name.rpartition("-")[2]
    drop, record = last_drop(ending.owner, ending.start), deletion_record(ending)
    # Ordinals need not start at 0, so a high ordinal alone does not prove a scale-down.
    if not ordinal.isdecimal() or int(ordinal) < owner.replicas or not (drop or record.facts):
        return None
    text = f"was deleted because {format.titled(owner)} was scaled to {owner.replicas}"
    facts = [_scaled(*drop), *record.facts] if drop else record.facts
    confidence: Confidence = "observed" if record.facts and drop else "inferred"
    return Cause("scale-down", confidence, text, facts, record.actor)


def revision_replaced(ending: Ending) -> Cause | None:
    """A rollout of a StatefulSet or a DaemonSet, which shows in the pods' template hashes."""
    pod = ending.pod
    if ending.had_finished or pod.owner_kind not in (STATEFUL_SET, DAEMON_SET):
        return None
    owner = ending.lineage[0].before(ending.start) if ending.lineage else None
    if ending.lineage and (owner is None or owner.terminating or _updates_on_delete(owner)):
        return None
    record, old_hash = deletion_record(ending), pod.labels.get(_TEMPLATE_HASH)
    if new := successor(ending):
        new_hash = new.state.labels.get(_TEMPLATE_HASH)
        changed = fact(new, f"its successor has revision {new_hash}, and it had {old_hash}")
    elif record.facts and ending.owner and (new_hash := ending.owner.state.update_revision):
        changed = Fact(f"{format.owner_of(pod)} wanted revision {new_hash}, and it had {old_hash}")
    else:
        return None
    if old_hash == new_hash or (not record.facts and _out_of_turn(ending, old_hash)):
        return None
    text = f"was replaced in a rollout of {format.owner_of(pod)}"
    return Cause("rollout", record.confidence, text, [*record.facts, changed], record.actor)


def daemon_set_left(ending: Ending) -> Cause | None:
    """Its DaemonSet's node selector no longer matched its node."""
    track = ending.ancestor(DaemonSet)
    owner = track.before(ending.start) if track else None
    if owner is None or owner.terminating or owner.template is None:
        return None
    node = ending.node.track.before(ending.start)
    for key, value in owner.template.spec.node_selector.items():
        if node and node.labels.get(key) != value:
            record = deletion_record(ending)
            text = (
                f"was deleted because {format.titled(owner)} runs only on nodes with {key}={value}"
            )
            lacked = Fact(f"node {node.name} did not have that label", uid=node.uid)
            return Cause(
                "node-ineligible", record.confidence, text, [lacked, *record.facts], record.actor
            )
    return None


def deleted(ending: Ending) -> Cause | None:
    if ending.had_finished and ending.owner is None:
        return None
    gone = [
        t.deletion
        for t in reversed(ending.lineage)
        if t.deletion and t.deletion.precedes(ending.start)
    ]
    if not gone or ending.lineage[0].deletion not in gone:
        return None
    return Cause(
        "owner-deleted",
        "inferred",
        f"was garbage-collected because {format.titled(gone[0].state)} was deleted",
        [fact(version, f"{format.titled(version.state)} was deleted") for version in gone],
    )


def unexplained(ending: Ending) -> Cause | None:
    """Its owner deleted it for no reason on record, or is not on record and so may have."""
    pod, owner = ending.pod, format.owner_of(ending.pod)
    if not pod.owner_uid or pod.owner_kind == NODE:
        return None
    if (record := deletion_record(ending)).facts:
        text = f"was deleted by {owner}, for a reason that is not on record"
        return Cause("unknown", "unknown", text, record.facts, record.actor)
    if ending.lineage:
        return None
    text = f"was deleted, either directly or through {owner}, of which podwake has no record"
    return Cause("unknown", "unknown", text)


def _out_of_turn(ending: Ending, old_hash: str | None) -> bool:
    """A StatefulSet updates its pods from the highest ordinal down."""
    if ending.pod.owner_kind != STATEFUL_SET:
        return False
    own = len(ending.pod.name), ending.pod.name
    peers = filter(None, (track.before(ending.start) for track in ending.peers))
    outdated = (pod for pod in peers if pod.active and pod.labels.get(_TEMPLATE_HASH) == old_hash)
    return any((len(pod.name), pod.name) > own for pod in outdated)


def _updates_on_delete(owner: Object) -> bool:
    if isinstance(owner, DaemonSet):
        return owner.update_strategy == "OnDelete"
    return isinstance(owner, Workload) and owner.strategy == "OnDelete"


def surplus(ending: Ending) -> Cause | None:
    """Its ReplicaSet or ReplicationController had more pods than it wanted."""
    owner = ending.owner
    if ending.had_finished or owner is None or ending.pod.owner_kind not in KINDS:
        return None
    record = deletion_record(ending)
    index = ending.index_before(ending.start)
    family = index.families.get(ending.pod.owner_uid)
    too_many = (
        family is not None
        and ending.pod.uid in family.members
        and rules.plan(index, family, rules.Pending(), ending.start.at).rule == "delete"
    )
    if not record.facts and not too_many:
        return None
    drop = last_drop(owner, ending.start)
    facts = [*record.facts]
    if drop:
        facts += [_scaled(*drop), *_why_this_pod(ending, drop[1])]
    elif family:
        had = f"{format.titled(family.owner)} had {format.counted(len(family.members), 'pod')}"
        facts.append(fact(ending.start, f"{had} and wanted {family.owner.replicas}"))
    cause = (
        (_in_deployment(ending, drop[1]) or _in_custom_rollout(ending, drop[1])) if drop else None
    )
    if cause is None:
        why = f"was scaled to {drop[1].state.replicas}" if drop else "had too many pods"
        text = f"was deleted because {format.titled(owner.state)} {why}"
        cause = Cause("scale-down", "inferred" if owner.state.owner_uid else "observed", text)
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
    drop = last_drop(ending.deployment, scaled)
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


def _in_custom_rollout(ending: Ending, scaled: Version[Workload]) -> Cause | None:
    """A custom controller, such as Argo Rollouts, moved pods to another of its ReplicaSets."""
    own = scaled.state
    if ending.deployment or not own.owner_uid or not (target := rollout_target(ending)):
        return None
    facts = [fact(target, f"{format.titled(target.state)} was scaled up")]
    aborted = [v for v in ending.owner_events if v.state.reason == "RolloutAborted"]
    aborted = between(aborted, scaled.at - SKEW, scaled.at + 5)
    text = f"was replaced in {'an aborted' if aborted else 'a'} rollout of {format.owner_of(own)}"
    return Cause("rollout", "inferred", text, [*facts, *map(reported, aborted[-1:])])


def _why_this_pod(ending: Ending, scaled: Version[Workload]) -> list[Fact]:
    """Why this pod went rather than the one that the scale-down order would have taken next."""
    if not scaled.state.replicas:
        return []
    index = ending.index_before(scaled)
    family = index.families.get(ending.pod.owner_uid)
    if family is None or ending.pod.uid not in family.members:
        return []
    ranked = rules.victims(index, family, rules.Pending(), len(family.members) - 1, scaled.at)
    going = ranked[: max(0, len(family.members) - scaled.state.replicas)]
    staying = [pod for pod in (*ranked, *family.members.values()) if pod not in going]
    pod = family.members[ending.pod.uid]
    if pod not in going:
        return []
    crowding = Counter(peer.node for peer in index.related(family.owner))
    why = order.compare(pod, staying[0], crowding, scaled.at)[1]
    text = f"it was ahead of {staying[0].name} in the scale-down order ({why})"
    return [Fact(text, moment(scaled.at), uid=staying[0].uid)]


def last_drop(
    track: Track[Workload], until: Version[Object]
) -> tuple[int, Version[Workload]] | None:
    """Its latest scale-down: the replicas before it, and the version after it."""
    steps = pairwise(track.until(until))
    drops = [(a.state.replicas, b) for a, b in steps if b.state.replicas < a.state.replicas]
    return drops[-1] if drops else None


def _scaled(before: int, version: Version[Workload]) -> Fact:
    new = version.state
    return fact(version, f"{format.titled(new)} was scaled from {before} to {new.replicas}")
