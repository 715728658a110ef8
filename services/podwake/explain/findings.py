"""Where the cluster has disagreed with the controllers for long."""

from functools import partial

from podwake.explain.answer import Answer, Coverage, QueryContext, coverage
from podwake.explain.request import After, Limit, Request, Time, namespaces, page, seconds
from podwake.kinds.base import Object
from podwake.model.past import FOREVER, StoredFinding, Where
from podwake.settings import CONTROLLERS


class FindingList(Answer, kw_only=True):
    findings: list[StoredFinding]
    more: bool
    """Whether the limit cut the list short."""
    coverage: Coverage | None
    """None if the history service has never run. Findings do not depend on it."""
    not_checking: dict[str, str]
    """The controllers whose findings may be missing or out of date, and why."""
    after: str = ""
    """The `after` of the next page's request. Empty on the last page."""

    def warning(self) -> str:
        if not self.not_checking:
            return ""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.not_checking.items():
            by_reason.setdefault(reason, []).append(name)
        listed = "; ".join(f"{', '.join(names)} ({why})" for why, names in by_reason.items())
        if len(self.not_checking) == len(CONTROLLERS):
            return f"Nothing is checking, so findings may be missing or out of date: {listed}."
        return f"Not checking, so their findings may be missing or out of date: {listed}."


class ListFindings(Request[FindingList]):
    """The open findings, and those closed after `since`."""

    namespace: str | None = None
    since: Time | None = None
    limit: Limit = 500
    after: After = ""


def list_findings(context: QueryContext, request: ListFindings) -> FindingList:
    where = Where(Object, namespaces(request.namespace))
    since = seconds(request.since)
    read = partial(context.past.findings, where, since or FOREVER)
    found, after = page(read, request.limit, request.after)
    return FindingList(
        cluster=context.cluster,
        findings=found,
        more=bool(after),
        after=after,
        coverage=coverage(context, since) if context.past.extent().begins_at else None,
        not_checking=_not_checking(context),
    )


def _not_checking(context: QueryContext) -> dict[str, str]:
    rosters, reasons = context.past.rosters(), {}
    for name in CONTROLLERS:
        if (roster := rosters.get(name)) is None:
            reasons[name] = "never started"
        elif not (served := roster.served()):
            reasons[name] = "starting" if roster.live() else "not running"
        elif len(served) < len(roster.partitions):
            reasons[name] = "no worker for some namespaces"
        elif context.now - min(p.fresh_at or 0 for p in served) > context.stale_after:
            reasons[name] = "view is stale"
    return reasons
