"""The runs of a pod's containers that have ended, and why each did."""

from collections.abc import Iterator
from typing import NamedTuple

from podwake.explain.answer import Confidence, Fact, moment
from podwake.explain.pod.cause import Cause, Mechanism
from podwake.explain.pod.events import Events, between, detail_of, reported
from podwake.explain.pod.node_history import NodeHistory
from podwake.explain.pod.wording import container_problem, probe_failure
from podwake.kinds.event import Event
from podwake.kinds.pod import Container, Pod, Termination
from podwake.kinds.quantities import written
from podwake.model.past import Track, Version

_STOPPED_BY_SIGNAL = (0, 137, 143)
"""The usual exit codes of a container that the kubelet stops."""
_SIGNALS = {134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}
_PROBES: dict[str, Mechanism] = {"liveness": "liveness-probe", "startup": "startup-probe"}
_STOPPED_FOR: dict[str, tuple[Mechanism, str]] = {
    "post-start-hook": ("post-start-hook", "was stopped because its postStart hook failed"),
    "definition-changed": ("container-changed", "was stopped because its definition changed"),
    "resize-restart": ("container-changed", "was stopped in order to be resized"),
    "sandbox-changed": ("sandbox-changed", "was stopped because the pod's sandbox had changed"),
}
_UNSEEN = ("ContainerStatusUnknown", "Unknown")
"""The reasons that the kubelet and the runtime give when they did not see the container exit."""


class Run(NamedTuple):
    """One run of a container, which has ended."""

    container: str
    """Empty if history from before containers' restarts were recorded does not tell."""
    started_at: float
    ended_at: float
    end: Termination | None
    """None if the kubelet did not say how it ended."""
    times: int = 1
    """The restarts that it stands for. History may have missed all but the last of several."""


def ended_run(container: Container) -> Run | None:
    """The container's latest run, if it is not running."""
    end = container.last if container.state == "waiting" else None
    if container.state == "terminated":
        times = container.started_at, container.finished_at
        end = Termination(container.reason, container.exit_code, 0, *times, container.detail)
    return Run(container.name, end.started_at, end.finished_at, end) if end else None


def restarts(track: Track[Pod]) -> Iterator[tuple[Version[Pod], Run]]:
    """Each version that shows a restart, with the run that came before that."""
    old = Pod(name="", uid="")
    for version in track.versions:
        pod = version.state
        # The kubelet counts a restart for a container that it lost while it ended the pod.
        if not pod.terminal or not old.uid:
            yield from ((version, run) for run in _restarted(old, version))
        old = pod


def _restarted(old: Pod, version: Version[Pod]) -> Iterator[Run]:
    pod = version.state
    if any(c.restarts is None for c in (*old.containers, *pod.containers)):
        if pod.restarts > old.restarts:
            yield Run("", 0, version.at, None, pod.restarts - old.restarts)
        return
    earlier = {container.name: container for container in old.containers}
    for new in pod.containers:
        before = earlier.get(new.name, Container(new.name))
        times = (new.restarts or 0) - (before.restarts or 0)
        if times <= 0 or (pod.terminal and new.last and new.last.reason in _UNSEEN):
            continue
        if times == 1 and (seen := ended_run(before)) and seen.ended_at:
            yield seen
        elif new.last and new.last.finished_at:
            yield Run(new.name, new.last.started_at, new.last.finished_at, new.last, times)
        else:
            yield Run(new.name, before.started_at, new.started_at or version.at, None, times)


