"""Budgets that cannot do their job. The controller's findings and `check budgets` share these."""

from typing import Literal, NamedTuple

from podwake.controllers.disruption import rules
from podwake.controllers.disruption.index import Index, Tally
from podwake.kinds.budget import budget_spec
from podwake.kinds.wording import counted
from podwake.model.findings import Finding

Problem = Literal["broken", "overlap", "never", "partial", "unmanaged", "closed", "no-pods"]

LONG_CLOSED = 3600

_MOST_OWNERS = 100
"""With more, a budget is not checked against its owners, so that a decision stays cheap."""


class Fault(NamedTuple):
    problem: Problem
    text: str
    """Continues the budget's name."""


def faults(index: Index, tally: Tally, status: rules.Status) -> list[Fault]:
    found = []
    if index.overlaps(tally.budget):
        text = "shares pods with another budget, and the API evicts no pod that several select"
        found.append(Fault("overlap", text))
    if fault := why_closed(index, tally, status):
        found.append(fault)
    return found


def why_closed(index: Index, tally: Tally, status: rules.Status) -> Fault | None:
    """None if it allows an eviction. `closed` if it would, were enough of its pods healthy."""
    budget = tally.budget
    if status.error:
        return Fault(
            "broken", f"allows no eviction, as its status cannot be worked out: {status.error}"
        )
    if not tally.matched:
        return Fault("no-pods", "selects no pod, so protects nothing")
    if status.allowed:
        return None
    if budget.min_available is None and budget.max_unavailable is None:
        return Fault("never", "has neither minAvailable nor maxUnavailable, so allows no eviction")
    if not tally.owners and rules.uses_scale(budget):
        text = f"has {budget_spec(budget)}, which counts the replicas of its pods' controllers"
        return Fault("unmanaged", f"{text}; they have none, so it can never allow an eviction")
    if len(tally.owners) <= _MOST_OWNERS:
        wanted, outside = coverable(index, tally)
        if status.desired >= max(wanted, status.healthy):
            needs = f"needs {status.desired} healthy"
            if outside:
                covers = f"covers {wanted} of its owner's {counted(wanted + outside, 'pod')}"
                text = f"{covers} and {needs}, so can never allow an eviction; none is missing"
                return Fault("partial", text)
            return Fault("never", f"{needs} of {wanted}, so can never allow an eviction")
    return Fault("closed", "has too few healthy pods to allow an eviction")


def coverable(index: Index, tally: Tally) -> tuple[int, int]:
    """How many pods it would select if none were missing, and how many more their owners have."""
    present = sum(tally.staying.values())
    outside = sum(index.pods_owned[owner.uid] - count for owner, count in tally.owners.items())
    scale = index.scale(tally)
    if scale.unread or scale.error:
        return present + tally.unmanaged, outside
    wanted = max(scale.total - outside, present) if outside else scale.total
    return wanted + tally.unmanaged, outside and max(0, scale.total - wanted)


def findings(index: Index, tally: Tally, status: rules.Status, after: float) -> list[Finding]:
    """Each waits `after` seconds, as a rollout or an install passes through some faults.

    `rules.findings` reports a broken budget, and sooner.
    """
    return [
        Finding(
            tally.budget, f"budget-{problem}", text, LONG_CLOSED if problem == "closed" else after
        )
        for problem, text in faults(index, tally, status)
        if problem != "broken"
    ]
