"""Walks a workflow's templates during one pass, and takes each as far as it can go now."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from podwake.controllers.workflow.engine import limits, meter, names, parameters, retry, times
from podwake.controllers.workflow.engine.assessment import assess
from podwake.controllers.workflow.engine.cluster_state import ClusterState, run_number
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.library import (
    ResolvedTemplate,
    TemplateLibrary,
    is_dynamic,
)
from podwake.controllers.workflow.engine.nodes import (
    ERROR,
    FAILED,
    FAILED_OR_ERROR,
    PENDING,
    SUCCEEDED,
    Flags,
    Node,
    Nodes,
    Values,
)
from podwake.controllers.workflow.engine.pods import PodBuilder
from podwake.controllers.workflow.engine.spec import (
    Invocation,
    Json,
    Parameter,
    RetryStrategy,
    Spec,
    Step,
)
from podwake.controllers.workflow.engine.substitution import Scope, as_text
from podwake.controllers.workflow.engine.validation import Validator, needs_wrapper
from podwake.controllers.workflow.engine.variables import Globals

_PAST_DEADLINE = "Step exceeded its deadline"
_RECHECK_UNSENT = 5.0
_GROUP_PREFIX = re.compile(r"^(\[\d+\])?\.")


class PodRequest(NamedTuple):
    """An unfinished Pod node with no known pod. The caller must find its pod or create one."""

    node: str
    pod: str
    manifest: msgspec.Raw | None
    """As compact JSON. None if the node has been Running: a new pod would run the step twice."""
    new: bool
    """Whether this pass added the node, which proves that it has never had a pod."""


@dataclass(slots=True)
class Frame:
    """A Steps or DAG node under evaluation."""

    node: Node
    resolved: ResolvedTemplate
    scope: Scope
    depth: int
    in_handler: bool
    handler_pending: bool = False
    """Whether parallelism is keeping the exit handler of one of its steps from starting."""


@dataclass(slots=True)
class Call:
    """One use of a template, which runs as the node called `name`."""

    name: str
    invocation: Invocation
    scope: Scope
    frame: Frame | None = None
    """The calling Steps or DAG node. None for the entrypoint and the workflow's exit handler."""
    after: Sequence[Node] = ()
    """The nodes that will list the new node among their `children`."""
    hooked: bool = False
    """Whether the call is an exit handler."""
    result: bool = False
    """Whether the caller uses `outputs.result`, so that stdout must be captured."""
    attempt: int | None = None
    """The index of the attempt, if the call is made by a Retry node."""
    deadline: float = math.inf

    @property
    def in_handler(self) -> bool:
        return self.hooked or (self.frame is not None and self.frame.in_handler)


Composite = Callable[["Evaluator", Frame], None]


