"""Appends records to the log, in order and without duplicates."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, Producer

from podwake.errors import Outage
from podwake.log.codec import Codec
from podwake.log.topics import MAX_RECORD, TailLost, Topics
from podwake.model.entries import Entry, Fence, Marker, Progress, Stream

_MAX_QUEUED = 50_000


class Tail:
    """How many records this writer has sent to one partition, and how many were delivered."""

    __slots__ = ("_fail", "delivered", "end", "name", "sent")

    def __init__(self, name: str, fail: Callable[[KafkaError | None], None]) -> None:
        self.name = name
        self.sent = 0
        self.delivered = 0
        self.end = 0
        self._fail = fail

    def confirm(
        self, error: KafkaError | None, message: Any, landed: Callable[[int], None] | None = None
    ) -> None:
        if error is not None:
            self._fail(error)
            return
        if (offset := message.offset() or 0) < self.end and message.offset() is not None:
            self._fail(None)
            return
        self.delivered += 1
        self.end = max(self.end, offset + 1)
        if landed:
            landed(self.end - 1)


class Writer:
    """Use as `async with`. After any failed delivery the writer is unusable."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._encode = Codec().encode
        self._tails: dict[Stream, Tail] = {}
        self._encoded: list[tuple[str, bytes, str | None, int, Callable[..., None]]] = []
        self._failure: Outage | None = None
        fixed = {
            "enable.idempotence": True,
            "enable.gapless.guarantee": True,
            "message.timeout.ms": 0,
            "message.max.bytes": MAX_RECORD,
            "queue.buffering.max.messages": 0,
        }
        self._producer = Producer(topics.config(fixed, linger_ms=0, compression_type="lz4"))

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._topics.load_metadata, self._producer)
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(KafkaException):  # purging raises, because of the gapless guarantee
            self._producer.purge()
            self._producer.poll(0)

    def tail(self, stream: Stream) -> Tail:
        if stream not in self._tails:
            self._tails[stream] = Tail(self._topics.name(stream[0]), self._fail)
        return self._tails[stream]

    def send(
        self,
        stream: Stream,
        record: Entry | Fence | Marker | Progress,
        landed: Callable[[int], None] | None = None,
    ) -> None:
        """Queue a record, to leave at the next `room` or `delivered`. `landed` gets its offset."""
        tail = self.tail(stream)
        key = None
        if isinstance(record, Entry):
            obj = record.object
            key = f"{obj.kind}/{obj.namespace}/{obj.name}/{obj.uid}"

        confirm = partial(tail.confirm, landed=landed) if landed else tail.confirm
        self._encoded.append((tail.name, self._encode(record), key, stream[1], confirm))
        tail.sent += 1

    async def room(self) -> None:
        """Wait while too much is queued. Callers do this between batches."""
        self._poll()
        await asyncio.sleep(0)
        while len(self._producer) > _MAX_QUEUED:
            await asyncio.sleep(0.01)
            self._poll()

    async def delivered(self) -> None:
        """Wait for all that has been sent so far."""
        for tail, sent in [(tail, tail.sent) for tail in self._tails.values()]:
            pause = 0.001
            self._poll()
            while tail.delivered < sent:
                await asyncio.sleep(pause)
                pause = min(pause * 2, 0.1)
                self._poll()

    def _poll(self) -> None:
        # Producing in one burst lets records share requests to the broker, without linger.ms.
        encoded, self._encoded = self._encoded, []
        with self._topics.reaching():
            for record in encoded:
                self._producer.produce(*record)
            self._producer.poll(0)
        if self._failure:
            raise self._failure

    def _fail(self, error: KafkaError | None) -> None:
        """None stands for a record that was given an offset which an earlier one had."""
        self._failure = self._failure or (self._topics.explain(error) if error else TailLost())
