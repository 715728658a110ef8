"""The pods that went or restarted, each with its cause and actor."""

from dataclasses import replace
from datetime import datetime
from typing import get_args

from msgspec import Struct, structs

from podwake.errors import PodwakeError
from podwake.explain import causes, format, lookup, parse
from podwake.explain.answer import Answer, Coverage, Fact, QueryContext, coverage, moment
from podwake.explain.pod.cause import Name, RestartName, RootName
from podwake.explain.pod.selection import WITH_PODS
from podwake.explain.request import After, Limit, Request, Time, namespaces, page_start, seconds
from podwake.kinds.node import NODE, Node
from podwake.kinds.pod import POD, Pod
from podwake.model.causes import CauseCount, CauseFilter, StoredCause
from podwake.model.past import FOREVER
from podwake.settings import suggest

CAUSES = sorted({*get_args(Name), *get_args(RestartName), *get_args(RootName)})
_EXAMINED_AT_ONCE = 10
"""The most pods whose causes an answer works out itself, because they are not stored yet."""


class Gone(Struct):
    """A pod's ending, or a container's restart. The fields are those of the table `causes`."""

    at: datetime
    since: datetime | None
    namespace: str
    name: str
    uid: str
    node: str
    workload_kind: str
    workload_name: str
    restart: bool
    container: str
    times: int
    cause: str
    chain: list[str]
    confidence: str
    actor: str | None
    summary: str
    settled: bool


class GoneList(Answer, kw_only=True):
    gone: list[Gone]
    """The latest first."""
    counts: list[CauseCount]
    """Of all that match, on every page. The commonest first."""
    after: str
    """The `after` of the request for the ones before these. Empty on the last page."""
    unexamined: int
    """How many more pods may belong in the list and the counts. History is working on them."""
    coverage: Coverage

    def by_cause(self) -> str:
        """Such as `3 eviction, 1 taint`, for the pods that ended."""
        return ", ".join(f"{one.pods} {one.cause}" for one in self.counts if one.pods)

    def facts(self) -> list[Fact]:
        """The list, oldest first, with a line on anything that it lacks."""
        found = [
            Fact(f"{one.namespace}/{one.name} {one.summary}", one.at, one.since, one.uid)
            for one in reversed(self.gone)
        ]
        cut = "there were earlier ones too; `podwake gone` lists them all" if self.after else ""
        return [*found, *map(Fact, filter(None, (cut, self.warning())))]

    def warning(self) -> str:
        if not self.unexamined:
            return ""
        pods = format.counted(self.unexamined, "more pod")
        return (
            f"Up to {pods} may have gone or restarted then: history has yet to work out why. "
            "Ask again shortly."
        )


class ListGone(Request[GoneList]):
    """The pods that went or restarted in a period. Without `since`, it begins with history."""

    name: str | None = None
    """KIND/NAME of a pod, of its controller or workload, or of a node."""
    namespace: str | None = None
    selector: str | None = None
    node: str | None = None
    cause: str | None = None
    since: Time | None = None
    until: Time | None = None
    limit: Limit = 100
    after: After = ""


def list_gone(context: QueryContext, request: ListGone) -> GoneList:
    return gone_list(context, _filter(context, request), request.limit, request.after)


def gone_list(context: QueryContext, which: CauseFilter, limit: int, after: str = "") -> GoneList:
    past = context.past
    waiting = past.unexamined(which, _EXAMINED_AT_ONCE)
    unstored = [row for pod in waiting.latest.items() for row in causes.examine(past, *pod)]
    which = replace(which, unstored=unstored)
    at, _, row_id = after.partition(":")
    before = (min(page_start(at)[0], FOREVER), parse.clean(row_id)) if after else None
    rows = past.causes(which, limit + 1 if limit else None, before)
    last = rows[limit - 1] if 0 < limit < len(rows) else None
    return GoneList(
        cluster=context.cluster,
        gone=[*map(_gone, rows[: limit or None])],
        counts=past.cause_counts(which),
        after=f"{last.at:.6f}:{last.id}" if last else "",
        unexamined=waiting.pods - len(waiting.latest),
        coverage=coverage(context, which.since, min(which.until, context.now)),
    )


def _filter(context: QueryContext, request: ListGone) -> CauseFilter:
    cause = parse.clean(request.cause or "")
    if cause and cause not in CAUSES:
        alike = [known for known in CAUSES if cause[:4] in known]
        raise PodwakeError(f"{request.cause!r} is not a cause: {suggest(cause, alike or CAUSES)}")
    which = CauseFilter(
        seconds(request.since) or 0,
        seconds(request.until) or FOREVER,
        namespaces=namespaces(request.namespace),
        node=lookup.node_name(context, request.node, request.namespace) if request.node else None,
        selector=parse.selector(request.selector) if request.selector else (),
        cause=cause,
    )
    if not request.name:
        return which
    if (kind := parse.KINDS.get(parse.clean(request.name).partition("/")[0])) is Node:
        return replace(which, node=lookup.node_name(context, request.name, request.namespace))
    if kind is Pod and "/" not in request.name:
        return which  # `gone pods`, as one types `get pods`
    known = lookup.namesakes(context, WITH_PODS, request.name, request.namespace)[0]
    if known.kind == NODE:
        return replace(which, node=known.name)
    if known.kind == POD:
        return replace(which, namespaces=[known.namespace], name=known.name)
    return replace(which, namespaces=[known.namespace], owner=(known.kind, known.name))


def _gone(row: StoredCause) -> Gone:
    fields = structs.asdict(row)
    fields |= {"at": moment(row.at), "since": moment(row.since) if row.since else None}
    return Gone(*(fields[name] for name in Gone.__struct_fields__))
