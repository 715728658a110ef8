"""A report as Markdown. Times are UTC, since its readers are in many places."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from podwake.explain import format
from podwake.explain.answer import Fact
from podwake.explain.report.query import Report
from podwake.explain.report.shortfalls import Shortfall

_PLAIN = re.compile(r"\(?(?!www\.)[a-z0-9][a-z0-9./=%'-]*[):;,.]*|->", re.IGNORECASE | re.ASCII)
"""A word that no dialect of Markdown takes for markup, a link or a mention."""


def render(report: Report) -> str:
    about = [f"cluster {report.cluster.name}"] if report.cluster.name else []
    about += [f"namespace {report.namespace}"] if report.namespace else []
    about += [f"node {report.node}"] if report.node else []
    counts = [(one.cause, str(one.pods), str(one.restarts)) for one in report.counts]
    gaps = [*report.coverage.gap_facts(), *report.unrecorded]
    short = ("Workload", "Short for", "With no ready pod", "Fewest ready", "From", "Until")
    return "\n".join(
        [
            f"# Incident report: {_time(report.until, report.since)} UTC",
            *(["", text(f"For {', '.join(about)}.")] if about else []),
            *_section("What happened", map(_item, report.happened)),
            *_section("Pods lost, by cause", _table(("Cause", "Pods", "Restarts"), counts)),
            *_section("Workloads that were short", _table(short, [*map(_row, report.shortfalls)])),
            *_section(
                "Limits of this report",
                [
                    *(f"- {text(one)}" for one in (report.coverage.freshness(), *report.omitted)),
                    *map(_item, gaps),
                ],
            ),
        ]
    )


def text(sentence: str) -> str:
    """One line in which every word that could be markup is a code span."""
    return " ".join(word if _PLAIN.fullmatch(word) else _code(word) for word in sentence.split())


def _code(word: str) -> str:
    word = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in word)
    inner = word.rstrip(";,.") or word
    fence = "`" * (1 + max(map(len, re.findall("`+", inner)), default=0))
    space = " " if "`" in inner else ""
    return f"{fence}{space}{inner}{space}{fence}{word[len(inner) :]}"


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return ["", f"## {title}", "", *([*lines] or ["Nothing is on record."])]


def _item(fact: Fact) -> str:
    return f"- **{_time(fact.at, fact.since)}** {text(fact.text)}" if fact.at else ""


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Cells hold only podwake's words and objects' names, which cannot have a `|`."""
    lines = [head, ["---"] * len(head), *rows] if rows else []
    return [f"| {' | '.join(cells)} |" for cells in lines]


def _row(short: Shortfall) -> tuple[str, ...]:
    first, last = short.spells[0], short.spells[-1]
    worst = max(short.spells, key=lambda spell: spell.wanted - spell.fewest)
    spells = f", in {len(short.spells)} spells" if short.spells[1:] else ""
    return (
        text(f"{short.kind} {format.path(short)}"),
        f"{format.span(max(1, short.seconds))}{spells}",
        format.span(max(1, short.seconds_without_any)) if short.seconds_without_any else "never",
        f"{worst.fewest} of {worst.wanted}",
        "before the start" if first.began_earlier else _time(first.since),
        "still short at the end" if last.lasts else _time(last.until),
    )


def _time(at: datetime, since: datetime | None = None) -> str:
    shown = f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    return f"{_time(since)} to {shown}" if since else shown
