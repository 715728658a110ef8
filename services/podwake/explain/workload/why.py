"""Why a workload has the pods that it has."""

from collections import defaultdict
from datetime import datetime

from podwake.controllers.replica import rules
from podwake.explain import format, lookup
from podwake.explain.answer import (
    Explanation,
    Fact,
    NoRecord,
    QueryContext,
    Sections,
    coverage,
    in_order,
    moment,
    open_findings,
)
from podwake.explain.deletion import deletion
from podwake.explain.pod.events import events_about
from podwake.explain.request import Request, Time, seconds
from podwake.explain.workload import edits, obstacles, rollout
from podwake.explain.workload.owners import replica_index
from podwake.kinds.base import Object
from podwake.kinds.daemon_set import DAEMON_SET, DaemonSet
from podwake.kinds.pod import Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workload import DEPLOYMENT, WORKLOAD_KINDS, ReplicaSet, Workload
from podwake.model.past import FOREVER, Known, Past, Track, Where

KINDS = (*WORKLOAD_KINDS, DAEMON_SET)
_RECENT = 3600
_SHOWN = 10
_TROUBLES_IN_CONCLUSION = 2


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
    """The pods that are not ready, by state."""
    troubles: list[Fact] = []
    """Why they are not."""
    deleted_at: datetime | None = None
    """Set if it no longer exists and no time was asked for. The numbers are then its last."""

    @property
    def label(self) -> str:
        return "deleted" if self.deleted_at else "settled" if self.settled else "unsettled"

    def details(self) -> Sections:
        return [("Pods that are not ready", self.unready), ("Why they are not", self.troubles)]


class WhyReplicas(Request[ReplicasAnswer]):
    """Why a workload has the pods that it has, or had at that time."""

    name: str
    namespace: str | None = None
    at: Time | None = None


def why_replicas(context: QueryContext, request: WhyReplicas) -> ReplicasAnswer:
    kinds, at = tuple(TYPES[kind] for kind in KINDS), seconds(request.at)
    found = lookup.namesakes(context, kinds, request.name, request.namespace)
    return explain_replicas(context, lookup.holder_at(found, at), at)


def explain_replicas(context: QueryContext, known: Known, at: float | None) -> ReplicasAnswer:
    """A deleted workload is shown as it last was."""
    past, deleted_at = context.past, known.deleted_at if at is None else None
    at = deleted_at - 1e-6 if deleted_at else at
    now, when = at or context.now, at or FOREVER
    covered = coverage(context, now - _RECENT, now)
    where: Where[Workload | DaemonSet] = Where((Workload, DaemonSet), uids=[known.uid])
    tracks = past.tracks(where, now - _RECENT, when)
    if not tracks or tracks[0].versions[-1].deleted:
        raise NoRecord(f"{known.kind} {format.path(known)} did not exist at that time")
    workload = tracks[0].state
    desired = workload.desired if isinstance(workload, DaemonSet) else workload.replicas
    is_deployment = workload.kind == DEPLOYMENT
    here = [known.namespace]
    sets = (
        past.states(Where(ReplicaSet, here, owners=[workload.uid]), when) if is_deployment else []
    )
    owners: list[Workload | DaemonSet] = [*sets] if is_deployment else [workload]
    uids = {owner.uid for owner in owners}
    pods = [p for p in past.states(Where(Pod, here, owners=uids), when) if p.owner_uid in uids]
    active = [pod for pod in pods if pod.active]
    ready = sum(pod.ready for pod in active)
    refused = obstacles.refusals(events_about(past, known.namespace, uids, now - _RECENT, when))
    written = [(edit, edits.writer(past, edit)) for edit in _latest_edits(past, tracks[0], when)]
    troubles, trouble_facts = obstacles.troubles(past, pods, now)

    reasons = ["it is being deleted"] if workload.terminating else []
    reasons += filter(None, (edits.fight(written, now), rollout.in_progress(workload, sets)))
    failures = _failures(owners)
    if not failures and len(active) != desired:
        failures = obstacles.still_refused(refused, (pod.created_at for pod in pods))
    reasons += [*failures, *_controller_problems(owners, pods, now)]
    reasons += [one.clause() for one in troubles[:_TROUBLES_IN_CONCLUSION]]
    settled = not reasons and ready == len(active) == desired
    if not settled and not reasons:
        leaving = [pod.name for pod in pods if pod.terminating]
        waits = f"it has pods that are still Terminating ({format.listed(leaving)})"
        reasons = [waits if leaving else "its controller has not acted on that yet"]
    reasons += filter(None, [rollout.held(workload)])

    evidence = [edit.fact(by) for edit, by in written]
    evidence += map(obstacles.refusal_fact, refused[-_SHOWN:])
    evidence += [
        Fact(f"{format.titled(one)} (revision {one.rollout}) wants {one.replicas}", uid=one.uid)
        for one in sets
        if one.replicas
    ]
    if at is None:
        evidence += open_findings(context, {workload.uid, *uids})
    title = f"{workload.kind} {format.path(workload)}"
    if deleted_at:
        how, facts = deletion(context, workload)
        evidence += facts
        conclusion = f"{title} {how}. It last wanted {desired} and had {len(active)}."
    else:
        conclusion = f"{title} wants {desired} and has {len(active)}, of which {ready} ready"
        conclusion += f": {'; '.join(reasons)}." if reasons else "."
        conclusion += _last_rollout(written, now, settled)
        conclusion += " It has since been deleted." if known.deleted_at else ""
    unseen = covered.misses(now)
    return ReplicasAnswer(
        cluster=context.cluster,
        conclusion=conclusion,
        confidence="unknown" if unseen else "observed" if settled or deleted_at else "inferred",
        evidence=in_order(evidence),
        coverage=covered,
        kind=workload.kind,
        namespace=workload.namespace,
        name=workload.name,
        uid=workload.uid,
        settled=settled and not deleted_at,
        desired=desired,
        active=len(active),
        ready=ready,
        terminating=sum(pod.terminating for pod in pods),
        unready=_unready(pods),
        troubles=trouble_facts,
        deleted_at=moment(deleted_at) if deleted_at else None,
    )


