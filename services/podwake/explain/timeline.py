"""Changes, in words."""

from datetime import datetime
from itertools import chain

from msgspec import Struct

from podwake.explain import format, lookup, parse
from podwake.explain.answer import Answer, Coverage, Fact, QueryContext, coverage, moment
from podwake.explain.recorded import unrecorded_periods
from podwake.explain.request import After, Limit, Request, Time, namespaces, page_start, seconds
from podwake.explain.workload import edits
from podwake.kinds.base import CANARY_LABEL, Object
from podwake.kinds.declaration import Scope
from podwake.kinds.event import Event
from podwake.kinds.namespace import Namespace
from podwake.kinds.node import NODE
from podwake.kinds.registry import KINDS, TYPES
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
    minor: int = 0
    """How many more changes this page covers, for which there are no words."""


class ListChanges(Request[Timeline]):
    """The latest changes in a period, oldest first. Without `since`, it begins with history."""

    namespace: str | None = None
    kind: str | None = None
    uid: str | None = None
    since: Time | None = None
    until: Time | None = None
    limit: Limit = 500
    after: After = ""
    name: str | None = None
    """A kind, or KIND/NAME for the objects of that name and the Events about them."""
    selector: str | None = None


def list_changes(context: QueryContext, request: ListChanges) -> Timeline:
    where, *others = _selected(context, request)
    since, until, limit = seconds(request.since) or 0, seconds(request.until), request.limit
    covered = coverage(context, since, until)
    # A page ends at a time, and says how many of the changes at just that time it has given.
    end, given = page_start(request.after, 2)
    most = limit + int(given) + 1 if limit else None
    end = min(until or FOREVER, end or FOREVER)
    parts = (context.past.transitions(one, since, end, most) for one in (where, *others))
    found = sorted(chain(*parts), key=_position)[-(most or 0) :]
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
        minor=sum(CANARY_LABEL not in new.state.labels for _, new in found[-limit:]) - len(lines),
        unrecorded=unrecorded_periods(context, where, since, until),
    )


def _selected(context: QueryContext, request: ListChanges) -> list[Where[Object]]:
    """What was asked for, then what belongs with it."""
    selector = parse.selector(request.selector) if request.selector else ()
    kind_word, name = request.kind, parse.clean(request.name or "")
    if name.partition(".")[0] in parse.KINDS and "/" not in name:
        kind_word = name
    elif name:
        kinds = tuple(cls for cls in TYPES.values() if cls is not Event)
        named = parse.target([name], kinds, request.namespace).kinds
        namespace = request.namespace if all(map(_has_namespace, named)) or named[1:] else None
        known = lookup.namesakes(context, kinds, name, namespace)
        uids = [one.uid for one in known]
        # The kubelet gives its node's name in place of a UID.
        subjects = [*uids, known[0].name] if known[0].kind == NODE else uids
        own = Where(TYPES[known[0].kind], uids=uids, labelled=selector)
        return [own, Where(Event, owners=subjects)]
    kind = parse.kind(kind_word) if kind_word else Object
    # Giving a cluster-scoped kind its empty namespace lets Postgres use that index.
    place = namespaces(request.namespace) if kind is Object or _has_namespace(kind) else [""]
    uid = [parse.clean(request.uid)] if request.uid else None
    where = Where(kind, place, uids=uid, labelled=selector)
    if kind is Object and place:
        return [where, Where(Namespace, names=place, uids=uid, labelled=selector)]
    return [where]


def _has_namespace(kind: type[Object]) -> bool:
    return KINDS[kind.kind].scope is Scope.NAMESPACED


def _position(change: Transition) -> tuple[float, int, bool, str]:
    new = change.new
    return new.at, new.state.revision, new.deleted, new.state.uid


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
    if change.old:
        rollouts = (edit for edit in edits.between(change.old, change.new) if not edit.scaled)
        texts += [f"new template{edit.text and ': '}{edit.text}" for edit in rollouts]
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
