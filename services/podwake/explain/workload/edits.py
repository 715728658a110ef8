"""The writes to a workload's replicas and template, who made them, and writers that fight."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from podwake.explain import format
from podwake.explain.actors import who_wrote
from podwake.explain.answer import Fact, fact
from podwake.explain.template_diff import differences
from podwake.kinds.autoscaler import Autoscaler
from podwake.kinds.base import Object
from podwake.kinds.template import Template
from podwake.kinds.workload import Workload
from podwake.model.past import Past, Track, Version, Where

_MOST_DIFFERENCES = 8
_FIGHT_WRITES = 4
_FIGHT_PAUSE = 600
"""A fight has no longer pause. GitOps tools reconcile every few minutes."""
BUILT_IN_MANAGERS = ("kube-controller-manager", "k3s")
"""The field managers under which the autoscaler's controller writes."""


class Edit(NamedTuple):
    """A write that changed the replicas or the template."""

    old: Version[Object]
    new: Version[Object]
    scaled: bool
    text: str
    """Such as `from 1 to 3`, or what differs in the template."""
    value: object
    """What it set."""

    def fact(self, writer: str | None, subject: str = "it") -> Fact:
        by = f" by {writer}" if writer else ""
        if self.scaled:
            return fact(self.new, f"{subject} was scaled {self.text}{by}")
        return fact(self.new, f"{subject} got a new template{by}{self.text and ': '}{self.text}")


def edits(track: Track[Object]) -> list[Edit]:
    return [edit for pair in pairwise(track.versions) for edit in between(*pair)]


def between(old: Version[Object], new: Version[Object]) -> Iterator[Edit]:
    a, b = old.state, new.state
    if isinstance(a, Workload) and isinstance(b, Workload) and a.replicas != b.replicas:
        yield Edit(old, new, True, f"from {a.replicas} to {b.replicas}", b.replicas)
    before, after = template_of(a), template_of(b)
    if before and after:
        parts = after.change.parts if after.change and after.change != before.change else None
        if parts or before.spec != after.spec:
            found = differences(before.spec, after.spec, parts)
            yield Edit(old, new, False, format.listed(found, _MOST_DIFFERENCES), after.spec)


def template_of(thing: Object) -> Template | None:
    return getattr(thing, "template", None)


def writer(past: Past, edit: Edit) -> str | None:
    """The autoscaler, or else the audited caller, or else the field manager."""
    state, manager = edit.new.state, None
    before, after = template_of(edit.old.state), template_of(state)
    if edit.scaled and isinstance(state, Workload):
        manager = format.sole_writer(state.scaled_by)
        if manager in BUILT_IN_MANAGERS and (autoscaler := _autoscaler(past, edit)):
            return format.titled(autoscaler)
    elif before and after and after.change and after.change != before.change:
        manager = after.change.writer.manager if after.change.writer else None
    audited = who_wrote(past, edit.old, edit.new)
    return audited.actor if audited.confidence == "observed" else manager


def fight(written: list[tuple[Edit, str | None]], now: float) -> str | None:
    """A clause on two writers that are taking turns, one of which keeps setting the same value."""
    for scaled, what in (True, "replicas"), (False, "template"):
        turns = _latest_turns([pair for pair in written if pair[0].scaled == scaled], now)
        sides = turns[0::2], turns[1::2]
        if len(turns) >= _FIGHT_WRITES and any(map(_keeps_value, sides)):
            one, other = sorted(map(_side, sides))
            took = format.span(turns[0][0].new.at - turns[-1][0].new.at)
            return (
                f"two writers fight over its {what}: {one}, and {other} "
                f"(its last {len(turns)} changes, in {took})"
            )
    return None


def _latest_turns(
    written: list[tuple[Edit, str | None]], now: float
) -> list[tuple[Edit, str | None]]:
    """The latest edits for as long as they alternate between two writers, the latest first."""
    turns: list[tuple[Edit, str | None]] = []
    for edit, by in reversed(written):
        paused = (turns[-1][0].new.at if turns else now) - edit.new.at > _FIGHT_PAUSE
        if paused or (turns and by == turns[-1][1]) or (turns[1:] and by != turns[-2][1]):
            break
        turns.append((edit, by))
    return turns


def _keeps_value(side: list[tuple[Edit, str | None]]) -> bool:
    return all(edit.value == side[0][0].value for edit, _ in side)


def _side(side: list[tuple[Edit, str | None]]) -> str:
    edit, by = side[0]
    did = f"sets {edit.value}" if edit.scaled else f"changes it ({edit.text})"
    return f"{by or 'a writer that is not on record'} {did}"


def _autoscaler(past: Past, edit: Edit) -> Autoscaler | None:
    state = edit.new.state
    found = past.states(Where(Autoscaler, [state.namespace]), edit.new.at + 1)
    own = [one for one in found if (one.target_kind, one.target_name) == (state.kind, state.name)]
    return own[0] if len(own) == 1 else None
