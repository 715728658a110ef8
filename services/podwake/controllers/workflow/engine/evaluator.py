"""Walks a workflow's templates during one pass, and takes each as far as it can go now."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from podwake.controllers.workflow.engine import limits, meter, names, parameters, times
from podwake.controllers.workflow.engine.assessment import assess
from podwake.controllers.workflow.engine.cleanup import stopping_until
from podwake.controllers.workflow.engine.cluster_state import (
    ClusterState,
    ObjectWrite,
    ObservedPod,
    run_number,
)
from podwake.controllers.workflow.engine.errors import Ended, Invalid
from podwake.controllers.workflow.engine.execution import Call, Execution, Frame, PodRequest
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import (
    ResolvedTemplate,
    TemplateLibrary,
    is_dynamic,
)
from podwake.controllers.workflow.engine.lock_state import Holders, LockUse
from podwake.controllers.workflow.engine.nodes import (
    ERROR,
    FAILED,
    Flags,
    Node,
    Nodes,
)
from podwake.controllers.workflow.engine.samples import Sample
from podwake.controllers.workflow.engine.spec import (
    Invocation,
    Json,
    RetryStrategy,
    Spec,
    Step,
)
from podwake.controllers.workflow.engine.starting import LEAVES, rendered_target, start
from podwake.controllers.workflow.engine.substitution import Scope, as_text
from podwake.controllers.workflow.engine.validation import Validator
from podwake.controllers.workflow.engine.variables import Globals

_PAST_DEADLINE = "Step exceeded its deadline"
_RECHECK_UNSENT = 5.0
_GROUP_PREFIX = re.compile(r"^(\[\d+\])?\.")


Runner = Callable[["Evaluator", Execution], None]


@dataclass
class Evaluator:
    """The state of one pass. It edits `nodes` and `status` in place."""

    metadata: Json
    spec: Spec
    status: Json
    nodes: Nodes
    cluster: ClusterState
    now: float
    runners: Mapping[str, Runner]
    feature_types: Sequence[type[Feature]]
    """Both come from `registry`, whose modules import this one."""
    pod_requests: dict[str, PodRequest] = field(default_factory=dict)
    object_writes: list[ObjectWrite] = field(default_factory=list)
    lock_use: LockUse = field(default_factory=LockUse)
    lock_holders: Holders = field(default_factory=dict)
    """This workflow's, with those that have only reserved a lock."""
    observed: dict[str, ObservedPod] = field(default_factory=dict)
    """By node ID, the pods of the present run."""
    samples: list[Sample] = field(default_factory=list)
    wake_at: float = math.inf
    finished_when_held: int | None = None
    """How many nodes had finished in this pass when parallelism first held a node back."""

    def __post_init__(self) -> None:
        self.name: str = self.metadata["name"]
        self.holder = f"{self.metadata['namespace']}/{self.name}"
        """The workflow's name as the holder of a lock."""
        self.library = TemplateLibrary(self.name, self.spec, self.status, self.cluster)
        self.globals = Globals(
            self.metadata, self.spec, self.status, self.nodes, self.cluster, self.now
        )
        self._to_announce: set[str] = set()
        self._noted = 0
        self.has_pod = set(self.cluster.launching)
        self.unsent_bytes = self.cluster.unsent_bytes
        self.deadline = math.inf
        if self.spec.active_deadline_seconds is not None:
            started = times.parse_time(self.status["startedAt"])
            self.deadline = started + self.spec.active_deadline_seconds
        self.features = [feature(self) for feature in self.feature_types]
        self.validator = Validator(self.spec, self.library, self.globals.scope, self.features)

    @property
    def stopped(self) -> str:
        return f"Stopped with strategy '{self.spec.shutdown}'"

    def due(self, at: float) -> bool:
        """Whether that time has come. If not, the workflow is woken when it does."""
        if at > self.now:
            self.wake_at = min(self.wake_at, at)
        return at <= self.now

    def end_if_interrupted(self) -> None:
        """For a workflow that has yet to begin its work."""
        if self.spec.shutdown or self.due(self.deadline):
            raise Ended(FAILED, self.stopped if self.spec.shutdown else _PAST_DEADLINE)

    def track_pods(self) -> None:
        """Update unfinished Pod and Suspend nodes, even while the workflow is suspended."""
        run = run_number(self.metadata["annotations"])
        current = (
            seen for seen in self.cluster.pods if seen.run == run and not seen.gone_before_start
        )
        latest = {s.pod.workflow_node: s for s in sorted(current, key=lambda s: s.pod.revision)}
        self.observed = latest
        self.has_pod.update(latest)
        ending = self.spec.shutdown or self.due(self.deadline)
        for node in self.nodes:
            if node.finished or node.type not in LEAVES:
                continue
            if seen := latest.get(node.id):
                assess(node, seen, self.nodes)
            elif problem := self.cluster.launch_problems.get(node.id):
                node.message = problem.message
                if problem.final:
                    self.nodes.finish(node, ERROR, problem.message)
            if ending and not node.finished:
                self.interrupt(node, self.nodes.in_handler(node))

    def resolve(
        self, invocation: Invocation, scope: Scope, frame: Frame | None
    ) -> ResolvedTemplate:
        caller = frame.resolved if frame else None
        if not is_dynamic(invocation):
            return self.library.resolve(invocation, caller)
        resolved = self.library.resolve(rendered_target(invocation, scope), caller)
        self.validator.check_template(resolved)
        return resolved

    def execute(self, call: Call) -> Node | None:
        """Start or continue a call. Returns its node, or None if it may not start yet."""
        meter.tick()
        node = self.nodes.named(call.name)
        if node and node.finished:
            return self._announce(node, call)
        try:
            target = self.resolve(call.invocation, call.scope, call.frame)
            template = target.template
            if node is None and self.must_wait(call, template.type):
                return None
            if node and node.id in self.has_pod and not template.watched:
                return node
            retried = call.attempt is None and self.retry_strategy(target)
            kind, new = "Retry" if retried else template.type, node is None
            node = node or start(self, call, target, kind)
            execution = Execution(node, call, target, self.scope(call, target, node), new)
            # Called from here, as each frame is on Python's stack once for each level of nesting.
            if self._admit(execution):
                self.runners[kind](self, execution)
        except Invalid as error:
            node = node or self.add(call.name, "Skipped", call.frame, call.after, call)
            self.nodes.finish(node, ERROR, str(error))
        return self._announce(node, call) if node.finished else node

    def retry_strategy(self, target: ResolvedTemplate) -> RetryStrategy | None:
        return target.template.retry_strategy or self.spec.retry_strategy

    def handle_exit(self, call: Call) -> bool:
        """Run a handler. Returns whether it has finished, or is not to run at all."""
        if self.spec.shutdown == "Terminate" and not self.nodes.named(call.name):
            return True
        # A handler must not overtake a step that has been stopped.
        ending = not call.after or self.spec.shutdown or self.deadline <= self.now
        waits = ending and not self.nodes.named(call.name) and self.is_stopping()
        node = None if waits else self.execute(call)
        if node is None and call.frame:
            call.frame.handler_pending = True
        return node is not None and node.finished

    def add(
        self,
        name: str,
        kind: str,
        frame: Frame | None,
        after: Sequence[Node],
        call: Call | None = None,
    ) -> Node:
        node = Node(name=name, display_name=name, type=kind, template_scope=self.library.home)
        if frame:
            node.boundary = frame.node.id
            node.template_scope = frame.resolved.home
            node.display_name = _GROUP_PREFIX.sub("", name.removeprefix(frame.node.name))
        if call:
            node.template_name = call.invocation.template
            node.template_ref = call.invocation.template_ref
            if call.hooked or call.attempt is not None:
                node.node_flag = Flags(call.hooked, call.attempt is not None)
        return self.nodes.add(node, after)

    def is_stopping(self) -> bool:
        """Whether a step that has been stopped still runs."""
        known = ((self.nodes.by_id.get(id_), seen) for id_, seen in self.observed.items())
        return any(node and not self.due(stopping_until(node, seen)) for node, seen in known)

    def _admit(self, execution: Execution) -> bool:
        node = execution.node
        if execution.new:
            for feature in self.features:
                feature.started(execution)
            if node.type in LEAVES and not node.finished:
                self.interrupt(node, execution.call.in_handler)
        if node.finished:
            return False
        return node.id in self.has_pod or all(feature.admit(execution) for feature in self.features)

    def _announce(self, node: Node, call: Call) -> Node:
        """Tell the features, once, if the node has finished in this pass."""
        self._to_announce.update(n.id for n in self.nodes.newly_finished[self._noted :])
        self._noted = len(self.nodes.newly_finished)
        if node.id in self._to_announce:
            self._to_announce.remove(node.id)
            for feature in self.features:
                feature.finished(node, call)
        return node

    def must_wait(self, call: Call, kind: str) -> bool:
        """Whether `parallelism`, `failFast` or a backlog of pods keeps the call from starting."""
        nodes, frame = self.nodes, call.frame
        full = kind == "Pod" and 0 < self.spec.parallelism <= nodes.active_pods
        if kind == "Pod" and self.unsent_bytes >= limits.UNSENT_BYTES:
            full, self.wake_at = True, min(self.wake_at, self.now + _RECHECK_UNSENT)
        if frame:
            parent = frame.resolved.template
            if parent.fail_fast and frame.node.id in nodes.has_failure and not call.hooked:
                return True
            full = full or 0 < parent.parallelism <= nodes.active[frame.node.id]
        if full and self.finished_when_held is None:
            self.finished_when_held = len(nodes.newly_finished)
        return full

    def scope(self, call: Call, target: ResolvedTemplate, node: Node | None) -> Scope:
        inputs = node.inputs.parameters if node and node.inputs else []
        values = parameters.input_variables(inputs) | {"node.name": call.name}
        if call.attempt is not None or self.retry_strategy(target):
            values["retries"] = str(call.attempt or 0)
        step = call.invocation if isinstance(call.invocation, Step) else None
        if step and call.frame:
            values[f"{call.frame.resolved.call_prefix}.name"] = step.name

        def lookup(name: str) -> str | None:
            if name == "pod.name" and target.template.type == "Pod":
                node_id = names.node_id(self.name, call.name)
                return names.pod_name(self.name, node_id, target.template.name)
            if name == "inputs.parameters":
                return as_text([{"name": p.name, "value": p.value} for p in inputs])
            if name in values:
                return values[name]
            found = (feature.variable(name, call, target) for feature in self.features)
            return next((value for value in found if value is not None), None)

        inline = step is not None and step.inline is not None
        return (call.scope if inline else self.globals.scope).with_lookup(lookup)

    def interrupt(self, node: Node, in_handler: bool, phase: str = FAILED) -> bool:
        """Fail the node if a shutdown or the deadline applies to it."""
        shutdown = self.spec.shutdown
        if shutdown == "Terminate" or (shutdown and not in_handler):
            # Argo writes two spaces here for a node with a pod, and tools match on its text.
            gap = "  " if node.id in self.has_pod else " "
            message = f"workflow shutdown with strategy:{gap}{shutdown}"
            self.nodes.finish(node, phase, message if node.type == "Pod" else self.stopped)
        elif not in_handler and self.due(self.deadline):
            self.nodes.finish(node, phase, _PAST_DEADLINE)
        return node.finished
