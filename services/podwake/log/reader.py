"""Reads chosen partitions from chosen offsets."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, Self

from confluent_kafka import Consumer, TopicPartition

from podwake.errors import Outage
from podwake.log.codec import Codec
from podwake.log.topics import TOPICS, Layout, LogMoved, Topics
from podwake.model.entries import PROGRESS, Claims, Record, Stream

BATCH = 2000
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


class Reader:
    """Use as `async with`. It is in no group: `Membership` says which partitions to follow."""

    def __init__(self, topics: Topics, patient: bool = False, lean: bool = False) -> None:
        """With `patient`, fetches wait for 64 kB or 250 ms, which costs the broker far less.

        With `lean`, the fields that only answers use are left out of records.
        """
        self._topics = topics
        self._codec = Codec(lean=lean)
        self._sinks: dict[tuple[str, int], Sink] = {}
        self._orders: deque[tuple[Callable[[Any], None], list[TopicPartition]]] = deque()
        self._names = {topic: topics.name(topic) for topic in TOPICS}
        self._closed = False
        self._idle_polls = 0
        self._stall: Outage | None = None
        self._thread = ThreadPoolExecutor(1, "kafka-reader")
        fixed = {
            "group.id": topics.name("reader"),
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_uncommitted",
            "message.max.bytes": 1_000_000,  # librdkafka refuses one above the size of a fetch
        }
        self._consumer = Consumer(
            topics.config(
                fixed,
                fetch_wait_max_ms=250,
                fetch_min_bytes=65_536 if patient else 1,
                fetch_max_bytes=1 << 20,  # a fetch is unpacked whole, to many times its size
                fetch_queue_backoff_ms=10,
                queued_min_messages=20_000,
                queued_max_messages_kbytes=16_384,
            )
        )

    async def __aenter__(self) -> Self:
        # Look the topics up now: later, each look-up would queue behind a waiting fetch.
        self._thread.submit(self._topics.load_metadata, self._consumer)
        self._watchdog = asyncio.create_task(self._look_for_stalls())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        self._watchdog.cancel()
        self._thread.submit(self._consumer.close)
        self._thread.shutdown(wait=False)

    def follow(self, sinks: Mapping[Stream, Sink]) -> None:
        """Feed each sink, from its position on."""
        named = {(self._names[topic], p): sink for (topic, p), sink in sinks.items()}
        self._sinks.update(named)
        at = [TopicPartition(*stream, sink.position) for stream, sink in named.items()]
        self._orders.append((self._consumer.incremental_assign, at))

    def drop(self, streams: Iterable[Stream]) -> None:
        named = [(self._names[topic], p) for topic, p in streams]
        at = [TopicPartition(*stream) for stream in named if self._sinks.pop(stream, None)]
        self._orders.append((self._consumer.incremental_unassign, at))

    async def read(self) -> int:
        """Wait for records, feed them to their sinks, and return how many there were."""
        messages = await asyncio.get_running_loop().run_in_executor(self._thread, self._fetch)
        sinks, decode = self._sinks, self._codec.decode
        if self._orders:  # these were fetched for an assignment that has since changed
            moved = {(at.topic, at.partition) for _, order in self._orders for at in order}
            sinks = {stream: sink for stream, sink in sinks.items() if stream not in moved}
        for message in messages:
            if error := message.error():
                problem = self._topics.explain(error)
                if isinstance(problem, LogMoved) or "AUTHORIZATION" in error.name():
                    raise problem
            elif sink := sinks.get((message.topic(), message.partition())):
                if (key := message.key()) and sink.skips(_kind(key)):
                    sink.position = message.offset() + 1
                else:
                    sink.apply(decode(message.value()), message.offset())
        return len(messages)

    async def read_until(self, sinks: Mapping[Stream, Sink], ends: Mapping[Stream, int]) -> None:
        self.follow(sinks)
        while any(sink.position < ends[stream] for stream, sink in sinks.items()):
            await self.read()
        self.drop(sinks)

    async def _look_for_stalls(self) -> None:
        """Fail the reader if a partition has records and is not fetched, while nothing holds it up.

        That has been seen after a broker's outage, and only a new consumer is sure to fix it.
        """
        topic_of = {name: topic for topic, name in self._names.items()}
        behind: dict[tuple[Stream, Sink], int] = {}
        while True:
            polls = self._idle_polls
            await asyncio.sleep(_STALL)
            sinks = {(topic_of[name], p): sink for (name, p), sink in self._sinks.items()}
            now = {(stream, sink): sink.position for stream, sink in sinks.items()}
            try:
                ends = await asyncio.to_thread(self._topics.ends, sinks) if sinks else {}
            except Outage:
                behind = {}
                continue
            if self._idle_polls > polls + _STALL * 5 and behind.items() & now.items():
                self._stall = Outage("Kafka has records that it does not deliver; reconnecting")
            behind = {key: position for key, position in now.items() if position < ends[key[0]]}

    def _fetch(self) -> list[Any]:
        while not self._closed:
            if self._stall:
                raise self._stall
            with self._topics.reaching():
                while self._orders:
                    change, partitions = self._orders.popleft()
                    change(partitions)
                # consume() alone would wait for a whole batch.
                if (first := self._consumer.poll(0.1)) is not None:
                    rest = self._consumer.consume(BATCH - 1, 0)
                    self._idle_polls += len(rest) < BATCH - 1
                    return [first, *rest]
                self._idle_polls += 1
        return []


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
