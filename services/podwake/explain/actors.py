"""Who made a change, according to the API server's audit log.

An audit entry always has a name and a time, and a UID or revision only if the audit policy logs
bodies. So a call is matched to a change by a window of time in which it must have been served, and
names nobody if a namesake or another caller fits as well. Unless bodies are logged, a dry run of a
deletion looks like a real one, so being the first in the window is not enough.
"""

import re
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from podwake.explain import format
from podwake.explain.answer import Confidence, Fact, moment
from podwake.kinds.base import Object
from podwake.kinds.pod import Pod
from podwake.model.audit import DELETING, Call, RefusedEvictions, Verb
from podwake.model.past import FOREVER, SKEW, Past, Track, Version, Where

_LONGEST_CALL = 300.0
_CLOCK_ERROR = 0.25
"""How far ingest's clock is taken to be behind the API server's."""
_PROMPT = 2.0
"""How soon ingest usually sees a change, and how far off a provider's single timestamp may be."""
_FOLLOWER = re.compile(r"system:node:.*|kubelet|system:serviceaccount:kube-system:node-controller")
"""Users that react to another's call at once: to finish a deletion, or to taint a cordoned node."""
_DID = {
    "create": "created it",
    "update": "updated it",
    "patch": "patched it",
    "scale": "scaled it",
    "delete": "deleted it",
    "deletecollection": "deleted it as one of a collection",
    "evict": "evicted it",
}


class Window(NamedTuple):
    since: float
    until: float

    def fits(self, call: Call) -> bool:
        slack = _PROMPT if call.at == call.done_at else 0
        return call.at - slack <= self.until and call.done_at + slack >= self.since


class Caller(Struct):
    """Who made a call, as an answer gives it."""

    username: str
    impersonated: str
    user_agent: str
    verb: Verb
    at: datetime
    confidence: Confidence


class Attribution(NamedTuple):
    """What the audit log says of one change."""

    outcome: Literal["found", "ambiguous", "missing", "uncovered"]
    """`missing`: the log covers the time but lacks the call. `uncovered`: it does not cover it."""
    window: Window
    call: Call | None = None
    """Set if the outcome is `found`."""
    confidence: Confidence = "unknown"
    rivals: tuple[Call, ...] = ()
    """Set if the outcome is `ambiguous` because several callers asked for one deletion."""

    @property
    def actor(self) -> str | None:
        return caller(self.call) if self.call else None

    @property
    def caller(self) -> Caller | None:
        if (call := self.call) is None:
            return None
        who = call.username, call.impersonated, call.user_agent
        return Caller(*who, call.verb, moment(call.at), self.confidence)

    def fact(self, subject: str = "it") -> Fact:
        """A line of evidence, whatever the outcome."""
        if call := self.call:
            did = _DID[call.verb].replace(" it", f" {subject}", 1)
            did = did if self.confidence == "observed" else f"probably {did}"
            client = call.user_agent.partition(" ")[0]
            using = f", using {client}" if client else ""
            return Fact(f"audit log: {caller(call)} {did}{using}", moment(call.at))
        if self.rivals:
            callers = format.listed([*dict.fromkeys(map(caller, self.rivals))])
            text = f"audit log: several callers asked to delete {subject} at that moment: {callers}"
            return Fact(text, moment(self.rivals[0].at))
        if self.outcome == "ambiguous":
            return Fact(f"the audit log's calls of that moment do not show who changed {subject}")
        if self.outcome == "missing":
            return Fact("the audit log has entries of that time, but not this call")
        return Fact("a watch does not show who called, and podwake has no audit log of that time")


def caller(call: Call | RefusedEvictions) -> str:
    name = call.username or "a user whose name the log withholds"
    return f"{name} (as {call.impersonated})" if call.impersonated else name


