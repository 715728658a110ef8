"""From a Workflow object and the facts about its pods, to the next object and what follows."""

import math
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from podwake.controllers.workflow.engine import cleanup, dag, limits, names, packing, steps, times
from podwake.controllers.workflow.engine.cleanup import CleanupPlan
from podwake.controllers.workflow.engine.errors import Abort, Invalid
from podwake.controllers.workflow.engine.facts import Facts, run_number
from podwake.controllers.workflow.engine.library import effective_spec
from podwake.controllers.workflow.engine.nodes import BAD, ERROR, FAILED, RUNNING, SUCCEEDED, Nodes
from podwake.controllers.workflow.engine.run import Call, Run, Wanted
from podwake.controllers.workflow.engine.spec import Invocation, Json, Spec, exit_handler, parse
from podwake.kinds.base import INSTANCE_LABEL

_COMPOSITES = {"Steps": steps.evaluate, "DAG": dag.evaluate}
_RESERVED = (INSTANCE_LABEL, names.PHASE, names.COMPLETED, names.RUN)
_ETCD_BYTES = limits.OBJECT_BYTES * 3 // 2


@dataclass(frozen=True, slots=True)
class Plan:
    """Nothing in it may be acted on before `workflow` is saved: that is the write-ahead record."""

    workflow: Json
    changed: bool
    nodes: Nodes
    cleanup: CleanupPlan
    wanted: list[Wanted] = field(default_factory=list)
    wake_at: float = math.inf


def is_over(workflow: Json) -> bool:
    return bool((workflow["metadata"].get("labels") or {}).get(names.COMPLETED) == "true")


def advance(workflow: Json, facts: Facts, now: float) -> Plan:
    """Raises `Need` for a resource that `facts` lacks. Leaves its arguments as they are."""
    try:
        draft = _Draft(workflow, now)
        if not is_over(workflow):
            draft.evaluate(facts)
        return draft.plan(facts)
    except Abort as error:
        return abandon(workflow, facts, now, str(error))
    except (RecursionError, msgspec.ValidationError):
        return abandon(workflow, facts, now, "the workflow is nested too deeply or is malformed")


def abandon(workflow: Json, facts: Facts, now: float, message: str) -> Plan:
    """End the workflow in Error as it was last saved, without the pass that could not be made."""
    try:
        draft = _Draft(workflow, now)
    except (Abort, msgspec.ValidationError):
        draft = _Draft(workflow | {"status": {}}, now)
    if not is_over(workflow):
        draft.end(ERROR, message)
    return draft.plan(facts, _ETCD_BYTES)


