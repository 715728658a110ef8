"""Opens a finding once a disagreement has lasted, and closes it when that ends."""

from collections.abc import Iterable, Sequence

import structlog

from podwake.model.findings import Finding
from podwake.runtime.loop.journal import Journal
from podwake.store import tables
from podwake.store.bulk import Row

log = structlog.get_logger()


class Findings:
    def __init__(self, journal: Journal, patience: float, inherited: Iterable[Row]) -> None:
        self._journal = journal
        self._patience = patience
        self._known: dict[str, dict[tuple[str, str], float | Row]] = {}
        """By key, subject and rule: when it was first reported or, once it is open, its row."""
        for row in inherited:
            self._known.setdefault(row["key"], {})[row["uid"], row["rule"]] = row

    def keys(self) -> Iterable[str]:
        return self._known

    def update(self, key: str, found: Sequence[Finding], now: float, fresh: bool) -> float | None:
        """Return when the next one is due to open. None opens on a view that is not fresh."""
        if not found and key not in self._known:
            return None
        before = self._known.pop(key, {})
        after: dict[tuple[str, str], float | Row] = {}
        waiting = []
        for finding in found:
            name = finding.subject.uid, finding.rule
            state = before.pop(name, now)
            if isinstance(state, dict):
                if state["summary"] != finding.summary:
                    state = state | {"summary": finding.summary}
                    self._journal.put(tables.findings, state)
            else:
                due = state + (self._patience if finding.after is None else finding.after)
                if due <= now and fresh:
                    state = self._open(key, finding, now)
                else:
                    waiting.append(due if due > now else now + 1)
            after[name] = state
        for state in before.values():
            if isinstance(state, dict):
                self._journal.put(tables.findings, state | {"closed_at": now})
                log.info("finding closed", rule=state["rule"], name=state["name"])
        if after:
            self._known[key] = after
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
