"""Why a pod went, restarts, or is not ready."""

from datetime import datetime
from itertools import pairwise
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
from podwake.explain.pod import by_audit, by_job, live, rules, stuck
from podwake.explain.pod.cause import Cause, Mechanism, actor_of, sentence
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.fit import fit_facts
from podwake.explain.pod.incidents import Incident, chain_of, incidents
from podwake.explain.pod.replacement import replacement
from podwake.explain.request import Limit, Request
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import FOREVER, SKEW, Past, Track, Version, Where

_MOST_RESTARTS = 10
_SETTLES_WITHIN = 600


class Replacement(Struct):
    name: str
    uid: str
    created_at: datetime


class Restart(Struct):
    container: str
    at: datetime
    """When the run before it ended."""
    count: int
    """More than 1 where history saw only the last of several."""
    cause: Cause


class PodAnswer(Explanation, kw_only=True):
    cause: Mechanism | None
    """None for a pod that has not gone."""
    chain: list[Cause] = []
    """That cause, then what led to it, and so on. For a live pod, what is wrong with it."""
    actor: str | None = None
    """The one to ask about it, of those that the chain names."""
    removal: list[Cause] = []
    """For a pod that had already ended, the chain that explains its deletion."""
    restarts: list[Restart] = []
    """The latest ones, oldest first."""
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
        return self.chain[0].mechanism if self.chain else "live"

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
        restarts = [
            Fact(
                r.cause.text.removeprefix("restarted: ")
                + (f" (the last of {r.count})" if r.count > 1 else ""),
                r.at,
            )
            for r in self.restarts
        ]
        return [
            ("Restarts", restarts),
            ("Held by", [*map(Fact, self.held_by)]),
            ("Forcing it would risk", [*map(Fact, self.force_risks)]),
            ("Last state" if self.cause else "State", last),
            ("Replacement", [Fact(new.name, new.created_at, uid=new.uid)] if new else []),
            ("To find the caller", self.caller_query),
        ]


class WhyPod(Request[PodAnswer]):
    """What became of the latest pod of that name. Up to `limit` namesakes are explained."""

    name: str
    namespace: str | None = None
    limit: Limit = 5


def why_pod(context: QueryContext, request: WhyPod) -> PodAnswer:
    namesakes = lookup.namesakes(context, (Pod,), request.name, request.namespace)
    answers = [explain_pod(context, known.uid) for known in namesakes[: request.limit or None]]
    main = next((answer for answer in answers if _leads(answer, context.now)), answers[0])
    main.namesakes = [answer for answer in answers if answer is not main]
    main.namesakes_omitted = len(namesakes) - len(answers)
    return main


def _leads(answer: PodAnswer, now: float) -> bool:
    """A pod's end matters more than its namesake's start, but less than its later troubles."""
    settled = now - answer.created_at.timestamp() > _SETTLES_WITHIN
    return bool(answer.cause or answer.restarts or (answer.chain and settled))


def explain_pod(context: QueryContext, uid: str) -> PodAnswer:
    past = context.past
    if not (tracks := past.tracks(Where(Pod, uids=[uid]))):
        raise NoRecord(f"no Pod with the UID {uid} is on record")
    (track,) = tracks
    last, pod, happened = track.versions[-1], track.state, incidents(past, track)
    start = next((one.version for one in happened if one.restart is None), None)
    since = (start.since or start.at) - SKEW if start else None
    answer = PodAnswer(
        cluster=context.cluster,
        conclusion="",
        confidence="observed",
        evidence=[],
        coverage=coverage(context, since, last.at if last.deleted else None),
        cause=None,
        namespace=pod.namespace,
        name=pod.name,
        uid=uid,
        state="live",
        created_at=moment(pod.created_at),
        last_state=pod,
        restarts=_restarts(past, track, happened),
    )
    if start is None:
        _describe_live(context, answer, pod)
    else:
        _describe_ending(context, answer, Ending(past, track, start))
    answer.actor = actor_of(answer.chain)
    links = (*reversed(answer.chain), *reversed(answer.removal))
    facts = [one for link in links for one in link.evidence] + _milestones(track)
    if answer.chain and pod.node and not context.past.sees(Node):
        facts.append(Fact(f"what happened to node {pod.node} is left out: you may not list nodes"))
    distinct = {(one.text, one.at): one for one in facts}
    answer.evidence = [Fact("it was created", answer.created_at), *in_order(distinct.values())]
    if answer.chain and answer.chain[0].mechanism == "unschedulable" and not track.deletion:
        answer.evidence += fit_facts(context.past, pod, FOREVER)
    return answer


