"""A reason for a pod's end."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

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


class Cause(NamedTuple):
    """It is `observed` only where whoever ended the pod left a record that names the pod."""

    name: Name
    confidence: Confidence
    told: str
    """A predicate, of which the pod is the subject."""
    evidence: Sequence[Fact] = ()
