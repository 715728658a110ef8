"""Where each kind lives in the API."""

from urllib.parse import quote

from podwake.kinds.base import Object
from podwake.kinds.registry import KINDS

_UNRECORDED = {
    "WorkflowTemplate": ("argoproj.io/v1alpha1", "workflowtemplates"),
    "ClusterWorkflowTemplate": ("argoproj.io/v1alpha1", "clusterworkflowtemplates"),
    "ConfigMap": ("v1", "configmaps"),
    "LimitRange": ("v1", "limitranges"),
    "Lease": ("coordination.k8s.io/v1", "leases"),
}
RESOURCES = _UNRECORDED | {name: (kind.api_version, kind.plural) for name, kind in KINDS.items()}
"""By kind, its API version and plural."""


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
