"""Plays one budget's part of a drain forward, in the most fortunate way."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from podwake.explain.placement.demand import Demand
from podwake.explain.placement.rivals import Rival, Rivals

_LONGEST = 200


class Halt(NamedTuple):
    pod: Demand
    """A replacement that has no node."""
    refusals: Counter[str]


def play(rivals: Rivals, own: Sequence[Rival], allowed: int) -> Halt | None:
    """Evicts what the budget allows, places the replacements, and repeats. No other pod moves.

    None if it does not halt, or not within its first evictions.
    """
    placed: dict[str, list[Demand]] = {}
    waiting = [rival for rival in own if rival.home for _ in range(rival.number)]
    pending = [rival for rival in own if not rival.home for _ in range(rival.number)]
    for rival in waiting:
        placed.setdefault(rival.home, []).append(rival.pod)

    def place(rival: Rival) -> bool:
        node = next(rivals.fit(rival.pod).nodes(placed), None) if rival.replaced else None
        if node:
            placed.setdefault(node.name, []).append(rival.pod)
        return node is not None

    def move(rival: Rival) -> bool:
        placed[rival.home].remove(rival.pod)
        if not (moved := place(rival)):
            placed[rival.home].append(rival.pod)
        return moved

    for _ in range(_LONGEST):
        pending = [rival for rival in pending if not place(rival)]
        if not waiting:
            break
        if len(pending) >= allowed:
            pod = max(pending, key=lambda rival: rival.replaced).pod
            return Halt(pod, rivals.fit(pod).refusals(placed))
        if (evicted := next(filter(move, dict.fromkeys(waiting)), None)) is None:
            evicted = waiting[0]
            placed[evicted.home].remove(evicted.pod)
            pending.append(evicted)
        waiting.remove(evicted)
    return None
