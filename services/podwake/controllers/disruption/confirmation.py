"""Works out a budget's status from the log, and confirms it by live reads where it must."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from podwake.controllers.disruption import rules
from podwake.controllers.disruption.index import Index, Tally
from podwake.controllers.disruption.live_scales import scale_of
from podwake.controllers.disruption.scale import GONE, Reading
from podwake.kinds.base import Owner
from podwake.kinds.paths import path_of
from podwake.kinds.pod import Pod, project_pod
from podwake.runtime.api import Get, Live, Partition


class Conclusion(NamedTuple):
    given: rules.Given
    logged: rules.Assessment | None
    """What holds by the log and the scales of owners outside it. None until those are read."""
    needed: Sequence[Get] = ()
    to_write: rules.Status | None = None
    """The confirmed status, if the budget has another."""


class Confirmation:
    """Each turn of `conclude` adds what live reads show, until the status needs no more."""

    def __init__(self, partition: Partition, index: Index, tally: Tally, live: Live) -> None:
        self.budget = partition.latest(tally.budget)
        self.scales: dict[Owner, Reading] = {}
        """The scales that were found among the live reads."""
        self._partition = partition
        self._index = index
        self._tally = tally
        self._live = live
        self._in_place: dict[str, bool] = {}
        """By UID, whether an evicted pod that is overdue was still there when it was read."""

    def conclude(self, remembered: Mapping[Owner, Reading], now: float) -> Conclusion:
        budget, logged = self.budget, None
        may_write = self._partition.enforcing and budget.generation == self._tally.budget.generation
        while True:
            given = self._given(remembered)
            assessment = rules.assess(self._index, self._tally, given, now)
            status = assessment.status
            if status is None:
                needed = self._add_scales(assessment.unread)
            else:
                logged = logged or assessment
                if not may_write:
                    return Conclusion(given, logged)
                if pods := [pod for pod in assessment.overdue if pod.uid not in self._in_place]:
                    needed = self._add_pods(pods)
                elif not rules.outdated(budget, status):
                    return Conclusion(given, logged)
                elif owners := self._unconfirmed(given, status):
                    needed = self._add_scales(owners)
                else:
                    return Conclusion(given, logged, to_write=status)
            if needed:
                return Conclusion(given, logged, needed)

    def _given(self, remembered: Mapping[Owner, Reading]) -> rules.Given:
        budget = self.budget
        return rules.Given(
            self._partition.settings.disruption_timeout,
            self._partition.fresh_at if budget.disrupted_pods else 0,
            {owner.uid: reading for owner, reading in {**remembered, **self.scales}.items()},
            tuple(uid for uid, found in self._in_place.items() if found),
            None if budget is self._tally.budget else budget,
        )

    def _unconfirmed(self, given: rules.Given, status: rules.Status) -> list[Owner]:
        """A budget is loosened only on scales that were read live: the workloads topic may lag."""
        if not rules.uses_scale(self.budget) or not rules.loosens(self.budget, status):
            return []
        sources = self._index.scale(self._tally, given.readings).sources
        return [owner for owner in sources if owner not in self.scales]

    def _add_scales(self, owners: Iterable[Owner]) -> list[Get]:
        """Return the reads that some of them still need."""
        partition, needed = self._partition, set()
        for owner in owners:
            found = scale_of(owner, self.budget.namespace, self._live)
            if isinstance(found, Get):
                needed.add(found)
                continue
            last = partition.gone.get(owner.uid) or partition.view.workload(owner.uid)
            gone = found.problem == GONE and last
            self.scales[owner] = Reading(parent=gone.owner, problem=GONE) if gone else found
        return sorted(needed, key=lambda read: read.path)

    def _add_pods(self, pods: Iterable[Pod]) -> list[Get]:
        """Return the reads that some of them still need."""
        needed = []
        for pod in pods:
            if self._live.missing(read := Get(path_of(pod))):
                needed.append(read)
            else:
                live = project_pod(found) if (found := self._live[read]) else None
                self._in_place[pod.uid] = bool(
                    live and live.uid == pod.uid and not live.terminating
                )
        return needed
