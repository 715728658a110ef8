"""The query that finds a call in an audit log that podwake has not been given."""

import json
import math
import shlex
from collections.abc import Callable

from podwake.explain.actors import Window
from podwake.explain.answer import Fact
from podwake.kinds.base import Object
from podwake.kinds.node import Node
from podwake.kinds.registry import KINDS
from podwake.kinds.times import stamp
from podwake.model.past import Past, Where

_MARGIN = 5
_VERBS = json.dumps(["create", "update", "patch", "delete"])
_quote = json.dumps
"""All four query languages read a JSON string as a string."""


def audit_query(past: Past, thing: Object, window: Window) -> list[Fact]:
    """Where to look for the writes to an object in that time, and what to paste there."""
    since, until = math.floor(window.since) - _MARGIN, math.ceil(window.until) + _MARGIN
    node = next(iter(past.states(Where(Node), limit=1)), None) if past.sees(Node) else None
    return [*map(Fact, _provider(node)(thing, since, until))]


def _provider(node: Node | None) -> Callable[[Object, int, int], tuple[str, str]]:
    marks = " ".join([node.kubelet_version, *node.labels]) if node else ""
    if "-eks-" in marks or "eks.amazonaws.com/" in marks:
        return _logs_insights
    if "-gke." in marks or "cloud.google.com/gke-" in marks:
        return _cloud_logging
    return _kusto if "kubernetes.azure.com/" in marks else _jq


def _object_ref(thing: Object) -> list[tuple[str, str]]:
    fields = {
        "resource": KINDS[thing.kind].plural,
        "namespace": thing.namespace,
        "name": thing.name,
    }
    return [(field, _quote(value)) for field, value in fields.items() if value]


def _jq(thing: Object, since: int, until: int) -> tuple[str, str]:
    tests = [f".objectRef.{field} == {value}" for field, value in _object_ref(thing)]
    program = (
        f"select({' and '.join(tests)} and (.verb | IN({_VERBS}[]))"
        f' and .stageTimestamp >= "{stamp(since)}" and .stageTimestamp <= "{stamp(until)}")'
        " | [.stageTimestamp, .user.username, .verb, .objectRef.subresource, .responseStatus.code]"
    )
    return "in the API server's audit log:", f"jq -c {shlex.quote(program)} audit.log"


def _logs_insights(thing: Object, since: int, until: int) -> tuple[str, str]:
    tests = [f"objectRef.{field} = {value}" for field, value in _object_ref(thing)]
    return (
        "in CloudWatch Logs Insights, on the log group /aws/eks/CLUSTER/cluster, "
        f"from {stamp(since)} to {stamp(until)}:",
        "fields @timestamp, user.username, verb, objectRef.subresource, responseStatus.code"
        f" | filter @logStream like /kube-apiserver-audit/ and {' and '.join(tests)}"
        f" and verb in {_VERBS} | sort @timestamp asc",
    )


def _cloud_logging(thing: Object, since: int, until: int) -> tuple[str, str]:
    scope = f"/namespaces/{thing.namespace}" if thing.namespace else ""
    path = f"{scope}/{KINDS[thing.kind].plural}/{thing.name}"
    return (
        "in Cloud Logging:",
        'resource.type="k8s_cluster" log_id("cloudaudit.googleapis.com/activity")'
        f" protoPayload.resourceName:{_quote(path)}"
        f' timestamp>="{stamp(since)}" timestamp<="{stamp(until)}"',
    )


def _kusto(thing: Object, since: int, until: int) -> tuple[str, str]:
    tests = [f'ObjectRef["{field}"] == {value}' for field, value in _object_ref(thing)]
    return (
        "in Log Analytics:",
        "union isfuzzy=true AKSAudit, AKSAuditAdmin | where StageReceivedTime between"
        f" (datetime({stamp(since)}) .. datetime({stamp(until)})) and {' and '.join(tests)}"
        f" and Verb in ({_VERBS[1:-1]})"
        " | project StageReceivedTime, User.username, Verb, RequestUri, ResponseStatus.code",
    )
