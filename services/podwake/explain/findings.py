"""Where the cluster has disagreed with the controllers for long."""

from podwake.explain.answer import Answer, Coverage, QueryContext, coverage
from podwake.explain.request import Limit, Request, Time, namespaces, seconds
from podwake.kinds.base import Object
from podwake.model.past import FOREVER, StoredFinding, Where


class FindingList(Answer, kw_only=True):
    findings: list[StoredFinding]
    more: bool
    """Whether the limit cut the list short."""
    coverage: Coverage | None
    """None if the history service has never run. Findings do not depend on it."""


class ListFindings(Request[FindingList]):
    """The open findings, and those closed after `since`."""

    namespace: str | None = None
    since: Time | None = None
    limit: Limit = 500


def list_findings(context: QueryContext, request: ListFindings) -> FindingList:
    where = Where(Object, namespaces(request.namespace))
    since, limit = seconds(request.since), request.limit
    found = context.past.findings(where, since or FOREVER, limit + 1 if limit else None)
    return FindingList(
        cluster=context.cluster,
        findings=found[: limit or None],
        more=0 < limit < len(found),
        coverage=coverage(context, since) if context.past.extent().begins_at else None,
    )
