"""A pod's manifest while `pods` builds it."""

from dataclasses import dataclass, field
from typing import Literal

from podwake.controllers.workflow.engine import helpers, meter, names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.helpers import Helper
from podwake.controllers.workflow.engine.spec import Json, Template


@dataclass(slots=True)
class Wrapping:
    """What wrapper.sh does around one container's command. The default needs no wrapper."""

    report: Literal["never", "always", "success"] = "never"
    """When outputs replace the container's termination message."""
    result: bool = False
    files: list[str] = field(default_factory=list)
    artifacts: list[tuple[str, str, str, str]] = field(default_factory=list)
    """The arguments of the script's `stage`, for each output artifact."""
    only_in_log: bool = False
    """Keeps the outputs out of the termination message, which is copied to Kafka."""
    log: bool = False
    """Whether to keep a copy of stdout and stderr."""
    awaited: bool = False
    """Whether another container waits for this one."""
    after: list[str] = field(default_factory=list)
    """The containers that must succeed first."""
    peers: list[str] = field(default_factory=list)
    """The containers that must end before the outputs are read, as they may write them."""
    retries: int = 0
    pause: float = 0


@dataclass(slots=True)
class PodDraft:
    evaluator: Evaluator
    execution: Execution
    metadata: Json
    spec: Json
    mains: dict[str, Wrapping] = field(default_factory=dict)
    """By name, the containers whose work is the step. The others are sidecars."""
    before: list[Helper] = field(default_factory=list)
    """Helpers that run as init containers."""
    beside: list[Helper] = field(default_factory=list)
    helper_patches: list[Json] = field(default_factory=list)
    """What `podSpecPatch` says of Argo's own containers, which helpers stand in for."""

    @property
    def template(self) -> Template:
        return self.execution.target.template

    def add_main(self, container: Json) -> Wrapping:
        self.spec["containers"].append(container)
        return self.mains.setdefault(container["name"], Wrapping())

    def add_helper_as_main(self, helper: Helper) -> Wrapping:
        """The helper's termination message says why it failed, so only success is reported."""
        container = helper.container(self.evaluator.cluster.image(helper.program))
        wrapping = self.add_main(container | helpers.admissible({}, self.security))
        if self.execution.node.outputs:
            wrapping.report = "success"
        return wrapping

    @property
    def security(self) -> Json:
        return self.spec.get("securityContext") or {}

    def container(self, name: str) -> Json:
        meter.tick()
        containers: list[Json] = self.spec["containers"]
        if found := next((one for one in containers if one["name"] == name), None):
            return found
        raise Invalid(f"the pod has no container named {name}")

    @property
    def main(self) -> Json:
        """The container named main, or else the first of a container set."""
        return self.container(names.MAIN if names.MAIN in self.mains else next(iter(self.mains)))


def is_on(path: str, mounts: list[Json]) -> bool:
    meter.tick()
    return any(f"{path}/".startswith(one["mountPath"].rstrip("/") + "/") for one in mounts)


def mount(container: Json, *mounts: Json) -> None:
    """Add those of the mounts whose paths the container does not use yet."""
    own = container.get("volumeMounts", [])
    taken = {one["mountPath"] for one in own}
    container["volumeMounts"] = [*own, *(one for one in mounts if one["mountPath"] not in taken)]
