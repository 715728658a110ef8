"""Reads Events as evidence."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from podwake.explain.answer import Fact, fact
from podwake.kinds.base import Detail
from podwake.kinds.event import Event
from podwake.model.past import Past, Version, Where

Events = list[Version[Event]]

_OF_NODES = {"default", "kube-system"}
"""The namespaces in which the API server accepts an Event about an object that has none."""


def events_about(
    past: Past, namespace: str, subjects: Collection[str], since: float, until: float
) -> Events:
    """The versions of the Events about these UIDs in that time, by when they last occurred.

    `namespace` is that of the subjects, and empty for nodes. Any tenant can write an Event that
    names any UID, so one from another namespace is no evidence.
    """
    where = Where(Event, owners=subjects)
    places = {namespace} if namespace else _OF_NODES.intersection(past.namespaces(where))
    tracks = past.tracks(replace(where, namespaces=places), since, until) if places else []
    found = (version for track in tracks for version in track.versions if not version.deleted)
    return sorted(found, key=lambda version: (version.state.last_at, version.at))


def detail_of(event: Event) -> Detail:
    """Its parsed message. The category is empty if the message had no known form."""
    return event.details[0] if event.details else Detail("")


def between(events: Iterable[Version[Event]], since: float, until: float) -> Events:
    """Those that are known to have occurred in that time, ends included."""
    return [
        version
        for version in events
        if any(
            at and since <= at <= until for at in (version.state.first_at, version.state.last_at)
        )
    ]


def reported(version: Version[Event]) -> Fact:
    event = version.state
    times = f", {event.count} times" if event.count > 1 else ""
    about = "it" if event.subject_kind == "Pod" else f"{event.subject_kind} {event.subject_name}"
    return fact(version, f"{event.source or 'an Event'} reported {event.reason} on {about}{times}")
