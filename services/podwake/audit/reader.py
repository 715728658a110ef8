"""Turns an audit log, in any provider's wrapping, into batches for the store."""

import base64
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import msgspec
from msgspec import Raw, Struct

from podwake.audit import documents
from podwake.audit.documents import Allowance, BadStream
from podwake.audit.event import NO_BODY, Event, project
from podwake.audit.providers import AksAuditRow, LogEntry, unquoted
from podwake.model.audit import Batch, Call, Minute

BATCH = 600
"""At their longest, this many calls fit in one Kafka record."""
_DEEPEST = 6
_GIVE_UP_AFTER = 1000
_FUTURE = 86400
_LONGEST_CLUSTER = 200
_OTHER_FORMATS = {
    r"PK\x03\x04": "a zip archive: unpack it",
    r"(?s).{200,300}ustar": "a tar archive: unpack it",
    r"BZh|.7zXZ|\(./": "compressed, but not with gzip: unpack it",
    r"---|\w+:\s": "YAML or plain text: export it as JSON",
    r'("?[@\w .\[\]]+"?[,;\t]){2}': "CSV: export it as JSON",
    r"\S+ AUDIT: ": "in the legacy format: set --audit-log-format=json",
    r"\s*[{\[]": "JSON, but not of audit events",
}


class _Properties(Struct):
    log: Raw = NO_BODY


class _Document(Event, kw_only=True):
    """An event, or any wrapping of events. One shape for all, so that each is decoded once."""

    auditID: str | None = None
    # The API server's webhook
    items: list[Raw] | None = None
    # CloudWatch: filter-log-events, subscriptions, Lambda, and Logs Insights' export
    events: list[Raw] | None = None
    logEvents: list[Raw] | None = None
    logGroup: str = ""
    messageType: str = ""
    awslogs: Raw = NO_BODY
    insights_message: Raw = msgspec.field(default=NO_BODY, name="@message")
    # Firehose and Event Hubs
    records: list[Raw] | None = None
    # CloudWatch and Pub/Sub
    message: Raw = NO_BODY
    data: str | None = None
    # Cloud Logging
    protoPayload: Raw = NO_BODY
    # Azure: diagnostic records, and the tables AzureDiagnostics and AKSAudit
    properties: _Properties | None = None
    resourceId: str = ""
    table_resource_id: str = msgspec.field(default="", name="_ResourceId")
    log_s: Raw = NO_BODY
    AuditId: str | None = None


# Not strict, since exports that pass through protobuf or a table write 429 as 429.0 or "429".
_decode = msgspec.json.Decoder(_Document, strict=False).decode
_decode_gke = msgspec.json.Decoder(LogEntry, strict=False).decode
_decode_aks = msgspec.json.Decoder(AksAuditRow, strict=False).decode


@dataclass
class Tally:
    entries: int = 0
    """Audit entries of this cluster, kept or not."""
    kept: int = 0
    bad: int = 0
    foreign: int = 0
    """Audit entries of another cluster."""
    clusters: set[str] = field(default_factory=set)
    """Every cluster that an entry named."""


def is_named(cluster: str, wanted: str) -> bool:
    """Whether a provider's path of a cluster ends in what the user typed."""
    return f"/{cluster}".endswith(f"/{wanted.lower()}")