def _latest_edits(past: Past, recent: Track[Object], when: float) -> list[edits.Edit]:
    """The latest of the recent ones, and the template's latest however old it is."""
    found = edits.edits(recent)
    rollouts = [edit for edit in found if not edit.scaled]
    template = edits.template_of(recent.state)
    if not rollouts and template and template.change:
        (whole,) = past.tracks(Where(Object, uids=[recent.state.uid]), 0, when)
        rollouts = [edit for edit in edits.edits(whole) if not edit.scaled][-1:]
    scalings = [edit for edit in found if edit.scaled]
    return [*scalings[-_SHOWN:], *rollouts[-_SHOWN:]]


def _last_rollout(written: list[tuple[edits.Edit, str | None]], now: float, settled: bool) -> str:
    """A sentence on the template's latest change, unless that is old and all is well."""
    if not written or written[-1][0].scaled:
        return ""
    edit, by = written[-1]
    if settled and now - edit.new.at > _RECENT:
        return ""
    return f" {format.ago(edit.new.when, now).capitalize()} {edit.fact(by).text}."


def _failures(owners: list[Workload | DaemonSet]) -> list[str]:
    """The refusals that a ReplicaFailure condition reports."""
    found = set()
    for owner in owners:
        if isinstance(owner, Workload) and owner.failure:
            said = (c for c in owner.conditions or () if c.type == "ReplicaFailure")
            detail = next((detail for c in said for detail in c.details), None)
            known = owner.failure in obstacles.FAILURES
            found.add(obstacles.refusal(owner.failure, detail) if known else owner.failure)
    return sorted(found)


def _controller_problems(
    owners: list[Workload | DaemonSet], pods: list[Pod], now: float
) -> list[str]:
    index, found = replica_index([*(o for o in owners if isinstance(o, Workload)), *pods]), []
    for family in index.families.values():
        plan = rules.plan(index, family, rules.Pending(), now)
        findings = rules.findings(family, plan, rules.counts(family, now)[0], now)
        found += [one.summary for one in findings if one.rule == "hot-loop"]
        if plan.rule == "claim":
            found.append(f"{format.titled(family.owner)} has pods to release")
    return found


def _unready(pods: list[Pod]) -> list[Fact]:
    by_state: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if not pod.ready or not pod.active:
            by_state[format.pod_state(pod)].append(pod)
    return [
        Fact(f"{state}: {format.listed([pod.name for pod in some])}", uid=some[0].uid)
        for state, some in sorted(by_state.items())
    ]
