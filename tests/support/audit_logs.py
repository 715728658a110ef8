"""Audit events, and the wrappings in which providers hand them over."""

import base64
import gzip
import json
from datetime import datetime

from podwake.kinds.times import micro_stamp

AT = 1_750_000_000.25
AKS = "/SUBSCRIPTIONS/S/RESOURCEGROUPS/G/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/PROD"


def event(verb="delete", resource="pods", name="web", at=AT, code=200, ref=None, query="", **more):
    resource, _, subresource = resource.partition("/")
    target = {"resource": resource, "namespace": "shop", "name": name, "subresource": subresource}
    return {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "Metadata",
        "auditID": "5f0c3f0e-6a51-4c0b-9d57-0d3d1a4e7b11",
        "stage": "ResponseComplete",
        "requestURI": f"/api/v1/namespaces/shop/{resource}/{name}{query}",
        "verb": verb,
        "user": {"username": "alice", "groups": ["system:authenticated"]},
        "sourceIPs": ["192.0.2.7"],
        "userAgent": "kubectl/v1.34.0 (linux/amd64) kubernetes/f28b4c9",
        "objectRef": {key: value for key, value in (target | (ref or {})).items() if value},
        "responseStatus": {"metadata": {}, "code": code},
        "requestReceivedTimestamp": micro_stamp(at),
        "stageTimestamp": micro_stamp(at + 0.01),
        "annotations": {
            "authorization.k8s.io/decision": "allow",
            "authorization.k8s.io/reason": "",
        },
    } | more


def lines(documents):
    return "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in documents)


def packed(document, compress=gzip.compress):
    return base64.b64encode(compress(json.dumps(document).encode())).decode()


def cloudwatch(events):
    return [{"id": "1", "timestamp": 1, "message": json.dumps(one)} for one in events]


def subscription(events, cluster="prod"):
    return {
        "messageType": "DATA_MESSAGE",
        "logGroup": f"/aws/eks/{cluster}/cluster",
        "subscriptionFilters": ["podwake"],
        "logEvents": cloudwatch(events),
    }


def firehose(events):
    control = {"messageType": "CONTROL_MESSAGE", "logEvents": [{"message": "CWL CONTROL MESSAGE"}]}
    records = [{"data": packed(control)}, {"data": packed(subscription(events))}]
    return {"requestId": "r1", "timestamp": 1, "records": records}


def gke(one):
    ref = one["objectRef"]
    scope = ["namespaces", ref["namespace"]] if "namespace" in ref else []
    path = [*scope, *(ref[part] for part in ("resource", "name", "subresource") if part in ref)]
    code = one["responseStatus"]["code"]
    bodies = {
        part: one[f"{part}Object"] for part in ("request", "response") if f"{part}Object" in one
    }
    return {
        "protoPayload": {
            "serviceName": "k8s.io",
            "methodName": f"io.k8s.core.v1.{ref['resource']}.{one['verb']}",
            "resourceName": "/".join([ref.get("apiGroup", "core"), "v1", *path]),
            "authenticationInfo": {"principalEmail": one["user"]["username"]},
            "requestMetadata": {"callerSuppliedUserAgent": one["userAgent"]},
            "status": {"code": {429: 8, 404: 5}[code]} if code >= 400 else {},
            **bodies,
        },
        "resource": {"labels": {"project_id": "p", "location": "l", "cluster_name": "prod"}},
        "operation": {"first": True, "last": True},
        "timestamp": one["stageTimestamp"],
    }


def aks(one):
    return {"category": "kube-audit", "resourceId": AKS, "properties": {"log": json.dumps(one)}}


def aks_row(one, nested=lambda value: value):
    columns = ("user", "objectRef", "responseStatus", "requestObject", "responseObject")
    return {
        "AuditId": one["auditID"],
        "Stage": one["stage"],
        "Verb": one["verb"],
        "RequestUri": one["requestURI"],
        "UserAgent": one["userAgent"],
        "RequestReceivedTime": one["requestReceivedTimestamp"],
        "StageReceivedTime": one["stageTimestamp"],
        "_ResourceId": AKS.lower(),
    } | {name[0].upper() + name[1:]: nested(one.get(name)) for name in columns}


def _exported(one):
    at = datetime.fromisoformat(one["stageTimestamp"])
    return f"{at:%Y-%m-%dT%H:%M:%S}.000Z {json.dumps(one)}\n"


WRAPPINGS = {
    "log file": lambda events: events,
    "webhook": lambda events: [{"kind": "EventList", "metadata": {}, "items": events}],
    "filter-log-events": lambda events: [{"events": cloudwatch(events), "searchedLogStreams": []}],
    "Logs Insights": lambda events: [{"@timestamp": "", "@message": one} for one in events],
    "subscription": lambda events: [subscription([one]) for one in events],
    "Lambda": lambda events: [{"awslogs": {"data": packed(subscription(events))}}],
    "Firehose": lambda events: [firehose(events)],
    "Cloud Logging": lambda events: [*map(gke, events)],
    "Pub/Sub": lambda events: [{"message": {"data": packed(gke(one), bytes)}} for one in events],
    "diagnostic records": lambda events: [*map(aks, events)],
    "Event Hubs": lambda events: [{"records": [*map(aks, events)]}],
    "AzureDiagnostics": lambda events: [{"log_s": json.dumps(one)} for one in events],
    "AKSAudit": lambda events: [*map(aks_row, events)],
    "AKSAudit from az": lambda events: [aks_row(one, json.dumps) for one in events],
}


def cloudwatch_export(events):
    return "".join(map(_exported, events))
