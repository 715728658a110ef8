"""`podDisruptionBudget`. It takes no `selector`, so that it covers only the workflow's own pods."""

from podwake.controllers.workflow.engine.spec.base import Number, SpecStruct


class BudgetSpec(SpecStruct):
    min_available: Number | None = None
    max_unavailable: Number | None = None
    unhealthy_pod_eviction_policy: str = ""
