"""`podSpecPatch`: Kubernetes' strategic merge, for a pod's spec."""

from typing import Any

from podwake.controllers.workflow.engine import containers, meter, yaml_text
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.pod_draft import PodDraft
from podwake.controllers.workflow.engine.spec import Json, unsupported

ARGO_CONTAINERS = {"initContainers": "init", "containers": "wait"}

_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}
"""Any other list is replaced as a whole."""


def apply(pod: PodDraft) -> None:
    for text in filter(None, (pod.evaluator.spec.pod_spec_patch, pod.template.pod_spec_patch)):
        patch = yaml_text.mapping(pod.execution.scope.text(text), "podSpecPatch")
        for field, name in ARGO_CONTAINERS.items():
            own = any(container["name"] == name for container in pod.spec[field])
            if not own and isinstance(entries := patch.get(field), list):
                patch[field] = []
                for entry in entries:
                    for_argo = isinstance(entry, dict) and entry.get("name") == name
                    (pod.helper_patches if for_argo else patch[field]).append(entry)
        pod.spec = {"containers": [], "initContainers": [], "volumes": []} | merge(pod.spec, patch)
        containers.check_patched(pod.spec)


def merge(base: Any, patch: Any, field: str = "") -> Any:
    """A merged copy. Neither argument is changed."""
    meter.tick()
    if isinstance(patch, dict):
        return _merge_objects(base if isinstance(base, dict) else {}, patch)
    if isinstance(patch, list) and field in _MERGE_KEYS:
        return _merge_lists(base if isinstance(base, list) else [], patch, field)
    return patch


def _merge_objects(base: Json, patch: Json) -> Json:
    directive = patch.get("$patch", "merge")
    if directive not in ("merge", "replace", "delete"):
        raise Invalid(f"podSpecPatch: $patch cannot be '{directive}'")
    if directive == "delete":
        return {}
    merged = dict(base) if directive == "merge" else {}
    if isinstance(retained := patch.get("$retainKeys"), list):
        kept = set(map(str, retained))
        merged = {name: value for name, value in merged.items() if name in kept}
    for name, value in patch.items():
        if name in ("$patch", "$retainKeys"):
            continue
        if name.startswith("$"):
            raise unsupported(f"podSpecPatch: {name}")
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge(merged.get(name), value, name)
    return merged


def _merge_lists(base: list[Json], patch: list[Any], field: str) -> list[Json]:
    key = _MERGE_KEYS[field]
    if {"$patch": "replace"} in patch:
        base, patch = [], [entry for entry in patch if entry != {"$patch": "replace"}]
    old = {str(entry.get(key)): entry for entry in base}
    new: dict[str, Json] = {}
    for entry in patch:
        if not isinstance(entry, dict) or key not in entry:
            raise Invalid(f"podSpecPatch: each entry of {field} needs {key}")
        name = str(entry[key])
        if entry.get("$patch") == "delete":
            old.pop(name, None)
        else:
            new[name] = _merge_objects(new.get(name) or old.get(name, {}), entry)
    # As in Kubernetes, the patch's entries keep their order and new ones come first. An entry that
    # it does not name stays ahead of the named ones that it was ahead of.
    position = {name: index for index, name in enumerate(old)}
    unnamed = [name for name in reversed(old) if name not in new]
    merged = []
    for name, entry in new.items():
        while unnamed and position[unnamed[-1]] < position.get(name, -1):
            merged.append(old[unnamed.pop()])
        merged.append(entry)
    return merged + [old[name] for name in reversed(unnamed)]
