"""What a pass knows of each use of a template, and what it asks for on a Pod node's behalf."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import Node
from podwake.controllers.workflow.engine.spec import Invocation
from podwake.controllers.workflow.engine.substitution import Scope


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
    """Whether the call is an exit handler or a hook."""
    result: bool = False
    """Whether the caller uses `outputs.result`, so that stdout must be captured."""
    attempt: int | None = None
    """The index of the attempt, if the call is made by a Retry node."""
    deadline: float = math.inf

    @property
    def in_handler(self) -> bool:
        return self.hooked or (self.frame is not None and self.frame.in_handler)


class Execution(NamedTuple):
    """A call whose node exists and has not finished."""

    node: Node
    call: Call
    target: ResolvedTemplate
    scope: Scope
    """The variables of the called template."""
    new: bool
    """Whether the node has just been added."""

    def frame(self) -> Frame:
        """The frame in which the template's own steps or tasks run."""
        depth = self.call.frame.depth + 1 if self.call.frame else 1
        return Frame(self.node, self.target, self.scope, depth, self.call.in_handler)