def who_deleted(past: Past, version: Version[Object]) -> Attribution:
    """Who asked for the deletion that `version`, a track's `deletion`, is the first to show."""
    window = _deletion_window(version)
    calls = _candidates(past, version, window, deleting=True)
    if not calls:
        return _not_found(past, window)
    first, *later = calls
    if _contested(past, version, first, window):
        return _among_namesakes(past, version, calls, window)
    # Calls that came after ingest had seen the deletion only repeated or finished it.
    seen_at = version.at + _CLOCK_ERROR if version.at >= first.at else window.until + _PROMPT
    rivals = [call for call in _without_followers(later) if call.at <= seen_at]
    if not _one_caller([first, *rivals]):
        return Attribution("ambiguous", window, rivals=(first, *rivals))
    done = next((call for call in (first, *rivals) if call.code < 400), first)
    return _deleted_by(done, window)


def who_wrote(past: Past, old: Version[Object] | None, new: Version[Object]) -> Attribution:
    """Who made the write that turned `old` into `new`, or created it if `old` is None.

    Ask only about a change outside the status, and not about pods: those writes are not kept.
    """
    state = new.state
    window = _seen_window(new) if old else Window(state.created_at, state.created_at + 1)
    calls = [
        call
        for call in _candidates(past, new, window, deleting=False)
        if call.code < 400 and (call.verb == "create") == (old is None)
    ]
    if old and not new.since:
        # A write that changes nothing is answered with the same revision, but later.
        if exact := [call for call in calls if call.revision == state.revision]:
            call = min(exact, key=lambda call: call.done_at)
            if not _contested(past, new, call, window):
                return Attribution("found", window, call, "observed")
        calls = [call for call in calls if not call.revision]
        later = [call for call in calls if call.at > old.at]
        near = [call for call in later if Window(new.at - _PROMPT, new.at).fits(call)]
        late = not near
        if late and covered(past, *window):  # ingest was slow to see it
            near = later
        near[1:] = _without_followers(near[1:])
    else:
        near, late = calls, old is not None
    if not calls:
        return _not_found(past, window)
    if not near or not _one_caller(near) or _contested(past, new, near[0], window):
        return Attribution("ambiguous", window)
    certain = _one_caller(calls) and not late
    return Attribution("found", window, near[0], "observed" if certain else "inferred")


