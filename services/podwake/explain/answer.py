"""The shape that every answer has. Its sentences hold no clock times; those stand beside them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from podwake.errors import PodwakeError
from podwake.explain import format
from podwake.kinds.base import Object
from podwake.model.past import Past, Version, Where

Confidence = Literal["observed", "inferred", "unknown"]


class NoRecord(PodwakeError):
    """History holds nothing on what was asked."""


class QueryContext(NamedTuple):
    """What a question is put to, and when."""

    past: Past
    now: float
    stale_after: float


class Fact(Struct, omit_defaults=True):
    """With `since`, it happened at some time between then and `at`."""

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
    begins_at: datetime
    fresh_at: datetime | None
    age: float | None
    """Seconds since history was last proven complete."""
    stale: bool
    """Whether that is too long before the end of the time in question."""
    gaps: list[Gap]

    def freshness(self) -> str:
        if self.age is None:
            return "History has yet to catch up with the cluster."
        if self.stale:
            return f"History is STALE: nothing is known of the last {format.span(self.age)}."
        return f"History is complete up to {format.span(self.age)} ago."

    def gap_facts(self) -> list[Fact]:
        return [
            Fact(f"{', '.join(gap.kinds)} went unwatched ({gap.reason})", gap.until, gap.since)
            for gap in self.gaps
        ]


Sections = list[tuple[str, list[Fact]]]


class Answer(Struct, kw_only=True):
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


def fact(version: Version[Object], text: str) -> Fact:
    since = moment(version.since) if version.since else None
    return Fact(text, moment(version.at), since, version.state.uid)


def in_order(facts: Iterable[Fact]) -> list[Fact]:
    """By time, and those without one last."""
    return sorted(facts, key=lambda one: one.at.timestamp() if one.at else float("inf"))


def coverage(
    context: QueryContext, since: float | None = None, until: float | None = None
) -> Coverage:
    """Of that time. Each end is now unless given."""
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
        round(max(0, context.now - fresh_at), 1) if fresh_at else None,
        until - fresh_at > context.stale_after,
        [Gap(moment(gap.since), moment(gap.until), gap.reason, gap.kinds) for gap in gaps],
    )


def open_findings(context: QueryContext, uids: Iterable[str]) -> list[Fact]:
    return [
        Fact(f"{one.rule}: {one.kind} {one.name} {one.summary}", one.opened_at)
        for one in context.past.findings(Where(Object, uids=list(uids)))
    ]