def why_it_ended(pod: Pod, run: Run, events: Events, node: NodeHistory) -> Cause:
    """Its text starts with the container, as in `container app was OOM-killed`."""
    end = run.end if run.end and run.end.reason not in _UNSEEN else None
    own = [v for v in events if v.state.container in (None, run.container)]
    own = between(own, 0, run.ended_at)
    # An Event of the second in which a run started may be about the run before it.
    during = between(own, run.started_at + 1, run.ended_at)
    if end and end.reason == "OOMKilled":
        cause = _oom_killed(pod, run)
    else:
        cause = _stopped(during) or _rebooted(run, node) or _exited(end, own, during)
    init = any(c.init for c in pod.containers if c.name == run.container)
    named = (
        f"{'init ' if init else ''}container {run.container}" if run.container else "a container"
    )
    facts = cause.evidence
    if run.end:
        how = f"{named} exited with {run.end.exit_code} ({run.end.reason or 'no reason given'})"
        facts = [*facts, Fact(how, moment(run.ended_at) if run.ended_at else None)]
    return Cause(cause.mechanism, cause.confidence, f"{named} {cause.text}", facts, cause.actor)


def _oom_killed(pod: Pod, run: Run) -> Cause:
    text = "was OOM-killed"
    if pod.spec and (declared := pod.spec.container(run.container)):
        if limit := declared.limits.get("memory"):
            text += f", with a memory limit of {written('memory', limit)}"
        elif limit := pod.spec.limits.get("memory"):
            text += f", with a memory limit of {written('memory', limit)} for the whole pod"
        else:
            text += f"; it has no memory limit, so {pod.node} itself ran short of memory"
    return Cause("oom-killed", "observed", text, [], "kernel")


def _stopped(during: Events) -> Cause | None:
    """The kubelet said why it stopped the container."""
    for version in reversed(during):
        detail = detail_of(version.state)
        if detail.category == "probe-restart" and detail.names["probe"] in _PROBES:
            return _failed_probe(detail.names["probe"], "observed", during, [reported(version)])
        if detail.category in _STOPPED_FOR:
            mechanism, text = _STOPPED_FOR[detail.category]
            return Cause(mechanism, "observed", text, [reported(version)], "kubelet")
    return None


def _failed_probe(probe: str, confidence: Confidence, events: Events, facts: list[Fact]) -> Cause:
    failures = [v for v in events if v.state.reason == "Unhealthy" and _probe(v) == probe]
    how = probe_failure(detail_of(failures[-1].state)) if failures else ""
    stopped = "was stopped" if confidence == "observed" else "was probably stopped"
    text = f"{stopped} because it failed its {probe} probe{how}"
    return Cause(
        _PROBES[probe], confidence, text, [*map(reported, failures[-1:]), *facts], "kubelet"
    )


def _probe(version: Version[Event]) -> str:
    return detail_of(version.state).names.get("probe", "").lower()


def _rebooted(run: Run, node: NodeHistory) -> Cause | None:
    if run.end and run.end.reason not in _UNSEEN:
        return None
    reboots = [
        v
        for v in between(node.events, run.started_at, run.ended_at + 60)
        if v.state.reason == "Rebooted"
    ]
    if not reboots:
        return None
    return Cause(
        "node-reboot", "inferred", f"was lost when {node.name} rebooted", [reported(reboots[-1])]
    )


def _exited(end: Termination | None, own: Events, during: Events) -> Cause:
    """With no word from the kubelet, which drops Events about a pod that has had many."""
    probed = [v for v in during if _probe(v) in _PROBES]
    probed = probed or [v for v in own if detail_of(v.state).category == "probe-restart"]
    signalled = end is None or end.exit_code in _STOPPED_BY_SIGNAL
    if signalled and probed and _probe(probed[-1]) in _PROBES:
        return _failed_probe(_probe(probed[-1]), "inferred", own, [])
    if end is None:
        return Cause("unknown", "unknown", "stopped, and the record does not say how")
    if end.reason in ("StartError", "ContainerCannotRun"):
        return Cause(
            "container-failed", "observed", f"could not be started{container_problem(end.detail)}"
        )
    signal = f" ({_SIGNALS[end.exit_code]})" if end.exit_code in _SIGNALS else ""
    return Cause(
        "container-failed" if end.exit_code else "container-exited",
        "inferred" if signalled or probed else "observed",
        f"exited with {end.exit_code}{signal}",
    )
