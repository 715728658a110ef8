"""What a rule of `rules.py` finds."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from podwake.explain.answer import Confidence, Fact

Name = Literal[
    "scale-down",
    "rollout",
    "eviction",
    "preemption",
    "taint",
    "disruption",
    "node-pressure",
    "node-shutdown",
    "storage-limit",
    "deadline",
    "rejected",
    "oom-killed",
    "container-failed",
    "node-missing",
    "node-out-of-service",
    "node-ineligible",
    "job-failed",
    "job-succeeded",
    "job-suspended",
    "workflow-ended",
    "finished-pod-cleanup",
    "owner-deleted",
    "namespace-deleted",
    "direct-delete",
    "unknown",
]
"""The ways in which a pod can end."""

RestartName = Literal[
    "oom-killed",
    "container-failed",
    "container-exited",
    "liveness-probe",
    "startup-probe",
    "post-start-hook",
    "container-changed",
    "sandbox-changed",
    "node-reboot",
    "unknown",
]
"""The ways in which one run of a container can end."""

TroubleName = Literal[
    "scheduling-gate",
    "unschedulable",
    "not-scheduled",
    "image-pull",
    "container-config",
    "volume",
    "sandbox",
    "starting",
    "readiness-probe",
    "readiness-gate",
]
"""What else can keep a live pod Pending or not ready."""

RootName = Literal[
    "node-cordoned",
    "node-tainted",
    "node-failed",
    "node-removal",
    "node-maintenance",
    "spot-interruption",
    "autoscaling",
    "vertical-scaling",
    "descheduling",
    "spec-change",
    "cronjob-replace",
    "cronjob-history",
    "job-ttl",
    "reported",
]
"""What can lead to any of those."""

Mechanism = Literal[Name, RestartName, TroubleName, RootName]


class Cause(Struct, frozen=True):
    """One link in the chain that explains what happened to a pod."""

    mechanism: Mechanism
    confidence: Confidence
    """`observed` only if whoever acted left a record that names the object."""
    text: str
    """Continues the sentence that starts with the pod's name and the earlier links' texts."""
    evidence: list[Fact] = []
    actor: str | None = None
    """Who did it. None unless a record tells."""


def sentence(chain: Sequence[Cause]) -> str:
    """Continues the pod's name, without a full stop."""
    texts = (link.text if link.text[0] in ",;:" else f" {link.text}" for link in chain)
    return "".join(texts).lstrip()


def actor_of(chain: Sequence[Cause]) -> str | None:
    """The audited caller of an eviction or a deletion, or else the actor nearest to the root."""
    if chain and chain[0].actor and chain[0].mechanism in ("eviction", "direct-delete"):
        return chain[0].actor
    return next((link.actor for link in reversed(chain) if link.actor), None)
