"""PodDisruptionBudgets."""

import msgspec

from podwake.kinds import shapes
from podwake.kinds.base import Detail, Owner, Selecting
from podwake.kinds.bounds import bounded
from podwake.kinds.declaration import Kind, Texts
from podwake.kinds.messages import controllers
from podwake.kinds.projection import Data, find_condition, seconds, selecting

BUDGET = "PodDisruptionBudget"


class Budget(Selecting, frozen=True, kw_only=True):
    kind = BUDGET
    # With neither minAvailable nor maxUnavailable, a budget expects no pods and allows no eviction.
    essential = (
        *Selecting.essential,
        *("expected_pods", "desired_healthy", "current_healthy", "disruptions_allowed"),
        *("condition_reason", "condition_generation"),
    )
    largest = 1 << 20  # disruptedPods can have 2,000 entries

    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_policy: str = ""
    expected_pods: int = 0
    desired_healthy: int = 0
    current_healthy: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, int] = {}
    condition_reason: str = ""
    condition_generation: int = 0
    condition_at: int | None = None
    """When the DisruptionAllowed condition last changed its status."""
    condition_detail: Detail | None = None
    """That condition's message, if it has a known form."""
    owners: tuple[Owner, ...] | None = None
    """All of its owner references: an operator need not mark its own as the controller."""


class _BudgetSpec(shapes.Shape, frozen=True):
    selector: shapes.Selector | None = None
    minAvailable: int | str | None = None
    maxUnavailable: int | str | None = None
    unhealthyPodEvictionPolicy: str = ""


class _BudgetStatus(shapes.Shape, frozen=True):
    observedGeneration: int = 0
    expectedPods: int = 0
    desiredHealthy: int = 0
    currentHealthy: int = 0
    disruptionsAllowed: int = 0
    disruptedPods: dict[str, shapes.Time] = {}
    conditions: tuple[shapes.Condition, ...] = ()


class _Budget(shapes.Shape, frozen=True):
    metadata: shapes.ManagedMeta
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


_budget = msgspec.json.Decoder(_Budget).decode


def project_budget(data: Data) -> Budget:
    return bounded(Budget, _project, data)


def _project(data: Data) -> Budget:
    shape = _budget(data)
    spec, status = shape.spec, shape.status
    condition = find_condition(status.conditions, "DisruptionAllowed")
    return Budget(
        **selecting(shape.metadata, spec.selector, status.observedGeneration),
        min_available=spec.minAvailable,
        max_unavailable=spec.maxUnavailable,
        unhealthy_policy=spec.unhealthyPodEvictionPolicy,
        expected_pods=status.expectedPods,
        desired_healthy=status.desiredHealthy,
        current_healthy=status.currentHealthy,
        disruptions_allowed=status.disruptionsAllowed,
        disrupted_pods={name: seconds(at) for name, at in status.disruptedPods.items()},
        condition_reason=condition.reason,
        condition_generation=condition.observedGeneration,
        condition_at=seconds(condition.lastTransitionTime),
        condition_detail=controllers.CONDITIONS.parse(condition.message),
        owners=tuple(
            Owner(one.apiVersion, one.kind, one.name, one.uid)
            for one in shape.metadata.ownerReferences
        ),
    )


def budget_spec(budget: Budget) -> str:
    if budget.max_unavailable is not None:
        return f"maxUnavailable {budget.max_unavailable}"
    return "no limit" if budget.min_available is None else f"minAvailable {budget.min_available}"


def arithmetic(budget: Budget) -> str:
    return (
        f"{budget_spec(budget)} of {budget.expected_pods} needs {budget.desired_healthy} healthy; "
        f"with {budget.current_healthy} healthy it allows {budget.disruptions_allowed}"
    )


def _columns(budget: Budget) -> Texts:
    return {
        "budget": budget_spec(budget),
        "healthy": f"{budget.current_healthy}/{budget.expected_pods}",
        "allowed": str(budget.disruptions_allowed),
    }


KINDS = (
    Kind(
        record=Budget,
        api_version="policy/v1",
        plural="poddisruptionbudgets",
        short_names=("pdb", "pdbs", "budget", "budgets"),
        topic="pdbs",
        schema="budget",
        version=2,
        explanatory=("owners",),
        project=project_budget,
        columns=_columns,
        traits=lambda budget: {"status": arithmetic(budget)},
        required=True,
        keeps_every_revision=True,
    ),
)
