"""Where each kind lives in the API."""

from urllib.parse import quote

from podwake.model import records

RESOURCES = {
    records.POD: ("v1", "pods"),
    records.NODE: ("v1", "nodes"),
    records.EVENT: ("v1", "events"),
    records.BUDGET: ("policy/v1", "poddisruptionbudgets"),
    records.REPLICA_SET: ("apps/v1", "replicasets"),
    records.REPLICATION_CONTROLLER: ("v1", "replicationcontrollers"),
    records.DEPLOYMENT: ("apps/v1", "deployments"),
    records.STATEFUL_SET: ("apps/v1", "statefulsets"),
    records.WORKFLOW: ("argoproj.io/v1alpha1", "workflows"),
    "WorkflowTemplate": ("argoproj.io/v1alpha1", "workflowtemplates"),
    "ClusterWorkflowTemplate": ("argoproj.io/v1alpha1", "clusterworkflowtemplates"),
    "ConfigMap": ("v1", "configmaps"),
    "Job": ("batch/v1", "jobs"),
    "Lease": ("coordination.k8s.io/v1", "leases"),
    "Namespace": ("v1", "namespaces"),
}


def group_path(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"


def resource_path(api_version: str, plural: str, namespace: str = "", *parts: str) -> str:
    scope = ("namespaces", namespace) if namespace else ()
    tail = (quote(part, safe="") for part in (*scope, plural, *parts))
    return "/".join((group_path(api_version), *tail))


def path(kind: str, namespace: str = "", *parts: str) -> str:
    """A collection's path or, given a name and perhaps a subresource, an object's."""
    return resource_path(*RESOURCES[kind], namespace, *parts)


def path_of(obj: records.Object, *subresource: str) -> str:
    return path(obj.kind, obj.namespace, obj.name, *subresource)
