"""One of a pod's containers across its restarts: its state, its back-off and its Events."""

import math
import time
from collections.abc import Awaitable, Callable

from podwake.kinds.api_json import Json
from podwake.sandbox.kubelet import endings, faults
from podwake.sandbox.kubelet.events import Events, timestamp
from podwake.sandbox.kubelet.faults import Fault, Faults
from podwake.sandbox.kubelet.runtime import (
    MISCONFIGURED,
    READY,
    RUN_SECONDS,
    CannotStart,
    Container,
    Exit,
    annotation,
)

RETRY_SECONDS = 1.0
_MIN_GRACE_SECONDS = 2  # A kubelet allows this much whatever it is told.
_MAX_BACKOFF_SECONDS = 300
_BACKOFF_RESET_SECONDS = 600
_MESSAGE_BYTES_PER_POD = 12 << 10

Launch = Callable[[Json, Json, Callable[[Exit], None]], Awaitable[Container]]
"""Starts the container with this spec, in this pod, and calls back when it exits."""


class ContainerRuns:
    def __init__(
        self, pod: Json, spec: Json, init: bool, events: Events, changed: Callable[[], None]
    ) -> None:
        self.spec, self.init, self.name = spec, init, spec["name"]
        self.sidecar = init and spec.get("restartPolicy") == "Always"
        self._events, self._changed = events, changed
        waiting = "PodInitializing" if "initContainers" in pod["spec"] else "ContainerCreating"
        self.state: Json = {"waiting": {"reason": waiting}}
        self.last_state: Json = {}
        self.process: Container | None = None
        self.starts = 0
        self.start_at = 0.0  # Infinite once it will not be started again.
        self.unmounted = False
        self._faults, self._failures = Faults(), 0
        self._started_at = self._delay = self._next_delay = 0.0
        self._kill_at: float | None = None  # Set once this run has been told to stop.
        self._failed_probe: Fault | None = None
        self._forced_exit: Exit | None = None
        self._retired = False
        self.update(pod)

    def update(self, pod: Json) -> None:
        self._pod = pod
        try:
            self._faults, self._bad_annotation = faults.faults_of(pod, self.spec), None
        except CannotStart as why:
            self._faults, self._bad_annotation = Faults(), why

    @property
    def exit_code(self) -> int | None:
        code: int | None = self.state.get("terminated", {}).get("exitCode")
        return code

    @property
    def started(self) -> bool:
        """Whether it runs and has passed its startup probe."""
        return bool(self.process) and Fault.STARTUP not in (self._fault, self._failed_probe)

    @property
    def ready(self) -> bool:
        if self.init and not self.sidecar:
            return self.exit_code == 0
        unready = (
            self._fault is Fault.READINESS or annotation(self._pod, self.spec, READY) == "false"
        )
        return self.started and not unready

    @property
    def _fault(self) -> Fault:
        return self._faults.fault if self._failures < self._faults.times else Fault.NONE

    async def advance(self, launch: Launch, end_pod: Callable[[endings.Ending], None]) -> float:
        """Start it or make it fail, if either is due, and return when to look again."""
        now = time.monotonic()
        if not self.process:
            if self.start_at <= now:
                await self._start(launch)
            elif self.start_at < math.inf and "terminated" in self.state:
                self._back_off()
            if self.process:  # It is reported as running before it is made to fail.
                return now if self._fault else math.inf
            return self.start_at
        if self._kill_at is not None:
            return self._kill_when_due(now)
        if (fail_at := self._started_at + self._faults.seconds) > now and self._fault:
            return fail_at
        return self._fail(self.process, now, end_pod)

    def retire(self) -> None:
        """It will not be started again."""
        self._retired, self.start_at = True, math.inf
        if "waiting" in self.state and self.last_state:
            self.state, self.last_state = self.last_state, {}

    def stop(self, kill_at: float, why: str = "") -> float:
        """Send SIGTERM once, and SIGKILL at the earliest time given; return when to call again."""
        if not self.process:
            return math.inf
        now = time.monotonic()
        kill_at = max(kill_at, now + _MIN_GRACE_SECONDS)
        if self._kill_at is None:
            self._event("Normal", "Killing", why or f"Stopping container {self.name}")
            self.process.terminate()
        self._kill_at = min(kill_at, self._kill_at or math.inf)
        return self._kill_when_due(now)

    def _kill_when_due(self, now: float) -> float:
        assert self.process and self._kill_at is not None
        if now < self._kill_at:
            return self._kill_at
        self.process.kill()
        return math.inf

    def _fail(
        self, process: Container, now: float, end_pod: Callable[[endings.Ending], None]
    ) -> float:
        match fault := self._fault:
            case Fault.OOM | Fault.CRASH if not self._forced_exit:
                self._failures += 1
                self._forced_exit = Exit(137, reason="OOMKilled") if fault is Fault.OOM else Exit(1)
                process.kill()
            case Fault.LIVENESS | Fault.STARTUP:
                self._failures += 1
                self._failed_probe = fault
                self._event("Warning", "Unhealthy", faults.probe_failure(self.spec, fault))
                grace = self._pod["spec"].get("terminationGracePeriodSeconds", 30)
                why = f"Container {self.name} failed {fault} probe"
                restarts = self.sidecar or self._pod["spec"]["restartPolicy"] != "Never"
                return self.stop(now + grace, f"{why}, will be restarted" if restarts else why)
            case Fault.READINESS if not self._failed_probe:
                self._failed_probe = fault
                self._event("Warning", "Unhealthy", faults.probe_failure(self.spec, fault))
            case Fault.STORAGE:
                end_pod(endings.storage_limit(self._pod, self.spec))
            case Fault.PRESSURE:
                end_pod(endings.memory_pressure(self.spec))
        return math.inf

    async def _start(self, launch: Launch) -> None:
        self.start_at = time.monotonic() + RETRY_SECONDS
        if self._fault is Fault.MOUNT:
            if not self.unmounted:
                self._events.add("Warning", "FailedMount", faults.mount_failure(self._pod))
            self.unmounted = True
            return
        self.unmounted = False
        if self._fault is Fault.IMAGE:
            self._fail_to_pull()
            return
        pulled = f'Container image "{self.spec["image"]}" already present on machine'
        try:
            if self._bad_annotation:
                raise self._bad_annotation.with_traceback(None)
            if self._fault is Fault.CONFIG:
                raise CannotStart(MISCONFIGURED, faults.config_failure(self.spec))
            self.process = await launch(self._pod_to_launch(), self.spec, self._exited)
        except CannotStart as why:
            if self._wait(why.reason, why.message):
                self._event("Normal", "Pulled", pulled)
                self._event("Warning", "Failed", f"Error: {why.message}")
            return
        self._enter({"running": {"startedAt": timestamp()}})
        self._started_at, self.start_at = time.monotonic(), math.inf
        self.starts += 1
        self._event("Normal", "Pulled", pulled)
        self._event("Normal", "Created", f"Created container: {self.name}")
        self._event("Normal", "Started", f"Started container {self.name}")

    def _pod_to_launch(self) -> Json:
        """The pod; annotated, if this run is to fail, so that it does not finish first."""
        if self._fault in (Fault.NONE, Fault.READINESS):
            return self._pod
        meta = self._pod["metadata"]
        annotations = meta["annotations"] | {f"{RUN_SECONDS}.{self.name}": "inf"}
        return self._pod | {"metadata": meta | {"annotations": annotations}}

    def _fail_to_pull(self) -> None:
        image = self.spec["image"]
        failure, backing_off = faults.pull_failure(image), f'Back-off pulling image "{image}"'
        if self.state.get("waiting", {}).get("reason") not in ("ErrImagePull", "ImagePullBackOff"):
            self._wait("ErrImagePull", failure)
            self._event("Normal", "Pulling", f'Pulling image "{image}"')
            self._event("Warning", "Failed", f'Failed to pull image "{image}": {failure}')
            self._event("Warning", "Failed", "Error: ErrImagePull")
        elif self._wait("ImagePullBackOff", f"{backing_off}: ErrImagePull: {failure}"):
            self._event("Normal", "BackOff", backing_off)
            self._event("Warning", "Failed", "Error: ImagePullBackOff")

    def _back_off(self) -> None:
        meta = self._pod["metadata"]
        pod = f"{meta['name']}_{meta['namespace']}({meta['uid']})"
        minutes, seconds = divmod(self._delay, 60)
        delay = f"{minutes:g}m{seconds:g}s" if minutes else f"{seconds:g}s"
        message = f"back-off {delay} restarting failed container={self.name} pod={pod}"
        self._wait("CrashLoopBackOff", message)
        message = f"Back-off restarting failed container {self.name} in pod {pod}"
        self._event("Warning", "BackOff", message)

    def _exited(self, end: Exit) -> None:
        if self.process is None:
            return
        end, now, spec = self._forced_exit or end, time.monotonic(), self._pod["spec"]
        ended = {
            **self.state["running"],
            "finishedAt": timestamp(),
            "exitCode": end.code,
            "reason": end.reason or ("Error" if end.code else "Completed"),
        }
        if end.message:
            count = len(spec["containers"]) + len(spec.get("initContainers", ()))
            share = _MESSAGE_BYTES_PER_POD // count
            ended["message"] = end.message.encode()[:share].decode(errors="replace")
        self.state = {"terminated": ended}
        policy = spec["restartPolicy"]
        failed = end.code or self._failed_probe in (Fault.LIVENESS, Fault.STARTUP)
        always = self.sidecar or (policy == "Always" and not self.init)
        if not self._retired and (always or (failed and policy != "Never")):
            # The first restart is immediate. Each later one waits twice as long as the last.
            if now - self._started_at > _BACKOFF_RESET_SECONDS:
                self._next_delay = 0
            self._delay = min(self._next_delay, _MAX_BACKOFF_SECONDS)
            self._next_delay = 2 * self._delay or self._faults.backoff_seconds
            self.start_at = now + self._delay
        self.process = self._kill_at = self._failed_probe = self._forced_exit = None
        self._changed()

    def _wait(self, reason: str, message: str) -> bool:
        """Enter this waiting state, and return whether it is new."""
        before = self.state
        self._enter({"waiting": {"reason": reason, "message": message}})
        return self.state != before

    def _enter(self, state: Json) -> None:
        if "terminated" in self.state:
            self.last_state = self.state
        self.state = state

    def _event(self, kind: str, reason: str, message: str) -> None:
        field = "initContainers" if self.init else "containers"
        self._events.add(kind, reason, message, f"spec.{field}{{{self.name}}}")
