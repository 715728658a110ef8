"""Under default settings podwake writes nothing to the cluster, and keeps no secret."""

import base64
import gzip
import json

from podwake.store.tables import metadata
from tests.support.installation import EVERYTHING
from tests.support.manifests import MANIFESTS, create
from tests.support.waiting import eventually

MARKER = "s3cret-marker"
CONTAINER = {
    "name": "app",
    "image": "app",
    "command": [MARKER],
    "args": [MARKER],
    "env": [{"name": "TOKEN", "value": MARKER}],
}
ANNOTATIONS = (
    "note",
    "vpaUpdates",
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "kubectl.kubernetes.io/restartedAt",
)
QUOTING = (
    "Liveness probe failed: ",
    'Liveness probe failed: Get "http://web/?token=',
    'Error creating: admission webhook "check.example.com" denied the request: ',
    'Error creating: pods "web" is forbidden: ',
    'Failed to pull image "app": not found: ',
    "New size: 2; reason: external metric ",
    "0/1 nodes are available: 1 ",
    "0/1 nodes are available: 1 node(s) had untolerated taint {pool: ",
)
"""The starts of known messages that go on to quote free text."""


def plant(api, suffix):
    notes = {"note": MARKER, "workflows.argoproj.io/node-name": MARKER}
    spec = {"containers": [CONTAINER]}
    for kind in "ReplicaSet", "ReplicationController", "Deployment", "StatefulSet":
        labels = {"app": "web"}
        template = {"metadata": {"labels": labels, "annotations": notes}, "spec": spec}
        name = f"{kind.lower()}-{suffix}"
        api.workload(name, 2, kind, labels=labels, template=template, meta={"annotations": notes})
    failure = {
        "type": "ReplicaFailure",
        "status": "True",
        "reason": "FailedCreate",
        "message": MARKER,
    }
    api.patch("ReplicaSet", f"replicaset-{suffix}", {"status": {"conditions": [failure]}}, "status")
    api.budget(f"budget-{suffix}", {"app": "web"}, minAvailable=1)

    pod = api.pod(f"pod-{suffix}", {"app": "web"}, node="gone", spec=spec, annotations=notes)
    api.finish(f"pod-{suffix}", "Failed", message=MARKER)
    said = {
        "message": MARKER,
        "conditions": [{"type": "Ready", "status": "False", "message": MARKER}],
    }
    api.patch("Pod", f"pod-{suffix}", {"status": said}, "status")
    about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("namespace", "name", "uid")}}
    for reason in "FailedCreate", "Evicted", "Unhealthy":
        event = {"reason": reason, "message": MARKER, "involvedObject": about}
        api.call("POST", api.path("Event"), {"metadata": {"generateName": "e-"}, **event})

    parameters = {"parameters": [{"name": "token", "value": MARKER}]}
    spec = {
        "entrypoint": "main",
        "arguments": parameters,
        "templates": [{"name": "main", "container": CONTAINER}],
    }
    node = {"name": f"w[0].a(0:{MARKER})", "displayName": MARKER, "message": MARKER}
    nodes = {"w-1": {"id": "w-1", "type": "Pod", "phase": "Running", "inputs": parameters, **node}}
    packed = base64.b64encode(gzip.compress(json.dumps(nodes).encode())).decode()
    ours = {"workflows.argoproj.io/controller-instanceid": "podwake"}
    for name, labels, status in (
        ("a", {}, {"nodes": nodes}),
        ("b", ours, {"compressedNodes": packed}),
    ):
        api.create("Workflow", f"{name}-{suffix}", spec, labels=labels)
        status = {"phase": "Running", "message": MARKER, **status}
        api.patch("Workflow", f"{name}-{suffix}", {"status": status}, merge=True)


def planted(value):
    """A manifest in which every message, container and annotation holds the marker."""
    if isinstance(value, list):
        return [planted(item) for item in value]
    if not isinstance(value, dict):
        return value
    found = {key: planted(item) for key, item in value.items()}
    if "image" in found and "state" not in found:
        found |= {key: CONTAINER[key] for key in ("command", "args", "env")}
        found["image"] = f"user:{MARKER}@registry.example.com/app"
    if "labels" in found:
        found["annotations"] = dict.fromkeys(ANNOTATIONS, MARKER)
    return found | ({"message": MARKER} if "message" in found else {})


def plant_in_every_kind(api, suffix):
    """Return the objects' UIDs."""
    api, made = api.fresh_namespace(), []
    for kind, manifest in MANIFESTS.items():
        body = planted(manifest | {"metadata": {"labels": {}}})
        made.append(create(api, kind, f"every-{suffix}", body))
    about = {"kind": "Pod", "namespace": api.namespace, "name": "web"}
    for number, start in enumerate(QUOTING):
        reason = "FailedScheduling" if "nodes" in start else "Unheard"
        event = {"reason": reason, "action": MARKER, "message": start + MARKER}
        about["fieldPath"] = MARKER
        made.append(create(api, "Event", f"e{number}", event | {"involvedObject": about}))
    changed = {"spec": {"containers": [CONTAINER | {"args": [MARKER, MARKER]}]}}
    api.patch("Deployment", f"every-{suffix}", {"spec": {"template": changed}})
    return [one["metadata"]["uid"] for one in made]


def test_observing_writes_nothing_and_keeps_no_secret(api, cluster, install):
    cluster.install_crds()
    plant(api, "listed")
    uids = plant_in_every_kind(api, "listed")
    # As the cluster's admin, so that nothing but podwake's own restraint stops a write.
    podwake = install(kubeconfig=cluster.kubeconfig, log_level="debug", node_quarantine="0")
    worker = podwake.run(*EVERYTHING)
    plant(api, "watched")
    uids += plant_in_every_kind(api, "watched")
    eventually(
        lambda: len(podwake.sql("SELECT 1 FROM objects WHERE uid = ANY(%s)", uids)), len(uids)
    )
    stored = "SELECT kind, count(*) FROM objects WHERE namespace = %s GROUP BY kind"
    counts = dict.fromkeys(("Pod", "PodDisruptionBudget", "Deployment", "StatefulSet"), 2)
    counts |= {"ReplicaSet": 2, "ReplicationController": 2, "Event": 6, "Workflow": 4}
    eventually(lambda: dict(podwake.sql(stored, api.namespace)), counts)
    services = "SELECT DISTINCT service FROM findings ORDER BY 1"
    wanted = [("disruption",), ("node-cleanup",), ("replica",), ("workflow",)]
    eventually(lambda: podwake.sql(services), wanted)
    eventually(lambda: "pod-watched" in worker.output())
    assert worker.stop() == 0

    ours = [request for request in cluster.requests() if request.user_agent == "podwake"]
    assert {request.verb for request in ours} == {"get", "list", "watch"}
    kept = {
        "Kafka": repr(podwake.records()),
        "Postgres": repr([podwake.sql(f"SELECT * FROM {table}") for table in metadata.tables]),
        "the log": worker.output(),
    }
    for place, text in kept.items():
        assert "pod-watched" in text
        assert MARKER not in text, place
