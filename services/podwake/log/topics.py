"""The topics: their names, their creation, their identity and their bounds."""

import hashlib
import logging
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
    murmur2,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from podwake.errors import Outage, PodwakeError
from podwake.model.entries import KINDS_OF, PODS, PROGRESS, UNPARTITIONED, Stream
from podwake.settings import Settings, variable

TOPICS = (*KINDS_OF, PROGRESS)
AUDIT = "audit"
"""A topic with one partition. It is not in `TOPICS`, since it is no part of the log."""
MAX_RECORD = 4 << 20
"""Above any object that etcd accepts, together with a Workflow's unpacked nodes."""

_LOG_ID_TOPICS = ("pods", "pdbs", "workloads", "workflows", "events", "nodes", "progress")
"""The topics of the first release. Never change these: stored offsets and Leases hold the id."""
_APPEAR_WITHIN = 30.0
_TIMEOUT = 8.0
_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)
"""librdkafka's errors reach podwake as exceptions, and are logged from there."""


class LogMoved(Outage):
    """A reader's position is void: the topics were replaced, or retention has passed it."""


class TailLost(LogMoved):
    """As after an unclean leader election, or a lone broker's loss of power."""

    def __init__(self) -> None:
        super().__init__("Kafka has lost records that it had acknowledged")


@dataclass(frozen=True)
class Layout:
    id: str
    """Identifies the log. It changes when one of its first topics is recreated."""
    partitions: int
    topic_ids: Mapping[str, str]
    """By topic, the id that Kafka gave it."""

    def streams(self, topic: str) -> list[Stream]:
        return [(topic, p) for p in range(1 if topic in UNPARTITIONED else self.partitions)]


@lru_cache(maxsize=65536)
def partition_of(namespace: str, partitions: int) -> int:
    return int(murmur2(namespace.encode(), partitions))


class Topics:
    """Every method blocks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers = settings.required("kafka")
        self._complaint = ""
        try:
            self._admin = AdminClient(self.config({}))
        except KafkaException as error:
            # librdkafka quotes a property's name, or a file's, but never a secret.
            raise PodwakeError(
                f"a PODWAKE_KAFKA_* setting is wrong: {error.args[0].str()}"
            ) from None

    def name(self, topic: str) -> str:
        return f"{self._settings.topic_prefix}.{topic}"

    def config(self, fixed: dict[str, Any], **defaults: Any) -> dict[str, Any]:
        """A client's properties. The user's may change `defaults`, but not `fixed`."""
        base = {
            "bootstrap.servers": self._servers,
            "client.id": "podwake",
            "log_level": 0,
            "logger": _SILENT,
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,
            "error_cb": self._note,
        }
        tuned = {key.replace("_", "."): value for key, value in defaults.items()}
        return {**base, **tuned, **self._settings.kafka_properties, **fixed}

    def create(self) -> Layout:
        """Create the topics that are missing, with the cluster's replication factor."""
        with self.reaching():
            existing = self._admin.list_topics(timeout=_TIMEOUT).topics
            counts = [
                len(existing[self.name(topic)].partitions)
                for topic in TOPICS
                if topic not in UNPARTITIONED and self.name(topic) in existing
            ]
            count = counts[0] if counts else self._settings.partitions
            config = {
                "cleanup.policy": "delete",
                "retention.ms": str(int(self._settings.log_retention * 1000)),
                "retention.bytes": "-1",
                "segment.ms": str(int(self._settings.log_retention * 250)),
                "max.message.bytes": str(MAX_RECORD),
            }
            single = (*UNPARTITIONED, AUDIT)
            wanted = [
                NewTopic(self.name(topic), 1 if topic in single else count, config=config)
                for topic in (*TOPICS, AUDIT)
                if self.name(topic) not in existing
            ]
            for made in self._admin.create_topics(wanted).values() if wanted else ():
                if (error := made.exception()) and _code(error) != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise error
        deadline = time.monotonic() + _APPEAR_WITHIN
        while True:
            try:
                layout = self.layout()
                self.ends(stream for topic in TOPICS for stream in layout.streams(topic))
                return layout
            except Outage:
                # Brokers list a new topic a moment after its creation, and lead its partitions
                # later still. A producer's first batch can be refused then, and its next be taken.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def layout(self) -> Layout:
        names = TopicCollection([self.name(topic) for topic in TOPICS])
        with self.reaching():
            asked = self._admin.describe_topics(names, request_timeout=_TIMEOUT)
            found = {topic: asked[self.name(topic)].result() for topic in TOPICS}
        count = len(found[PODS].partitions)
        for topic, described in found.items():
            if len(described.partitions) != (1 if topic in UNPARTITIONED else count):
                raise PodwakeError(
                    f"the topic {described.name} has the wrong number of partitions: "
                    "delete podwake's topics and run `podwake migrate`"
                )
        ids = {topic: str(described.topic_id) for topic, described in found.items()}
        hashed = ",".join([str(count), *(ids[topic] for topic in _LOG_ID_TOPICS)])
        return Layout(hashlib.sha256(hashed.encode()).hexdigest()[:16], count, ids)

    def load_metadata(self, client: Any) -> None:
        """Have a client look the topics up now. Left to itself it waits up to a second."""
        with suppress(KafkaException):
            for topic in TOPICS:
                client.list_topics(self.name(topic), timeout=1)

    def starts(self, streams: Iterable[Stream]) -> dict[Stream, int]:
        return self._offsets(streams, OffsetSpec.earliest())

    def ends(self, streams: Iterable[Stream]) -> dict[Stream, int]:
        return self._offsets(streams, OffsetSpec.latest())

    def _offsets(self, streams: Iterable[Stream], spec: Any) -> dict[Stream, int]:
        asked = {stream: TopicPartition(self.name(stream[0]), stream[1]) for stream in streams}
        with self.reaching():
            answers = self._admin.list_offsets(
                dict.fromkeys(asked.values(), spec),
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=_TIMEOUT,
            )
            return {stream: answers[at].result().offset for stream, at in asked.items()}

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn librdkafka's errors into ours."""
        try:
            yield
        except KafkaException as error:
            self._admin.poll(0)
            raise self.explain(error.args[0]) from None

    def explain(self, error: KafkaError) -> Outage:
        code = error.code()
        if code in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
            return LogMoved(f"Kafka lacks the topics {self.name('*')}: run `podwake migrate`")
        if code in (KafkaError._AUTO_OFFSET_RESET, KafkaError._UNKNOWN_PARTITION):
            return LogMoved("the records to be read next are no longer in Kafka")
        if "AUTHORIZATION" in error.name():
            return Outage(
                f"Kafka refused access ({error.name()}): "
                f"allow this user the topics and groups {self.name('*')}"
            )
        return Outage(
            f"cannot use Kafka at {self._servers} ({self._complaint or error.str()}): "
            f"check {variable('kafka')} and any PODWAKE_KAFKA_* security settings"
        )

    def _note(self, error: KafkaError) -> None:
        """Keep why a connection failed; the call that needed it only times out."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._complaint = re.sub(r"^\S+: | \(after \d+ms.*", "", error.str())


def _code(error: BaseException) -> int:
    return int(error.args[0].code())
