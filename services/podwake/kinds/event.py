"""Events."""

import re

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Detail, Object
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.event_reasons import DISRUPTIVE, is_kept
from podwake.kinds.messages import controllers, kubelet, scheduler
from podwake.kinds.projection import LONGEST_UID, Data, common, identifier, seconds
from podwake.kinds.wording import listed

EVENT = "Event"


class Event(Object, frozen=True, kw_only=True):
    kind = EVENT
    essential = ("reason", "last_at", "subject_kind", "subject_name", "subject_uid")

    reason: str = ""
    warning: bool = False
    source: str = ""
    count: int = 0
    last_at: int = 0
    subject_kind: str = ""
    subject_name: str = ""
    subject_uid: str = ""
    related_kind: str = ""
    related_name: str = ""
    related_uid: str = ""
    pods: tuple[str, ...] = ()
    details: tuple[Detail, ...] | None = None
    """Its message, parsed."""
    disruptive: bool | None = None
    """Whether its reason, action or first words speak of evicting, killing or the like."""
    action: str | None = None
    """Its action, if it has one that is an identifier."""
    container: str | None = None
    """The container that involvedObject.fieldPath names, if any."""
    first_at: int | None = None
    """When it first occurred."""


class _Source(shapes.Shape, frozen=True):
    component: str = ""


class _Subject(shapes.Reference, frozen=True):
    fieldPath: str = ""


class _Series(shapes.Shape, frozen=True):
    count: int = 0
    lastObservedTime: shapes.Time = None


class _Event(shapes.Shape, frozen=True):
    metadata: shapes.Meta
    reason: str = ""
    message: str = ""
    type: str = ""
    count: int = 0
    series: _Series = _Series()
    source: _Source = _Source()
    reportingComponent: str = ""
    involvedObject: _Subject = _Subject()
    related: shapes.Reference = shapes.Reference()
    eventTime: shapes.Time = None
    action: str = ""
    firstTimestamp: shapes.Time = None
    lastTimestamp: shapes.Time = None


_NAME = r"[a-z0-9][-a-z0-9.]*"
_COMBINED = "(combined from similar events): "
_NAMED_PODS = re.compile(rf"(?i:(?:creat|delet)ed? pods?):? ({_NAME}(?:, {_NAME})*)")
_CONTAINER = re.compile(r"spec\.\w+\{([-a-z0-9]{1,63})\}")
_FIRST_WORDS = 80
_event = msgspec.json.Decoder(_Event).decode


def project_event(data: Data) -> Event | None:
    """None for an Event that is not kept."""
    return bounded(Event, _project, data)


def _project(data: Data) -> Event | None:
    shape = _event(data)
    subject, related = shape.involvedObject, shape.related
    if not is_kept(shape.reason, subject.kind):
        return None
    message = shape.message.removeprefix(_COMBINED)
    named = _NAMED_PODS.match(message) if shape.reason.startswith("Successful") else None
    container = _CONTAINER.fullmatch(subject.fieldPath)
    words = shape.reason, shape.action[:_FIRST_WORDS], message[:_FIRST_WORDS].partition(":")[0]
    disruptive = any(map(DISRUPTIVE.search, words))
    return Event(
        **common(shape.metadata),
        reason=shape.reason,
        warning=shape.type == "Warning",
        source=shape.source.component or shape.reportingComponent,
        count=shape.series.count or shape.count or 1,
        last_at=seconds(shape.series.lastObservedTime or shape.lastTimestamp or shape.eventTime),
        subject_kind=subject.kind,
        subject_name=subject.name,
        subject_uid=subject.uid[:LONGEST_UID],
        related_kind=related.kind,
        related_name=related.name,
        related_uid=related.uid,
        pods=tuple(named[1].split(", ")) if named else (),
        details=_details(shape.reason, message),
        disruptive=disruptive,
        action=identifier(shape.action) or None,
        container=container[1] if container else None,
        first_at=seconds(shape.firstTimestamp or shape.eventTime),
    )


def _details(reason: str, message: str) -> tuple[Detail, ...]:
    if reason == "FailedScheduling":
        return scheduler.unschedulable(message)
    return kubelet.EVENTS.details(message) or controllers.EVENTS.details(message)


def _columns(event: Event) -> Texts:
    subject = f"{event.subject_kind.lower()}/{event.subject_name}"
    return {"reason": event.reason, "object": subject, "count": str(event.count)}


def _traits(event: Event) -> Texts:
    about = f"{event.reason} on {event.subject_kind} {event.subject_name}"
    return {"summary": f"{about}: {listed(event.pods)}" if event.pods else about}


KINDS = (
    Kind(
        record=Event,
        api_version="v1",
        plural="events",
        short_names=("ev",),
        topic="events",
        schema="event",
        version=2,
        project=project_event,
        columns=_columns,
        traits=_traits,
        required=True,
        filtered=True,
    ),
)
