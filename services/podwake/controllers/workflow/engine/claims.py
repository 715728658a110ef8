"""`volumeClaimTemplates`: claims that are created before the first node, and deleted at the end.

Whoever may edit the workflow can list any claim in its status. So a claim is adopted or deleted
only after a live read has shown that this workflow owns it.
"""

import msgspec

from podwake.controllers.workflow.engine import meter, names
from podwake.controllers.workflow.engine.cluster_state import ObjectWrite, ResourceRef
from podwake.controllers.workflow.engine.errors import Ended, Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.nodes import ERROR, PENDING, SUCCEEDED
from podwake.controllers.workflow.engine.spec import Json, handlers
from podwake.controllers.workflow.engine.spec.claims import ClaimTemplate
from podwake.kinds.volume import VolumeClaim

_STATUS = "persistentVolumeClaims"
_PROTECTION = "kubernetes.io/pvc-protection"
_MOST = 32
_RECHECK = 5.0


class Claims(Feature):
    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._templates = evaluator.spec.volume_claim_templates
        evaluator.spec.volumes += map(self._volume, self._templates)

    def check_workflow(self) -> None:
        given = {template.metadata.name for template in self._templates}
        if len(given) > _MOST:
            raise Invalid(f"spec.volumeClaimTemplates has more than {_MOST} entries")
        if len(given) < len(self._templates) or "" in given:
            raise Invalid("spec.volumeClaimTemplates: a name is empty or not unique")
        for template in self._templates:
            self._manifest(template)

    def before_walk(self) -> bool:
        evaluator, status = self.evaluator, self.evaluator.status
        made = status.get(_STATUS) or []
        missing = [template for template in self._templates if self._volume(template) not in made]
        if not missing or status["phase"] == PENDING or self._work_is_done():
            return True
        evaluator.end_if_interrupted()
        status.pop("message", None)
        ready = [self._volume(template) for template in missing if self._provide(template)]
        if ready:
            status[_STATUS] = [*made, *ready]
        return len(ready) == len(missing)

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        always = self.evaluator.spec.volume_claim_gc.strategy == "OnWorkflowCompletion"
        if not self._templates or not outcome or not (always or outcome[0] == SUCCEEDED):
            return True
        status, asked = self.evaluator.status, len(self.evaluator.object_writes)
        left = [self._volume(template) for template in self._templates if self._delete(template)]
        status.pop(_STATUS, None)
        if left:
            status[_STATUS] = left
        return all(write.verb != "delete" for write in self.evaluator.object_writes[asked:])

    def _work_is_done(self) -> bool:
        """Whether claims are missing from the status because they are being deleted."""
        name = self.evaluator.name
        last = self.evaluator.nodes.named(
            names.handler_name(name) if "exit" in handlers(self.evaluator.spec) else name
        )
        return last is not None and last.finished

    def _provide(self, template: ClaimTemplate) -> bool:
        """Returns whether the claim is ready for pods to use."""
        evaluator, ref = self.evaluator, self._ref(template)
        claim = evaluator.cluster.resource(ref)
        if claim is None:
            if problem := evaluator.cluster.write_problems.get(ref):
                evaluator.status["message"] = f"cannot create claim {ref.name}: {problem.message}"
                if problem.final:
                    raise Ended(ERROR, evaluator.status["message"])
            evaluator.object_writes.append(ObjectWrite("create", ref, self._manifest(template)))
            return False
        if "deletionTimestamp" in claim["metadata"]:
            evaluator.status["message"] = f"waiting for an earlier claim named {ref.name} to go"
            evaluator.due(evaluator.now + _RECHECK)
            return False
        if not self._is_ours(claim):
            raise Ended(ERROR, f"claim {ref.name} already exists, and is not this workflow's")
        return True

    def _delete(self, template: ClaimTemplate) -> bool:
        """Returns whether the claim is still there. One that cannot be deleted is left."""
        evaluator, ref = self.evaluator, self._ref(template)
        claim = evaluator.cluster.resource(ref)
        if claim is None or not self._is_ours(claim):
            return False
        meta = claim["metadata"]
        if "deletionTimestamp" not in meta:
            if not (problem := evaluator.cluster.write_problems.get(ref)) or not problem.final:
                body = {"preconditions": {"uid": meta["uid"]}}
                evaluator.object_writes.append(ObjectWrite("delete", ref, body))
            return True
        # Kubernetes keeps a claim for as long as a pod names it, even a finished one.
        idle = all(seen.gone or seen.pod.terminal for seen in evaluator.cluster.pods)
        if idle and _PROTECTION in meta.get("finalizers", ()):
            others = [name for name in meta["finalizers"] if name != _PROTECTION]
            patch = {"resourceVersion": meta["resourceVersion"], "finalizers": others}
            evaluator.object_writes.append(ObjectWrite("patch", ref, {"metadata": patch}))
        return False

    def _is_ours(self, claim: Json) -> bool:
        owners = claim["metadata"].get("ownerReferences", ())
        return any(owner["uid"] == self.evaluator.metadata["uid"] for owner in owners)

    def _ref(self, template: ClaimTemplate) -> ResourceRef:
        return ResourceRef(VolumeClaim.kind, f"{self.evaluator.name}-{self._name(template)}")

    def _name(self, template: ClaimTemplate) -> str:
        return self.evaluator.globals.scope.text(template.metadata.name)

    def _volume(self, template: ClaimTemplate) -> Json:
        meter.tick()
        source = {"claimName": self._ref(template).name}
        return {"name": self._name(template), "persistentVolumeClaim": source}

    def _manifest(self, template: ClaimTemplate) -> Json:
        evaluator = self.evaluator
        claim = evaluator.globals.scope.render(msgspec.to_builtins(template))
        metadata = claim["metadata"] | {
            "name": self._ref(template).name,
            "labels": claim["metadata"].get("labels", {}) | {names.WORKFLOW: evaluator.name},
            "ownerReferences": [names.owner_reference("Workflow", evaluator.metadata)],
        }
        return {"metadata": metadata, "spec": claim["spec"]}
