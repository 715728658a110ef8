"""Hands the records that Kafka has acknowledged from a writer to the readers in its own process.

That spares each of them a fetch and a decoding. Kafka stays the authority: a reader takes a record
only if its offset is the very next one, and otherwise goes back to fetching.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from podwake.log.codec import made_lean
from podwake.model.entries import Entry, Record

Place = tuple[str, int]
"""A topic's name in Kafka, and a partition."""


class Delivered:
    def __init__(self, place: Place, offset: int, value: bytes, record: Record) -> None:
        self.place = place
        self.offset = offset
        self.value = value
        self.entry = record if isinstance(record, Entry) else None
        """Readers share an entry. They may change other records, so each decodes its own."""

    @cached_property
    def lean(self) -> Entry | None:
        return self.entry and made_lean(self.entry)


class Handoff:
    def __init__(self) -> None:
        self.ends: dict[Place, int] = {}
        """The offset after the writer's latest record. Empty while this process does not write."""
        self._listeners: list[Callable[[Delivered | None], None]] = []

    @contextmanager
    def listening(self, listener: Callable[[Delivered | None], None]) -> Iterator[None]:
        """The listener gets each delivered record, and None at each `stop`."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def give(self, place: Place, offset: int, value: bytes, record: Record) -> None:
        self.ends[place] = offset + 1
        if self._listeners:
            delivered = Delivered(place, offset, value, record)
            for listener in self._listeners:
                listener(delivered)

    def stop(self) -> None:
        """Send the readers back to fetching each partition, until it gets another record."""
        self.ends.clear()
        for listener in self._listeners:
            listener(None)


IN_PROCESS = Handoff()
"""The one that the services of `podwake run` share."""
