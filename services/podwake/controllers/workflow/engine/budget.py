"""`podDisruptionBudget`: a budget that is created before the first pod, and deleted at the end."""

import msgspec

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.cluster_state import ObjectWrite, ResourceRef
from podwake.controllers.workflow.engine.errors import Ended
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.nodes import ERROR, PENDING
from podwake.controllers.workflow.engine.spec import Json
from podwake.kinds.budget import BUDGET


class DisruptionBudget(Feature):
    def before_walk(self) -> bool:
        evaluator = self.evaluator
        if evaluator.spec.pod_disruption_budget is None or evaluator.status["phase"] == PENDING:
            return True
        root = evaluator.nodes.named(evaluator.name)
        ending = evaluator.spec.shutdown or evaluator.due(evaluator.deadline)
        if ending or evaluator.nodes.active_pods or (root and root.finished):
            return True
        if (budget := evaluator.cluster.resource(self._ref)) is None:
            if (problem := evaluator.cluster.write_problems.get(self._ref)) and problem.final:
                raise Ended(ERROR, f"cannot create the PodDisruptionBudget: {problem.message}")
            evaluator.object_writes.append(ObjectWrite("create", self._ref, self._manifest()))
            return False
        if not self._is_ours(budget):
            raise Ended(ERROR, f"a PodDisruptionBudget named {evaluator.name} already exists")
        return True

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        evaluator = self.evaluator
        if evaluator.spec.pod_disruption_budget is None or outcome is None:
            return True
        budget = evaluator.cluster.resource(self._ref)
        if not budget or not self._is_ours(budget) or "deletionTimestamp" in budget["metadata"]:
            return True
        if (problem := evaluator.cluster.write_problems.get(self._ref)) and problem.final:
            return True  # it goes with the workflow
        body = {"preconditions": {"uid": budget["metadata"]["uid"]}}
        evaluator.object_writes.append(ObjectWrite("delete", self._ref, body))
        return False

    @property
    def _ref(self) -> ResourceRef:
        return ResourceRef(BUDGET, self.evaluator.name)

    def _is_ours(self, budget: Json) -> bool:
        owners = budget["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == self.evaluator.metadata["uid"] for owner in owners)

    def _manifest(self) -> Json:
        evaluator = self.evaluator
        labels = {names.WORKFLOW: evaluator.name}
        owner = names.owner_reference("Workflow", evaluator.metadata)
        spec = msgspec.to_builtins(evaluator.spec.pod_disruption_budget)
        return {
            "metadata": {"name": evaluator.name, "labels": labels, "ownerReferences": [owner]},
            "spec": spec | {"selector": {"matchLabels": labels}},
        }
