"""Changes, in words."""

from datetime import datetime

from msgspec import Struct

from podwake.explain import format, parse
from podwake.explain.answer import Answer, Coverage, Fact, QueryContext, coverage, moment
from podwake.explain.recorded import unrecorded_periods
from podwake.explain.request import After, Limit, Request, Time, namespaces, page_start, seconds
from podwake.kinds.base import CANARY_LABEL, Object
from podwake.kinds.event import Event
from podwake.kinds.registry import KINDS
from podwake.model.past import FOREVER, Transition, Version, Where

_SEEN_WITHIN = 3


class Line(Struct, frozen=True):
    at: datetime
    since: datetime | None
    """If set, it happened between then and `at`."""
    kind: str
    namespace: str
    name: str
    uid: str
    text: str


class Timeline(Answer, kw_only=True):
    changes: list[Line]
    more: bool
    """Whether the limit cut earlier changes off."""
    coverage: Coverage
    unrecorded: list[Fact]
    """Periods in which one of the kinds asked about was not recorded, and why."""
    after: str = ""
    """The `after` of the request for the changes before these. Empty on the last page."""


class ListChanges(Request[Timeline]):
    """The latest changes in a period, oldest first. Without `since`, it begins with history."""

    namespace: str | None = None
    kind: str | None = None
    uid: str | None = None
    since: Time | None = None
    until: Time | None = None
    limit: Limit = 500
    after: After = ""


def list_changes(context: QueryContext, request: ListChanges) -> Timeline:
    kind = parse.kind(request.kind) if request.kind else Object
    uids = [parse.clean(request.uid)] if request.uid else None
    where = Where(kind, namespaces(request.namespace), uids=uids)
    since, until, limit = seconds(request.since) or 0, seconds(request.until), request.limit
    covered = coverage(context, since, until)
    # A page ends at a time, and says how many of the changes at just that time it has given.
    end, given = page_start(request.after, 2)
    most = limit + int(given) + 1 if limit else None
    found = context.past.transitions(where, since, min(until or FOREVER, end or FOREVER), most)
    after = ""
    if limit and len(found) == most:
        oldest = found[1].new.at
        after = f"{oldest:.6f}:{sum(new.at == oldest for _, new in found[1:])}"
    found = found[: max(0, len(found) - int(given))]
    lines = [
        _line(new, text) for old, new in found[-limit:] if (text := _describe(Transition(old, new)))
    ]
    return Timeline(
        cluster=context.cluster,
        changes=lines,
        more=0 < limit < len(found),
        coverage=covered,
        after=after,
        unrecorded=unrecorded_periods(context, where, since, until),
    )


def _line(version: Version[Object], text: str) -> Line:
    (since, at), state = version.when, version.state
    named = state.kind, state.namespace, state.name, state.uid
    return Line(moment(at), moment(since) if since else None, *named, text)


def _describe(change: Transition) -> str:
    """The change in words, or "" if none of the kind's traits changed."""
    new, old = change.new.state, change.old.state if change.old else None
    if CANARY_LABEL in new.labels:
        return ""
    now = _traits(new)
    if isinstance(new, Event):  # each version of an Event is an occurrence
        return "" if change.new.deleted else now["summary"]
    if change.new.deleted:
        return "gone"
    if old is None:
        age = change.new.when[1] - new.created_at
        how = f"created {format.span(age)} earlier" if age > _SEEN_WITHIN else "created"
        return "; ".join([how, *filter(None, now.values())])
    before = _traits(old)
    texts = [now[name] or f"no {name}" for name in now if now[name] != before.get(name, now[name])]
    if labels := sorted({key for key, _ in old.labels.items() ^ new.labels.items()}):
        changed = [f"{key}={new.labels[key]}" if key in new.labels else f"{key}-" for key in labels]
        texts.append(f"labelled {format.listed(changed)}")
    return "; ".join(texts)


def _traits(state: Object) -> dict[str, str]:
    """The texts that describe a state, without those that were not recorded."""
    own = KINDS[state.kind].traits(state)
    return {
        "deletion": "deletion requested" if state.terminating else "",
        "controller": f"owned by {format.owner_of(state)}" if state.owner_uid else "",
        "finalizers": f"finalizers {format.listed(state.finalizers)}" if state.finalizers else "",
        **{name: text for name, text in own.items() if text is not None},
    }
