"""What the replica controller knows of an owner beyond the log. A successor finds it out again."""

from typing import NamedTuple

from podwake.kinds.wording import listed
from podwake.kinds.workload import REPLICA_SET, REPLICATION_CONTROLLER, Workload
from podwake.runtime.api import Event, backoff

FAILURES = {"create": "FailedCreate", "delete": "FailedDelete"}

_NAMES_IN_EVENT = 20
_SOURCES = {REPLICA_SET: "replicaset-controller", REPLICATION_CONTROLLER: "replication-controller"}


class Memory(NamedTuple):
    generation: int
    """The owner's. A new one starts a new memory."""
    failure: str = ""
    """The reason of the ReplicaFailure condition, which `message` goes with."""
    message: str = ""
    refusals: int = 0
    retry_at: float = 0
    retry_rule: str = ""
    """The step that `retry_at` holds back."""
    status_written_at: float = 0
    observed_rule: str = ""
    """While observing, the step that was last stored as a decision."""
    claimed: frozenset[tuple[str, int]] = frozenset()
    """The UIDs and revisions of the pods that have been dealt with while the log catches up."""
    created: tuple[str, ...] = ()
    """The pods that the present batch has made, for its Event."""

    def recovered(self) -> "Memory":
        if not self.failure and not self.refusals and not self.retry_at:
            return self
        return self._replace(failure="", refusals=0, retry_at=0)

    def postponed(self, rule: str, until: float) -> "Memory":
        return self._replace(retry_rule=rule, retry_at=until)

    def refused(self, rule: str, now: float, retry_after: float = 0) -> "Memory":
        until = now + backoff(self.refusals + 3, retry_after)
        return self.postponed(rule, until)._replace(refusals=self.refusals + 1)

    def failed(self, rule: str, message: str) -> "Memory":
        return self._replace(failure=FAILURES[rule], message=message)


def success_event(owner: Workload, rule: str, names: tuple[str, ...] | list[str]) -> Event:
    message = f"{rule.title()}d pod{'s' if names[1:] else ''}: {listed(names, _NAMES_IN_EVENT)}"
    return Event(_SOURCES[owner.kind], owner, f"Successful{rule.title()}", message)


def failure_event(owner: Workload, rule: str, message: str) -> Event:
    told = f"Error {rule[:-1]}ing: {message}"
    return Event(_SOURCES[owner.kind], owner, FAILURES[rule], told, warning=True)
