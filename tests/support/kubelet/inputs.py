"""What a container is given from its pod and from other objects: variables and files."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from podwake.errors import ApiError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import resource_path
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet.runtime import CannotStart

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_FIELD = re.compile(r"(\w+)\.(\w+)(?:\['(.*)'\])?")


def misconfigured(message: str) -> CannotStart:
    return CannotStart("CreateContainerConfigError", message)


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace `$(NAME)` where NAME is defined, and `$$` by `$`."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


async def environment(client: WritableClient, pod: Json, container: Json) -> dict[str, str]:
    variables: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        kind = "secret" if "secretRef" in source else "configMap"
        for key, data in (await _data(client, pod, kind, source[f"{kind}Ref"])).items():
            variables[source.get("prefix", "") + key] = data.decode(errors="replace")
    for entry in container.get("env", ()):
        match entry.get("valueFrom"):
            case None:
                variables[entry["name"]] = expand(entry.get("value", ""), variables)
            case {"fieldRef": reference}:
                variables[entry["name"]] = _field(pod, reference["fieldPath"])
            case {"secretKeyRef": reference} | {"configMapKeyRef": reference} as source:
                kind = "secret" if "secretKeyRef" in source else "configMap"
                wanted = reference | {"items": [{"key": reference["key"], "path": entry["name"]}]}
                for name, data in (await _items(client, pod, kind, wanted)).items():
                    variables[name] = data.decode(errors="replace")
            case source:
                raise misconfigured(f"the sandbox does not support {', '.join(source)}")
    return variables


async def files(client: WritableClient, pod: Json, volume: Json) -> dict[str, bytes]:
    """The content of a volume that the kubelet fills, by relative path."""
    match volume:
        case {"secret": source}:
            return await _items(client, pod, "secret", source | {"name": source["secretName"]})
        case {"configMap": source}:
            return await _items(client, pod, "configMap", source)
        case {"downwardAPI": {"items": items}} if all("fieldRef" in item for item in items):
            return {i["path"]: _field(pod, i["fieldRef"]["fieldPath"]).encode() for i in items}
    kinds = ", ".join(volume.keys() - {"name"})
    raise misconfigured(f"the sandbox does not support the {kinds} volume {volume['name']}")


def _field(pod: Json, field_path: str) -> str:
    parts = _FIELD.fullmatch(field_path)
    value: Any = pod[parts[1]].get(parts[2], "") if parts else ""
    if parts and parts[3] is not None:
        return str((value or {}).get(parts[3], ""))
    if isinstance(value, dict):
        quote = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
        return "\n".join(f'{key}="{value[key].translate(quote)}"' for key in sorted(value))
    return str(value)


async def _items(client: WritableClient, pod: Json, kind: str, source: Json) -> dict[str, bytes]:
    data = await _data(client, pod, kind, source)
    if "items" not in source:
        return data
    for item in source["items"]:
        if item["key"] not in data and not source.get("optional"):
            raise misconfigured(f"couldn't find key {item['key']} in {kind} {source['name']}")
    return {item["path"]: data[item["key"]] for item in source["items"] if item["key"] in data}


async def _data(client: WritableClient, pod: Json, kind: str, source: Json) -> dict[str, bytes]:
    name, namespace = source.get("name", ""), pod["metadata"]["namespace"]
    try:
        found = await client.get(resource_path("v1", f"{kind.lower()}s", namespace, name))
    except ApiError as error:
        if error.status != 404:
            raise
        if source.get("optional"):
            return {}
        raise misconfigured(f'{kind.lower()} "{name}" not found') from None
    text = {} if kind == "secret" else found.get("data", {})
    encoded = found.get("data" if kind == "secret" else "binaryData", {})
    return {key: value.encode() for key, value in text.items()} | {
        key: base64.b64decode(value) for key, value in encoded.items()
    }
