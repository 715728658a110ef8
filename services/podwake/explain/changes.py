"""The query behind `podwake timeline`."""

from podwake.explain import parse
from podwake.explain.answer import Answer, Coverage, QueryContext
from podwake.explain.request import Limit, Request, Time, namespaces, seconds
from podwake.explain.timeline import Line, timeline
from podwake.kinds.base import Object
from podwake.model.past import Where


class ChangeList(Answer, kw_only=True):
    changes: list[Line]
    more: bool
    """Whether the limit cut earlier changes off."""
    coverage: Coverage


class ListChanges(Request[ChangeList]):
    """The latest changes in a period, oldest first. Without `since`, it begins with history."""

    namespace: str | None = None
    uid: str | None = None
    since: Time | None = None
    until: Time | None = None
    limit: Limit = 500


def list_changes(context: QueryContext, request: ListChanges) -> ChangeList:
    uids = [parse.clean(request.uid)] if request.uid else None
    where = Where(Object, namespaces(request.namespace), uids=uids)
    since, until = seconds(request.since) or 0, seconds(request.until)
    found = timeline(context, where, since, until, request.limit)
    return ChangeList(
        cluster=context.cluster, changes=found.changes, more=found.more, coverage=found.coverage
    )
