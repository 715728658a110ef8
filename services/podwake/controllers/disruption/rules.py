"""Pure rules for the status of a PodDisruptionBudget (a *budget*)."""

import re
from typing import NamedTuple

from msgspec import Struct

from podwake.controllers.disruption.index import Index, Tally, healthy
from podwake.controllers.disruption.scale import Reading
from podwake.kinds.base import Owner
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.findings import Finding

SYNC_FAILED = "SyncFailed"

_MAX_COUNT = 2**31 - 1
"""The fields of a budget's status are 32-bit integers."""
_PERCENTAGE = re.compile(r"[-+]?[0-9]{1,9}%")


class Given(Struct, frozen=True, omit_defaults=True):
    """A decision's inputs that are not in the log. They are stored with it, for `replay`."""

    timeout: float
    """How long an eviction may take to delete its pod."""
    fresh_at: float = 0
    """The time up to which the log is known to be complete."""
    readings: dict[str, Reading] = {}
    """Owners' scales that were read from the API server, by UID."""
    present: tuple[str, ...] = ()
    """The UIDs of evicted pods that a live read found still in place."""
    budget: Budget | None = None
    """The budget as the API server last gave it, if that is ahead of the log."""


class Status(Struct, frozen=True, omit_defaults=True):
    expected: int
    desired: int
    healthy: int
    allowed: int
    disrupted: dict[str, int] = {}
    error: str = ""

    @property
    def reason(self) -> str:
        if self.error:
            return SYNC_FAILED
        return "SufficientPods" if self.allowed else "InsufficientPods"


class Assessment(NamedTuple):
    status: Status | None
    """None if the owners in `unread` must first be read from the API server."""
    unread: tuple[Owner, ...] = ()
    overdue: tuple[Pod, ...] = ()
    """Evicted pods that should be gone by now.

    Each keeps its `disruptedPods` entry until a live read confirms that it was not deleted.
    """
    wake_at: float | None = None


def uses_scale(budget: Budget) -> bool:
    return budget.max_unavailable is not None or isinstance(budget.min_available, str)


def reported(budget: Budget) -> Status:
    """The status that the budget has now."""
    return Status(
        budget.expected_pods,
        budget.desired_healthy,
        budget.current_healthy,
        budget.disruptions_allowed,
        budget.disrupted_pods,
    )


def assess(index: Index, tally: Tally, given: Given, now: float) -> Assessment:
    budget = given.budget or tally.budget
    expected = 0 if budget.min_available is None else tally.matched
    if budget.selector and not selectors.valid(budget.selector):
        return _failed(budget, "the selector is invalid")
    if uses_scale(budget):
        scale = index.scale(tally, given.readings)
        if scale.unread:
            return Assessment(None, scale.unread)
        if scale.error:
            return _failed(budget, scale.error)
        if scale.total > _MAX_COUNT:
            return _failed(budget, f"its pods' owners want more than {_MAX_COUNT} pods")
        expected = scale.total
    try:
        desired = desired_healthy(budget, expected)
    except ValueError as error:
        return _failed(budget, str(error))
    kept, leaving, wake_at = _evictions(index, budget, given, now)
    current = tally.healthy - sum(map(healthy, leaving))
    allowed = max(0, current - desired) if expected > 0 else 0
    overdue = tuple(pod for pod in leaving if now >= kept[pod.name] + given.timeout)
    return Assessment(Status(expected, desired, current, allowed, kept), (), overdue, wake_at)


def desired_healthy(budget: Budget, expected: int) -> int:
    if budget.max_unavailable is not None:
        return max(0, expected - _scaled(budget.max_unavailable, expected))
    return _scaled(budget.min_available or 0, expected)


def outdated(budget: Budget, status: Status) -> bool:
    """Whether the budget's status must be written to match `status`."""
    if budget.condition_reason != status.reason:
        return True
    if status.error:
        return budget.disruptions_allowed != 0
    generations = budget.observed_generation, budget.condition_generation
    return status != reported(budget) or generations != (budget.generation, budget.generation)


def loosens(budget: Budget, status: Status) -> bool:
    """Whether writing the status could let through an eviction that is refused now."""
    return not status.error and (
        status.allowed > budget.disruptions_allowed
        or status.desired < budget.desired_healthy
        # The API server admits the eviction of an unready pod once enough others are healthy.
        or (status.healthy >= status.desired and budget.current_healthy < budget.desired_healthy)
        or (status.allowed > 0 and budget.observed_generation != budget.generation)
    )


def findings(budget: Budget, status: Status) -> list[Finding]:
    said = reported(budget)
    if status.error:
        actual = f"its status cannot be worked out: {status.error}"
    else:
        actual = (
            f"{status.healthy} of {status.expected} pods are healthy and "
            f"{status.desired} must be, which allows {status.allowed}"
        )
    if said.allowed > status.allowed:
        return [Finding(budget, "budget-too-open", f"allows {said.allowed}, but {actual}")]
    if status.error:
        return [Finding(budget, "budget-broken", f"allows no eviction, since {actual}")]
    if said != status:
        summary = f"reports {said.healthy} of {said.expected} and allows {said.allowed}; {actual}"
        return [Finding(budget, "budget-status", summary)]
    return []


def target_expires_at(pod: Pod, timeout: float) -> float | None:
    """When a DisruptionTarget condition that led to no deletion is to be reset."""
    if pod.disruption_reason in ("", "TerminationByKubelet") or not pod.active:
        return None
    return pod.disruption_at + timeout


def _scaled(amount: int | str, total: int) -> int:
    if isinstance(amount, int):
        return amount
    if not _PERCENTAGE.fullmatch(amount):
        raise ValueError(f"{amount!r} is neither a number nor a percentage")
    return -(-int(amount[:-1]) * total // 100)


def _failed(budget: Budget, error: str) -> Assessment:
    said = reported(budget)
    return Assessment(Status(said.expected, said.desired, said.healthy, 0, said.disrupted, error))


def _evictions(
    index: Index, budget: Budget, given: Given, now: float
) -> tuple[dict[str, int], list[Pod], float | None]:
    """The `disruptedPods` entries to keep, the pods yet to leave, and when to check again.

    The API server adds an entry when it admits an eviction, before it deletes the pod. If the entry
    were dropped while a lagging log still showed the pod as healthy, the pod would be counted again
    and the budget would open. So an entry stays until the log has caught up with the eviction.
    """
    kept, leaving, wake = {}, [], []
    for name, at in budget.disrupted_pods.items():
        pod = index.pod_named(budget.namespace, name)
        if pod and pod.created_at > at:
            continue  # a newer pod with the same name
        if pod and not pod.terminating and selectors.matches(budget.selector, pod.labels):
            expires_at = at + given.timeout
            if now < expires_at or pod.uid not in given.present:
                kept[name] = at
                leaving.append(pod)
                wake.append(expires_at if now < expires_at else now + 1)
            continue
        deletion_requested_at = max(pod.disruption_at, pod.deletion_requested_at) if pod else 0
        shown = pod and pod.terminating and deletion_requested_at >= at
        if not shown and given.fresh_at <= at + 1:
            kept[name] = at
            wake.append(now + 0.5)
    return kept, leaving, min(wake, default=None)
