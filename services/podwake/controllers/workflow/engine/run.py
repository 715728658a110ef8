"""One pass over a workflow: runs each template as far as it can go."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from podwake.controllers.workflow.engine import limits, names, parameters, retry, times
from podwake.controllers.workflow.engine.assessment import assess
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.facts import Facts, run_number
from podwake.controllers.workflow.engine.library import Library, Resolved, is_dynamic
from podwake.controllers.workflow.engine.nodes import (
    BAD,
    ERROR,
    FAILED,
    PENDING,
    SUCCEEDED,
    Flags,
    Node,
    Nodes,
    Values,
)
from podwake.controllers.workflow.engine.pods import Builder
from podwake.controllers.workflow.engine.spec import (
    Invocation,
    Json,
    Parameter,
    RetryStrategy,
    Spec,
    Step,
)
from podwake.controllers.workflow.engine.substitution import Scope, as_text
from podwake.controllers.workflow.engine.validation import Validator, check_command
from podwake.controllers.workflow.engine.variables import Globals

_PAST_DEADLINE = "Step exceeded its deadline"
_GROUP_PREFIX = re.compile(r"^(\[\d+\])?\.")


class Wanted(NamedTuple):
    """An unfinished node of whose pod nothing is known."""

    node: str
    pod: str
    manifest: Json | None
    """None if the node has been Running, so that a new pod would run it twice."""
    new: bool
    """Whether this pass made the node, so that it cannot have had a pod."""


@dataclass(slots=True)
class Frame:
    """A Steps or DAG node under evaluation."""

    node: Node
    resolved: Resolved
    scope: Scope
    depth: int
    in_handler: bool
    owes_handler: bool = False


@dataclass(slots=True)
class Call:
    """A template to be run as the node `name`."""

    name: str
    invocation: Invocation
    scope: Scope
    frame: Frame | None = None
    after: Sequence[Node] = ()
    hooked: bool = False
    result: bool = False
    attempt: int | None = None
    deadline: float = math.inf

    @property
    def in_handler(self) -> bool:
        return self.hooked or (self.frame is not None and self.frame.in_handler)


Composite = Callable[["Run", Frame], None]


@dataclass
class Run:
    metadata: Json
    spec: Spec
    status: Json
    nodes: Nodes
    facts: Facts
    now: float
    composites: Mapping[str, Composite]
    wanted: dict[str, Wanted] = field(default_factory=dict)
    wake_at: float = math.inf
    held_at: int | None = None
    """How many nodes had finished when parallelism first held one back."""

    def __post_init__(self) -> None:
        self.name: str = self.metadata["name"]
        self.library = Library(self.name, self.spec, self.status, self.facts)
        self.globals = Globals(
            self.metadata, self.spec, self.status, self.nodes, self.facts, self.now
        )
        self.validator = Validator(self.spec, self.library, self.globals.scope)
        self._builder = Builder(self.metadata, self.spec, self.facts.busybox_image)
        self._has_pod = set(self.facts.awaited)
        self._deadline = math.inf
        if self.spec.active_deadline_seconds is not None:
            started = times.instant(self.status["startedAt"])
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
        """Bring the unfinished leaves up to date. This goes on while the workflow is suspended."""
        run = run_number(self.metadata["annotations"])
        current = (seen for seen in self.facts.pods if seen.run == run and not seen.void)
        latest = {s.pod.workflow_node: s for s in sorted(current, key=lambda s: s.pod.revision)}
        self._has_pod.update(latest)
        ending = self.spec.shutdown or self.due(self._deadline)
        for node in self.nodes:
            if node.finished or node.type not in ("Pod", "Suspend"):
                continue
            if seen := latest.get(node.id):
                assess(node, seen, self.nodes)
            elif refusal := self.facts.refusals.get(node.id):
                node.message = refusal.message
                if refusal.final:
                    self.nodes.finish(node, ERROR, refusal.message)
            if ending and not node.finished:
                self._interrupt(node, self.nodes.in_handler(node))

    def resolve(self, invocation: Invocation, scope: Scope, frame: Frame | None) -> Resolved:
        caller = frame.resolved if frame else None
        if not is_dynamic(invocation):
            return self.library.resolve(invocation, caller)
        resolved = self.library.resolve(_rendered(invocation, scope), caller)
        self.validator.check_template(resolved)
        return resolved

    def execute(self, call: Call) -> Node | None:
        """The call's node, unless parallelism or failFast keeps it from starting."""
        node = self.nodes.named(call.name)
        if node and node.finished:
            return node
        try:
            target = self.resolve(call.invocation, call.scope, call.frame)
            template = target.template
            if node is None and self._held(call, template.type):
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
        """Run an exit handler, and say whether it is over."""
        if self.spec.shutdown == "Terminate" and not self.nodes.named(call.name):
            return True
        node = self.execute(call)
        if node is None and call.frame:
            call.frame.owes_handler = True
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

    def _held(self, call: Call, kind: str) -> bool:
        nodes, frame = self.nodes, call.frame
        full = kind == "Pod" and 0 < self.spec.parallelism <= nodes.active_pods
        if frame:
            parent = frame.resolved.template
            if parent.fail_fast and frame.node.id in nodes.has_failure and not call.hooked:
                return True
            full = full or 0 < parent.parallelism <= nodes.active[frame.node.id]
        if full and self.held_at is None:
            self.held_at = len(nodes.newly_finished)
        return full

    def _start(self, call: Call, target: Resolved, kind: str) -> Node:
        if call.frame and call.frame.depth >= limits.DEPTH:
            raise Invalid(f"Maximum recursion depth exceeded: the limit is {limits.DEPTH}")
        template = target.template
        scope = self._scope(call, target, None)
        # What the caller does not define, such as {{pod.name}}, is the callee's.
        given = parameters.passed(
            call.invocation.arguments, scope.with_lookup(call.scope.lookup), self.facts
        )

        def argument(wanted: Parameter) -> str | None:
            value = given(wanted)
            return value if value is not None or call.frame else self.globals.parameter(wanted.name)

        inputs = parameters.bind(template.inputs, argument, scope, self.facts)
        scope = scope.with_values(parameters.input_variables(inputs))
        display_name = scope.text(template.annotations.get(names.DISPLAY_NAME, ""))
        declared = None
        if kind in ("Pod", "Suspend") and (
            template.outputs.parameters or check_command(target, call.result)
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
        return node

    def _scope(self, call: Call, target: Resolved, node: Node | None) -> Scope:
        inputs = node.inputs.parameters if node and node.inputs else []
        values = parameters.input_variables(inputs) | {"node.name": call.name}
        if call.attempt is not None or target.template.retry_strategy or self.spec.retry_strategy:
            values["retries"] = str(call.attempt or 0)
        step = call.invocation if isinstance(call.invocation, Step) else None
        if step and call.frame:
            values[f"{call.frame.resolved.noun}.name"] = step.name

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
            # The second space is Argo's, which tools match on.
            gap = "  " if node.id in self._has_pod else " "
            message = f"workflow shutdown with strategy:{gap}{shutdown}"
            self.nodes.finish(node, phase, message if node.type == "Pod" else self.stopped)
        elif not in_handler and self.due(self._deadline):
            self.nodes.finish(node, phase, _PAST_DEADLINE)
        return node.finished

    def _suspend(self, node: Node, duration: str) -> None:
        started = times.instant(node.started_at)
        if duration and self.due(started + times.duration(duration, "suspend.duration")):
            for output in node.outputs.parameters if node.outputs else ():
                output.value = parameters.produced(output)
            self.nodes.finish(node, SUCCEEDED)

    def _pod(self, node: Node, call: Call, target: Resolved, scope: Scope, new: bool) -> None:
        deadline = call.deadline if call.in_handler else min(call.deadline, self._deadline)
        if timeout := scope.text(target.template.timeout):
            expiry = times.instant(node.started_at) + times.duration(timeout, "timeout")
            deadline = min(deadline, expiry)
            if node.phase == PENDING and self.due(expiry):
                self.nodes.finish(node, FAILED, "timeout")
                return
        if node.id in self._has_pod:
            return
        manifest = None
        if node.phase == PENDING:
            manifest = self._builder.build(
                node,
                target,
                scope,
                parent=call.frame.resolved.template if call.frame else None,
                result=call.result,
                in_handler=call.in_handler,
                seconds_left=deadline - self.now,
            )
        pod = names.pod_name(self.name, node.id, node.template)
        self.wanted[node.id] = Wanted(node.id, pod, manifest, new)
        self._has_pod.add(node.id)

    def _retry(self, node: Node, call: Call, strategy: RetryStrategy, scope: Scope) -> None:
        policy = retry.Policy(strategy, scope)
        attempts = self.nodes.attempts(node)
        index = int(attempts[-1].name[len(node.name) + 1 : -1]) if attempts else 0
        deadline = policy.deadline(times.instant((attempts or [node])[0].started_at))
        while True:
            name = f"{node.name}({index})"
            last = self.execute(
                replace(call, name=name, after=[node], attempt=index, deadline=deadline)
            )
            if last is None or not last.finished:
                node.message = ""
                return
            if last.phase not in BAD:
                self.nodes.finish(node, SUCCEEDED)
            elif not self._interrupt(node, call.in_handler, last.phase):
                match policy.after(last, index, deadline, self.now):
                    case retry.GiveUp(message):
                        self.nodes.finish(node, last.phase, message)
                    case retry.Again(at, wait) if wait and not self.due(at):
                        node.message = f"Backoff for {wait:g} seconds"
                        return
            if node.finished:
                node.outputs = last.outputs
                return
            index += 1


def _rendered(invocation: Invocation, scope: Scope) -> Invocation:
    """The invocation's template name, with its variables filled in."""
    ref = invocation.template_ref
    if ref:
        ref = msgspec.structs.replace(
            ref, name=scope.text(ref.name), template=scope.text(ref.template)
        )
    return Invocation(template=scope.text(invocation.template), template_ref=ref)
