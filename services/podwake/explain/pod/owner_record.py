"""A controller's own statement that it deleted a pod."""

from typing import NamedTuple

from podwake.explain import format
from podwake.explain.answer import Confidence, Fact, fact, moment
from podwake.explain.pod.ending import Ending

_EVENT_WITHIN = 3
_DECISION_WITHIN = 10


class Record(NamedTuple):
    """`facts` is empty if there is no such statement."""

    facts: list[Fact]
    actor: str | None = None

    @property
    def confidence(self) -> Confidence:
        return "observed" if self.facts else "inferred"


def deletion_record(ending: Ending) -> Record:
    pod = ending.pod
    for decision in ending.decisions:
        named = decision.rule == "delete" and pod.uid in decision.outcome.get("uids", ())
        if named and abs(decision.at - ending.asked_at) <= _DECISION_WITHIN:
            return Record([Fact("podwake decided to delete it", moment(decision.at))], "podwake")
    for version in ending.owner_events:
        event = version.state
        # A StatefulSet reuses names, so the Event may be about an earlier or a later pod.
        ours = (
            event.subject_uid == pod.owner_uid
            and abs(event.last_at - ending.asked_at) <= _EVENT_WITHIN
            and ending.start.precedes(version)
        )
        if event.reason == "SuccessfulDelete" and pod.name in event.pods and ours:
            reported = fact(version, f"{format.owner_of(pod)} reported deleting it")
            return Record([reported], event.source or None)
    return Record([])
