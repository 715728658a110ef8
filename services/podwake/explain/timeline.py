"""Changes, in words."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from podwake.explain import format
from podwake.explain.answer import Coverage, QueryContext, coverage, moment
from podwake.explain.drain import budget
from podwake.kinds.base import CANARY_LABEL, Object
from podwake.kinds.budget import Budget
from podwake.kinds.event import Event
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow
from podwake.kinds.workload import Workload
from podwake.model.past import FOREVER, Transition, Where

_SEEN_WITHIN = 3


class Line(Struct, frozen=True):
    at: datetime
    since: datetime | None
    """If set, it happened unwatched between then and `at`."""
    kind: str
    namespace: str
    name: str
    uid: str
    text: str


class Timeline(Struct):
    changes: list[Line]
    more: bool
    """Whether the limit cut earlier changes off."""
    coverage: Coverage


def timeline(
    context: QueryContext, where: Where[Object], since: float, until: float | None, limit: int
) -> Timeline:
    """A limit of 0 is none."""
    covered = coverage(context, since, until)
    steps = context.past.transitions(where, since, until or FOREVER, limit + 1 if limit else None)
    lines = [
        Line(moment(new.at), moment(new.since) if new.since else None, *_named(new.state), text)
        for old, new in steps[-limit:]
        if (text := _describe(Transition(old, new)))
    ]
    return Timeline(lines, 0 < limit < len(steps), covered)


def _named(state: Object) -> tuple[str, str, str, str]:
    return state.kind, state.namespace, state.name, state.uid


def _describe(step: Transition) -> str:
    """Nothing for a change that would tell a reader nothing."""
    new, old = step.new.state, step.old.state if step.old else None
    if CANARY_LABEL in new.labels:
        return ""
    if isinstance(new, Event):
        about = f"{new.reason} on {new.subject_kind} {new.subject_name}"
        return "" if step.new.deleted else about + (f": {format.listed(new.pods)}" * bool(new.pods))
    if step.new.deleted:
        return "gone"
    now = dict(_traits(new))
    if old is None:
        age = step.new.at - new.created_at
        how = f"created {format.span(age)} earlier" if age > _SEEN_WITHIN else "created"
        return "; ".join([how, *filter(None, now.values())])
    before = dict(_traits(old))
    told = [now[name] or f"no {name}" for name in now if now[name] != before[name]]
    if labels := sorted({key for key, _ in old.labels.items() ^ new.labels.items()}):
        changed = [f"{key}={new.labels[key]}" if key in new.labels else f"{key}-" for key in labels]
        told.append(f"labelled {format.listed(changed)}")
    return "; ".join(told)


def _traits(state: Object) -> Iterator[tuple[str, str]]:
    yield "deletion", "deletion requested" * state.terminating
    yield "controller", f"owned by {format.owner_of(state)}" * bool(state.owner_uid)
    yield "finalizers", f"finalizers {format.listed(state.finalizers)}" * bool(state.finalizers)
    match state:
        case Pod():
            yield "node", f"on {state.node}" * bool(state.node)
            yield "state", format.running_state(state)
            yield "restarts", format.counted(state.restarts, "restart") * bool(state.restarts)
            yield "disruption", state.disruption_reason
        case Node():
            yield "state", format.node_state(state)
            keys = sorted({taint.key for taint in state.taints})
            yield "taints", f"tainted {format.listed(keys)}" * bool(keys)
        case Budget():
            yield "status", budget.arithmetic(state)
        case Workload():
            yield "replicas", f"wants {state.replicas}"
            yield "ready", f"{state.ready_replicas} ready"
            yield "revision", f"revision {state.rollout}" * bool(state.rollout)
            yield "failure", state.failure
        case Workflow():
            steps = [node for node in state.nodes if node.type == "Pod"]
            ended = sum(node.finished_at > 0 for node in steps)
            yield "phase", state.phase
            yield "steps", f"{ended} of {len(steps)} steps ended" * bool(steps)
            yield "suspension", "suspended" * state.suspended
            yield "shutdown", state.shutdown
