"""The JSON that the replica controller sends."""

from podwake.controllers.replica.rules import Counts
from podwake.kinds.api_json import Json
from podwake.kinds.paths import RESOURCES
from podwake.kinds.pod import Pod
from podwake.kinds.times import stamp
from podwake.kinds.workload import REPLICA_SET, Workload


def reference(owner: Workload) -> Json:
    return {
        "apiVersion": RESOURCES[owner.kind][0],
        "kind": owner.kind,
        "name": owner.name,
        "uid": owner.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def pod(owner: Workload, template: Json) -> Json:
    """A pod that lacks only its name."""
    given = template.get("metadata", {})
    metadata = {key: given[key] for key in ("labels", "annotations", "finalizers") if key in given}
    metadata |= {
        "namespace": owner.namespace,
        "generateName": f"{owner.name}-" if len(owner.name) < 253 else owner.name,
        "ownerReferences": [reference(owner)],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def claim(owner: Workload, live: Pod) -> Json:
    """Adopts an orphan, or releases a pod of the owner's, if it is still as it was read."""
    change = {"$patch": "delete", "uid": owner.uid} if live.owner_uid else reference(owner)
    held = {"uid": live.uid, "resourceVersion": str(live.revision)}
    return {"metadata": {**held, "ownerReferences": [change]}}


def status(owner: Workload, counts: Counts, failure: str, message: str, now: float) -> Json:
    body: Json = {
        "observedGeneration": owner.generation,
        "replicas": counts.replicas,
        "fullyLabeledReplicas": counts.labeled,
        "readyReplicas": counts.ready,
        "availableReplicas": counts.available,
    }
    if owner.kind == REPLICA_SET:
        body["terminatingReplicas"] = counts.terminating
    if failure != owner.failure:
        told = {"reason": failure, "message": message, "lastTransitionTime": stamp(now)}
        change = {"status": "True", **told} if failure else {"$patch": "delete"}
        body["conditions"] = [{"type": "ReplicaFailure", **change}]
    return body
