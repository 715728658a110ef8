"""Where each kind lives in the API."""

from urllib.parse import quote

from podwake.kinds.base import Object
from podwake.kinds.budget import BUDGET
from podwake.kinds.event import EVENT
from podwake.kinds.node import NODE
from podwake.kinds.pod import POD
from podwake.kinds.workflow import WORKFLOW
from podwake.kinds.workload import DEPLOYMENT, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET

RESOURCES = {
    POD: ("v1", "pods"),
    NODE: ("v1", "nodes"),
    EVENT: ("v1", "events"),
    BUDGET: ("policy/v1", "poddisruptionbudgets"),
    REPLICA_SET: ("apps/v1", "replicasets"),
    REPLICATION_CONTROLLER: ("v1", "replicationcontrollers"),
    DEPLOYMENT: ("apps/v1", "deployments"),
    STATEFUL_SET: ("apps/v1", "statefulsets"),
    WORKFLOW: ("argoproj.io/v1alpha1", "workflows"),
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


def path_of(obj: Object, *subresource: str) -> str:
    return path(obj.kind, obj.namespace, obj.name, *subresource)
