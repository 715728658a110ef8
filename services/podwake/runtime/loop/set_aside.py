"""Keeps one object's fault from reaching the other objects of its partition.

An object is set aside when ingest could not record all of it, the controller's `changed` fails on
it, or Postgres refuses a row of its. Its key is then not decided, gets a finding, and has the
service's fail-safe applied.

A failure in `changed` may leave the controller's indexes half updated. So the controller is built
again from the view, without that object, and hears of it again at its next change. While a pod is
missing in this way, its owner and whatever selects it are set aside too, as they would miscount.
A failure in `listed` or `proven` is treated alike, with the object that its `Fault` names, if any.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import structlog
from msgspec import structs
from prometheus_client import Counter

from podwake.kinds.base import Object, Selecting
from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.view import Change
from podwake.runtime.api import Fault
from podwake.settings import CONTROLLERS
from podwake.store import tables
from podwake.store.ownership import RefusedRow
from podwake.telemetry import describe

if TYPE_CHECKING:
    from podwake.runtime.loop.shard import Shard

log = structlog.get_logger()

FAULTS = Counter(
    "podwake_failed_decisions", "Faults that set an object aside.", ["service", "stage"]
)

_RETRY_REFUSED_AFTER = 60.0
_ALREADY_HANDLED = -1
"""As a change's offset, it is before any that is new."""


class _Refusal(NamedTuple):
    problem: str
    retry_at: float


def bug(error: Exception) -> str:
    return f"podwake fails on it ({describe(error)}); please report that"


class SetAside:
    def __init__(self, shard: "Shard") -> None:
        self._shard = shard
        self._service = shard.context.service
        self._incomplete: dict[str, str] = {}
        """The records that ingest has set aside, by UID, with the reason."""
        self._unheard: dict[str, str] = {}
        """The objects that the controller does not know of, by UID, with the reason."""
        self._unheard_pods: dict[str, dict[str, Pod]] = {}
        """By namespace, and then by UID."""
        self._refusals: dict[str, _Refusal] = {}
        """By UID. One is reported until its object changes after `retry_at`."""

    def why(self, key: str) -> str:
        """Why the key may not be decided or write now, or ""."""
        if reason := self._incomplete.get(key):
            return reason
        if not self._unheard and not self._refusals:
            return ""
        refusal = self._refusals.get(key)
        if refusal and self._shard.context.clock() < refusal.retry_at:
            return refusal.problem
        return self._unheard.get(key) or self._why_for_pods(self._shard.view.find(key))

    def lost_row(self, key: str) -> str:
        """Why Postgres lacks something of the key's, or ""."""
        return refusal.problem if (refusal := self._refusals.get(key)) else ""

    def deliver(self, change: Change) -> None:
        """Tell the controller of a change."""
        shard, new = self._shard, change.new
        if self._incomplete.pop(new.uid, None):
            shard.mark((new.uid,))
        if new.set_aside and not change.deleted:
            self._incomplete[new.uid] = new.set_aside
            # A controller reports only its own keys, so that a pod has no finding from each one.
            if self._service.name not in CONTROLLERS:
                shard.mark((new.uid,))
        if refusal := self._refusals.get(new.uid):
            if change.deleted or shard.context.clock() >= refusal.retry_at:
                del self._refusals[new.uid]
            shard.mark((new.uid,))
        if self._unheard.pop(new.uid, None):
            if (pods := self._unheard_pods.get(new.namespace)) is not None:
                pods.pop(new.uid, None)
                if not pods:
                    del self._unheard_pods[new.namespace]
            change = structs.replace(change, old=None)
            shard.decide_all_again()
        if not self._tell(change):
            self._rebuild()

    def contain(self, hook: Callable[[], None]) -> None:
        """Call one of the controller's methods that concern the whole partition."""
        try:
            hook()
        except Exception as error:
            key, cause = (error.key, error.cause) if isinstance(error, Fault) else ("", error)
            FAULTS.labels(self._service.name, "change").inc()
            log.error("cannot take in the log's progress", key=key, error=describe(cause))
            if self._shard.view.find(key):
                self._unheard[key] = bug(cause)
                self._shard.mark((key,))
            self._rebuild()

    def refused(self, refused: RefusedRow) -> None:
        shard, (table, row, sqlstate) = self._shard, refused
        key = row.get("key") or row.get("uid", "")
        FAULTS.labels(self._service.name, "store").inc()
        log.error("Postgres refused a row", table=table.name, key=key[:64], sqlstate=sqlstate)
        if table is not tables.findings and shard.view.find(key):
            problem = f"Postgres refuses its row of {table.name} (SQLSTATE {sqlstate})"
            self._refusals[key] = _Refusal(problem, shard.context.clock() + _RETRY_REFUSED_AFTER)
            shard.mark((key,))

    def _tell(self, change: Change) -> bool:
        shard, new = self._shard, change.new
        try:
            shard.controller.changed(change, shard)
        except Exception as error:
            FAULTS.labels(self._service.name, "change").inc()
            log.error("cannot take in a change", key=new.uid, error=describe(error))
            if not change.deleted:
                self._unheard[new.uid] = bug(error)
                if isinstance(new, Pod):
                    self._unheard_pods.setdefault(new.namespace, {})[new.uid] = new
                shard.mark((new.uid,))
            return False
        return True

    def _rebuild(self) -> None:
        """Each failure on the way sets one more object aside, so this ends."""
        while True:
            self._shard.controller = self._service.controller(self._shard)
            if all(self._tell(Change(None, o, offset=_ALREADY_HANDLED)) for o in self._heard()):
                break
        self._shard.decide_all_again()

    def _heard(self) -> Iterable[Object]:
        kinds = self._shard.view.kinds.values()
        return (o for objects in kinds for o in objects.values() if o.uid not in self._unheard)

    def _why_for_pods(self, subject: Object | None) -> str:
        if subject is None:
            return ""
        selector = subject.selector if isinstance(subject, Selecting) else None
        for pod in self._unheard_pods.get(subject.namespace, {}).values():
            if pod.owner_uid == subject.uid or selectors.matches(selector, pod.labels):
                return f"its pod {pod.name} is"
        return ""
