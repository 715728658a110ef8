"""A workflow and its pods, as the log shows them."""

from dataclasses import dataclass, field

from podwake.controllers.workflow.engine.cluster_state import ObservedPod
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow


@dataclass(slots=True)
class Family:
    workflow: Workflow | None = None
    """None once it is deleted, or while its topic is behind that of its pods."""
    live: dict[str, Pod] = field(default_factory=dict)
    gone: dict[str, Pod] = field(default_factory=dict)
    """The last states of deleted pods, for as long as a decision may need them."""
    unfinished: int = 0
    """How many of the live pods have yet to end."""

    def observed(self) -> list[ObservedPod]:
        gone = (ObservedPod(pod, gone=True) for pod in filter(self.may_own, self.gone.values()))
        return [*map(ObservedPod, self.live.values()), *gone]

    def may_own(self, pod: Pod) -> bool:
        """A pod can name any UID as its owner, even that of another tenant's workflow."""
        return self.workflow is None or pod.namespace == self.workflow.namespace

    def see_workflow(self, workflow: Workflow | None) -> None:
        first, self.workflow = self.workflow is None, workflow
        for pod in [*self.live.values()] if first else ():
            if not self.may_own(pod):
                self.see(pod, deleted=True)

    def see(self, pod: Pod, deleted: bool) -> None:
        if old := self.live.pop(pod.uid, None):
            self.unfinished -= not old.terminal
        if not deleted:
            self.live[pod.uid] = pod
            self.unfinished += not pod.terminal
