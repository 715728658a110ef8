"""Why a pod went."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from podwake.controllers.node_cleanup import rules
from podwake.explain import format
from podwake.explain.answer import (
    Answer,
    Fact,
    NoRecord,
    QueryContext,
    Sections,
    coverage,
    fact,
    in_order,
    moment,
)
from podwake.explain.pod import by_namespace, by_node, by_owner, stuck
from podwake.explain.pod.cause import Cause, Name
from podwake.explain.pod.ending import Departure
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workload import STATEFUL_SET
from podwake.model.past import SKEW, Known, Track, Version, Where

_UNREPLACED = ("scale-down", "owner-deleted", "namespace-deleted")
_COLLECTING = {rules.OVER_THRESHOLD: "too many pods had finished", rules.TOO_OLD: "of its age"}


class Replacement(Struct):
    name: str
    uid: str
    created_at: datetime


class PodAnswer(Answer, kw_only=True):
    cause: Name | None
    """None for a pod that has not gone."""
    namespace: str
    name: str
    uid: str
    state: Literal["live", "failed", "terminating", "deleted"]
    created_at: datetime
    last_state: Pod
    """From before its end began."""
    replacement: Replacement | None = None
    held_by: list[str] = []
    force_risks: list[str] = []
    namesakes: list["PodAnswer"] = []
    namesakes_omitted: int = 0

    @property
    def label(self) -> str:
        return self.cause or "live"

    def details(self) -> Sections:
        pod, new = self.last_state, self.replacement
        state = format.running_state(pod) + (f", on {pod.node}" if pod.node else "")
        state += f", {format.counted(pod.restarts, 'restart')}" if pod.restarts else ""
        last = [Fact(state)]
        if pod.owner_uid:
            last.append(Fact(f"controlled by {format.owner_of(pod)}", uid=pod.owner_uid))
        last += [
            Fact(f"container {c.name} exited with {c.exit_code}", moment(c.finished_at))
            for c in pod.containers
            if c.finished_at and not c.init
        ]
        return [
            ("Held by", [*map(Fact, self.held_by)]),
            ("Forcing it would risk", [*map(Fact, self.force_risks)]),
            ("Last state" if self.cause else "State", last),
            ("Replacement", [Fact(new.name, new.created_at, uid=new.uid)] if new else []),
        ]


def why_pods(context: QueryContext, namesakes: list[Known], limit: int) -> PodAnswer:
    """About the latest of them to go, with the others inside."""
    answers = [why_pod(context, known.uid) for known in namesakes[: limit or None]]
    main = next((answer for answer in answers if answer.cause), answers[0])
    main.namesakes = [answer for answer in answers if answer is not main]
    main.namesakes_omitted = len(namesakes) - len(answers)
    return main


def why_pod(context: QueryContext, uid: str) -> PodAnswer:
    past = context.past
    if not (tracks := past.tracks(Where(Pod, uids=[uid]))):
        raise NoRecord(f"no Pod with the UID {uid} is on record")
    (track,) = tracks
    last, pod, turn = track.versions[-1], track.state, _turn(track)
    since = (turn.since or turn.at) - SKEW if turn else None
    created = Fact("it was created", moment(pod.created_at))
    answer = PodAnswer(
        conclusion=f"{format.path(pod)} has not been deleted.",
        confidence="observed",
        evidence=[created],
        coverage=coverage(context, since, last.at if last.deleted else None),
        cause=None,
        namespace=pod.namespace,
        name=pod.name,
        uid=uid,
        state="live",
        created_at=moment(pod.created_at),
        last_state=pod,
    )
    if turn is None:
        answer.confidence = "unknown" if answer.coverage.stale else "observed"
        return answer
    departure = Departure(past, track, turn)
    cause = cause_of(departure)
    answer.cause, answer.confidence = cause.name, cause.confidence
    answer.state = "deleted" if last.deleted else "terminating" if pod.terminating else "failed"
    answer.conclusion = f"{format.path(pod)} {cause.told}."
    answer.evidence = [created, *in_order([*cause.evidence, *_milestones(track)])]
    unmarked = (v.state for v in reversed(track.until(turn)) if not v.state.disruption_reason)
    answer.last_state = next(unmarked, departure.before or pod)
    if new := _replacement(departure, cause):
        answer.replacement = Replacement(
            new.state.name, new.state.uid, moment(new.state.created_at)
        )
    if answer.state == "terminating":
        node = next(iter(past.states(Where(Node, names=[pod.node]))), None)
        answer.held_by, answer.force_risks = stuck.holds(pod, node, context.now), stuck.risks(pod)
        answer.conclusion += f" It is still Terminating after {format.span(context.now - turn.at)}."
    return answer


def cause_of(d: Departure) -> Cause:
    if cause := by_node.by_kubelet(d):
        return cause
    began = by_node.by_condition(d)
    forced = by_node.by_force(d)
    if forced is None:
        return began or _unmarked(d)
    if began is None and d.pod.deletion_grace:
        began = _unmarked(d)
    if began is None or began.name == forced.name:
        return forced
    earlier = fact(d.turn, f"its deletion had begun for another cause: {began.name}")
    return forced._replace(evidence=[*forced.evidence, earlier])


def _turn(track: Track[Pod]) -> Version[Pod] | None:
    asked = track.deletion
    failed = (v for v in track.versions if by_node.ended_by_kubelet(v.state))
    ended = next(failed, None)
    return ended if ended and not (asked and asked.precedes(ended)) else asked


def _unmarked(d: Departure) -> Cause:
    """The cause of a deletion that left no mark on the pod."""
    if d.turn.since or d.before is None:
        how = "went while podwake was not watching" if d.before else "was going when first seen"
        return Cause("unknown", "unknown", f"{how}, and left no trace of why")
    finished = d.before.terminal
    cause = _collected(d) if finished else by_owner.by_controller(d)
    if cause := cause or by_namespace.by_namespace(d):
        return cause
    cause = by_owner.by_owners_deletion(d)
    if cause is None and finished:
        told = "was removed after it had finished, by a collector, its owner or a person"
        cause = Cause("finished-pod-cleanup", "inferred", told, [_finish(d.before)])
    cause = cause or by_owner.by_unlogged_owner(d) or _direct(d)
    return cause._replace(evidence=[*cause.evidence, *by_namespace.doubt(d)])


def _collected(d: Departure) -> Cause | None:
    for decision in d.decisions:
        if decision.enforced and decision.rule in _COLLECTING:
            told = f"was collected because {_COLLECTING[decision.rule]}"
            said = Fact("podwake decided to delete it", moment(decision.at))
            return Cause("finished-pod-cleanup", "observed", told, [_finish(d.pod), said])
    return None


def _finish(pod: Pod) -> Fact:
    return Fact(f"it had finished: {format.running_state(pod)}", moment(pod.finished_at))


def _direct(d: Departure) -> Cause:
    if d.past.extent().fresh_at < d.turn.at - SKEW / 2 or d.past.gaps(d.turn.at - 1, d.turn.at):
        told = "was deleted at a time for which the record of other objects is incomplete"
        return Cause("unknown", "unknown", told)
    facts = [Fact("it bore no mark of an eviction, a preemption or a taint")]
    if d.owner and (owner := d.owner.before(d.turn)):
        facts.append(Fact(f"{format.titled(owner)} still wanted it", uid=owner.uid))
    facts.append(Fact("a watch does not show who called; the API server's audit log does"))
    return Cause("direct-delete", "inferred", "was deleted directly, by a person or a tool", facts)


def _milestones(track: Track[Pod]) -> list[Fact]:
    asked, last = track.deletion, track.versions[-1]
    facts = []
    if asked and not asked.deleted:
        grace = asked.state.deletion_grace
        how = f"{format.span(grace)} of grace" if grace else "no grace period"
        facts.append(fact(asked, f"its deletion was requested, with {how}"))
    return [*facts, fact(last, "it was gone")] if last.deleted else facts


def _replacement(d: Departure, cause: Cause) -> Version[Pod] | None:
    if cause.name in _UNREPLACED:
        return None
    if cause.name == "rollout" and d.deployment:
        return by_owner.counterpart(d)
    # A controller replaces a pod once it stops being active, which may be long before it goes.
    left = next(v for v in d.track.versions if v.deleted or not v.state.active)
    if left is not d.turn and d.pod.owner_kind != STATEFUL_SET and d.pod.owner_uid:
        d = Departure(d.past, d.track, left)
    return by_owner.successor(d)
