"""Reads settings that a cluster keeps for Argo's own controller."""

from podwake.controllers.workflow.engine import yaml_text
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ResourceRef
from podwake.controllers.workflow.engine.spec import Json

CONFIG_MAP = "workflow-controller-configmap"


def section(cluster: ClusterState, name: str) -> Json:
    """A key of Argo's ConfigMap, or of the single document that it may hold as `config`."""
    namespace = cluster.step_settings.argo_namespace
    found = namespace and cluster.resource(ResourceRef("ConfigMap", CONFIG_MAP, namespace))
    data = (found or {}).get("data") or {}
    where = f"ConfigMap {namespace}/{CONFIG_MAP}"
    if name in data:
        return yaml_text.mapping(data[name], f"{where}: {name}")
    value = yaml_text.mapping(data.get("config", ""), f"{where}: config").get(name)
    return value if isinstance(value, dict) else {}