class _Draft:
    """A copy of the workflow that can be changed."""

    def __init__(self, workflow: Json, now: float) -> None:
        self._saved = workflow
        self._now = now
        # The server keeps its own managedFields when a write has none.
        self._metadata = {k: v for k, v in workflow["metadata"].items() if k != "managedFields"}
        for part in ("labels", "annotations"):
            self._metadata[part] = dict(self._metadata.get(part) or {})
        status = msgspec.convert(workflow.get("status") or {}, Json)
        self._saved_nodes = packing.unpack(status)
        self._status = {k: v for k, v in status.items() if k not in ("nodes", "compressedNodes")}
        self._before = msgspec.json.encode([self._metadata, self._status])
        self._nodes = Nodes(self._metadata["name"], self._saved_nodes, times.stamp(now))
        self._run: Run | None = None

    def evaluate(self, facts: Facts) -> None:
        starting = names.COMPLETED not in self._metadata["labels"]
        self._status["startedAt"] = self._status.get("startedAt") or times.stamp(self._now)
        self._set_phase(RUNNING)
        try:
            raw = effective_spec(self._saved, self._status, facts)
            spec = parse(raw, Spec, "spec")
            run = Run(
                self._metadata, spec, self._status, self._nodes, facts, self._now, _COMPOSITES
            )
            if starting or not self._nodes.by_id:
                self._start(run, raw)
        except Invalid as error:
            self.end(FAILED, f"invalid spec: {error}")
            return
        run.track_pods()
        outcome = None if spec.suspend else _roll_up(run)
        run.globals.export()
        if outcome:
            self.end(*outcome)
        else:
            self._run = run

    def end(self, phase: str, message: str) -> None:
        self._nodes.finish_all(self._nodes, phase if phase in BAD else FAILED, message[:200])
        self._set_phase(phase)
        self._status["finishedAt"] = times.stamp(self._now)
        self._status["startedAt"] = self._status.get("startedAt") or self._status["finishedAt"]
        self._status["conditions"] = [{"type": "Completed", "status": "True"}]
        if message:
            self._status["message"] = message[:4096]
        annotations = self._metadata["annotations"]
        annotations[names.RUN] = str(run_number(annotations) + 1)

    def plan(self, facts: Facts, limit: int = limits.OBJECT_BYTES) -> Plan:
        workflow = self._saved | {"metadata": self._metadata, "status": self._status}
        changed = False
        if not is_over(self._saved):
            with suppress(ValueError):  # someone has edited a cycle into the nodes
                self._status["progress"] = self._nodes.tally()
            nodes = msgspec.to_builtins(self._nodes.by_id)
            after = msgspec.json.encode([self._metadata, self._status])
            changed = after != self._before or nodes != self._saved_nodes
            if changed:
                workflow = packing.pack(workflow, nodes, limit)
        cleanup_plan = cleanup.plan(workflow, self._nodes.by_id, facts.pods, self._now)
        run = self._run
        return Plan(
            workflow if changed else self._saved,
            changed,
            self._nodes,
            cleanup_plan,
            [w for w in run.wanted.values() if not run.nodes.by_id[w.node].finished] if run else [],
            min(cleanup_plan.wake_at, run.wake_at if run else math.inf),
        )

    def _start(self, run: Run, raw: Json) -> None:
        if len(run.name) > names.MAX_WORKFLOW_NAME:
            raise Invalid(f"the name is longer than {names.MAX_WORKFLOW_NAME} characters")
        extra = run.spec.workflow_metadata
        for part, entries in (("labels", extra.labels), ("annotations", extra.annotations)):
            rendered = run.globals.scope.render(entries)
            self._metadata[part] |= {k: v for k, v in rendered.items() if k not in _RESERVED}
        self._metadata["annotations"][names.POD_NAME_FORMAT] = "v2"
        run.validator.check_workflow(raw)

    def _set_phase(self, phase: str) -> None:
        self._status["phase"] = phase
        completed = "false" if phase == RUNNING else "true"
        self._metadata["labels"] |= {names.PHASE: phase, names.COMPLETED: completed}


def _roll_up(run: Run) -> tuple[str, str] | None:
    """Run all that can run. Returns the workflow's phase and message once it is over."""
    while True:
        run.held_at = None
        outcome = _run_roots(run)
        # Go round again if something finished, and so made room, after a node was held back.
        if outcome or run.held_at in (None, len(run.nodes.newly_finished)):
            return outcome


def _run_roots(run: Run) -> tuple[str, str] | None:
    scope = run.globals.scope
    root = run.execute(Call(run.name, Invocation(template=run.spec.entrypoint), scope))
    if root is None or not root.finished:
        return None
    phase = run.globals.outcome = root.phase if root.phase in BAD else SUCCEEDED
    if handler := exit_handler(run.spec):
        name = names.handler_name(run.name)
        if not run.handle_exit(Call(name, handler, scope, hooked=True)):
            return None
        if phase == SUCCEEDED and (node := run.nodes.named(name)) and node.phase in BAD:
            root, phase = node, node.phase
    if phase == SUCCEEDED:
        return phase, ""
    return phase, run.stopped if run.spec.shutdown else root.message
