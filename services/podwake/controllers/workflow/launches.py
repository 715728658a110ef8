"""When it is safe to create a node's pod.

A node is saved as Pending before its pod is created, so the Workflow is the record of intent. The
worker whose write made the node knows that it has had no pod. Anyone else, and that worker after a
call with no answer, must prove it: a live read finds no pod, and the log then passes the time of
that read without showing one. A read alone would miss a pod that has run and been deleted.

A CronWorkflow's Workflows are launched in the same way, with their name as both `node` and `pod`.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from msgspec import Raw

from podwake.controllers.workflow.engine import times
from podwake.controllers.workflow.engine.assessment import POD_DELETED
from podwake.controllers.workflow.engine.cluster_state import LaunchProblem, ObservedPod
from podwake.controllers.workflow.engine.execution import PodRequest
from podwake.controllers.workflow.engine.nodes import Node
from podwake.model.lifecycle import Lifecycle

UNKNOWABLE = "the pod is gone, and a gap in podwake's log hides whether it ran"


class State(Enum):
    CLEAR = auto()
    """It has had no pod that could have run. One may be created from `at` on."""
    UNSURE = auto()
    """Only a live read can tell whether it has a pod."""
    PRESENT = auto()
    """The pod `uid` existed at `at`."""
    ABSENT = auto()
    """There was no pod at `at`."""
    FAILED = auto()


_NEED_A_CALL = (State.CLEAR, State.UNSURE)
_LIFECYCLE = Lifecycle(
    {
        State.CLEAR: (State.PRESENT, State.UNSURE, State.CLEAR, State.FAILED),  # by a creation
        State.UNSURE: (State.PRESENT, State.ABSENT, State.CLEAR, State.FAILED),  # by a live read
        State.PRESENT: (State.UNSURE,),  # the log has passed `at` without showing the pod
        State.ABSENT: (State.CLEAR, State.FAILED),  # the same
        State.FAILED: (),
    }
)
"""A launch ends, in any state, once the log shows its pod or its node has finished."""


@dataclass(slots=True, eq=False)
class Launch:
    node: str
    pod: str
    manifest: Raw | None
    since: float
    """No pod of this node can have run before this time."""
    state: State
    at: float = 0
    uid: str = ""
    message: str = ""
    refusals: int = 0
    name_taken: bool = False
    """Whether the latest creation was refused because a pod of that name exists."""

    def move(self, state: State, at: float = 0, message: str = "") -> None:
        self.state = _LIFECYCLE.move(self.state, state)
        self.at, self.message = at, message or self.message


class Launches:
    """Of one run of a workflow: the unfinished nodes whose pods the log does not show."""

    def __init__(self, run: int = 0) -> None:
        self.run = run
        self._by_node: dict[str, Launch] = {}

    def __len__(self) -> int:
        return len(self._by_node)

    def awaited(self) -> set[str]:
        return set(self._by_node)

    def unsent_bytes(self) -> int:
        return sum(len(launch.manifest or b"") for launch in self._by_node.values())

    def refusals(self) -> dict[str, LaunchProblem]:
        told = (launch for launch in self._by_node.values() if launch.message)
        return {one.node: LaunchProblem(one.message, one.state is State.FAILED) for one in told}

    def follow(self, nodes: Mapping[str, Node], wanted: Iterable[PodRequest]) -> None:
        """Start and end launches as a saved plan asks."""
        for id_, launch in list(self._by_node.items()):
            if id_ not in nodes or nodes[id_].finished:
                del self._by_node[id_]
            elif nodes[id_].phase != "Pending":
                launch.manifest = None
        for id_, pod, manifest, new in wanted:
            state = State.CLEAR if new else State.UNSURE
            self._by_node[id_] = Launch(
                id_, pod, manifest, times.parse_time(nodes[id_].started_at), state
            )

    def replace(self, wanted: Iterable[Launch]) -> None:
        """Keep just these launches. One that is under way stays as it is."""
        self._by_node = {one.node: self._by_node.get(one.node, one) for one in wanted}

    def drop(self, node: str) -> None:
        self._by_node.pop(node, None)

    def shown(self, seen: ObservedPod) -> None:
        """Leave the node to the log, now that it shows its pod."""
        if (
            seen.pod.workflow_node in self._by_node
            and seen.run == self.run
            and not seen.gone_before_start
        ):
            del self._by_node[seen.pod.workflow_node]

    def settle(
        self, proven_at: float, blind_until: float, never_ran: Callable[[str], bool]
    ) -> bool:
        """Draw conclusions from a log that shows none of these pods up to `proven_at`.

        It may have missed pods before `blind_until`. `never_ran` tells whether it saw a pod
        go without running. Returns whether a node has failed.
        """
        failed = False
        for launch in self._by_node.values():
            if launch.state not in (State.PRESENT, State.ABSENT) or launch.at >= proven_at:
                continue
            if launch.state is State.PRESENT:
                launch.move(State.UNSURE)
                continue
            lost = launch.manifest is None or (launch.uid and not never_ran(launch.uid))
            if lost or blind_until > launch.since:
                launch.move(State.FAILED, message=POD_DELETED if lost else UNKNOWABLE)
                failed = True
            else:
                launch.move(State.CLEAR)
                launch.uid = ""
        return failed

    def due(self, now: float) -> list[Launch]:
        """Those that need a call, the least often refused first."""
        due = (one for one in self._by_node.values() if one.state in _NEED_A_CALL and one.at <= now)
        return sorted(due, key=lambda launch: launch.refusals)

    def due_at(self) -> float:
        """When a call is next due."""
        waiting = (one.at for one in self._by_node.values() if one.state in _NEED_A_CALL)
        return min(waiting, default=math.inf)
