"""How long each workload had fewer ready pods than it wanted, by its own status."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from podwake.explain.answer import moment
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.workload import Workload
from podwake.model.past import Track


class Spell(Struct):
    since: datetime
    until: datetime
    fewest: int
    """Its ready pods when it lacked the most."""
    wanted: int
    began_earlier: bool
    lasts: bool
    """Whether it was still short at the end of the period."""


class Shortfall(Struct):
    kind: str
    namespace: str
    name: str
    uid: str
    seconds: float
    """In all its spells."""
    seconds_without_any: float
    """Of those, with no ready pod at all."""
    spells: list[Spell]


def shortfalls(
    tracks: Iterable[Track[Workload | DaemonSet]], since: float, until: float
) -> list[Shortfall]:
    """The longest first."""
    found = (_shortfall(track, since, until) for track in tracks)
    return sorted((one for one in found if one), key=lambda one: (-one.seconds, one.name))


def _shortfall(track: Track[Workload | DaemonSet], since: float, until: float) -> Shortfall | None:
    spells: list[Spell] = []
    total = without_any = 0.0
    times = [*(min(until, max(since, version.at)) for version in track.versions), until]
    was_short = False
    for version, start, end in zip(track.versions, times, times[1:], strict=False):
        state = version.state
        if isinstance(state, DaemonSet):
            ready, wanted = state.ready, state.desired
        else:
            ready, wanted = state.ready_replicas, state.replicas
        # A record that was set aside has no status.
        short = ready < wanted and not (version.deleted or state.terminating or state.set_aside)
        if short:
            if not was_short:
                earlier = version.at <= since
                spells.append(Spell(moment(start), moment(end), ready, wanted, earlier, False))
            spell = spells[-1]
            spell.until, spell.lasts = moment(end), version is track.versions[-1]
            if wanted - ready > spell.wanted - spell.fewest:
                spell.fewest, spell.wanted = ready, wanted
            total += end - start
            without_any += 0 if ready else end - start
        was_short = short
    named = track.state.kind, track.state.namespace, track.state.name, track.state.uid
    return Shortfall(*named, round(total, 1), round(without_any, 1), spells) if total else None
