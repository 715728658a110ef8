"""Reads chosen partitions from chosen offsets."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any, Protocol, Self

from podwake.errors import Outage
from podwake.log.codec import Codec
from podwake.log.fetcher import BATCH, Fetcher
from podwake.log.handoff import Delivered, Handoff, Place
from podwake.log.topics import Layout, LogMoved, TailLost, Topics
from podwake.model.entries import PROGRESS, Claims, Record, Stream

_INBOX_RECORDS = 10_000
_INBOX_BYTES = 16 << 20
_PROGRESS_TAIL = 20
_STALL = 10.0


class Sink(Protocol):
    """Where one partition's records go."""

    position: int

    def skips(self, kind: str) -> bool: ...
    def apply(self, record: Record, offset: int) -> None: ...


class Tap:
    """A sink that hands on every record."""

    def __init__(self, position: int, receive: Callable[[Record, int], None]) -> None:
        self.position = position
        self._receive = receive

    def skips(self, kind: str) -> bool:
        return False

    def apply(self, record: Record, offset: int) -> None:
        self.position = offset + 1
        self._receive(record, offset)


class _Followed:
    __slots__ = ("handed_off", "sink", "stream")

    def __init__(self, stream: Stream, sink: Sink) -> None:
        self.stream = stream
        self.sink = sink
        self.handed_off: int | None = None
        """The hash of the sink's latest record, if that came by handoff."""

    @property
    def fetch_from(self) -> int:
        """That record is fetched too, to show that Kafka has not lost it and reused its offset."""
        return self.sink.position - (self.handed_off is not None)


