"""Membership of a consumer group, which shares out partitions among a service's workers."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from podwake.log.topics import Topics
from podwake.model.entries import Stream

Listener = Callable[[set[int]], Coroutine[Any, Any, None]]

_HANDOVER = 1.0


def has_members(topics: Topics, service: str) -> bool:
    """Whether any worker is in the service's group. A dead one drops out after 6 s."""
    admin, group = AdminClient(topics.config({})), topics.name(service)
    try:
        described = admin.describe_consumer_groups([group], request_timeout=3)[group].result()
    except KafkaException as error:
        # A coordinator that is moving or loading is no evidence that the workers have gone.
        return bool(error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND)
    return bool(described.members)


class Membership:
    """The group assigns partitions of one topic, and the owner reads those of every topic.

    Nothing is read here. A separate thread polls the group, so a worker that is restoring a view
    or waiting for Postgres does not time out of it.
    """

    def __init__(self, topics: Topics, service: str, topic: str) -> None:
        self._topics = topics
        self._topic = topics.name(topic)
        self._offsets: list[TopicPartition] = []
        self._leaving = threading.Event()
        fixed = {
            "group.id": topics.name(service),
            "group.protocol": "classic",
            "partition.assignment.strategy": "cooperative-sticky",
            "enable.auto.commit": False,
            "auto.offset.reset": "latest",
        }
        self._config = topics.config(fixed, session_timeout_ms=6000, heartbeat_interval_ms=1000)

    def report(self, offsets: Mapping[Stream, int]) -> None:
        """Publish offsets for lag tools. podwake itself resumes from those in Postgres."""
        self._offsets = [
            TopicPartition(self._topics.name(topic), partition, offset)
            for (topic, partition), offset in offsets.items()
        ]

    async def hold(
        self,
        assigned: Listener,
        revoked: Listener,
    ) -> None:
        """Stay in the group until cancelled. Callbacks run in order, each awaited briefly."""
        loop = asyncio.get_running_loop()
        seat: Future[None] = Future()
        left = asyncio.wrap_future(seat)

        def on_assign(consumer: Any, partitions: list[TopicPartition]) -> None:
            for partition in partitions:
                partition.offset = OFFSET_END
            consumer.incremental_assign(partitions)
            consumer.pause(partitions)
            tell(assigned, consumer, partitions)

        def tell(listener: Listener, consumer: Any, partitions: list[TopicPartition]) -> None:
            if partitions and not self._leaving.is_set():
                told = listener({p.partition for p in partitions})
                with suppress(TimeoutError):
                    asyncio.run_coroutine_threadsafe(told, loop).result(_HANDOVER)

        def sit() -> None:
            try:
                self._sit(on_assign, partial(tell, revoked))
                seat.set_result(None)
            except Exception as error:
                seat.set_exception(error)

        # A daemon, so that it cannot keep the process from ending.
        threading.Thread(target=copy_context().run, args=[sit], daemon=True).start()
        try:
            await asyncio.shield(left)
        finally:
            self._leaving.set()
            await asyncio.wait([left], timeout=2)  # without a broker, leaving takes long

    def _sit(self, on_assign: Callable[..., None], on_revoke: Callable[..., None]) -> None:
        with self._topics.reaching():
            consumer = Consumer(self._config)
            try:
                consumer.subscribe([self._topic], on_assign, on_revoke, on_revoke)
                while not self._leaving.is_set():
                    message = consumer.poll(0.2)
                    error = None if message is None else message.error()
                    if error is not None and (error.fatal() or "AUTHORIZATION" in error.name()):
                        raise KafkaException(error)
                    offsets, self._offsets = self._offsets, []
                    if offsets:
                        consumer.commit(offsets=offsets)
            finally:
                consumer.close()