class LogReader:
    """Reads one input. With `only`, entries that name another cluster are left out."""

    def __init__(self, now: float, only: str = "", unpacked_limit: float = math.inf) -> None:
        self.tally = Tally()
        self._latest, self._only, self._allowance = now + _FUTURE, only, Allowance(unpacked_limit)
        self._calls: list[Call] = []
        self._minutes: dict[tuple[str, float], Minute] = {}

    def read(self, stream: io.BufferedReader) -> Iterator[Batch]:
        """Raises `BadStream`, after yielding all that came before the fault."""
        head = stream.peek(512)[:512].decode("latin-1")
        try:
            for _ in self._stream(documents.open_text(stream, self._allowance), "", 0):
                yield self._cut()
        except BadStream:
            if self._minutes:
                yield self._cut()
            raise
        if self._minutes:
            yield self._cut()
        if self.tally.bad and not self.tally.entries and not self.tally.foreign:
            known = (what for start, what in _OTHER_FORMATS.items() if re.match(start, head))
            raise BadStream(f"it is no audit log: it is {next(known, 'not JSON')}")

    def _stream(self, text: IO[str], cluster: str, depth: int) -> Iterator[None]:
        """Like `_document`, it yields whenever a batch is full."""
        tally = self.tally
        for document in documents.split(text):
            yield from self._document(document, cluster, depth)
            if tally.bad >= _GIVE_UP_AFTER and not tally.entries and not tally.foreign:
                return

    def _document(self, text: str | Raw, cluster: str, depth: int) -> Iterator[None]:
        try:
            found = _decode(text)
            if found.auditID is not None:
                self._event(found, cluster)
            elif depth < _DEEPEST:
                yield from self._unwrap(found, text, cluster, depth + 1)
            else:
                self.tally.bad += 1
        except (ValueError, OverflowError, RecursionError):
            self.tally.bad += 1
        if len(self._calls) >= BATCH or len(self._minutes) >= BATCH:
            yield

    def _unwrap(
        self, found: _Document, text: str | Raw, cluster: str, depth: int
    ) -> Iterator[None]:
        if resource := found.resourceId or found.table_resource_id:
            cluster = "/".join(resource.split("/")[2::2][:2] + resource.split("/")[-1:])
        elif found.logGroup.startswith("/aws/eks/"):
            cluster = found.logGroup.split("/")[3]
        log = found.properties.log if found.properties else NO_BODY
        inner = found.message, log, found.log_s, found.insights_message, found.awslogs
        lists = found.items, found.events, found.logEvents, found.records
        if found.protoPayload is not NO_BODY:
            entry = _decode_gke(text)
            self._event(entry.event(), entry.cluster)
        elif found.AuditId is not None:
            self._event(_decode_aks(text).event(), cluster)
        elif found.messageType == "CONTROL_MESSAGE":  # CloudWatch tests its destination
            return
        elif found.data is not None:
            packed: io.BufferedReader = io.BufferedReader(io.BytesIO(base64.b64decode(found.data)))
            try:
                yield from self._stream(
                    documents.open_text(packed, self._allowance), cluster, depth
                )
            except documents.TooLarge:
                raise
            except BadStream:
                self.tally.bad += 1
        elif (one := next((raw for raw in inner if raw is not NO_BODY), None)) is not None:
            yield from self._document(unquoted(one), cluster, depth)
        elif (many := next((some for some in lists if some is not None), None)) is not None:
            for raw in many:
                yield from self._document(raw, cluster, depth)
        else:
            self.tally.bad += 1

    def _event(self, event: Event | None, cluster: str) -> None:
        tally = self.tally
        at = event.stageTimestamp.timestamp() if event and event.stageTimestamp else 0
        if event is None or not 0 < at < self._latest:
            tally.bad += 1
            return
        if cluster:
            cluster = cluster[-_LONGEST_CLUSTER:].lower()
            tally.clusters.add(cluster)
            if self._only and not is_named(cluster, self._only):
                tally.foreign += 1
                return
        tally.entries += 1
        key = cluster, at - at % 60
        if (minute := self._minutes.get(key)) is None:
            self._minutes[key] = Minute(*key, at, at)
        elif at > minute.last_at:
            minute.last_at = at
        elif at < minute.first_at:
            minute.first_at = at
        if call := project(event, at, cluster):
            tally.kept += 1
            self._calls.append(call)

    def _cut(self) -> Batch:
        batch = Batch(self._calls, list(self._minutes.values()))
        self._calls, self._minutes = [], {}
        return batch
