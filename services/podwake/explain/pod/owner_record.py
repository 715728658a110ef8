"""A controller's own statement that it deleted a pod."""

from typing import NamedTuple

from podwake.explain import format
from podwake.explain.answer import Confidence, Fact, fact, moment
from podwake.explain.pod.ending import Ending
from podwake.kinds.event import Event
from podwake.kinds.workload import STATEFUL_SET
from podwake.model.past import Version

_EVENT_WITHIN = 3
_DECISION_WITHIN = 10
_WATCHES_DIFFER_BY = 1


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
        named = event.reason == "SuccessfulDelete" and pod.name in event.pods
        if named and event.subject_uid == pod.owner_uid and _is_about(version, ending):
            reported = fact(version, f"{format.owner_of(pod)} reported deleting it")
            return Record([reported], event.source or None)
    return Record([])


def _is_about(event: Version[Event], ending: Ending) -> bool:
    """A StatefulSet reuses names, so its Event may be about an earlier or a later pod.

    Times decide, since Events often have an etcd of their own, with other revisions.
    """
    if abs(event.state.last_at - ending.asked_at) > _EVENT_WITHIN:
        return False
    if event.at < max(ending.start.at - _WATCHES_DIFFER_BY, ending.track.versions[0].at):
        return False
    later = ending.namesake if ending.pod.owner_kind == STATEFUL_SET else None
    return not (later and later.deletion and later.deletion.at < event.at + _WATCHES_DIFFER_BY)
