"""The engine's input besides the Workflow object: its pods, and the objects that it refers to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.lock_state import Place
from podwake.controllers.workflow.engine.spec import Json
from podwake.kinds.pod import Pod


class ObservedPod(Struct, gc=False):
    """A pod of the workflow as the log last showed it, plus what was read from the API server."""

    pod: Pod
    gone: bool = False
    status: Json | None = None
    """The live pod's `status`, if it was read for its free-text messages."""
    log: bytes | None = None
    """The end of the main container's log, if it was read for outputs."""

    @property
    def run(self) -> int:
        return run_number(self.pod.labels)

    @property
    def gone_before_start(self) -> bool:
        """Whether the pod was deleted without being seen to run, so that it may be replaced."""
        unstarted = not (self.pod.started or self.pod.terminal)
        return self.gone and (unstarted or self.failed_by_deletion)

    @property
    def failed_by_deletion(self) -> bool:
        """Whether the pod is Failed only because it was deleted before any of the step had run.

        A kubelet fails such a pod, and leaves each container waiting or `ContainerStatusUnknown`.
        It also gives that state to a container that ran and was lost, but counts a restart for it.
        """
        pod = self.pod
        if pod.phase != "Failed" or not pod.terminating or pod.reason or pod.restarts:
            return False
        return all(
            c.state == "waiting" or (c.reason == "ContainerStatusUnknown" and not c.started_at)
            for c in pod.containers
            if not c.name.startswith(names.HELPER)
        )


def run_number(labels: Mapping[str, str]) -> int:
    """The run that a pod's labels or a workflow's annotations name. See `names.RUN`."""
    text = labels.get(names.RUN, "")
    return int(text) if text.isdecimal() else 0


class LaunchProblem(NamedTuple):
    """Why a node has no pod. If `final`, it will never get one and ends in Error."""

    message: str
    final: bool


class ResourceRef(NamedTuple):
    kind: str
    name: str
    namespace: str = ""
    """For a read outside the workflow's own namespace."""


LOCK_HOLDERS = ResourceRef("LockHolders", "others")
"""A `lock_holders.Census` of the namespace, taken after this workflow was saved."""
LIMIT_RANGES = ResourceRef("LimitRange", "*")
"""The list of the namespace's."""


class ObjectWrite(NamedTuple):
    """A write to an object of the workflow's namespace, made once the plan is saved.

    Another pass follows it. To survive a crash, read the object in each pass and ask again until it
    is as wanted. Unless it is a creation, put the UID that was read in `body` as a precondition.
    """

    verb: Literal["create", "patch", "delete"]
    ref: ResourceRef
    body: Json


class ResourceNeeded(Exception):
    """The caller must add this object to `ClusterState.resources` and repeat the pass."""

    def __init__(self, ref: ResourceRef) -> None:
        self.ref = ref


@dataclass(frozen=True, slots=True)
class StepSettings:
    images: Mapping[str, str] = field(default_factory=dict)
    """By the program that a helper runs."""
    registries: Collection[str] = ()
    """Those at which a pod may look up its image's entrypoint."""
    argo_namespace: str = ""


@dataclass(frozen=True, slots=True)
class ClusterState:
    """What a pass knows of the cluster."""

    busybox_image: str
    pods: Sequence[ObservedPod] = ()
    launching: Collection[str] = ()
    """IDs of nodes that need no `PodRequest`: the caller is creating or reading their pods."""
    launch_problems: Mapping[str, LaunchProblem] = field(default_factory=dict)
    """By node ID."""
    resources: Mapping[ResourceRef, Any] = field(default_factory=dict)
    """Each value is the object, the reason why it cannot be read, or None if it does not exist."""
    unsent_bytes: int = 0
    """The size of the manifests that the caller still holds from earlier passes."""
    transient_pattern: str = ""
    """The operator's regular expression for the messages of transient errors."""
    write_problems: Mapping[ResourceRef, LaunchProblem] = field(default_factory=dict)
    """Why the latest `ObjectWrite` to an object failed."""
    lock_places: Mapping[str, Place] = field(default_factory=dict)
    lock_use_known: bool = True
    """False in the caller's first pass over this workflow."""
    step_settings: StepSettings = field(default_factory=StepSettings)

    def image(self, program: str) -> str:
        return self.step_settings.images.get(program, self.busybox_image)

    def resource(self, ref: ResourceRef) -> Json | None:
        if ref not in self.resources:
            raise ResourceNeeded(ref)
        found: Json | str | None = self.resources[ref]
        if isinstance(found, str):
            raise Invalid(f"cannot read {ref.kind} '{ref.name}': {found}")
        return found
