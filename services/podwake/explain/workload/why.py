"""Why a workload has the pods that it has."""

from collections import defaultdict
from itertools import pairwise

from podwake.controllers.replica import rules
from podwake.controllers.replica.index import Index
from podwake.explain import format, lookup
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
    open_findings,
)
from podwake.explain.request import Request, Time, seconds
from podwake.explain.workload.owners import replica_index
from podwake.kinds.event import Event
from podwake.kinds.pod import Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workload import DEPLOYMENT, WORKLOAD_KINDS, ReplicaSet, Workload
from podwake.model.past import FOREVER, Known, Track, Version, Where

_RECENT = 3600
_SHOWN = 10
_FAILURES = {
    "FailedCreate": "the API server refuses its pods (FailedCreate), as a quota or a policy does",
    "FailedDelete": "the API server refuses to delete its pods (FailedDelete)",
}


class ReplicasAnswer(Explanation, kw_only=True):
    kind: str
    namespace: str
    name: str
    uid: str
    settled: bool
    desired: int
    active: int
    ready: int
    terminating: int
    unready: list[Fact]

    @property
    def label(self) -> str:
        return "settled" if self.settled else "unsettled"

    def details(self) -> Sections:
        return [("Pods that are not ready", self.unready)]


class WhyReplicas(Request[ReplicasAnswer]):
    """Why a workload has the pods that it has, or had at that time."""

    name: str
    namespace: str | None = None
    at: Time | None = None


def why_replicas(context: QueryContext, request: WhyReplicas) -> ReplicasAnswer:
    kinds, at = tuple(TYPES[kind] for kind in WORKLOAD_KINDS), seconds(request.at)
    found = lookup.namesakes(context, kinds, request.name, request.namespace)
    known = next((one for one in found if at and one.created_at <= at), found[0])
    return explain_replicas(context, known, at)


def explain_replicas(context: QueryContext, known: Known, at: float | None) -> ReplicasAnswer:
    """A deleted workload is shown as it last was."""
    past = context.past
    if at is None and known.deleted_at:
        at = known.deleted_at - 1e-6
    now, when = at or context.now, at or FOREVER
    covered = coverage(context, now - _RECENT, now)
    tracks = past.tracks(Where(Workload, uids=[known.uid]), now - _RECENT, when)
    if not tracks or tracks[0].versions[-1].deleted:
        raise NoRecord(f"{known.kind} {format.path(known)} did not exist at that time")
    workload = tracks[0].state
    owners: list[Workload] = [workload]
    if workload.kind == DEPLOYMENT:
        owners = [*past.states(Where(ReplicaSet, owners=[workload.uid]), when)]
    uids = {owner.uid for owner in owners}
    pods = [p for p in past.states(Where(Pod, owners=uids), when) if p.owner_uid in uids]
    active = [pod for pod in pods if pod.active]
    ready = sum(pod.ready for pod in active)
    events = past.tracks(Where(Event, owners=uids), now - _RECENT, when)
    refusals = [t.versions[-1] for t in events if t.state.reason in _FAILURES]
    reasons = _reasons(workload, owners, replica_index([*owners, *pods]), active, now)
    settled = not reasons and ready == len(active) == workload.replicas
    if not settled and not reasons:
        reasons = [_FAILURES[v.state.reason] for v in refusals[-1:]]
    had = f"wants {workload.replicas} and has {len(active)}, of which {ready} ready"
    conclusion = f"{workload.kind} {format.path(workload)} {had}"
    if not settled:
        conclusion += f": {'; '.join(reasons) or 'its controller has not acted on that yet'}"
    evidence = [*_scalings(tracks[0]), *(_refusal(version) for version in refusals[-_SHOWN:])]
    evidence += [
        Fact(f"{format.titled(o)} (revision {o.rollout}) wants {o.replicas}", uid=o.uid)
        for o in owners
        if o is not workload and o.replicas
    ]
    if at is None:
        evidence += open_findings(context, {workload.uid, *uids})
    if known.deleted_at and now < known.deleted_at:
        conclusion += ". It has since been deleted"
    unseen = covered.stale or any(gap.since < moment(now) < gap.until for gap in covered.gaps)
    return ReplicasAnswer(
        cluster=context.cluster,
        conclusion=f"{conclusion}.",
        confidence="unknown" if unseen else "observed" if settled else "inferred",
        evidence=in_order(evidence),
        coverage=covered,
        kind=workload.kind,
        namespace=workload.namespace,
        name=workload.name,
        uid=workload.uid,
        settled=settled,
        desired=workload.replicas,
        active=len(active),
        ready=ready,
        terminating=sum(pod.terminating for pod in pods),
        unready=_unready(pods),
    )


def _reasons(
    workload: Workload, owners: list[Workload], index: Index, active: list[Pod], now: float
) -> list[str]:
    found = ["it is being deleted"] if workload.terminating else []
    if len(sized := [owner for owner in owners if owner.replicas]) > 1:
        found.append(f"a rollout is under way across {len(sized)} ReplicaSets")
    found += sorted({_FAILURES.get(o.failure, o.failure) for o in owners if o.failure})
    for family in index.families.values():
        plan = rules.plan(index, family, rules.Pending(), now)
        findings = rules.findings(family, plan, rules.counts(family, now)[0], now)
        found += [one.summary for one in findings if one.rule == "hot-loop"]
        if plan.rule == "claim":
            found.append(f"{format.titled(family.owner)} has pods to release")
    if unready := [format.running_state(pod) for pod in active if not pod.ready]:
        commonest = max(sorted(set(unready)), key=unready.count)
        found.append(f"{unready.count(commonest)} {commonest}")
    return found


def _scalings(track: Track[Workload]) -> list[Fact]:
    return [
        fact(new, f"it was scaled from {old.state.replicas} to {new.state.replicas}")
        for old, new in pairwise(track.versions)
        if old.state.replicas != new.state.replicas
    ][-_SHOWN:]


def _refusal(version: Version[Event]) -> Fact:
    event = version.state
    return fact(version, f"{event.subject_name}: {event.reason}, {event.count} times")


def _unready(pods: list[Pod]) -> list[Fact]:
    by_state: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if not pod.ready or not pod.active:
            by_state[format.pod_state(pod)].append(pod)
    return [
        Fact(f"{state}: {format.listed([pod.name for pod in some])}", uid=some[0].uid)
        for state, some in sorted(by_state.items())
    ]
