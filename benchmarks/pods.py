"""Pods of about 4 kB, shaped like those of a web service."""

from typing import Any

Json = dict[str, Any]

_AT = "2026-01-01T00:00:00Z"


def pod_spec(node: str = "", variables: int = 14) -> Json:
    """The API server's defaults and managedFields bring a pod of this spec to about 4 kB."""
    env = [{"name": f"SETTING_{n}", "value": f"value-{n}-" + "x" * 24} for n in range(variables)]
    container = {
        "name": "app",
        "image": "shop/web:1.24.3",
        "env": env,
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    }
    return {"containers": [container], "nodeName": node}


def labels(app: str) -> dict[str, str]:
    return {"app": app, "pod-template-hash": "5d9c7b8f6d", "team": "shop", "tier": "web"}


def full_pod(namespace: str, name: str, app: str, node: str, ready: str) -> Json:
    """A whole pod, as a watch delivers it."""
    spec = pod_spec(node)
    fields = {
        f'k:{{"name":"{v["name"]}"}}': {".": {}, "f:name": {}, "f:value": {}}
        for v in spec["containers"][0]["env"]
    }
    states = {
        "Initialized": "True",
        "Ready": ready,
        "ContainersReady": ready,
        "PodScheduled": "True",
    }
    managed = {"manager": "kube-controller-manager", "operation": "Update", "time": _AT}
    container = {
        "name": "app",
        "image": "shop/web:1.24.3",
        "imageID": "shop/web@sha256:" + "a" * 64,
        "containerID": "containerd://" + "b" * 64,
        "restartCount": 0,
        "state": {"running": {"startedAt": _AT}},
    }
    return {
        "kind": "Pod",
        "apiVersion": "v1",
        "metadata": {
            "namespace": namespace,
            "name": name,
            "creationTimestamp": _AT,
            "labels": labels(app),
            "annotations": {"prometheus.io/scrape": "true", "checksum/config": "c" * 64},
            "managedFields": [managed | {"fieldsV1": {"f:env": fields}}] * 2,
        },
        "spec": spec,
        "status": {
            "phase": "Running",
            "podIP": "127.0.0.2",
            "conditions": [
                {"type": kind, "status": state, "lastProbeTime": None, "lastTransitionTime": _AT}
                for kind, state in states.items()
            ],
            "containerStatuses": [container],
        },
    }
