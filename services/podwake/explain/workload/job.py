"""Why a Job is as it is, and why a CronJob has or has not run."""

from datetime import datetime
from typing import Literal, NamedTuple

from podwake.explain import format, lookup
from podwake.explain.answer import (
    Confidence,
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
from podwake.explain.deletion import deletion
from podwake.explain.gone import GoneList, gone_list
from podwake.explain.pod import by_job
from podwake.explain.pod.events import Events, events_about, reported
from podwake.explain.request import Request, Time, seconds
from podwake.explain.workload import edits, obstacles
from podwake.kinds.cron_job import CronJob
from podwake.kinds.job import Job
from podwake.kinds.pod import Pod
from podwake.model.causes import CauseFilter
from podwake.model.past import FOREVER, SKEW, Known, Past, Track, Where

_SHOWN = 10
_RUNS_SHOWN = 5
_EVENTS_LAST = 3600
_NOT_STARTED = {
    "JobAlreadyActive": "it skipped a run as a Job was still active (concurrencyPolicy Forbid)",
    "MissSchedule": "it missed a run by more than its startingDeadlineSeconds",
    "TooManyMissedTimes": "it has missed more than 100 runs",
    "UnparseableSchedule": "its schedule cannot be parsed",
    "InvalidSchedule": "its schedule is not valid",
    "UnknownTimeZone": "its time zone is unknown",
}

State = Literal["running", "waiting", "succeeded", "failed", "suspended", "scheduled", "deleted"]


class JobAnswer(Explanation, kw_only=True):
    kind: str
    namespace: str
    name: str
    uid: str
    state: State
    """For a CronJob, that of its latest Job, unless it is suspended or has not run."""
    deleted_at: datetime | None
    runs: list[Fact]
    """A CronJob's latest Jobs."""
    troubles: list[Fact]
    """Why its pods are not ready."""
    gone: GoneList
    """The latest endings and restarts of its pods."""

    @property
    def label(self) -> str:
        return self.state

    def details(self) -> Sections:
        return [
            ("Jobs", self.runs),
            ("Pods that are not ready", self.troubles),
            ("Pods that ended or restarted", self.gone.facts()),
        ]


class WhyJob(Request[JobAnswer]):
    """Why a Job or a CronJob is as it is, or was at that time."""

    name: str
    namespace: str | None = None
    at: Time | None = None


class _Status(NamedTuple):
    state: State
    text: str
    """Continues its name."""
    evidence: list[Fact]
    troubles: list[Fact]
    confidence: Confidence = "observed"
    since: float = 0
    """When the Job that it is about was created."""


def why_job(context: QueryContext, request: WhyJob) -> JobAnswer:
    at = seconds(request.at)
    found = lookup.namesakes(context, (Job, CronJob), request.name, request.namespace)
    return explain_job(context, lookup.holder_at(found, at), at)


def explain_job(context: QueryContext, known: Known, at: float | None) -> JobAnswer:
    past, when = context.past, at or FOREVER
    context = context._replace(now=at or context.now)
    where: Where[Job | CronJob] = Where((Job, CronJob), uids=[known.uid])
    until = min(context.now, known.deleted_at or FOREVER)
    covered = coverage(context, until - _EVENTS_LAST, until)
    if not (tracks := past.tracks(where, until - _EVENTS_LAST, when)):
        raise NoRecord(f"{known.kind} {format.path(known)} did not exist at that time")
    thing, deleted = tracks[0].state, tracks[0].versions[-1].deleted
    runs: list[Fact] = []
    if isinstance(thing, Job):
        status = _job(context, thing, deleted)
    else:
        status, runs = _cron_job(context, thing, deleted)
    owner = known.kind, known.name
    which = CauseFilter(known.created_at, min(when, until + SKEW), [known.namespace], owner=owner)
    gone = gone_list(context, which, _SHOWN)
    changes = [edit.fact(edits.writer(past, edit)) for edit in edits.edits(tracks[0])[-_SHOWN:]]
    created = Fact("it was created", moment(known.created_at))
    over = deleted or (isinstance(thing, Job) and status.state in ("succeeded", "failed"))
    unseen = covered.misses(until)
    return JobAnswer(
        cluster=context.cluster,
        conclusion=f"{known.kind} {format.path(known)} {status.text}.{_last_failure(status, gone)}",
        confidence="unknown" if unseen and not over else status.confidence,
        evidence=in_order([created, *changes, *status.evidence]),
        coverage=covered,
        kind=known.kind,
        namespace=known.namespace,
        name=known.name,
        uid=known.uid,
        state=status.state,
        deleted_at=moment(until) if deleted else None,
        runs=runs,
        troubles=status.troubles,
        gone=gone,
    )


def _last_failure(status: _Status, gone: GoneList) -> str:
    """A sentence on the latest pod to fail, restart or be taken away, if that matters."""
    cleanups = (
        "finished-pod-cleanup",
        "job-failed",
        "job-succeeded",
        "job-suspended",
        "owner-deleted",
    )
    failures = (g for g in gone.gone if g.cause not in cleanups and g.at >= moment(status.since))
    last = next(failures, None)
    if last is None or status.state not in ("failed", "running", "waiting"):
        return ""
    return f" Of its pods, {last.name} {last.summary}."


def _job(context: QueryContext, job: Job, deleted: bool) -> _Status:
    evidence = [Fact("it started", moment(job.started_at))] if job.started_at else []
    gone, facts = _deletion(context, job) if deleted else ("", [])
    evidence += facts
    pods = f"{format.counted(job.succeeded, 'pod')} succeeded and {job.failed} failed"
    if outcome := by_job.outcome_of(job):
        marked = ": ".join(filter(None, (outcome.type, outcome.reason)))
        evidence.append(Fact(f"it was marked {marked}", moment(outcome.at)))
        then = f". It {gone}" if gone else ""
        if outcome.type not in by_job.FAILED:
            return _Status("succeeded", f"succeeded: {pods}{then}", evidence, [])
        why = by_job.failure(job, outcome)
        text = why if why.startswith("failed") else f"failed: it {why}"
        return _Status("failed", f"{text}{then}", evidence, [])
    if gone:
        return _Status("deleted", f"{gone}, before it had finished", evidence, [])
    if job.suspended:
        return _Status("suspended", f"is suspended: so far {pods}", evidence, [])
    return _unfinished(context, job, evidence, f"so far {pods}")


def _unfinished(context: QueryContext, job: Job, evidence: list[Fact], so_far: str) -> _Status:
    past, now = context.past, context.now
    pods = past.states(Where(Pod, [job.namespace], owners=[job.uid]), now)
    events = events_about(past, job.namespace, [job.uid], now - _EVENTS_LAST, now)
    refused = obstacles.refusals(events)
    evidence = [*evidence, *map(obstacles.refusal_fact, refused[-_SHOWN:])]
    troubles, facts = obstacles.troubles(past, pods, now)
    reasons = obstacles.still_refused(refused, (pod.created_at for pod in pods))
    reasons += [one.clause() for one in troubles[:1]]
    if running := sum(pod.active and pod.phase == "Running" for pod in pods):
        text = f"is running {format.counted(running, 'pod')}: {'; '.join([*reasons, so_far])}"
        return _Status("running", text, evidence, facts)
    confidence: Confidence = "observed" if reasons else "inferred"
    if not reasons and not job.parallelism:
        reasons = ["its parallelism is 0"]
    elif not reasons and job.failed:
        reasons = ["its controller is probably backing off before the next one"]
    elif not reasons:
        reasons = [f"{job.managed_by or 'its controller'} has yet to act"]
    text = f"has no running pod: {'; '.join([*reasons, so_far])}"
    return _Status("waiting", text, evidence, facts, confidence)


def _deletion(context: QueryContext, job: Job) -> tuple[str, list[Fact]]:
    (track,) = context.past.tracks(Where(Job, uids=[job.uid]))
    gone = track.deletion
    assert gone, "it has been deleted"
    events = events_about(
        context.past, job.namespace, [job.owner_uid], gone.at - SKEW, gone.at + SKEW
    )
    if (cause := by_job.why_deleted(gone, events)) is None:
        return deletion(context, job)
    probably = "" if cause.confidence == "observed" else ", probably"
    text = f"was deleted {format.ago(gone.when, context.now)}{probably} {cause.text}"
    return text, [fact(gone, "it was deleted"), *cause.evidence]


def _cron_job(context: QueryContext, cron: CronJob, deleted: bool) -> tuple[_Status, list[Fact]]:
    past, now = context.past, context.now
    jobs = _latest_jobs(past, cron, now)
    statuses = [_job(context, job.state, job.versions[-1].deleted) for job in jobs]
    runs = [
        Fact(f"{job.state.name} {status.text}", moment(job.state.created_at), uid=job.state.uid)
        for job, status in zip(jobs, statuses, strict=True)
    ]
    if deleted:
        text, facts = deletion(context, cron)
        return _Status("deleted", text, facts, []), runs
    events = events_about(past, cron.namespace, [cron.uid], now - _EVENTS_LAST, now)
    made_at = jobs[-1].state.created_at if jobs else 0
    reasons, facts = _not_started(events, made_at)
    zone = f" in {cron.time_zone}" if cron.time_zone else ""
    text = "is suspended" if cron.suspended else f"has the schedule {cron.schedule}{zone}"
    text += f", but {'; '.join(reasons)}" if reasons else ""
    if jobs:
        ago = format.span(now - made_at)
        text += f". Its latest Job, {jobs[-1].state.name} of {ago} ago, {statuses[-1].text}"
        status = statuses[-1]._replace(text=text, since=made_at)
    else:
        status = _Status("scheduled", f"{text}. No Job of it is on record", [], [])
    state = "suspended" if cron.suspended else status.state
    return status._replace(state=state, evidence=facts), runs


def _latest_jobs(past: Past, cron: CronJob, now: float) -> list[Track[Job]]:
    owned = Where(Job, [cron.namespace], owners=[cron.uid])
    known = [one for one in past.known(owned) if one.created_at <= now]
    latest = sorted(known, key=lambda one: one.created_at)[-_RUNS_SHOWN:]
    tracks = past.tracks(Where(Job, uids=[one.uid for one in latest]), 0, now)
    return sorted(tracks, key=lambda track: track.state.created_at)


def _not_started(events: Events, made_at: int) -> tuple[list[str], list[Fact]]:
    """Why it has started no Job since that time, as clauses and as facts."""
    refused = obstacles.refusals(events)
    skips = {
        version.state.reason: version
        for version in events
        if version.state.reason in _NOT_STARTED and version.state.last_at > made_at
    }
    reasons = [
        *obstacles.still_refused(refused, [made_at], "Jobs"),
        *map(_NOT_STARTED.__getitem__, skips),
    ]
    return reasons, [
        *map(obstacles.refusal_fact, refused[-_SHOWN:]),
        *map(reported, skips.values()),
    ]
