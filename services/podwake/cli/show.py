"""Prints answers. Times are local, and no text from the cluster reaches the terminal raw."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec
import typer

from podwake.cli.options import Format

if TYPE_CHECKING:
    from podwake.explain.answer import Coverage, Explanation, Fact


def line(text: str = "", *, bold: bool = False, err: bool = False) -> None:
    typer.secho(_safe(text), bold=bold or None, err=err)


def data(value: object, output: Format) -> None:
    encoded = msgspec.json.encode(value)
    if output is Format.yaml:
        import yaml

        plain = msgspec.json.decode(encoded)
        typer.echo(yaml.safe_dump(plain, sort_keys=False, explicit_start=True), nl=False)
    else:
        typer.echo(msgspec.json.format(encoded))


def clock(at: datetime | None, since: datetime | None = None) -> str:
    if at is None:
        return ""
    local = at.astimezone()
    today = local.date() == datetime.now(local.tzinfo).date()
    text = f"{local:%H:%M:%S}" if today else f"{local:%Y-%m-%d %H:%M:%S}"
    return f"{clock(since)} to {text}" if since else text


def table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shape = indent + "  ".join(f"{{{n}:{width}}}" for n, width in enumerate(widths) if width)
    typer.echo("".join([_safe(shape.format(*row).rstrip()) + "\n" for row in rows]), nl=False)


def answer(found: "Explanation") -> None:
    line(found.conclusion, bold=True)
    line(f"{found.label} ({found.confidence})")
    for title, facts in found.sections():
        line()
        line(title)
        _facts(facts)


def coverage(found: "Coverage", *, gaps: bool = False, unrecorded: Sequence["Fact"] = ()) -> None:
    """Pass `gaps` after a table. All then goes to standard error, so a pipe gets only the table."""
    line(err=gaps)
    for gap in (*found.gap_facts(), *unrecorded) if gaps else ():
        line(f"Gap: {clock(gap.at, gap.since)}, {gap.text}", err=True)
    cluster = f" The cluster is {found.cluster}." if found.cluster else ""
    line(f"{found.freshness()}{cluster} Times are {datetime.now().astimezone():%Z}.", err=gaps)


def more(after: str, limit: int) -> None:
    if after:
        text = f"There are more than the {limit} shown: --after {after} shows the next"
        line(f"{text}, and --limit 0 shows all.", err=True)


def _facts(facts: Sequence["Fact"]) -> None:
    table([(clock(fact.at, fact.since), fact.text) for fact in facts], "  ")


def _safe(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
