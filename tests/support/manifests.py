"""An object of each recorded kind, in which the fields on the allowlist are set."""

import json
from functools import partial

from podwake.kinds.api_json import MERGE
from podwake.kinds.declaration import Scope
from podwake.kinds.paths import path
from podwake.kinds.registry import KINDS

AT = "2026-01-01T00:00:00Z"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_WEB = {"key": "app", "operator": "In", "values": ["web"]}
_SELECTOR = {"matchLabels": {"app": "web"}}
_NODES = {
    "nodeSelectorTerms": [
        {
            "matchExpressions": [_WEB],
            "matchFields": [_WEB | {"key": "metadata.name", "values": ["n1"]}],
        }
    ]
}
_PODS = {
    "topologyKey": "zone",
    "labelSelector": _SELECTOR,
    "namespaces": ["shop"],
    "namespaceSelector": {},
    "matchLabelKeys": ["track"],
    "mismatchLabelKeys": ["tenant"],
}
_SMALL = {"containers": [{"name": "app", "image": "app", "resources": {"limits": {"cpu": "1"}}}]}

POD_SPEC = {
    "initContainers": [{"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}],
    "containers": [
        {
            "name": "app",
            "image": "shop/web:1",
            "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "1"}},
            "ports": [{"containerPort": 80, "hostPort": 8080, "hostIP": "127.0.0.1"}],
        }
    ],
    "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2"}},
    "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
    "schedulerName": "other",
    "readinessGates": [{"conditionType": "example.com/registered"}],
    "activeDeadlineSeconds": 600,
    "terminationGracePeriodSeconds": 10,
    "nodeSelector": {"pool": "web"},
    "tolerations": [
        {
            "key": "pool",
            "operator": "Equal",
            "value": "web",
            "effect": "NoExecute",
            "tolerationSeconds": 60,
        }
    ],
    "affinity": {
        "nodeAffinity": {_REQUIRED: _NODES},
        "podAffinity": {_REQUIRED: [_PODS]},
        "podAntiAffinity": {_REQUIRED: [_PODS]},
    },
    "topologySpreadConstraints": [
        {
            "topologyKey": "zone",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": _SELECTOR,
            "minDomains": 2,
            "matchLabelKeys": ["track"],
            "nodeAffinityPolicy": "Ignore",
            "nodeTaintsPolicy": "Honor",
        }
    ],
    "volumes": [
        {"name": "scratch", "emptyDir": {}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    ],
}

METADATA = {
    "labels": {"app": "web"},
    "finalizers": ["example.com/keep"],
    "ownerReferences": [
        {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": "web",
            "uid": "u",
            "controller": True,
        }
    ],
    "annotations": {
        "controller.kubernetes.io/pod-deletion-cost": "1",
        "deployment.kubernetes.io/revision": "1",
        "workflows.argoproj.io/node-id": "w-1",
    },
}


def _conditions(*types, status="False"):
    said = {"status": status, "reason": "Why", "message": "text", "lastTransitionTime": AT}
    return [{"type": one, **said} for one in types]


def _counts(names):
    return dict.fromkeys(names.split(), 1)


def _template(**spec):
    # Admission refuses these pods, so that a count of two billion replicas makes none.
    refused = {"priorityClassName": "absent"}
    return {"metadata": {"labels": {"app": "web"}}, "spec": _SMALL | refused | spec}


_ENDED = {"reason": "Error", "message": "text", "exitCode": 1, "signal": 9}
_ENDED |= {"startedAt": AT, "finishedAt": AT}
_CONTAINER = {"image": "app", "imageID": "", "ready": True, "restartCount": 1}
_WORKLOAD = {"replicas": 1, "minReadySeconds": 1, "selector": _SELECTOR, "template": _template()}
_REPLICAS = _counts("replicas readyReplicas availableReplicas observedGeneration")
_REPLICAS |= {"conditions": _conditions("ReplicaFailure", "Progressing")}
_JOB = {"template": _template(restartPolicy="Never")}
_STEP = {"name": "w[0].a", "type": "Pod", "phase": "Failed", "message": "text", "boundaryID": "w"}
_STEP |= {"templateName": "a", "startedAt": AT, "finishedAt": AT, "failedPodRestarts": 1}
_SUBJECT = {"kind": "Pod", "name": "web", "uid": "u", "fieldPath": "spec.containers{app}"}
_CLAIM = {"accessModes": ["ReadWriteOnce"], "storageClassName": "fast"}

MANIFESTS = {
    "Pod": {
        "spec": POD_SPEC | {"nodeName": "n1"},
        "status": {
            "phase": "Running",
            "reason": "Why",
            "message": "text",
            "podIP": "127.0.0.2",
            "conditions": _conditions("Ready", "DisruptionTarget", status="True")
            + _conditions("PodScheduled"),
            "initContainerStatuses": [
                _CONTAINER | {"name": "proxy", "state": {"waiting": {"reason": "Why"}}}
            ],
            "containerStatuses": [
                _CONTAINER
                | {
                    "name": "app",
                    "state": {"terminated": _ENDED},
                    "lastState": {"terminated": _ENDED},
                }
            ],
        },
    },
    "ReplicaSet": {"spec": _WORKLOAD, "status": _REPLICAS},
    "ReplicationController": {
        "spec": _WORKLOAD | {"selector": {"app": "web"}},
        "status": _REPLICAS,
    },
    "Deployment": {
        "spec": _WORKLOAD
        | {
            "progressDeadlineSeconds": 600,
            "strategy": {"rollingUpdate": _counts("maxSurge maxUnavailable")},
        },
        "status": _REPLICAS | {"updatedReplicas": 1},
    },
    "StatefulSet": {
        "spec": _WORKLOAD
        | {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}},
        "status": _REPLICAS | {"currentRevision": "a", "updateRevision": "b"},
    },
    "DaemonSet": {
        "spec": {"selector": _SELECTOR, "template": _template()},
        "status": _counts(
            "desiredNumberScheduled currentNumberScheduled numberReady numberMisscheduled"
        ),
    },
    "Job": {
        "spec": _JOB
        | _counts(
            "parallelism completions backoffLimit activeDeadlineSeconds ttlSecondsAfterFinished"
        )
        | {"managedBy": "example.com/other"},
        "status": _counts("active succeeded failed")
        | {"startTime": AT, "conditions": _conditions("Suspended")},
    },
    "CronJob": {
        "spec": {"schedule": "0 0 * * *", "timeZone": "Etc/UTC", "jobTemplate": {"spec": _JOB}}
        | _counts("startingDeadlineSeconds successfulJobsHistoryLimit failedJobsHistoryLimit"),
        "status": {"lastScheduleTime": AT, "lastSuccessfulTime": AT},
    },
    "HorizontalPodAutoscaler": {
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
        | _counts("minReplicas maxReplicas"),
        "status": _counts("currentReplicas desiredReplicas")
        | {"lastScaleTime": AT, "conditions": _conditions("AbleToScale")},
    },
    "PodDisruptionBudget": {
        "spec": {"selector": _SELECTOR | {"matchExpressions": [_WEB]}, "maxUnavailable": 1},
        "status": _counts("expectedPods desiredHealthy currentHealthy disruptionsAllowed")
        | {"disruptedPods": {"web": AT}, "conditions": _conditions("DisruptionAllowed")},
    },
    "Workflow": {
        "spec": {
            "entrypoint": "main",
            "shutdown": "Stop",
            "templates": [{"name": "main", "suspend": {}}],
        },
        "status": {
            "phase": "Failed",
            "message": "text",
            "startedAt": AT,
            "finishedAt": AT,
            "nodes": {"w": {"name": "w", "type": "Steps", "children": ["w-1"]}, "w-1": _STEP},
        },
    },
    "CronWorkflow": {
        "spec": {"schedules": ["0 0 * * *"], "timezone": "Etc/UTC", "concurrencyPolicy": "Forbid"}
        | {"suspend": True, "workflowSpec": {"entrypoint": "main"}},
        "status": {"phase": "Active", "active": [{"name": "w"}], "lastScheduledTime": AT},
    },
    "Event": {
        "reason": "Evicted",
        "message": "text",
        "action": "Evict",
        "count": 1,
        "source": {"component": "kubelet"},
        "firstTimestamp": AT,
        "lastTimestamp": AT,
        "involvedObject": _SUBJECT,
        "related": _SUBJECT,
    },
    "Node": {
        "spec": {
            "unschedulable": True,
            "taints": [{"key": "pool", "value": "web", "effect": "NoExecute", "timeAdded": AT}],
        },
        "status": {
            "allocatable": {"cpu": "1", "memory": "1Gi", "pods": "10"},
            "conditions": _conditions("Ready") + _conditions("DiskPressure", status="True"),
            "nodeInfo": {"kubeletVersion": "v1.34.0", "bootID": "b"},
        },
    },
    "Namespace": {
        "status": {"conditions": _conditions("NamespaceContentRemaining", status="True")}
    },
    "PersistentVolumeClaim": {
        "spec": _CLAIM | {"volumeName": "data", "resources": {"requests": {"storage": "1Gi"}}},
        "status": {"phase": "Bound"},
    },
    "PersistentVolume": {
        "spec": _CLAIM
        | {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": _NODES}}
        | {"csi": {"driver": "example.com", "volumeHandle": "data"}},
        "status": {"phase": "Bound"},
    },
}


def create(api, kind, name, manifest, vary=lambda send, body: body):
    """Create the object, and then write its status. `vary` may alter each request's body."""
    declared = KINDS[kind]
    namespace = api.namespace if declared.scope is Scope.NAMESPACED else ""
    body = json.loads(json.dumps({"apiVersion": declared.api_version, "kind": kind, **manifest}))
    body["metadata"] = body.get("metadata", {}) | {"name": name}
    if kind == "Event":
        body["involvedObject"]["namespace"] = namespace
    status = None if kind.endswith("Workflow") else body.pop("status", None)
    post = partial(api.call, "POST", path(kind, namespace))
    made = post(vary(post, body))
    if not status:
        return made
    where = path(kind, namespace, made["metadata"]["name"], "status")
    patch = partial(api.call, "PATCH", where, content=MERGE)
    return patch(vary(patch, {"status": status}))
