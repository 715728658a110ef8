"""Why the scheduler found no node for a pod."""

import re

from msgspec import structs

from podwake.kinds.base import Detail
from podwake.kinds.messages.forms import LONGEST_MESSAGE, Forms

_MOST_REASONS = 32
_HEAD = re.compile(r"0/([0-9]{1,9}) nodes are available: ")
_SEPARATOR = re.compile(r"[,.] ")
_COUNTED = re.compile(r"(?:([0-9]{1,9}) )?(.*)", re.DOTALL)

_REASONS = Forms(
    ("insufficient", r"Insufficient <resource>"),
    ("too-many-pods", r"Too many pods"),
    ("taint", r"node\(s\) had (?:untolerated )?taint(?: \{<taint>:)?"),
    ("cordoned", r"node\(s\) were unschedulable"),
    ("node-affinity", r"node\(s\) didn't match (?:Pod's node affinity|node selector)"),
    ("node-affinity", r"node\(s\) didn't satisfy plugin\(s\) \[NodeAffinity\]"),
    ("node-affinity", r"pod affinity terms conflict"),
    ("node-name", r"node\(s\) didn't match the requested node name"),
    ("host-port", r"node\(s\) didn't have free ports"),
    ("pod-affinity", r"node\(s\) didn't match pod affinity rules"),
    ("pod-anti-affinity", r"node\(s\) didn't match pod anti-affinity rules"),
    ("others-anti-affinity", r"node\(s\) didn't satisfy existing pods anti-affinity rules"),
    ("spread-label", r"node\(s\) didn't match pod topology spread constraints \(missing required"),
    ("spread", r"node\(s\) didn't match pod topology spread constraints"),
    ("volume-affinity", r"node\(s\) (?:had volume node affinity|didn't match PersistentVolume's)"),
    ("volume-zone", r"node\(s\) had no available volume zone"),
    ("volume-count", r"node\(s\) exceed max volume count"),
    ("volume-capacity", r"node\(s\) did not have enough free storage"),
    ("volume-conflict", r"node\(s\) had no available disk"),
    ("no-volume", r"node\(s\) didn't find available persistent volumes to bind"),
    ("claim-in-use", r"node.*? PersistentVolumeClaim with (?:the same name and )?ReadWriteOncePod"),
    ("unbound-claim", r"pod has unbound immediate PersistentVolumeClaims"),
    ("missing-claim", r'persistentvolumeclaim "<claim>" not found'),
    ("deleted-claim", r'persistentvolumeclaim "<claim>" is being deleted'),
    ("resource-claim", r"cannot allocate all claims|.*?[rR]esource[cC]laim"),
    ("no-nodes", r"no nodes available to schedule pods"),
    ("gated", r"Scheduling is blocked due to non-empty scheduling gates"),
)


def unschedulable(message: str) -> tuple[Detail, ...]:
    """`nodes` with their `total`, then each reason with the `count` of nodes that it rules out.

    A reason that holds for the pod as a whole has no count. An unknown one is `other`.
    """
    head = _HEAD.match(message)
    if not head:
        return _REASONS.details(message)
    found = [Detail("nodes", numbers={"total": int(head[1])})]
    reasons = message[head.end() : LONGEST_MESSAGE].partition("preemption: ")[0]
    for part in _SEPARATOR.split(reasons)[:_MOST_REASONS]:
        count, words = _COUNTED.findall(part)[0]
        reason = _REASONS.parse(words)
        if count:
            found.append(structs.replace(reason or Detail("other"), numbers={"count": int(count)}))
        elif reason:
            found.append(reason)
    return tuple(found)
