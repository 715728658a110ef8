"""Events."""

import re

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Object
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.projection import (
    LONGEST_UID,
    Data,
    common,
    seconds,
)
from podwake.kinds.wording import listed

EVENT = "Event"


class Event(Object, frozen=True, kw_only=True):
    kind = EVENT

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


class _Source(shapes.Shape, frozen=True):
    component: str = ""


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
    involvedObject: shapes.Reference = shapes.Reference()
    related: shapes.Reference = shapes.Reference()
    eventTime: shapes.Time = None
    lastTimestamp: shapes.Time = None


EVENT_REASONS = frozenset(
    {
        "SuccessfulCreate",
        "SuccessfulDelete",
        "FailedCreate",
        "FailedDelete",
        "ScalingReplicaSet",
        "FailedScheduling",
        "Preempted",
        "Preempting",
        "Evicted",
        "TaintManagerEviction",
        "NodeNotReady",
        "NodeNotSchedulable",
        "RemovingNode",
        "NotDeleted",
        "CalculateExpectedPodCountFailed",
        "UnmanagedPods",
        "MultiplePodDisruptionBudgets",
    }
)
_NAME = r"[a-z0-9][-a-z0-9.]*"
_COMBINED = r"(?:\(combined from similar events\): )?"
_NAMED_PODS = re.compile(rf"{_COMBINED}(?i:(?:creat|delet)ed? pods?):? ({_NAME}(?:, {_NAME})*)")
_event = msgspec.json.Decoder(_Event).decode


def project_event(data: Data) -> Event | None:
    """None for a reason that is not kept. Of the message, only pod names are copied."""
    shape = _event(data)
    if shape.reason not in EVENT_REASONS:
        return None
    named = _NAMED_PODS.match(shape.message) if shape.reason.startswith("Successful") else None
    subject, related = shape.involvedObject, shape.related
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
    )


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
        project=project_event,
        columns=_columns,
        traits=_traits,
        required=True,
        filtered=True,
    ),
)
