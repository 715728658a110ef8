"""One pass: from a Workflow object and the state of its pods to a `Plan`."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from podwake.controllers.workflow.engine import (
    cleanup,
    hooks,
    limits,
    lock_state,
    meter,
    metrics,
    names,
    packing,
    workflow_metadata,
)
from podwake.controllers.workflow.engine.artifacts.collection import Collection
from podwake.controllers.workflow.engine.cleanup import CleanupPlan
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ObjectWrite, run_number
from podwake.controllers.workflow.engine.errors import Abort, Ended, Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Call, PodRequest
from podwake.controllers.workflow.engine.library import effective_spec
from podwake.controllers.workflow.engine.nodes import (
    ERROR,
    FAILED,
    FAILED_OR_ERROR,
    PENDING,
    RUNNING,
    SUCCEEDED,
    Nodes,
)
from podwake.controllers.workflow.engine.registry import FEATURES, RUNNERS
from podwake.controllers.workflow.engine.samples import Sample
from podwake.controllers.workflow.engine.spec import Invocation, Json, Spec, parse
from podwake.kinds.times import stamp

_ETCD_BYTES = limits.OBJECT_BYTES * 3 // 2


@dataclass(frozen=True, slots=True)
class Plan:
    """The result of a pass.

    `workflow` is the write-ahead record: save it before acting on any other field.
    """

    workflow: Json
    changed: bool
    """Whether `workflow` differs from the object that was passed in, and so needs saving."""
    nodes: Nodes
    cleanup: CleanupPlan
    pod_requests: list[PodRequest] = field(default_factory=list)
    wake_at: float = math.inf
    object_writes: list[ObjectWrite] = field(default_factory=list)
    lock_use: lock_state.LockUse = field(default_factory=lock_state.LockUse)
    samples: list[Sample] = field(default_factory=list)


def is_completed(workflow: Json) -> bool:
    return bool((workflow["metadata"].get("labels") or {}).get(names.COMPLETED) == "true")


def advance(
    workflow: Json, cluster: ClusterState, now: float, checkpoint: Callable[[], None] = lambda: None
) -> Plan:
    """Make one pass, without changing the arguments.

    Raises `ResourceNeeded` if the workflow uses an object that `cluster.resources` lacks.
    `meter.metering` describes `checkpoint`.
    """
    try:
        with meter.metering(checkpoint):
            draft = _Draft(workflow, now)
            if is_completed(workflow):
                pass
            elif "deletionTimestamp" in workflow["metadata"]:
                draft.end(FAILED, "the workflow was deleted")
            else:
                draft.evaluate(cluster)
            draft.collect_artifacts(cluster)
            return draft.plan(cluster)
    except Abort as error:
        return end_in_error(workflow, cluster, now, str(error))
    except (RecursionError, msgspec.ValidationError):
        return end_in_error(
            workflow, cluster, now, "the workflow is nested too deeply or is malformed"
        )


def end_in_error(workflow: Json, cluster: ClusterState, now: float, message: str) -> Plan:
    """Discard a pass that cannot be completed or saved, and end the saved workflow in Error."""
    try:
        draft = _Draft(workflow, now)
    except (Abort, RecursionError, msgspec.ValidationError):
        draft = _Draft(workflow | {"status": {}}, now)
    if not is_completed(workflow):
        draft.end(ERROR, message)
    return draft.plan(cluster, _ETCD_BYTES)


class _Draft:
    """The copy of the workflow that a pass edits."""

    def __init__(self, workflow: Json, now: float) -> None:
        self._saved = workflow
        self._now = now
        # managedFields can be left out: the API server keeps them when a write has none.
        self._metadata = {k: v for k, v in workflow["metadata"].items() if k != "managedFields"}
        for part in ("labels", "annotations"):
            self._metadata[part] = dict(self._metadata.get(part) or {})
        status = msgspec.convert(workflow.get("status") or {}, Json)
        self._saved_nodes = packing.unpack(status)
        self._status = {k: v for k, v in status.items() if k not in ("nodes", "compressedNodes")}
        self._before = msgspec.json.encode([self._metadata, self._status])
        self._nodes = Nodes(self._metadata["name"], self._saved_nodes, stamp(now))
        self._evaluator: Evaluator | None = None
        self._samples: list[Sample] = []
        self._writes: list[ObjectWrite] = []
        self._collection: Collection | None = None

    def evaluate(self, cluster: ClusterState) -> None:
        starting = names.COMPLETED not in self._metadata["labels"]
        self._status["startedAt"] = self._status.get("startedAt") or stamp(self._now)
        self._set_phase(PENDING if self._status.get("phase") == PENDING else RUNNING)
        try:
            raw = effective_spec(self._saved, self._status, cluster)
            spec = parse(raw, Spec, "spec")
            evaluator = Evaluator(
                self._metadata,
                spec,
                self._status,
                self._nodes,
                cluster,
                self._now,
                RUNNERS,
                FEATURES,
            )
            if starting or not self._nodes.by_id:
                self._start(evaluator, raw)
        except Invalid as error:
            self.end(FAILED, f"invalid spec: {error}")
            return
        evaluator.track_pods()
        try:
            may_walk = [feature.before_walk() for feature in evaluator.features]
        except (Ended, Invalid) as error:
            self.end(*(error.outcome if isinstance(error, Ended) else (FAILED, str(error))))
            return
        outcome = _evaluate_until_blocked(evaluator) if all(may_walk) and not spec.suspend else None
        evaluator.globals.export()
        may_end = [feature.after_walk(outcome) for feature in evaluator.features]
        self._writes = evaluator.object_writes
        self._samples = evaluator.samples
        if outcome and all(may_end):
            self.end(*outcome)
            for feature in evaluator.features:
                feature.ended(outcome[0])
        else:
            self._evaluator = evaluator

    def end(self, phase: str, message: str) -> None:
        self._nodes.finish_all(
            self._nodes, phase if phase in FAILED_OR_ERROR else FAILED, message[:200]
        )
        self._set_phase(phase)
        self._status.pop(lock_state.STATUS, None)
        self._metadata["labels"].pop(names.HOLDS_LOCK, None)
        self._status["finishedAt"] = stamp(self._now)
        self._status["startedAt"] = self._status.get("startedAt") or self._status["finishedAt"]
        conditions = self._status.get("conditions") or ()
        kept = [c for c in conditions if isinstance(c, dict) and c.get("type") == metrics.CONDITION]
        self._status["conditions"] = [*kept, {"type": "Completed", "status": "True"}]
        if message:
            self._status["message"] = message[:4096]
        annotations = self._metadata["annotations"]
        annotations[names.RUN] = str(run_number(annotations) + 1)

    def collect_artifacts(self, cluster: ClusterState) -> None:
        metadata, status = self._metadata, self._status
        if is_completed({"metadata": metadata}) and names.awaits_artifact_gc(metadata):
            spec = status.get("storedWorkflowTemplateSpec") or self._saved.get("spec") or {}
            self._collection = Collection(spec, metadata, status, self._nodes, cluster, self._now)
            self._collection.advance()
            self._writes = self._writes + self._collection.writes

    def plan(self, cluster: ClusterState, limit: int = limits.OBJECT_BYTES) -> Plan:
        workflow = self._saved | {"metadata": self._metadata, "status": self._status}
        changed = False
        if not is_completed(self._saved) or self._collection:
            with suppress(ValueError):  # someone has edited a cycle into the nodes
                self._status["progress"] = self._nodes.update_progress()
            nodes = msgspec.to_builtins(self._nodes.by_id)
            after = msgspec.json.encode([self._metadata, self._status])
            changed = after != self._before or nodes != self._saved_nodes
            if changed:
                workflow = packing.pack(workflow, nodes, limit)
        cleanup_plan = cleanup.plan(workflow, self._nodes.by_id, cluster.pods, self._now)
        requests, wake_at = [], cleanup_plan.wake_at
        if self._collection:
            wake_at = min(wake_at, self._collection.wake_at)
        if evaluator := self._evaluator:
            by_id = self._nodes.by_id
            requests = [r for r in evaluator.pod_requests.values() if not by_id[r.node].finished]
            wake_at = min(wake_at, evaluator.wake_at)
        return Plan(
            workflow if changed else self._saved,
            changed,
            self._nodes,
            cleanup_plan,
            requests,
            wake_at,
            self._writes,
            evaluator.lock_use if evaluator else lock_state.LockUse(),
            self._samples,
        )

    def _start(self, evaluator: Evaluator, raw: Json) -> None:
        if len(evaluator.name) > names.MAX_WORKFLOW_NAME:
            raise Invalid(f"the name is longer than {names.MAX_WORKFLOW_NAME} characters")
        wanted = evaluator.spec.workflow_metadata
        workflow_metadata.apply(wanted, self._metadata, evaluator.globals.scope)
        self._metadata["annotations"][names.POD_NAME_FORMAT] = "v2"
        evaluator.validator.check_workflow(raw)

    def _set_phase(self, phase: str) -> None:
        self._status["phase"] = phase
        completed = "false" if phase in (PENDING, RUNNING) else "true"
        self._metadata["labels"] |= {names.PHASE: phase, names.COMPLETED: completed}


def _evaluate_until_blocked(evaluator: Evaluator) -> tuple[str, str] | None:
    """Start all that can start. Returns the workflow's phase and message if it has ended."""
    while True:
        evaluator.finished_when_held = None
        outcome = _evaluate_roots(evaluator)
        # Repeat if a node finished after parallelism held another back: a slot may be free now.
        if outcome or evaluator.finished_when_held in (None, len(evaluator.nodes.newly_finished)):
            return outcome


def _evaluate_roots(evaluator: Evaluator) -> tuple[str, str] | None:
    """Evaluate the entrypoint, and the workflow's hooks and exit handler."""
    scope = evaluator.globals.scope
    root = evaluator.execute(
        Call(evaluator.name, Invocation(template=evaluator.spec.entrypoint), scope)
    )
    if root is None:
        return None
    phase = root.phase if root.phase in FAILED_OR_ERROR else SUCCEEDED
    if root.finished:
        evaluator.globals.outcome = phase
    if not hooks.run(evaluator, evaluator.spec, root, None, scope):
        return None
    on_exit = evaluator.nodes.named(names.handler_name(evaluator.name))
    if phase == SUCCEEDED and on_exit and on_exit.phase in FAILED_OR_ERROR:
        root, phase = on_exit, on_exit.phase
    if phase == SUCCEEDED:
        return phase, ""
    return phase, evaluator.stopped if evaluator.spec.shutdown else root.message
