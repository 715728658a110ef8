"""What the engine is told about the world outside the Workflow object."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec import Json
from podwake.kinds.pod import Pod


class Sighting(Struct, gc=False):
    """A pod of the workflow as the log last showed it, with what only a live read can add."""

    pod: Pod
    gone: bool = False
    status: Json | None = None
    log: bytes | None = None

    @property
    def run(self) -> int:
        return run_number(self.pod.labels)

    @property
    def void(self) -> bool:
        """It was not seen to run before it went, so another pod may yet take its place."""
        return self.gone and not (self.pod.started or self.pod.terminal)


def run_number(labels: Mapping[str, str]) -> int:
    text = labels.get(names.RUN, "")
    return int(text) if text.isdecimal() else 0


class Refusal(NamedTuple):
    """Why a node has no pod, and whether it never will."""

    message: str
    final: bool


class Ref(NamedTuple):
    kind: str
    name: str


class Need(Exception):
    """The pass must be made again, with this resource among the facts."""

    def __init__(self, ref: Ref) -> None:
        self.ref = ref


@dataclass(frozen=True, slots=True)
class Facts:
    busybox_image: str
    pods: Sequence[Sighting] = ()
    awaited: Collection[str] = ()
    """Nodes whose pod is on its way, or is being looked for."""
    refusals: Mapping[str, Refusal] = field(default_factory=dict)
    resources: Mapping[Ref, Json | str | None] = field(default_factory=dict)
    """An object, or why it cannot be read, or None if there is none."""

    def resource(self, ref: Ref) -> Json | None:
        if ref not in self.resources:
            raise Need(ref)
        if isinstance(found := self.resources[ref], str):
            raise Invalid(f"cannot read {ref.kind} '{ref.name}': {found}")
        return found
