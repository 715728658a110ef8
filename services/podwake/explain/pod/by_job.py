"""Causes that lie with a Job, a CronJob or a Workflow."""

from itertools import pairwise

from podwake.explain import format
from podwake.explain.answer import Fact, fact, moment
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.ending import Ending, finish
from podwake.explain.pod.events import Events, detail_of, reported
from podwake.explain.pod.owner_record import deletion_record
from podwake.kinds.base import Condition
from podwake.kinds.job import Job
from podwake.kinds.workflow import Workflow
from podwake.model.past import Version

_CONDITION_WITHIN = 3
"""The Job controller deletes a Job's pods first, and then writes the condition that says why."""
_TTL_WITHIN = 60
FAILED = ("FailureTarget", "Failed")
_SUCCEEDED = ("SuccessCriteriaMet", "Complete")


def job_stopped_it(ending: Ending) -> Cause | None:
    track = ending.ancestor(Job)
    job = track.before(ending.start) if track else None
    if track is None or job is None or job.terminating or ending.had_finished:
        return None
    record, title = deletion_record(ending), format.titled(job)

    def cause(mechanism: Mechanism, why: str, sign: Fact) -> Cause:
        text = f"was deleted because {title} {why}"
        return Cause(mechanism, record.confidence, text, [sign, *record.facts], record.actor)

    outcome = outcome_of(job if job.suspended else track.state)
    if outcome and outcome.at <= ending.asked_at + (_CONDITION_WITHIN if record.facts else 1):
        sign = Fact(
            f"{title} was marked {outcome.type}: {outcome.reason}", moment(outcome.at), uid=job.uid
        )
        if outcome.type in FAILED:
            return cause("job-failed", failure(job, outcome), sign)
        return cause("job-succeeded", "had met its success criteria", sign)
    seen = track.until(ending.start)
    if job.suspended:
        began = [new for old, new in pairwise(seen) if not old.state.suspended] or seen[:1]
        return cause("job-suspended", "was suspended", fact(began[-1], f"{title} was suspended"))
    drops = [new for old, new in pairwise(seen) if new.state.parallelism < old.state.parallelism]
    if drops and (record.facts or job.active > job.parallelism):
        why = f"had its parallelism lowered to {job.parallelism}"
        return cause("scale-down", why, fact(drops[-1], f"{title} {why}"))
    return None


def job_failed_too(ending: Ending) -> str:
    """A sentence on what became of the Job of a pod that failed, or nothing."""
    track = ending.ancestor(Job)
    outcome = track and outcome_of(track.state)
    if track and outcome and outcome.type in FAILED:
        return f"{format.titled(track.state)} then {failure(track.state, outcome)}."
    return ""


def job_removed(ending: Ending) -> Cause | None:
    """Who deleted the pod's Job."""
    track = ending.ancestor(Job)
    if track is None or (gone := track.deletion) is None or ending.start.precedes(gone):
        return None
    lead = f", along with {format.titled(gone.state)}," if ending.had_finished else ""
    return why_deleted(gone, ending.owner_events, lead)


def why_deleted(gone: Version[Job], events: Events, lead: str = "") -> Cause | None:
    """A CronJob's or a TTL's part in a Job's deletion. `events` are those about its CronJob."""
    job, outcome = gone.state, outcome_of(gone.state)
    for version in events:
        event = version.state
        if detail_of(event).category == "deleted-job" and detail_of(event).names["job"] == job.name:
            by, facts = f"{lead} by CronJob {event.subject_name}".lstrip(), [reported(version)]
            if outcome:
                text = f"{by}, which keeps a limited history"
                return Cause("cronjob-history", "observed", text, facts, event.source or None)
            text = f"{by}, to make way for its next run (concurrencyPolicy Replace)"
            return Cause("cronjob-replace", "observed", text, facts, event.source or None)
    if outcome and job.ttl_seconds is not None:
        ended_at = max(c.at for c in job.conditions if c.type in (*FAILED, *_SUCCEEDED))
        if -1 <= gone.at - (ended_at + job.ttl_seconds) <= _TTL_WITHIN:
            text = (
                f"{lead} when its ttlSecondsAfterFinished of {format.span(job.ttl_seconds)} ran out"
            )
            return Cause(
                "job-ttl",
                "inferred",
                text.lstrip(),
                [fact(gone, f"{format.titled(job)} was deleted")],
            )
    return None


def workflow_deleted_it(ending: Ending) -> Cause | None:
    track = ending.ancestor(Workflow)
    workflow = track.before(ending.start) if track else None
    if workflow is None or workflow.terminating:
        return None
    record, title = deletion_record(ending), format.titled(workflow)
    if ending.had_finished:
        if not record.facts:
            return None
        text = f"was removed after it had finished, by its {title}"
        return Cause(
            "finished-pod-cleanup",
            "observed",
            text,
            [finish(ending.pod), *record.facts],
            record.actor,
        )
    if not (why := _why_over(workflow)) and not record.facts:
        return None
    why = why or "no longer needed it"
    text, facts = f"was deleted because {title} {why}", [Fact(f"{title} {why}", uid=workflow.uid)]
    return Cause("workflow-ended", record.confidence, text, [*facts, *record.facts], record.actor)


def workflow_stopped_it(ending: Ending) -> Cause | None:
    """To stop a running step and keep its logs, a controller gives its pod a deadline of 1 s."""
    pod = ending.pod
    if (
        pod.reason != "DeadlineExceeded"
        or ending.had_finished
        or not pod.spec
        or pod.spec.deadline != 1
    ):
        return None
    track = ending.ancestor(Workflow)
    workflow = track.before(ending.start) if track else None
    if workflow is None or not (why := _why_over(workflow)):
        return None
    failed = fact(ending.start, "its kubelet failed it for a deadline of 1s")
    return Cause(
        "workflow-ended",
        "inferred",
        f"was stopped because {format.titled(workflow)} {why}",
        [failed],
    )


def _why_over(workflow: Workflow) -> str:
    if workflow.shutdown:
        return f"was told to {workflow.shutdown.lower()}"
    return f"had ended as {workflow.phase}" if workflow.finished_at else ""


def outcome_of(job: Job) -> Condition | None:
    final = (c for c in job.conditions if c.type in (*FAILED, *_SUCCEEDED) and c.status == "True")
    return min(final, key=lambda condition: condition.at, default=None)


def failure(job: Job, condition: Condition) -> str:
    match condition.reason:
        case "BackoffLimitExceeded":
            return f"passed its backoffLimit of {job.backoff_limit}"
        case "DeadlineExceeded" if job.active_deadline_seconds:
            return (
                f"ran past its activeDeadlineSeconds of {format.span(job.active_deadline_seconds)}"
            )
        case "PodFailurePolicy":
            pod = condition.details[0].names.get("pod") if condition.details else None
            return "failed by its podFailurePolicy" + (f", on pod {pod}" if pod else "")
    return f"failed ({condition.reason or 'no reason given'})"
