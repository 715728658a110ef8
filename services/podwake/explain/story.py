"""All that history tells about one object."""

from datetime import datetime

from podwake.explain import parse
from podwake.explain.answer import (
    Answer,
    Coverage,
    NoRecord,
    ObjectSummary,
    QueryContext,
    moment,
    summary,
)
from podwake.explain.node.why import NodeAnswer, explain_node
from podwake.explain.pod.why import PodAnswer, explain_pod
from podwake.explain.request import After, Limit, Request
from podwake.explain.timeline import ListChanges, Timeline, list_changes
from podwake.explain.workflow.why import WorkflowAnswer, explain_workflow
from podwake.explain.workload.job import JobAnswer, explain_job
from podwake.explain.workload.why import KINDS, ReplicasAnswer, explain_replicas
from podwake.kinds.base import Object
from podwake.kinds.cron_job import CRON_JOB
from podwake.kinds.job import JOB
from podwake.kinds.node import NODE
from podwake.kinds.pod import POD, Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workflow import WORKFLOW
from podwake.model.past import FOREVER, Known, Past, Version, Where

_MOST_NAMESAKES, _MOST_OWNERS = 20, 4
_BEFORE, _AFTER = 600, 300
"""The seconds that a story's time has on either side of what happened."""

Why = PodAnswer | ReplicasAnswer | WorkflowAnswer | JobAnswer | NodeAnswer


class Story(Answer, kw_only=True):
    subject: ObjectSummary
    owners: list[ObjectSummary]
    """Its controller, that one's controller and so on, as far as they are on record."""
    since: datetime
    until: datetime
    """The time around a pod's end, a node's latest trouble, or else the object's last change."""
    why: Why | None
    """None for a kind that no `why` question is about."""
    changes: Timeline
    namesakes: list[ObjectSummary]
    """Other objects that have had its name, the newest first."""
    more_namesakes: bool
    coverage: Coverage


class ObjectStory(Request[Story]):
    """The `why` answer for an object of any kind, and its latest changes."""

    uid: str
    limit: Limit = 100
    after: After = ""


def object_story(context: QueryContext, request: ObjectStory) -> Story:
    if not (found := context.past.known(Where(Object, uids=[parse.clean(request.uid)]))):
        raise NoRecord("nothing with this UID is on record: it may have been pruned")
    (known,) = found
    past, why = context.past, _why(context, known)
    asked = ListChanges(
        known.namespace, known.kind, known.uid, limit=request.limit, after=request.after
    )
    changes = list_changes(context, asked)
    same_name = Where(TYPES[known.kind], [known.namespace], [known.name])
    others = [one for one in past.known(same_name, _MOST_NAMESAKES + 2) if one != known]
    last = _last_version(past, known)
    since, until = _time(past, known, last, why)
    return Story(
        cluster=context.cluster,
        subject=summary(known),
        owners=[*map(summary, _owners(past, known, last))],
        since=moment(since - _BEFORE),
        until=moment(min(until + _AFTER, context.now)),
        why=why,
        changes=changes,
        namesakes=[*map(summary, others[:_MOST_NAMESAKES])],
        more_namesakes=len(others) > _MOST_NAMESAKES,
        coverage=(why or changes).coverage,
    )


def _last_version(past: Past, known: Known) -> Version[Object] | None:
    """None if pruning has removed its versions, but not yet its row in `objects`."""
    where = Where(TYPES[known.kind], [known.namespace], uids=[known.uid])
    found = past.transitions(where, 0, FOREVER, 1)
    return found[0].new if found else None


def _owners(past: Past, known: Known, last: Version[Object] | None) -> list[Known]:
    found = [known]
    while len(found) <= _MOST_OWNERS and last and last.state.owner_uid:
        owner = past.known(Where(Object, [known.namespace], uids=[last.state.owner_uid]))
        if not owner or owner[0] in found:
            break
        found += owner
        last = _last_version(past, found[-1])
    return found[1:]


def _time(
    past: Past, known: Known, version: Version[Object] | None, why: Why | None
) -> tuple[float, float]:
    if isinstance(why, PodAnswer) and why.cause:
        (track,) = past.tracks(Where(Pod, [known.namespace], uids=[known.uid]))
        version = next((one for one in track.versions if not one.state.active), version)
    since, at = version.when if version else (None, known.created_at)
    if isinstance(why, NodeAnswer):
        lost = [one.at.timestamp() for one in why.gone.gone]
        return why.since.timestamp(), max(at, why.since.timestamp(), *lost)
    return since or at, at


def _why(context: QueryContext, known: Known) -> Why | None:
    if known.kind == POD:
        return explain_pod(context, known.uid)
    if known.kind == WORKFLOW:
        return explain_workflow(context, known)
    if known.kind in KINDS:
        return explain_replicas(context, known, None)
    if known.kind in (JOB, CRON_JOB):
        return explain_job(context, known, None)
    if known.kind == NODE:
        return explain_node(context, known, None)
    return None
