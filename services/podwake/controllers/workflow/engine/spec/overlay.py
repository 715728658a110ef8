"""Merges a workflow over its `workflowTemplateRef`, and a template over `templateDefaults`."""

from typing import Any

_MERGE_KEYS = {
    "volumeMounts": "mountPath",
    "hostAliases": "ip",
    "ports": "containerPort",
} | dict.fromkeys(
    (
        "templates",
        "parameters",
        "volumes",
        "env",
        "initContainers",
        "imagePullSecrets",
        "artifacts",
        "sidecars",
    ),
    "name",
)


def overlay(base: Any, top: Any, key: str = "") -> Any:
    """Merge `top` over `base`: objects field by field, and the lists in `_MERGE_KEYS` by key."""
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {name: overlay(base.get(name), item, name) for name, item in top.items()}
    if key in _MERGE_KEYS and isinstance(base, list) and isinstance(top, list):
        entries = [*base, *top]
        if all(isinstance(entry, dict) for entry in entries):
            return list({str(entry.get(_MERGE_KEYS[key])): entry for entry in entries}.values())
    return base if base is not None and top in (None, "") else top
