"""The ways in which a pod restarts, sticks or ends, to be played on a real or a simulated node.

A scenario's `container` and `spec` make it happen on a real node, and its `simulated` annotations
on a simulated one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.real_node.recording import Recording
from tests.support.waiting import eventually

SERVE = "trap 'exit 0' TERM; sleep 9999 & wait"
_EXIT_143 = "trap 'exit 143' TERM; sleep 9999 & wait"
_USE_ALL_MEMORY = "sleep 5; exec tail /dev/zero"
_NEVER = {"restartPolicy": "Never"}
_SCRATCH = {"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
_SMALL = {"resources": {"limits": {"memory": "32Mi"}}}
_SOON = {"initialDelaySeconds": 5, "periodSeconds": 3, "timeoutSeconds": 30, "failureThreshold": 2}


def container(script=SERVE, name="app", **fields):
    return {"name": name, "image": "busybox:1", "command": ["sh", "-c", script], **fields}


def _scratch(**empty_dir):
    return {"volumes": [{"name": "scratch", "emptyDir": empty_dir}]}


def _fill(mebibytes, script, directory="/scratch"):
    return f"(sleep 5; dd if=/dev/zero of={directory}/file bs=1M count={mebibytes}) & {script}"


# Conditions on a pod and the reasons of its Events.


def _statuses(pod):
    status = pod["status"]
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def ended(pod, _):
    running = any("running" in status["state"] for status in _statuses(pod))
    return pod["status"]["phase"] in ("Succeeded", "Failed") and not running


def running(pod, _):
    return any("running" in status["state"] for status in _statuses(pod))


def restarted(pod, _):
    return any(s["restartCount"] and "running" in s["state"] for s in _statuses(pod))


def waiting(reason):
    return lambda pod, _: any(
        s["state"].get("waiting", {}).get("reason") == reason for s in _statuses(pod)
    )


def told(reason, also):
    return lambda pod, reasons: reason in reasons and also(pod, reasons)


@dataclass(frozen=True)
class Scenario:
    """Once the pod is as `until` says, `then` (if any) is done to it, and it ends."""

    container: dict = field(default_factory=container)
    spec: dict = field(default_factory=dict)
    simulated: dict = field(default_factory=dict)
    until: Callable = ended
    then: str = ""  # "delete", "evict" or "shut-down"
    exits_0_when_evicted: bool = False
    """Such a pod ends Succeeded, unless the kubelet removes the container without reading it."""


SCENARIOS = {
    "oom-restart": Scenario(
        container(
            f"if mkdir /scratch/once; then {_USE_ALL_MEMORY}; fi; {SERVE}", **_SCRATCH, **_SMALL
        ),
        _scratch(),
        {"fail": "oom", "fail-times": "1"},
        until=restarted,
    ),
    "liveness": Scenario(
        container(livenessProbe={"httpGet": {"host": "127.0.0.1", "port": 5000}, **_SOON}),
        simulated={"fail": "liveness", "fail-times": "1"},
        until=restarted,
    ),
    "deadline": Scenario(spec={"activeDeadlineSeconds": 40}),
    "out-of-cpu": Scenario(container(resources={"requests": {"cpu": "2000"}})),
    "empty-dir-limit": Scenario(
        container(_fill(4, _EXIT_143), **_SCRATCH),
        _scratch(sizeLimit="1Mi"),
        {"fail": "storage", "stop-code": "143"},
    ),
    "evicted-before-start": Scenario(
        container(**_SCRATCH),
        _NEVER | {"volumes": [{"name": "scratch", "configMap": {"name": "absent"}}]},
        {"fail": "mount"},
        until=told("FailedMount", waiting("ContainerCreating")),
        then="evict",
    ),
    "evicted-during-init": Scenario(
        spec=_NEVER | {"initContainers": [container(_EXIT_143, "init")]},
        simulated={"run-seconds.init": "inf", "stop-code.init": "143"},
        until=running,
        then="evict",
    ),
    "crash-loop": Scenario(
        container("sleep 5; exit 1"),
        simulated={"fail": "crash"},
        until=told("BackOff", waiting("CrashLoopBackOff")),
    ),
    "delete-exit-0": Scenario(until=running, then="delete"),
    "delete-exit-143": Scenario(
        container(_EXIT_143), simulated={"stop-code": "143"}, until=running, then="delete"
    ),
    "delete-exit-137": Scenario(
        container("exec sleep 9999"),
        {"terminationGracePeriodSeconds": 2},
        {"stop-seconds": "inf"},
        until=running,
        then="delete",
    ),
    "readiness": Scenario(
        container(readinessProbe={"exec": {"command": ["false"]}, **_SOON}),
        simulated={"fail": "readiness"},
        until=told("Unhealthy", running),
    ),
    "startup": Scenario(
        container(startupProbe={"tcpSocket": {"host": "127.0.0.1", "port": 5001}, **_SOON}),
        # The real one was recorded before its second failure, and so before any back-off.
        simulated={"fail": "startup", "backoff-seconds": "0"},
        until=restarted,
    ),
    "missing-image": Scenario(
        container(image="localhost:5000/absent:1"),
        simulated={"fail": "image"},
        until=waiting("ImagePullBackOff"),
    ),
    "missing-config-map": Scenario(
        container(envFrom=[{"configMapRef": {"name": "absent"}}]),
        simulated={"fail": "config"},
        until=waiting("CreateContainerConfigError"),
    ),
    "init-fails": Scenario(
        spec=_NEVER | {"initContainers": [container("sleep 5; exit 1", "init")]},
        simulated={"fail.init": "crash"},
    ),
    "init-crash-loop": Scenario(
        spec={"initContainers": [container("sleep 5; exit 1", "init")]},
        simulated={"fail.init": "crash"},
        until=told("BackOff", waiting("CrashLoopBackOff")),
    ),
    "sidecar": Scenario(
        container("sleep 5"),
        _NEVER | {"initContainers": [container(_EXIT_143, "sidecar", restartPolicy="Always")]},
        {"stop-code.sidecar": "143"},
    ),
    "oom-never-restart": Scenario(container(_USE_ALL_MEMORY, **_SMALL), _NEVER, {"fail": "oom"}),
    "container-storage-limit": Scenario(
        container(_fill(4, SERVE, "/tmp"), resources={"limits": {"ephemeral-storage": "1Mi"}}),
        simulated={"fail": "storage"},
        exits_0_when_evicted=True,
    ),
    "memory-pressure": Scenario(
        container(_fill(1000, _EXIT_143), **_SCRATCH),
        _scratch(medium="Memory"),
        {"fail": "pressure", "stop-code": "143"},
    ),
    "memory-pressure-exit-0": Scenario(
        container(_fill(1000, SERVE), **_SCRATCH),
        _scratch(medium="Memory"),
        {"fail": "pressure"},
        exits_0_when_evicted=True,
    ),
    "shutdown": Scenario(
        container(_EXIT_143), simulated={"stop-code": "143"}, until=running, then="shut-down"
    ),
    "shutdown-exit-0": Scenario(until=running, then="shut-down"),
}
PRESSURE = ("memory-pressure", "memory-pressure-exit-0")
SHUTDOWN = ("shutdown", "shutdown-exit-0")
"""These two groups would disturb any other pod on their node."""


def play(name, api, recorder, node, shut_down, timeout, simulated=False):
    """Run the scenario `name` as a pod of that name on `node`, and return its `Recording`."""
    scenario = SCENARIOS[name]
    # The host's network spares the emulated node the slow set-up of one for each pod.
    spec = {"containers": [scenario.container], "hostNetwork": True, **scenario.spec}
    annotations = {}
    if simulated:
        annotations = {f"sandbox.podwake.io/{k}": v for k, v in scenario.simulated.items()}
        if "activeDeadlineSeconds" in spec:
            spec["activeDeadlineSeconds"] = 3  # A simulated pod needs no time to start.
    uid = api.pod(name, node=node, spec=spec, annotations=annotations)["metadata"]["uid"]
    versions = recorder.versions[uid]

    def wait_for(condition):
        """The versions up to the first that meets the condition."""

        def so_far():
            reasons = {event["reason"] for event in recorder.events(uid)}
            met = (n for n, pod in enumerate(versions, 1) if condition(pod, reasons))
            return versions[: next(met, 0)]

        return eventually(so_far, timeout=timeout)

    def events():
        # A list, since the recorder's watch of Events may be behind its watch of pods.
        listed = api.list("Event", fieldSelector=f"involvedObject.uid={uid}")
        return [{"kind": "Event", "apiVersion": "v1", **event} for event in listed]

    def remove(how):
        api.evict(name) if how == "evict" else api.delete("Pod", name)
        eventually(lambda: uid in recorder.deleted, timeout=timeout)

    kept = wait_for(scenario.until)
    if scenario.then in ("delete", "evict"):
        remove(scenario.then)
        return Recording(versions, events())
    if scenario.then == "shut-down":
        shut_down()
        kept = wait_for(ended)
    recording = Recording(kept, events())
    remove("delete")
    return recording
