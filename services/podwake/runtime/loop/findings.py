"""Opens a finding once a disagreement has lasted, and closes it when that ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import structlog

from podwake.model.findings import Finding
from podwake.runtime.loop.journal import Journal
from podwake.store import tables
from podwake.store.bulk import Row

log = structlog.get_logger()


@dataclass(slots=True)
class _Reported:
    since: float
    row: Row | None = None
    """Its row of `findings`, once it is open."""


class Findings:
    def __init__(self, journal: Journal, default_delay: float, still_open: Iterable[Row]) -> None:
        self._journal = journal
        self._default_delay = default_delay
        self._reported: dict[str, dict[tuple[str, str], _Reported]] = {}
        """By key, and then by the subject's UID and the rule."""
        for row in still_open:
            reported = _Reported(row["opened_at"], row)
            self._reported.setdefault(row["key"], {})[row["uid"], row["rule"]] = reported

    def keys(self) -> Iterable[str]:
        return self._reported

    def update(self, key: str, found: Sequence[Finding], now: float, fresh: bool) -> float | None:
        """Return when the next one is due to open. None opens on a view that is not fresh."""
        if not found and key not in self._reported:
            return None
        before, waiting = self._reported.pop(key, {}), []
        after: dict[tuple[str, str], _Reported] = {}
        for finding in found:
            name = finding.subject.uid, finding.rule
            reported = after[name] = before.pop(name, _Reported(now))
            delay = self._default_delay if finding.after is None else finding.after
            if reported.row:
                if reported.row["summary"] != finding.summary:
                    reported.row |= {"summary": finding.summary}
                    self._journal.put(tables.findings, reported.row)
            elif (due := reported.since + delay) <= now and fresh:
                reported.row = self._open(key, finding, now)
            else:
                waiting.append(due if due > now else now + 1)
        for row in filter(None, (reported.row for reported in before.values())):
            self._journal.put(tables.findings, row | {"closed_at": now})
            log.info("finding closed", rule=row["rule"], name=row["name"])
        if after:
            self._reported[key] = after
        return min(waiting, default=None)

    def _open(self, key: str, finding: Finding, now: float) -> Row:
        subject = finding.subject
        about = {
            "rule": finding.rule,
            "kind": subject.kind,
            "namespace": subject.namespace,
            "name": subject.name,
            "summary": finding.summary,
        }
        log.warning("finding opened", **about)
        row: Row = {**about, "uid": subject.uid, "key": key, "opened_at": now}
        self._journal.put(tables.findings, row)
        return row
