"""A Kafka consumer, and the thread that waits on it."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import Consumer, TopicPartition

from podwake.errors import Outage
from podwake.log.handoff import Place
from podwake.log.topics import Topics

BATCH = 2000


class Fetcher:
    """It is in no consumer group: it fetches what it is assigned."""

    def __init__(self, topics: Topics, patient: bool) -> None:
        """With `patient`, a fetch waits for 64 kB or 250 ms, which costs the broker far less."""
        self.assigned: set[Place] = set()
        self.idle_polls = 0
        """How many polls have found less than a batch waiting."""
        self.failure: Outage | None = None
        """Once this is set, `fetch` raises it."""
        self._topics = topics
        self._orders: deque[tuple[Callable[[Any], None], list[TopicPartition]]] = deque()
        self._closed = False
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
        # Look the topics up now: later, each look-up would queue behind a waiting fetch.
        self._thread.submit(topics.load_metadata, self._consumer)

    def close(self) -> None:
        self._closed = True
        self._thread.submit(self._consumer.close)
        self._thread.shutdown(wait=False)

    def assign(self, offsets: Mapping[Place, int]) -> None:
        if at := [TopicPartition(*place, offset) for place, offset in offsets.items()]:
            self._orders.append((self._consumer.incremental_assign, at))
        self.assigned.update(offsets)

    def unassign(self, places: Iterable[Place]) -> None:
        held = self.assigned.intersection(places)
        if at := [TopicPartition(*place) for place in held]:
            self._orders.append((self._consumer.incremental_unassign, at))
        self.assigned -= held

    @property
    def busy(self) -> bool:
        """Whether `fetch` has anything to do."""
        return bool(self.assigned or self._orders)

    def reassigned(self) -> set[Place]:
        """The places whose assignment has changed since the latest fetch ended."""
        return {(at.topic, at.partition) for _, order in self._orders for at in order}

    def fetch(self) -> asyncio.Future[list[Any]]:
        """Wait for a message, unless nothing is assigned, and take up to a batch."""
        return asyncio.get_running_loop().run_in_executor(self._thread, self._fetch)

    def _fetch(self) -> list[Any]:
        while self.busy and not self._closed:
            if self.failure:
                raise self.failure
            with self._topics.reaching():
                while self._orders:
                    change, partitions = self._orders.popleft()
                    change(partitions)
                # consume() alone would wait for a whole batch.
                if (first := self._consumer.poll(0.1)) is not None:
                    rest = self._consumer.consume(BATCH - 1, 0)
                    self.idle_polls += len(rest) < BATCH - 1
                    return [first, *rest]
                self.idle_polls += 1
        return []