@dataclass
class Evaluator:
    """The state of one pass. It edits `nodes` and `status` in place."""

    metadata: Json
    spec: Spec
    status: Json
    nodes: Nodes
    cluster: ClusterState
    now: float
    composites: Mapping[str, Composite]
    """The functions that evaluate Steps and DAG templates. Importing them would be circular."""
    pod_requests: dict[str, PodRequest] = field(default_factory=dict)
    wake_at: float = math.inf
    finished_when_held: int | None = None
    """How many nodes had finished in this pass when parallelism first held a node back."""

    def __post_init__(self) -> None:
        self.name: str = self.metadata["name"]
        self.library = TemplateLibrary(self.name, self.spec, self.status, self.cluster)
        self.globals = Globals(
            self.metadata, self.spec, self.status, self.nodes, self.cluster, self.now
        )
        self.validator = Validator(self.spec, self.library, self.globals.scope)
        self._builder = PodBuilder(self.metadata, self.spec, self.cluster.busybox_image)
        self._has_pod = set(self.cluster.launching)
        self._unsent_bytes = self.cluster.unsent_bytes
        self._deadline = math.inf
        if self.spec.active_deadline_seconds is not None:
            started = times.parse_time(self.status["startedAt"])
            self._deadline = started + self.spec.active_deadline_seconds

    @property
    def stopped(self) -> str:
        return f"Stopped with strategy '{self.spec.shutdown}'"

    def due(self, at: float) -> bool:
        """Whether that time has come. If not, the workflow is woken when it does."""
        if at > self.now:
            self.wake_at = min(self.wake_at, at)
        return at <= self.now

    def track_pods(self) -> None:
        """Update unfinished Pod and Suspend nodes, even while the workflow is suspended."""
        run = run_number(self.metadata["annotations"])
        current = (
            seen for seen in self.cluster.pods if seen.run == run and not seen.gone_before_start
        )
        latest = {s.pod.workflow_node: s for s in sorted(current, key=lambda s: s.pod.revision)}
        self._has_pod.update(latest)
        ending = self.spec.shutdown or self.due(self._deadline)
        for node in self.nodes:
            if node.finished or node.type not in ("Pod", "Suspend"):
                continue
            if seen := latest.get(node.id):
                assess(node, seen, self.nodes)
            elif problem := self.cluster.launch_problems.get(node.id):
                node.message = problem.message
                if problem.final:
                    self.nodes.finish(node, ERROR, problem.message)
            if ending and not node.finished:
                self._interrupt(node, self.nodes.in_handler(node))

    def resolve(
        self, invocation: Invocation, scope: Scope, frame: Frame | None
    ) -> ResolvedTemplate:
        caller = frame.resolved if frame else None
        if not is_dynamic(invocation):
            return self.library.resolve(invocation, caller)
        resolved = self.library.resolve(_rendered(invocation, scope), caller)
        self.validator.check_template(resolved)
        return resolved

    def execute(self, call: Call) -> Node | None:
        """Start or continue a call. Returns its node, or None if it may not start yet."""
        meter.tick()
        node = self.nodes.named(call.name)
        if node and node.finished:
            return node
        try:
            target = self.resolve(call.invocation, call.scope, call.frame)
            template = target.template
            if node is None and self._must_wait(call, template.type):
                return None
            if node and node.id in self._has_pod and not template.timeout:
                return node
            strategy = template.retry_strategy or self.spec.retry_strategy
            if call.attempt is not None:
                strategy = None
            new = node is None
            node = node or self._start(call, target, "Retry" if strategy else template.type)
            scope = self._scope(call, target, node)
            if strategy:
                self._retry(node, call, strategy, scope)
            elif template.type in self.composites:
                depth = call.frame.depth + 1 if call.frame else 1
                self.composites[template.type](
                    self, Frame(node, target, scope, depth, call.in_handler)
                )
            elif new and self._interrupt(node, call.in_handler):
                pass
            elif template.suspend:
                self._suspend(node, scope.text(template.suspend.duration))
            else:
                self._pod(node, call, target, scope, new)
        except Invalid as error:
            node = node or self.add(call.name, "Skipped", call.frame, call.after, call)
            self.nodes.finish(node, ERROR, str(error))
        return node

    def handle_exit(self, call: Call) -> bool:
        """Run an exit handler. Returns whether it has finished, or is not to run at all."""
        if self.spec.shutdown == "Terminate" and not self.nodes.named(call.name):
            return True
        node = self.execute(call)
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

    def _must_wait(self, call: Call, kind: str) -> bool:
        """Whether `parallelism`, `failFast` or a backlog of pods keeps the call from starting."""
        nodes, frame = self.nodes, call.frame
        full = kind == "Pod" and 0 < self.spec.parallelism <= nodes.active_pods
        if kind == "Pod" and self._unsent_bytes >= limits.UNSENT_BYTES:
            full, self.wake_at = True, min(self.wake_at, self.now + _RECHECK_UNSENT)
        if frame:
            parent = frame.resolved.template
            if parent.fail_fast and frame.node.id in nodes.has_failure and not call.hooked:
                return True
            full = full or 0 < parent.parallelism <= nodes.active[frame.node.id]
        if full and self.finished_when_held is None:
            self.finished_when_held = len(nodes.newly_finished)
        return full

    def _start(self, call: Call, target: ResolvedTemplate, kind: str) -> Node:
        if call.frame and call.frame.depth >= limits.DEPTH:
            raise Invalid(f"Maximum recursion depth exceeded: the limit is {limits.DEPTH}")
        template = target.template
        scope = self._scope(call, target, None)
        # A variable that the caller does not define, such as {{pod.name}}, resolves in the scope of
        # the called template.
        given = parameters.argument_lookup(
            call.invocation.arguments, scope.with_lookup(call.scope.lookup), self.cluster
        )

        def argument(declared: Parameter) -> str | None:
            value = given(declared)
            if value is None and call.frame is None:
                return self.globals.parameter(declared.name)
            return value

        inputs = parameters.bind(template.inputs, argument, scope, self.cluster)
        scope = scope.with_values(parameters.input_variables(inputs))
        display_name = scope.text(template.annotations.get(names.DISPLAY_NAME, ""))
        declared = None
        if kind in ("Pod", "Suspend") and (
            template.outputs.parameters or needs_wrapper(target, call.result)
        ):
            rendered = scope.render(msgspec.to_builtins(template.outputs))
            declared = msgspec.convert(rendered, Values)
        node = self.add(call.name, kind, call.frame, call.after, call)
        if node.template_ref:
            node.template_ref = _rendered(call.invocation, call.scope).template_ref
        else:
            node.template_name = template.name
        node.display_name = display_name or node.display_name
        node.inputs = Values(inputs) if inputs else None
        node.outputs = declared
        meter.charge_for([display_name, inputs, declared])
        return node

    def _scope(self, call: Call, target: ResolvedTemplate, node: Node | None) -> Scope:
        inputs = node.inputs.parameters if node and node.inputs else []
        values = parameters.input_variables(inputs) | {"node.name": call.name}
        if call.attempt is not None or target.template.retry_strategy or self.spec.retry_strategy:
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
            return values.get(name)

        inline = step is not None and step.inline is not None
        return (call.scope if inline else self.globals.scope).with_lookup(lookup)

    def _interrupt(self, node: Node, in_handler: bool, phase: str = FAILED) -> bool:
        """Fail the node if a shutdown or the deadline applies to it."""
        shutdown = self.spec.shutdown
        if shutdown == "Terminate" or (shutdown and not in_handler):
            # Argo writes two spaces here for a node with a pod, and tools match on its text.
            gap = "  " if node.id in self._has_pod else " "
            message = f"workflow shutdown with strategy:{gap}{shutdown}"
            self.nodes.finish(node, phase, message if node.type == "Pod" else self.stopped)
        elif not in_handler and self.due(self._deadline):
            self.nodes.finish(node, phase, _PAST_DEADLINE)
        return node.finished

    def _suspend(self, node: Node, duration: str) -> None:
        started = times.parse_time(node.started_at)
        if duration and self.due(started + times.parse_duration(duration, "suspend.duration")):
            for output in node.outputs.parameters if node.outputs else ():
                output.value = parameters.output_value(output)
            self.nodes.finish(node, SUCCEEDED)

    def _pod(
        self, node: Node, call: Call, target: ResolvedTemplate, scope: Scope, new: bool
    ) -> None:
        deadline = call.deadline if call.in_handler else min(call.deadline, self._deadline)
        if timeout := scope.text(target.template.timeout):
            expiry = times.parse_time(node.started_at) + times.parse_duration(timeout, "timeout")
            deadline = min(deadline, expiry)
            if node.phase == PENDING and self.due(expiry):
                self.nodes.finish(node, FAILED, "timeout")
                return
        if node.id in self._has_pod:
            return
        manifest = None
        if node.phase == PENDING:
            built = self._builder.build(
                node,
                target,
                scope,
                parent=call.frame.resolved.template if call.frame else None,
                result=call.result,
                in_handler=call.in_handler,
                seconds_left=deadline - self.now,
            )
            manifest = msgspec.Raw(msgspec.json.encode(built))
            meter.charge(len(manifest))
            self._unsent_bytes += len(manifest)
        pod = names.pod_name(self.name, node.id, node.template)
        self.pod_requests[node.id] = PodRequest(node.id, pod, manifest, new)
        self._has_pod.add(node.id)

    def _retry(self, node: Node, call: Call, strategy: RetryStrategy, scope: Scope) -> None:
        policy = retry.Policy(strategy, scope)
        attempts = self.nodes.attempts(node)
        index = int(attempts[-1].name[len(node.name) + 1 : -1]) if attempts else 0
        deadline = policy.deadline(times.parse_time((attempts or [node])[0].started_at))
        while True:
            name = f"{node.name}({index})"
            last = self.execute(
                replace(call, name=name, after=[node], attempt=index, deadline=deadline)
            )
            if last is None or not last.finished:
                node.message = ""
                return
            if last.phase not in FAILED_OR_ERROR:
                self.nodes.finish(node, SUCCEEDED)
            elif not self._interrupt(node, call.in_handler, last.phase):
                match policy.after(last, index, deadline, self.now):
                    case retry.GiveUp(message):
                        self.nodes.finish(node, last.phase, message)
                    case retry.RetryAt(at, wait) if wait and not self.due(at):
                        node.message = f"Backoff for {wait:g} seconds"
                        return
            if node.finished:
                node.outputs = last.outputs
                return
            index += 1


def _rendered(invocation: Invocation, scope: Scope) -> Invocation:
    """The invocation's `template` and `templateRef`, with their variables substituted."""
    ref = invocation.template_ref
    if ref:
        ref = msgspec.structs.replace(
            ref, name=scope.text(ref.name), template=scope.text(ref.template)
        )
    return Invocation(template=scope.text(invocation.template), template_ref=ref)
