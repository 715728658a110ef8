"""Why a live pod is Pending or not ready."""

from msgspec.structs import replace

from podwake.explain import format
from podwake.explain.answer import Confidence, Fact, moment
from podwake.explain.pod import node_causes, runs
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.events import Events, between, detail_of, events_about, reported
from podwake.explain.pod.node_history import NodeHistory
from podwake.explain.pod.unscheduled import why_unscheduled
from podwake.explain.pod.wording import container_problem, probe_failure, volume_problem
from podwake.kinds.node import Node
from podwake.kinds.pod import Container, Pod
from podwake.model.past import FOREVER, Past, Where

_EVENTS_LAST = 3600
_RETRIED_WITHIN = 150
_VOLUME = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")
_SANDBOX = ("FailedCreatePodSandBox", "NetworkNotReady")
_PULLING = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_UNREADY: dict[str, Mechanism] = {"readiness": "readiness-probe", "startup": "startup-probe"}
_STARTING = ("", "ContainerCreating", "PodInitializing")


def trouble(past: Past, pod: Pod, at: float) -> Cause | None:
    """What kept the pod, in this state at that time, from being ready. None if nothing did."""
    if pod.ready or not pod.active:
        return None
    if pod.node and past.sees(Node) and (failed := _node_failed(past, pod, at)):
        return failed
    events = events_about(past, pod.namespace, [pod.uid], at - _EVENTS_LAST, at)
    if not pod.node:
        return why_unscheduled(pod, events)
    node = NodeHistory(past, pod.node, at, at)
    found = (_container_trouble(pod, container, events, node) for container in pod.containers)
    cause = (
        next(filter(None, found), None) or _not_started(pod, events, at) or _unready(pod, events)
    )
    state = "not ready" if pod.phase == "Running" else "Pending"
    return replace(cause, text=f"is {state}: {cause.text}")


def _node_failed(past: Past, pod: Pod, at: float) -> Cause | None:
    node = next(iter(past.states(Where(Node, names=[pod.node]), at)), None)
    if node is None:
        return Cause("node-missing", "inferred", f"is on node {pod.node}, which does not exist")
    if node.ready or not node.ready_at:
        return None
    how = node_causes.why_not_ready(node)
    fact = Fact(f"node {node.name} stopped being ready", moment(node.ready_at), uid=node.uid)
    text = f"is not ready because its node {node.name} is not: {how}"
    return Cause("node-failed", "inferred", text, [fact])


def _container_trouble(
    pod: Pod, container: Container, events: Events, node: NodeHistory
) -> Cause | None:
    name, reason = container.name, container.reason
    declared = pod.spec.container(name) if pod.spec else None
    if reason in _PULLING:
        image = f"the image {declared.image}" if declared and declared.image else "the image"
        told = (detail_of(v.state) for v in reversed(events) if v.state.container == name)
        why = next(filter(None, map(container_problem, (container.detail, *told))), f" ({reason})")
        return Cause("image-pull", "observed", f"{image} of container {name} cannot be pulled{why}")
    if container.state == "waiting" and reason not in (*_STARTING, "CrashLoopBackOff"):
        why = container_problem(container.detail) or f" ({reason})"
        return Cause("container-config", "observed", f"container {name} cannot be started{why}")
    run = runs.ended_run(container)
    must_run = (declared and declared.sidecar) or not container.init
    if run and run.end and (must_run or run.end.exit_code):
        return runs.why_it_ended(pod, run, events, node)
    if reason == "CrashLoopBackOff":
        return Cause("unknown", "unknown", f"container {name} keeps stopping ({reason})")
    return None


def _not_started(pod: Pod, events: Events, at: float) -> Cause | None:
    if pod.phase == "Running":
        return None
    if running := [c for c in pod.containers if c.init and c.state == "running" and not c.ready]:
        return Cause("starting", "observed", f"init container {running[0].name} is still running")
    failures = [v for v in events if v.state.reason in (*_VOLUME, *_SANDBOX)]
    if failures and not pod.started:
        event, facts = failures[-1].state, [reported(failures[-1])]
        # The kubelet reports no success, so an old failure may have been overcome.
        confidence: Confidence = "observed" if at - event.last_at < _RETRIED_WITHIN else "inferred"
        if event.reason in _SANDBOX:
            network = (
                event.reason == "NetworkNotReady" or detail_of(event).category == "sandbox-network"
            )
            text = f"its {'network' if network else 'sandbox'} cannot be set up on {pod.node}"
            return Cause("sandbox", confidence, text, facts)
        named = [v for v in failures if "volume" in detail_of(v.state).names] or failures
        return Cause("volume", confidence, volume_problem(detail_of(named[-1].state)), facts)
    if not pod.containers:
        return Cause("starting", "observed", f"the kubelet of {pod.node} has yet to report on it")
    return Cause("starting", "observed", f"its containers are being created on {pod.node}")


def _unready(pod: Pod, events: Events) -> Cause:
    unready = [c for c in pod.containers if c.state == "running" and c.ready is False]
    for container in unready:
        since = max(container.started_at, pod.ready_at - _RETRIED_WITHIN)
        own = [v for v in events if v.state.container == container.name]
        for version in reversed(between(own, since, FOREVER)):
            detail = detail_of(version.state)
            probe = detail.names.get("probe", "").lower()
            if probe in _UNREADY:
                text = f"container {container.name} fails its {probe} probe{probe_failure(detail)}"
                return Cause(_UNREADY[probe], "observed", text, [reported(version)], "kubelet")
    if unready:
        text = f"container {unready[0].name} has yet to pass its startup or readiness probe"
        return Cause("readiness-probe", "inferred", text)
    if pod.unmet_gates:
        text = f"it waits for the readiness gate {format.listed(pod.unmet_gates)}"
        return Cause("readiness-gate", "observed", text)
    return Cause("unknown", "unknown", "its status does not say why")