def _restarts(past: Past, track: Track[Pod], happened: list[Incident]) -> list[Restart]:
    return [
        Restart(run.container, moment(one.at), run.times, chain_of(past, track, one)[0])
        for one in happened[-_MOST_RESTARTS - 1 :]
        if (run := one.restart)
    ][-_MOST_RESTARTS:]


def _describe_live(context: QueryContext, answer: PodAnswer, pod: Pod) -> None:
    latest = answer.restarts[-1] if answer.restarts else None
    trouble = live.trouble(context.past, pod, context.now)
    count = sum(c.restarts or 0 for c in pod.containers) or pod.restarts
    times = "once" if count == 1 else f"{count} times"
    if pod.terminal:
        text = "has finished successfully, and has not been deleted"
    # A container that has just restarted is bound to be starting, which says less than the restart.
    elif latest and (trouble is None or _just_starting(trouble)):
        answer.chain = [latest.cause]
        ago = format.span(context.now - latest.at.timestamp())
        when = f"{times}, {ago} ago" if count == 1 else f"{times}, last {ago} ago"
        text = latest.cause.text.replace("restarted", f"has restarted {when}", 1)
        text += f". It is now {'ready' if pod.ready else 'not ready'}"
    elif trouble:
        answer.chain = [trouble]
        text = trouble.text + (f". It has restarted {times}" if count else "")
    else:
        text = "is running and ready, and has not been deleted"
    answer.conclusion = f"{format.path(pod)} {text}."
    answer.confidence = answer.chain[0].confidence if answer.chain else "observed"
    if answer.coverage.stale:
        answer.confidence = "unknown"


def _just_starting(trouble: Cause) -> bool:
    return trouble.mechanism in (
        "starting",
        "readiness-probe",
        "startup-probe",
        "unknown",
    ) and not (trouble.mechanism == "readiness-probe" and trouble.confidence == "observed")


def _describe_ending(context: QueryContext, answer: PodAnswer, ending: Ending) -> None:
    track, start, pod = ending.track, ending.start, ending.track.state
    audited = by_audit.with_caller(ending, rules.chain(ending))
    answer.chain, answer.caller, answer.caller_query = audited
    cause = answer.chain[0]
    answer.cause, answer.confidence = cause.mechanism, cause.confidence
    answer.state = (
        "deleted" if ending.last.deleted else "terminating" if pod.terminating else "failed"
    )
    sentences = [f"{format.path(pod)} {sentence(answer.chain)}."]
    if (asked := track.deletion) is not start:
        sentences.append(by_job.job_failed_too(ending))
    if asked and asked is not start:
        removal = Ending(context.past, track, asked)
        answer.removal = by_audit.with_caller(removal, rules.chain(removal)).chain
        sentences.append(f"Later it {sentence(answer.removal)}.")
    unmarked = (v.state for v in reversed(track.until(start)) if not v.state.disruption_reason)
    answer.last_state = next(unmarked, ending.before or pod)
    if new := replacement(ending, cause):
        answer.replacement = Replacement(
            new.state.name, new.state.uid, moment(new.state.created_at)
        )
    if asked and answer.state == "terminating":
        answer.held_by = stuck.holds_on_record(context.past, pod, context.now)
        answer.force_risks = stuck.risks(pod)
        held = f", held by {answer.held_by[0]}" if answer.held_by else ""
        sentences.append(
            f"It is still Terminating after {format.span(context.now - asked.at)}{held}."
        )
    elif _cut_short(track):
        sentences.append("It was then force-deleted, before its containers were seen to stop.")
    answer.conclusion = " ".join(filter(None, sentences))


def _milestones(track: Track[Pod]) -> list[Fact]:
    asked, last = track.deletion, track.versions[-1]
    facts = []
    if asked and not asked.deleted:
        grace = asked.state.deletion_grace
        how = f"{format.span(grace)} of grace" if grace else "no grace period"
        facts.append(fact(asked, f"its deletion was requested, with {how}"))
    if forced := _cut_short(track):
        facts.append(fact(forced, "its grace period was cut to zero, as by a force deletion"))
    return [*facts, fact(last, "it was gone")] if last.deleted else facts


def _cut_short(track: Track[Pod]) -> Version[Pod] | None:
    """The kubelet too ends the grace period, but only once it has reported the pod as finished."""
    for old, new in pairwise(track.versions):
        if old.state.deletion_grace and not new.state.deletion_grace and new.state.terminating:
            running = any(container.state == "running" for container in new.state.containers)
            return new if running and not new.state.terminal else None
    return None