class Reader:
    """Use as `async with`. It is in no group: `Membership` says which partitions to follow."""

    def __init__(
        self,
        topics: Topics,
        patient: bool = False,
        lean: bool = False,
        handoff: Handoff | None = None,
    ) -> None:
        """With `patient`, fetched records may come 250 ms late, which costs the broker far less.

        With `lean`, the fields that only answers use are left out of records. With a `handoff`, a
        partition is not fetched while its sink keeps up with this process's writer.
        """
        self.behind = False
        """Whether the latest fetch found a whole batch waiting."""
        self._topics = topics
        self._lean = lean
        self._codec = Codec(lean=lean)
        self._handoff = handoff or Handoff()
        self._followed: dict[Place, _Followed] = {}
        self._inbox: list[Delivered] = []
        self._inbox_bytes = 0
        self._news = asyncio.Event()
        self._fetcher = Fetcher(topics, patient)
        self._fetching: asyncio.Future[list[Any]] | None = None
        self._exits = ExitStack()

    async def __aenter__(self) -> Self:
        self._exits.callback(self._fetcher.close)
        self._exits.callback(asyncio.create_task(self._look_for_stalls()).cancel)
        self._exits.enter_context(self._handoff.listening(self._receive))
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._fetching and not self._fetching.cancel():
            self._fetching.exception()  # or asyncio would log it as never retrieved
        self._exits.close()

    def follow(self, sinks: Mapping[Stream, Sink]) -> None:
        """Feed each sink, from its position on."""
        added = {self._place(stream): _Followed(stream, sink) for stream, sink in sinks.items()}
        self._followed.update(added)
        self._fetch(added)

    def drop(self, streams: Iterable[Stream]) -> None:
        places = map(self._place, streams)
        self._fetcher.unassign([place for place in places if self._followed.pop(place, None)])

    async def read(self) -> int:
        """Wait for news, feed the sinks, and return how many records there were, which may be 0."""
        if self._fetching is None and self._fetcher.busy:
            self._fetching = self._fetcher.fetch()
            self._fetching.add_done_callback(lambda _: self._news.set())
        await self._news.wait()
        self._news.clear()
        count = self._feed_handed_off()
        if self._fetching and self._fetching.done():
            fetched, self._fetching = self._fetching, None
            count += self._feed_fetched(fetched.result())
        if self._fetcher.assigned and (ends := self._handoff.ends):
            fetched_to = ((at, self._followed[at].fetch_from) for at in self._fetcher.assigned)
            self._fetcher.unassign([at for at, offset in fetched_to if offset == ends.get(at)])
        return count

    async def read_until(self, sinks: Mapping[Stream, Sink], ends: Mapping[Stream, int]) -> None:
        self.follow(sinks)
        while any(sink.position < ends[stream] for stream, sink in sinks.items()):
            await self.read()
        self.drop(sinks)

    def _fetch(self, places: Iterable[Place]) -> None:
        """Have these fetched, if they are not already."""
        new = (place for place in places if place not in self._fetcher.assigned)
        self._fetcher.assign({place: self._followed[place].fetch_from for place in new})
        self._news.set()

    def _feed_fetched(self, messages: list[Any]) -> int:
        followed, decode = self._followed, self._codec.decode
        self.behind = len(messages) >= BATCH
        if moved := self._fetcher.reassigned():
            followed = {place: one for place, one in followed.items() if place not in moved}
        for message in messages:
            if error := message.error():
                problem = self._topics.explain(error)
                if isinstance(problem, LogMoved) or "AUTHORIZATION" in error.name():
                    raise problem
            elif one := followed.get((message.topic(), message.partition())):
                sink = one.sink
                if one.handed_off is not None:
                    if one.handed_off != hash(message.value()):
                        raise TailLost
                    one.handed_off = None
                elif (key := message.key()) and sink.skips(_kind(key)):
                    sink.position = message.offset() + 1
                else:
                    sink.apply(decode(message.value()), message.offset())
        return len(messages)

    def _receive(self, delivered: Delivered | None) -> None:
        if delivered is None:
            self._fetch(self._followed)
        elif (place := delivered.place) in self._followed and place not in self._fetcher.assigned:
            if len(self._inbox) < _INBOX_RECORDS and self._inbox_bytes < _INBOX_BYTES:
                self._inbox.append(delivered)
                self._inbox_bytes += len(delivered.value)
                self._news.set()
            else:
                self._fetch([place])

    def _feed_handed_off(self) -> int:
        inbox, self._inbox, self._inbox_bytes, count = self._inbox, [], 0, 0
        for delivered in inbox:
            place = delivered.place
            if not (one := self._followed.get(place)) or place in self._fetcher.assigned:
                continue
            if one.sink.position != delivered.offset:  # another producer wrote in between
                self._fetch([place])
                continue
            one.handed_off = hash(delivered.value)
            count += 1
            if delivered.entry and one.sink.skips(delivered.entry.object.kind):
                one.sink.position += 1
            else:
                entry = delivered.lean if self._lean else delivered.entry
                one.sink.apply(entry or self._codec.decode(delivered.value), delivered.offset)
        return count

    def _place(self, stream: Stream) -> Place:
        return self._topics.name(stream[0]), stream[1]

    async def _look_for_stalls(self) -> None:
        """Fail the reader if a partition has records and is not fetched, while nothing holds it up.

        That has been seen after a broker's outage, and only a new consumer is sure to fix it.
        """
        fetcher, behind = self._fetcher, dict[_Followed, int]()
        while True:
            polls = fetcher.idle_polls
            await asyncio.sleep(_STALL)
            now = {one: one.fetch_from for one in map(self._followed.__getitem__, fetcher.assigned)}
            streams = [one.stream for one in now]
            try:
                ends = await asyncio.to_thread(self._topics.ends, streams) if streams else {}
            except Outage:
                behind = {}
                continue
            if fetcher.idle_polls > polls + _STALL * 5 and behind.items() & now.items():
                fetcher.failure = Outage("Kafka has records that it does not deliver; reconnecting")
            behind = {one: offset for one, offset in now.items() if offset < ends[one.stream]}


def _kind(key: bytes) -> str:
    """The kind of an entry, by its key. Other records have no key."""
    return key.partition(b"/")[0].decode("latin-1")


async def read_claims(topics: Topics, layout: Layout) -> tuple[Claims, int]:
    """Read the progress topic back to its latest trusted record. Also return its end offset."""
    stream = (PROGRESS, 0)
    starts, ends = await asyncio.gather(
        asyncio.to_thread(topics.starts, [stream]), asyncio.to_thread(topics.ends, [stream])
    )
    claims = Claims(layout.id, layout.topic_ids)
    begin, span = ends[stream], _PROGRESS_TAIL
    while claims.latest is None and begin > starts[stream]:
        claims = Claims(layout.id, layout.topic_ids)
        begin, span = max(starts[stream], ends[stream] - span), span * 10
        async with Reader(topics) as reader:  # a reused reader would wait for its last fetch
            await reader.read_until({stream: Tap(begin, claims.read)}, ends)
    return claims, ends[stream]
