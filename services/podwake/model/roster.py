"""A service's workers and partitions, as Postgres has them, and what is wrong with them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

SILENT_AFTER = 10.0
"""A worker that has written nothing for this long counts as dead."""


class Worker(NamedTuple):
    worker: str
    told_to_enforce: bool
    started_at: float
    seen_at: float
    clock: float
    """What its own clock read at `seen_at`."""
    stopped: bool
    problem: str


class Partition(NamedTuple):
    partition: int
    worker: str
    token: str | None
    seen_at: float
    log_id: str | None
    offsets: Mapping[str, Any] | None
    fresh_at: float | None
    mode: str | None
    note: str | None
    """Why it is not enforcing, if its worker is told to enforce."""

    @property
    def told_to_enforce(self) -> bool:
        return self.mode == "enforcing" or bool(self.note)


class Roster(NamedTuple):
    """Workers of release 0.1.0 write no heartbeats, so they appear only in `partitions`."""

    now: float
    """By Postgres's clock, like `seen_at` and `started_at`."""
    partitions: list[Partition]
    workers: list[Worker]

    def live(self) -> list[Worker]:
        return [w for w in self.workers if not w.stopped and self._recent(w.seen_at)]

    def served(self) -> list[Partition]:
        """The partitions that have a live worker."""
        return [p for p in self.partitions if p.token and self._recent(p.seen_at)]

    def stopped(self) -> bool:
        """Whether all its workers have left in good order."""
        return not self.live() and not any(p.token for p in self.partitions)

    def has_enforcer(self) -> bool:
        """Whether a live worker is told to enforce."""
        known = {worker.worker for worker in self.workers}
        return any(worker.told_to_enforce for worker in self.live()) or any(
            p.told_to_enforce for p in self.served() if p.worker not in known
        )

    def should_enforce(self) -> bool:
        """Enforcing is turned off by starting an observer after the last enforcer has gone.

        An observer that was already running does not count: it may be a stray one, which would
        otherwise hide the death of the enforcers.
        """
        if self.has_enforcer():
            return True
        enforced_until = [w.seen_at for w in self.workers if w.told_to_enforce]
        enforced_until += [p.seen_at for p in self.partitions if p.told_to_enforce]
        observed_from = [w.started_at for w in self.workers if not w.told_to_enforce]
        return max(enforced_until, default=0) > max(observed_from, default=0)

    def _recent(self, seen_at: float) -> bool:
        return self.now - seen_at < SILENT_AFTER