def covered(past: Past, since: float, until: float) -> bool:
    """Whether the audit log has entries from before that time, after it, and in every minute."""
    minutes = past.audited(since - 60, until + 60)
    if not any(m.first_at <= since for m in minutes) or not any(
        m.last_at >= until for m in minutes
    ):
        return False
    inside = range(int(since // 60) + 1, int(until // 60))
    return {int(m.minute // 60) for m in minutes}.issuperset(inside)


def refused_evictions(
    past: Past, thing: Object, since: float, until: float
) -> list[RefusedEvictions]:
    """Those of a pod, or those that a budget refused. Pass an `until` within the object's life."""
    since = max(since, thing.created_at)
    if isinstance(thing, Pod):
        return past.refused_evictions(Where(Pod, [thing.namespace], [thing.name]), since, until)
    return past.refused_evictions(Where(Pod, [thing.namespace]), since, until, thing.name)


def refusal_fact(refused: RefusedEvictions) -> Fact:
    by = f"by the budget {refused.budget}" if refused.budget else f"with status {refused.code}"
    text = (
        f"audit log: {caller(refused)} tried to evict {refused.namespace}/{refused.name} and was "
        f"refused {by}, {format.counted(refused.attempts, 'time')}"
    )
    since = moment(refused.first_at) if refused.attempts > 1 else None
    return Fact(text, moment(refused.last_at), since)


def _deletion_window(version: Version[Object]) -> Window:
    """The API server stamps a graceful deletion with the second in which it served the call."""
    state = version.state
    if not state.terminating:
        return _seen_window(version)
    return Window(state.deletion_requested_at, state.deletion_requested_at + 1)


def _seen_window(version: Version[Object]) -> Window:
    earliest = version.since or version.delayed_since or version.at
    since = max(earliest - SKEW, version.state.created_at)
    return Window(since, version.at + _CLOCK_ERROR)


def _candidates(past: Past, version: Version[Object], window: Window, deleting: bool) -> list[Call]:
    state = version.state
    where = Where(type(state), [state.namespace], [state.name, ""])
    return [
        call
        for call in past.calls(where, window.since - _LONGEST_CALL, window.until + _PROMPT)
        if (call.verb in DELETING) == deleting and call.uid in ("", state.uid) and window.fits(call)
    ]


def _one_caller(calls: list[Call]) -> bool:
    return len({(call.username, call.impersonated) for call in calls}) == 1


def _contested(past: Past, version: Version[Object], call: Call, window: Window) -> bool:
    """Whether the call could be about a namesake, in this cluster or another."""
    if call.uid:
        return False
    namesakes = _namesakes(past, version, window)
    return _mixed(past, window) or any(_claims(track, version, call) for track in namesakes)


def _deleted_by(call: Call, window: Window, certain: bool = True) -> Attribution:
    """After a server error or with a selector, the call may not have deleted this object."""
    certain = certain and call.code < 400 and not call.selective
    return Attribution("found", window, call, "observed" if certain else "inferred")


def _among_namesakes(
    past: Past, version: Version[Object], calls: list[Call], window: Window
) -> Attribution:
    """A StatefulSet's pod can be replaced and deleted again within a second.

    Each holder of the name needed a call of its own. If one user made them all, it does not matter
    which call was about which pod. Otherwise only their order tells, which is `inferred`, since
    each API server times its calls by its own clock.
    """
    calls = _without_followers(calls)
    deletions = filter(None, (track.deletion for track in _namesakes(past, version, window)))
    others = [asked for asked in deletions if any(map(_deletion_window(asked).fits, calls))]
    if len(calls) <= len(others) or not covered(past, *window) or _mixed(past, window):
        return Attribution("ambiguous", window)
    if not (certain := _one_caller(calls)):
        for asked in others:
            calls = _spared_by(past, asked, calls, earlier=asked.precedes(version))
    if not _one_caller(calls):
        return Attribution("ambiguous", window)
    return _deleted_by(min(calls, key=lambda call: abs(call.done_at - version.at)), window, certain)


def _spared_by(past: Past, asked: Version[Object], calls: list[Call], earlier: bool) -> list[Call]:
    """The calls that leave another, on the right side of them, for a namesake's deletion."""
    theirs = _without_followers(_candidates(past, asked, _deletion_window(asked), deleting=True))

    def leaves_one(call: Call) -> bool:
        side = Window(0, call.done_at) if earlier else Window(call.at, FOREVER)
        return any(other != call and side.fits(other) for other in theirs)

    return [call for call in calls if call not in theirs or leaves_one(call)]


def _without_followers(calls: list[Call]) -> list[Call]:
    return [call for call in calls if not _FOLLOWER.fullmatch(call.username)]


def _mixed(past: Past, window: Window) -> bool:
    return len({minute.cluster for minute in past.audited(*window)} - {""}) > 1


def _namesakes(past: Past, version: Version[Object], window: Window) -> list[Track[Object]]:
    state = version.state
    where = Where(type(state), [state.namespace], [state.name])
    tracks = past.tracks(where, window.since - SKEW, version.at + SKEW)
    return [track for track in tracks if track.state.uid != state.uid]


def _claims(namesake: Track[Object], version: Version[Object], call: Call) -> bool:
    last = namesake.versions[-1]
    if namesake.versions[0].at < version.at and last.at <= version.at and last.deleted:
        return call.at <= last.at + _CLOCK_ERROR  # the name may still have been its own
    asked = namesake.deletion
    return asked is not None and call.verb in DELETING and _deletion_window(asked).fits(call)


def _not_found(past: Past, window: Window) -> Attribution:
    return Attribution("missing" if covered(past, *window) else "uncovered", window)
