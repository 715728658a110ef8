"""Why a pod went."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from podwake.explain import format, lookup
from podwake.explain.actors import Caller
from podwake.explain.answer import (
    Explanation,
    Fact,
    NoRecord,
    QueryContext,
    Sections,
    coverage,
    fact,
    in_order,
    moment,
)
from podwake.explain.pod import by_audit, by_mark, rules, stuck
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.replacement import replacement
from podwake.explain.request import Limit, Request
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import SKEW, Track, Version, Where


class Replacement(Struct):
    name: str
    uid: str
    created_at: datetime


class PodAnswer(Explanation, kw_only=True):
    cause: Mechanism | None
    """None for a pod that has not gone."""
    chain: list[Cause] = []
    """That cause, then what led to it, and so on."""
    caller: Caller | None = None
    """Who asked for its deletion, if the audit log tells."""
    caller_query: list[Fact] = []
    """Otherwise where to look for the caller, and the query to run there."""
    namespace: str
    name: str
    uid: str
    state: Literal["live", "failed", "terminating", "deleted"]
    created_at: datetime
    last_state: Pod
    """The pod as it was before its end began."""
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
            ("To find the caller", self.caller_query),
        ]


class WhyPod(Request[PodAnswer]):
    """Why the latest pod of that name went. Up to `limit` pods that had the name are explained."""

    name: str
    namespace: str | None = None
    limit: Limit = 5


def why_pod(context: QueryContext, request: WhyPod) -> PodAnswer:
    namesakes = lookup.namesakes(context, (Pod,), request.name, request.namespace)
    answers = [explain_pod(context, known.uid) for known in namesakes[: request.limit or None]]
    main = next((answer for answer in answers if answer.cause), answers[0])
    main.namesakes = [answer for answer in answers if answer is not main]
    main.namesakes_omitted = len(namesakes) - len(answers)
    return main


def explain_pod(context: QueryContext, uid: str) -> PodAnswer:
    past = context.past
    if not (tracks := past.tracks(Where(Pod, uids=[uid]))):
        raise NoRecord(f"no Pod with the UID {uid} is on record")
    (track,) = tracks
    last, pod, start = track.versions[-1], track.state, _start_of_ending(track)
    since = (start.since or start.at) - SKEW if start else None
    created = Fact("it was created", moment(pod.created_at))
    answer = PodAnswer(
        cluster=context.cluster,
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
    if start is None:
        answer.confidence = "unknown" if answer.coverage.stale else "observed"
        return answer
    ending = Ending(past, track, start)
    audited = by_audit.with_caller(ending, rules.chain(ending))
    answer.chain, answer.caller, answer.caller_query = audited
    cause = answer.chain[0]
    answer.cause, answer.confidence = cause.mechanism, cause.confidence
    answer.state = "deleted" if last.deleted else "terminating" if pod.terminating else "failed"
    answer.conclusion = f"{format.path(pod)} {' '.join(link.text for link in answer.chain)}."
    facts = [one for link in reversed(answer.chain) for one in link.evidence]
    answer.evidence = [created, *in_order([*facts, *_milestones(track)])]
    unmarked = (v.state for v in reversed(track.until(start)) if not v.state.disruption_reason)
    answer.last_state = next(unmarked, ending.before or pod)
    if new := replacement(ending, cause):
        answer.replacement = Replacement(
            new.state.name, new.state.uid, moment(new.state.created_at)
        )
    if answer.state == "terminating":
        node = next(iter(past.states(Where(Node, names=[pod.node]))), None)
        answer.held_by, answer.force_risks = stuck.holds(pod, node, context.now), stuck.risks(pod)
        answer.conclusion += (
            f" It is still Terminating after {format.span(context.now - start.at)}."
        )
    return answer


def _start_of_ending(track: Track[Pod]) -> Version[Pod] | None:
    asked = track.deletion
    failed = (v for v in track.versions if by_mark.ended_by_kubelet(v.state))
    ended = next(failed, None)
    return ended if ended and not (asked and asked.precedes(ended)) else asked


def _milestones(track: Track[Pod]) -> list[Fact]:
    asked, last = track.deletion, track.versions[-1]
    facts = []
    if asked and not asked.deleted:
        grace = asked.state.deletion_grace
        how = f"{format.span(grace)} of grace" if grace else "no grace period"
        facts.append(fact(asked, f"its deletion was requested, with {how}"))
    return [*facts, fact(last, "it was gone")] if last.deleted else facts
