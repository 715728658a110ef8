"""`podwake status`."""

from typing import TYPE_CHECKING

import typer

from podwake.cli import audit, show
from podwake.cli.options import Format, Output, with_settings
from podwake.cli.querying import ASKING
from podwake.kinds.times import stamp
from podwake.settings import Settings

if TYPE_CHECKING:
    from podwake.model.health import Health


@with_settings(*ASKING, "kafka", "topic_prefix", "enforce", "watch_time")
def status(settings: Settings, output: Output = Format.text) -> None:
    """Show what is wrong. Exit 0 only if all that runs is fresh, and enforces if it should."""
    from podwake.cli.source import Source

    report = Source(settings).health()
    if output.is_data:
        show.data(report, output)
    else:
        _show(report)
    raise typer.Exit(0 if report.healthy else 1)


def _show(report: "Health") -> None:
    rows = [["SERVICE", "STATE", "MODE", "AGE", "LAG", "OWNERS"]]
    for s in report.services:
        owners = ", ".join(f"{worker} ({count})" for worker, count in s.owners.items())
        age = "" if s.age is None else f"{s.age:.0f}s"
        rows.append([s.service, s.state, s.mode, age, "" if s.lag is None else str(s.lag), owners])
    show.table([[cell or "-" for cell in row] for row in rows])
    lines = list(report.problems)
    if report.never_started:
        lines.append(f"Never started: {', '.join(report.never_started)}.")
    lines += [f"The cluster has no {kind} resource." for kind in report.absent_kinds]
    lines += [f"{kind} is not recorded: {why}." for kind, why in report.unrecorded_kinds.items()]
    lines += [
        f"Gap: {gap['kind']} from {stamp(gap['since'])} to {stamp(gap['until'])} ({gap['reason']})"
        for gap in report.gaps
    ]
    lines += [
        f"Set aside: {r['topic']}[{r['partition']}] offset {r['offset']}, since {r['problem']}"
        for r in report.unreadable
    ]
    if report.cut_short:
        lines.append("Older ones are left out: see the tables gaps and rejects.")
    lines += audit.describe(report.audit) if report.audit else []
    if report.cluster.name:
        lines.append(f"The cluster is {report.cluster.name}.")
    if lines:
        show.line()
    for line in lines:
        show.line(line)
