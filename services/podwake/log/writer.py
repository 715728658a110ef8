"""Appends records to the log, in order and without duplicates."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, Producer

from podwake.errors import Outage
from podwake.log.codec import Codec
from podwake.log.handoff import Handoff, Place
from podwake.log.topics import MAX_RECORD, TailLost, Topics
from podwake.model.entries import Entry, Fence, Marker, Progress, Record, Stream

_MAX_QUEUED = 50_000
_MAX_QUEUED_BYTES = 64 << 20
_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.1


class Tail:
    """How many records this writer has sent to one partition, and how many were delivered."""

    __slots__ = ("delivered", "end", "place", "sent")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.sent = 0
        self.delivered = 0
        self.end = 0


class Writer:
    """Use as `async with`. After any failed delivery the writer is unusable."""

    def __init__(self, topics: Topics, handoff: Handoff | None = None) -> None:
        self._topics = topics
        self._handoff = handoff or Handoff()
        self._encode = Codec().encode
        self._tails: dict[Stream, Tail] = {}
        self._encoded: list[tuple[str, bytes, str | None, int, Callable[..., None]]] = []
        self._undelivered = self._undelivered_bytes = 0
        self._next_poll: asyncio.TimerHandle | None = None
        self._polled = asyncio.Event()
        self._failure: Exception | None = None
        fixed = {
            "enable.idempotence": True,
            "enable.gapless.guarantee": True,
            "message.timeout.ms": 0,
            "message.max.bytes": MAX_RECORD,
            # `room` limits the queue by waiting. At librdkafka's own limits, `produce` raises.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
        }
        self._producer = Producer(topics.config(fixed, linger_ms=0, compression_type="lz4"))

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._topics.load_metadata, self._producer)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._failure = self._failure or Outage("the log's writer is closed")
        self.interrupt_handoff()
        if self._next_poll:
            self._next_poll.cancel()
        with suppress(KafkaException):  # purging raises, because of the gapless guarantee
            self._producer.purge()
            self._producer.poll(0)

    def interrupt_handoff(self) -> None:
        """Have this process's readers fetch, as Kafka may hold records that they were not given."""
        self._handoff.stop()

    def tail(self, stream: Stream) -> Tail:
        if stream not in self._tails:
            self._tails[stream] = Tail((self._topics.name(stream[0]), stream[1]))
        return self._tails[stream]

    def send(
        self,
        stream: Stream,
        record: Entry | Fence | Marker | Progress,
        landed: Callable[[int], None] | None = None,
    ) -> None:
        """Queue a record, to leave at the next `room` or `delivered`. `landed` gets its offset."""
        tail, value = self.tail(stream), self._encode(record)
        key = None
        if isinstance(record, Entry):
            obj = record.object
            key = f"{obj.kind}/{obj.namespace}/{obj.name}/{obj.uid}"
        confirm = partial(self._confirm, tail, value, record, landed)
        self._encoded.append((tail.place[0], value, key, stream[1], confirm))
        tail.sent += 1

    async def room(self) -> None:
        """Wait while too much is queued. Callers do this between batches."""
        self._produce()
        await asyncio.sleep(0)
        while self._undelivered > _MAX_QUEUED or self._undelivered_bytes > _MAX_QUEUED_BYTES:
            await self._next_reports()

    async def delivered(self) -> None:
        """Wait for all that has been sent so far."""
        self._produce()
        for tail, sent in [(tail, tail.sent) for tail in self._tails.values()]:
            while tail.delivered < sent:
                await self._next_reports()

    def _produce(self) -> None:
        if self._failure:
            raise self._failure
        # Producing in one burst lets records share requests to the broker, without linger.ms.
        encoded, self._encoded = self._encoded, []
        if encoded:
            self._undelivered += len(encoded)
            self._undelivered_bytes += sum(len(record[1]) for record in encoded)
            with self._topics.reaching():
                for record in encoded:
                    self._producer.produce(*record)
            if self._next_poll is None:
                self._poll_after(_FIRST_PAUSE)

    async def _next_reports(self) -> None:
        self._polled.clear()
        if not self._failure:
            await self._polled.wait()
        if self._failure:
            raise self._failure

    def _poll_after(self, pause: float) -> None:
        self._next_poll = asyncio.get_running_loop().call_later(pause, self._poll, pause)

    def _poll(self, paused: float) -> None:
        """Collect delivery reports. confluent-kafka offers no way to be woken for one."""
        self._next_poll, before = None, self._undelivered
        try:
            with self._topics.reaching():
                self._producer.poll(0)
        except Exception as error:  # for the next caller to raise
            self._failure = self._failure or error
        self._polled.set()
        if self._undelivered and not self._failure:
            slower = min(paused * 1.2, _LONGEST_PAUSE)
            self._poll_after(_FIRST_PAUSE if self._undelivered < before else slower)

    def _confirm(
        self,
        tail: Tail,
        value: bytes,
        record: Record,
        landed: Callable[[int], None] | None,
        error: KafkaError | None,
        message: Any,
    ) -> None:
        offset = message.offset()  # a retry that Kafka finds to be a duplicate may have none
        if error is not None:
            self._failure = self._failure or self._topics.explain(error)
            return
        if offset is not None and offset < tail.end:
            self._failure = self._failure or TailLost()
            return
        self._undelivered -= 1
        self._undelivered_bytes -= len(value)
        tail.delivered += 1
        tail.end = (tail.end if offset is None else offset) + 1
        if landed:
            landed(tail.end - 1)
        if offset is None:
            self.interrupt_handoff()
        elif not self._failure:
            self._handoff.give(tail.place, offset, value, record)
