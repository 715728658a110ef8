"""How answers name things."""

from collections.abc import Sequence
from typing import Protocol

from podwake.kinds.base import Object
from podwake.kinds.budget import BUDGET
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_STARTING = ("", "ContainerCreating", "PodInitializing", "Completed")


class Named(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...


def typable(thing: Named) -> str:
    """As a command takes it."""
    kind = "pdb" if thing.kind == BUDGET else thing.kind.lower()
    return f"{kind}/{path(thing)}"


def path(thing: Named) -> str:
    return f"{thing.namespace}/{thing.name}" if thing.namespace else thing.name


def titled(thing: Object) -> str:
    return f"{thing.kind} {thing.name}"


def owner_of(thing: Object) -> str:
    return f"{thing.owner_kind} {thing.owner_name}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def span(seconds: float) -> str:
    """Such as 45s, 3m20s or 2d4h."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _UNITS:
        number, left = divmod(left, size)
        if number or parts:
            parts.append(f"{number}{unit}" if number else "")
    return "".join(parts[:2]) or "0s"


def trouble(pod: Pod) -> str:
    """What its status says is wrong, if anything."""
    reasons = (pod.reason, *(container.reason for container in pod.containers))
    return next((reason for reason in reasons if reason not in _STARTING), "")


def running_state(pod: Pod) -> str:
    """Such as `Running, not ready (CrashLoopBackOff)`."""
    text = pod.phase or "Pending"
    if not pod.node and not pod.terminal:
        text += ", unscheduled"
    elif text == "Running":
        text += ", ready" if pod.ready else ", not ready"
    return f"{text} ({reason})" if (reason := trouble(pod)) else text


def pod_state(pod: Pod) -> str:
    return "Terminating" if pod.terminating else running_state(pod)


def node_state(node: Node) -> str:
    cordoned = ["cordoned"] if node.unschedulable else []
    return ", ".join(["Ready" if node.ready else "NotReady", *cordoned, *node.pressures])
