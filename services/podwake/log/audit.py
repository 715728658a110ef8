"""The audit topic. It is outside the fenced log: any number of receivers may write to it."""

from collections.abc import Iterable
from io import BytesIO
from threading import Event
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from fastavro import schemaless_reader, schemaless_writer

from podwake.log.codec import UnknownSchema, shipped
from podwake.log.topics import AUDIT, MAX_RECORD, Topics
from podwake.model.audit import Batch

_SCHEMAS = sorted((s for s in shipped() if s.name == AUDIT), key=lambda schema: schema.version)
_DELIVER_WITHIN_MS = 10_000
_LOOK_UP_WITHIN = 5.0


def encode(batch: Batch) -> bytes:
    out = BytesIO()
    out.write(_SCHEMAS[-1].header)
    schemaless_writer(out, _SCHEMAS[-1].parsed, msgspec.to_builtins(batch))
    return out.getvalue()


def decode(value: bytes) -> Batch | None:
    """None for a damaged record."""
    schema = next((s for s in _SCHEMAS if value.startswith(s.header)), None)
    if schema is None:
        if value.startswith(_SCHEMAS[0].header[:2]):
            raise UnknownSchema("a newer podwake has written to the audit topic: upgrade me")
        return None
    try:
        data = BytesIO(value[len(schema.header) :])
        return msgspec.convert(schemaless_reader(data, schema.parsed), Batch)
    except Exception:  # damaged bytes can fail a decoder in any way
        return None


class AuditWriter:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        # No idempotence is needed: the store skips a call that it has.
        fixed = {
            "acks": "all",
            "message.timeout.ms": _DELIVER_WITHIN_MS,
            "message.max.bytes": MAX_RECORD,
        }
        self._producer = Producer(topics.config(fixed, compression_type="lz4"))

    def write(self, batches: Iterable[Batch]) -> None:
        """Block until every in-sync replica has the batches. Threads may call this at once."""
        for batch in batches:
            if error := self._deliver(encode(batch)):
                raise self._topics.explain(error)

    def _deliver(self, value: bytes) -> KafkaError | None:
        errors: list[KafkaError | None] = []
        done = Event()

        def report(error: KafkaError | None, _: Any) -> None:
            errors.append(error)
            done.set()

        with self._topics.reaching():
            self._producer.produce(self._topics.name(AUDIT), value, partition=0, on_delivery=report)
            while not done.is_set():
                self._producer.poll(0.05)
        return errors[0]


class AuditReader:
    """Reads from the offset that was last committed. Every method blocks."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        fixed = {
            "group.id": topics.name(AUDIT),
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "message.max.bytes": 1_000_000,
        }
        self._consumer = Consumer(topics.config(fixed, queued_max_messages_kbytes=16_384))
        self._assigned = False

    def read(self) -> list[Batch | None]:
        with self._topics.reaching():
            if not self._assigned:
                self._assign()
            messages = self._consumer.consume(100, 0.5)
        values = [message.value() or b"" for message in messages if not message.error()]
        if not values and messages and (error := messages[0].error()):
            raise self._topics.explain(error)
        return [*map(decode, values)]

    def commit(self) -> None:
        """Mark all that has been read as stored. If this is lost, it is merely read again."""
        with self._topics.reaching():
            self._consumer.commit(asynchronous=True)

    def _assign(self) -> None:
        """There is no subscription, and so no rebalance to wait for: each receiver copies it all.

        The offset is looked up here, because librdkafka never repeats its own look-up if that
        fails, as it does on a new broker.
        """
        stream = TopicPartition(self._topics.name(AUDIT), 0)
        (start,) = self._consumer.committed([stream], timeout=_LOOK_UP_WITHIN)
        if start.error:
            raise self._topics.explain(start.error)
        stream.offset = start.offset if start.offset >= 0 else OFFSET_BEGINNING
        self._consumer.assign([stream])
        self._assigned = True
