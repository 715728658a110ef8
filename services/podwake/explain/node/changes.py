"""A node's changes in words, and the latest time at which it was out of its normal state."""

from itertools import pairwise
from typing import NamedTuple

from podwake.explain import format
from podwake.explain.actors import who_deleted, who_wrote
from podwake.explain.pod.node_causes import why_not_ready
from podwake.kinds.node import Node
from podwake.model.past import Past, Track, Version

_MIRRORED = ("not-ready", "unreachable", "unschedulable", "-pressure")
"""The ends of the built-in taints that only repeat a condition or a cordon."""


class Episode(NamedTuple):
    """A time in which a node was not ready, cordoned, tainted or under pressure."""

    steps: list[tuple[Version[Node], Version[Node]]]
    """The changes from its start to its end, as the old and new version."""
    over: bool
    """Whether the node returned to normal."""


def matters(old: Version[Node], new: Version[Node]) -> bool:
    """Whether `describe` has anything to say."""
    a, b = (
        (v.deleted, n.terminating, n.ready, n.unschedulable, _problems(n), _taints(n))
        for v, n in ((old, old.state), (new, new.state))
    )
    return a != b or _rebooted(old.state, new.state)


def describe(past: Past, old: Version[Node], new: Version[Node]) -> list[str]:
    """Each continues the node's name."""
    a, b, found = old.state, new.state, []
    if new.deleted or (b.terminating and not a.terminating):
        if a.terminating:
            return ["was gone"]
        deleted = who_deleted(past, new)
        return [f"was deleted{_by(deleted.actor if deleted.confidence == 'observed' else None)}"]
    if _rebooted(a, b):
        found.append("rebooted")
    if a.ready and not b.ready:
        why = why_not_ready(b)
        found.append("began to shut down" if why == "it is shutting down" else f"failed ({why})")
    elif b.ready and not a.ready:
        found.append("became ready")
    found += [f"reported {name}" for name in sorted(_problems(b) - _problems(a))]
    found += [f"no longer reported {name}" for name in sorted(_problems(a) - _problems(b))]
    if a.unschedulable != b.unschedulable:
        by = _writer(past, old, new) or format.sole_writer(b.cordoned_by)
        found.append(f"was {'cordoned' if b.unschedulable else 'uncordoned'}{_by(by)}")
    if added := sorted(_taints(b) - _taints(a)):
        by = _writer(past, old, new) or format.sole_writer(b.tainted_by)
        found.append(f"was tainted {format.listed(added)}{_by(by)}")
    if removed := sorted(_taints(a) - _taints(b)):
        found.append(f"lost the taint {format.listed(removed)}")
    return found


def latest_episode(track: Track[Node]) -> Episode | None:
    """Joining the cluster is none. A taint that it had when first ready is its normal state."""
    versions = track.versions
    joined = next((n for n, version in enumerate(versions) if version.state.ready), 0)
    usual = _taints(versions[joined].state)
    episode = None
    for old, new in pairwise(versions[joined:]):
        if not matters(old, new):
            continue
        node = new.state
        abnormal = (
            not node.ready
            or node.unschedulable
            or bool(_problems(node) - _problems(versions[joined].state) or _taints(node) - usual)
            or node.terminating
            or new.deleted
        )
        if episode and not episode.over:
            episode.steps.append((old, new))
            episode = episode._replace(over=not abnormal)
        elif abnormal or _rebooted(old.state, node):
            episode = Episode([(old, new)], not abnormal)
    return episode


def _rebooted(old: Node, new: Node) -> bool:
    return bool(old.boot_id and new.boot_id and old.boot_id != new.boot_id)


def _problems(node: Node) -> set[str]:
    return {*node.pressures, *(condition.type for condition in node.problems or ())}


def _taints(node: Node) -> set[str]:
    return {
        taint.key
        for taint in node.taints
        if taint.effect != "PreferNoSchedule"
        and not (taint.key.startswith("node.kubernetes.io/") and taint.key.endswith(_MIRRORED))
    }


def _writer(past: Past, old: Version[Node], new: Version[Node]) -> str | None:
    found = who_wrote(past, old, new)
    return found.actor if found.confidence == "observed" else None


def _by(actor: str | None) -> str:
    return f" by {actor}" if actor else ""
