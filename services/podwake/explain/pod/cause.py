"""What a rule of `rules.py` finds."""

from typing import Literal

from msgspec import Struct

from podwake.explain.answer import Confidence, Fact

Name = Literal[
    "scale-down",
    "rollout",
    "eviction",
    "preemption",
    "taint",
    "node-pressure",
    "node-missing",
    "node-out-of-service",
    "finished-pod-cleanup",
    "owner-deleted",
    "namespace-deleted",
    "direct-delete",
    "unknown",
]
"""The ways in which a pod can end."""

Mechanism = Literal[Name, "node-cordoned"]
"""Those, and what can lead to them."""


class Cause(Struct, frozen=True):
    """One link in the chain that explains a pod's end."""

    mechanism: Mechanism
    confidence: Confidence
    """`observed` only if whoever acted left a record that names the object."""
    text: str
    """Continues the sentence that starts with the pod's name and the earlier links' texts."""
    evidence: list[Fact] = []
    actor: str | None = None
    """Who did it. None unless a record tells."""
