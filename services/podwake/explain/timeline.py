"""Changes, in words."""

from datetime import datetime

from msgspec import Struct

from podwake.explain import format
from podwake.explain.answer import Coverage, Fact, QueryContext, coverage, moment
from podwake.explain.recorded import unrecorded_periods
from podwake.kinds.base import CANARY_LABEL, Object
from podwake.kinds.event import Event
from podwake.kinds.registry import KINDS
from podwake.model.past import FOREVER, Transition, Where

_SEEN_WITHIN = 3


class Line(Struct, frozen=True):
    at: datetime
    since: datetime | None
    """If set, it happened unwatched between then and `at`."""
    kind: str
    namespace: str
    name: str
    uid: str
    text: str


class Timeline(Struct):
    changes: list[Line]
    more: bool
    """Whether the limit cut earlier changes off."""
    coverage: Coverage
    unrecorded: list[Fact] = []
    """Periods in which one of the kinds asked about was not recorded, and why."""


def timeline(
    context: QueryContext, where: Where[Object], since: float, until: float | None, limit: int
) -> Timeline:
    """A limit of 0 means no limit."""
    covered = coverage(context, since, until)
    steps = context.past.transitions(where, since, until or FOREVER, limit + 1 if limit else None)
    lines = [
        Line(moment(new.at), moment(new.since) if new.since else None, *_named(new.state), text)
        for old, new in steps[-limit:]
        if (text := _describe(Transition(old, new)))
    ]
    return Timeline(
        lines, 0 < limit < len(steps), covered, unrecorded_periods(context, where, since, until)
    )


def _named(state: Object) -> tuple[str, str, str, str]:
    return state.kind, state.namespace, state.name, state.uid


def _describe(step: Transition) -> str:
    """The change in words, or "" if none of the kind's traits changed."""
    new, old = step.new.state, step.old.state if step.old else None
    if CANARY_LABEL in new.labels:
        return ""
    now = _traits(new)
    if isinstance(new, Event):  # each version of an Event is an occurrence
        return "" if step.new.deleted else now["summary"]
    if step.new.deleted:
        return "gone"
    if old is None:
        age = step.new.at - new.created_at
        how = f"created {format.span(age)} earlier" if age > _SEEN_WITHIN else "created"
        return "; ".join([how, *filter(None, now.values())])
    before = _traits(old)
    told = [now[name] or f"no {name}" for name in now if now[name] != before.get(name, now[name])]
    if labels := sorted({key for key, _ in old.labels.items() ^ new.labels.items()}):
        changed = [f"{key}={new.labels[key]}" if key in new.labels else f"{key}-" for key in labels]
        told.append(f"labelled {format.listed(changed)}")
    return "; ".join(told)


def _traits(state: Object) -> dict[str, str]:
    """The texts that describe a state, without those that were not recorded."""
    own = KINDS[state.kind].traits(state)
    return {
        "deletion": "deletion requested" if state.terminating else "",
        "controller": f"owned by {format.owner_of(state)}" if state.owner_uid else "",
        "finalizers": f"finalizers {format.listed(state.finalizers)}" if state.finalizers else "",
        **{name: text for name, text in own.items() if text is not None},
    }
