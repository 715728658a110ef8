"""All that history tells about one object."""

from podwake.explain import parse
from podwake.explain.answer import Answer, Coverage, NoRecord, ObjectSummary, QueryContext, summary
from podwake.explain.node.why import NodeAnswer, explain_node
from podwake.explain.pod.why import PodAnswer, explain_pod
from podwake.explain.request import Request
from podwake.explain.timeline import ListChanges, Timeline, list_changes
from podwake.explain.workflow.why import WorkflowAnswer, explain_workflow
from podwake.explain.workload.job import JobAnswer, explain_job
from podwake.explain.workload.why import KINDS, ReplicasAnswer, explain_replicas
from podwake.kinds.base import Object
from podwake.kinds.cron_job import CRON_JOB
from podwake.kinds.job import JOB
from podwake.kinds.node import NODE
from podwake.kinds.pod import POD
from podwake.kinds.registry import TYPES
from podwake.kinds.workflow import WORKFLOW
from podwake.model.past import Known, Where

_ROWS = 100

Why = PodAnswer | ReplicasAnswer | WorkflowAnswer | JobAnswer | NodeAnswer


class Story(Answer, kw_only=True):
    subject: ObjectSummary
    why: Why | None
    """None for a kind that no `why` question is about."""
    changes: Timeline
    namesakes: list[ObjectSummary]
    """Other objects that have had its name."""
    coverage: Coverage


class ObjectStory(Request[Story]):
    """The `why` answer for an object of any kind, and its latest changes."""

    uid: str


def object_story(context: QueryContext, request: ObjectStory) -> Story:
    if not (found := context.past.known(Where(Object, uids=[parse.clean(request.uid)]))):
        raise NoRecord("nothing with this UID is on record: it may have been pruned")
    (known,) = found
    changes = list_changes(context, ListChanges(kind=known.kind, uid=known.uid, limit=_ROWS))
    same_name = Where(TYPES[known.kind], [known.namespace], [known.name])
    why = _why(context, known)
    return Story(
        cluster=context.cluster,
        subject=summary(known),
        why=why,
        changes=changes,
        namesakes=[summary(one) for one in context.past.known(same_name, _ROWS) if one != known],
        coverage=(why or changes).coverage,
    )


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
