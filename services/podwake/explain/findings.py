"""Where the cluster has disagreed with the controllers for long."""

from datetime import datetime

from msgspec import Struct

from podwake.explain.answer import Asking, Coverage, coverage, moment
from podwake.model.past import FOREVER, Where
from podwake.model.records import Object


class Entry(Struct):
    uid: str
    kind: str
    namespace: str
    name: str
    service: str
    rule: str
    summary: str
    opened_at: datetime
    closed_at: datetime | None


class Findings(Struct):
    findings: list[Entry]
    more: bool
    coverage: Coverage | None
    """None where history does not run, as findings do not depend on it."""


def findings(asking: Asking, where: Where[Object], since: float | None, limit: int) -> Findings:
    """The open ones, and any closed after `since`. A limit of 0 is none."""
    found = asking.past.findings(where, since or FOREVER, limit + 1 if limit else None)
    entries = [
        Entry(*one[:7], moment(one.opened_at), moment(one.closed_at) if one.closed_at else None)
        for one in found[: limit or None]
    ]
    covered = coverage(asking, since) if asking.past.extent().begins_at else None
    return Findings(entries, 0 < limit < len(found), covered)
