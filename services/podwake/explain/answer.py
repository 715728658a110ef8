"""What all answers share.

Sentences hold no clock times. Times are separate fields, so that each reader sees them in their
own time zone.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

from podwake.errors import PodwakeError
from podwake.explain import format
from podwake.kinds.base import Object
from podwake.model.cluster import Cluster
from podwake.model.past import Known, Past, Version, Where

Confidence = Literal["observed", "inferred", "unknown"]


class NoRecord(PodwakeError):
    """History holds nothing on what was asked."""


R = TypeVar("R")


class Task(NamedTuple, Generic[R]):
    """A part of a long question, which another process may do."""

    run: Callable[[Past], R]
    size: int
    """How many things it works through."""


class QueryContext(NamedTuple):
    """All that a query may read besides its request."""

    past: Past
    now: float
    stale_after: float
    cluster: Cluster
    spread: Callable[[Sequence[Task[Any]]], list[Any]] | None = None
    """Runs tasks in parallel on the same snapshot, and returns their results in order."""

    def run(self, tasks: Sequence[Task[R]]) -> list[R]:
        return self.spread(tasks) if self.spread else [task.run(self.past) for task in tasks]


class Fact(Struct, omit_defaults=True):
    """One line of evidence. With `since`, it happened at some time between then and `at`."""

    text: str
    at: datetime | None = None
    since: datetime | None = None
    uid: str = ""
    """The object to look at next."""


class Gap(Struct):
    since: datetime
    until: datetime
    reason: str
    kinds: list[str]


class Coverage(Struct):
    """How complete history is for the time that a question asks about."""

    begins_at: datetime
    fresh_at: datetime | None
    age: float | None
    """Seconds since history was last proven complete."""
    stale: bool
    """Whether `fresh_at` is more than `stale_after` before the end of the time asked about."""
    gaps: list[Gap]
    cluster: str = ""
    """The name of the cluster that this history is of."""

    def freshness(self) -> str:
        if self.age is None:
            return "History has yet to catch up with the cluster."
        if self.stale:
            return f"History is STALE: nothing is known of the last {format.span(self.age)}."
        return f"History is complete up to {format.span(self.age)} ago."

    def misses(self, at: float) -> bool:
        """Whether history cannot show how things stood at `at`, the end of the time asked about."""
        return self.stale or any(gap.since < moment(at) < gap.until for gap in self.gaps)

    def gap_facts(self) -> list[Fact]:
        return [
            Fact(f"{', '.join(gap.kinds)} went unwatched ({gap.reason})", gap.until, gap.since)
            for gap in self.gaps
        ]


Sections = list[tuple[str, list[Fact]]]


class ObjectSummary(Struct):
    """Identifies an object, live or deleted."""

    uid: str
    kind: str
    namespace: str
    name: str
    node: str
    created_at: datetime
    deleted_at: datetime | None


class Answer(Struct, kw_only=True, tag=True):
    """What a query returns. It holds all that is needed to render it.

    It must decode from its JSON to an equal value, so its fields name concrete record classes, and
    a float field never holds an int. In JSON, `type` is the name of its class.
    """

    cluster: Cluster

    @classmethod
    def json_type(cls) -> Any:
        """The type to decode such answers as."""
        return cls


class Explanation(Answer, kw_only=True):
    """The answer to a `why` question."""

    conclusion: str
    confidence: Confidence
    evidence: list[Fact]
    coverage: Coverage

    @property
    def label(self) -> str:
        """The conclusion in a word."""
        raise NotImplementedError

    def details(self) -> Sections:
        return []

    def sections(self) -> Sections:
        found = [("Evidence", self.evidence), *self.details(), ("Gaps", self.coverage.gap_facts())]
        return [(title, facts) for title, facts in found if facts]


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def summary(known: Known) -> ObjectSummary:
    deleted_at = moment(known.deleted_at) if known.deleted_at else None
    identity = known.uid, known.kind, known.namespace, known.name, known.node
    return ObjectSummary(*identity, moment(known.created_at), deleted_at)


def fact(version: Version[Object], text: str) -> Fact:
    since, at = version.when
    return Fact(text, moment(at), moment(since) if since else None, version.state.uid)


def in_order(facts: Iterable[Fact]) -> list[Fact]:
    """Sorted by time. Facts without a time come last."""
    return sorted(facts, key=lambda one: one.at.timestamp() if one.at else float("inf"))


def coverage(
    context: QueryContext, since: float | None = None, until: float | None = None
) -> Coverage:
    """The coverage of that period. `until` defaults to now, and `since` to `until`."""
    until = context.now if until is None else until
    begins_at, fresh_at, _ = context.past.extent()
    if not begins_at:
        raise NoRecord("history is empty: start `podwake run ingest history`, or `podwake up`")
    if until < begins_at:
        raise NoRecord(
            f"history begins at {moment(begins_at):%Y-%m-%dT%H:%M:%SZ}: ask about a later time"
        )
    gaps = context.past.gaps(until if since is None else since, until)
    return Coverage(
        moment(begins_at),
        moment(fresh_at) if fresh_at else None,
        round(max(0.0, context.now - fresh_at), 1) if fresh_at else None,
        until - fresh_at > context.stale_after,
        [Gap(moment(gap.since), moment(gap.until), gap.reason, gap.kinds) for gap in gaps],
        context.cluster.name,
    )


def open_findings(context: QueryContext, uids: Iterable[str]) -> list[Fact]:
    return [
        Fact(f"{one.rule}: {one.kind} {one.name} {one.summary}", one.opened_at)
        for one in context.past.findings(Where(Object, uids=list(uids)))
    ]
