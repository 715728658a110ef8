"""A container's volumes, as directories under the runtime's own."""

from pathlib import Path

from podwake.kinds.api_json import Json
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet import claims
from tests.support.kubelet import inputs


async def mounts(client: WritableClient, root: Path, pod: Json, container: Json) -> list[str]:
    """Prepare the volumes, and return the bubblewrap options that mount them."""
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    options = []
    # Sorted, so that a mount inside another comes after it.
    for mount in sorted(container.get("volumeMounts", ()), key=lambda m: str(m["mountPath"])):
        volume = volumes[mount["name"]]
        directory = root / "pods" / pod["metadata"]["uid"] / "volumes" / volume["name"]
        writable = "emptyDir" in volume or "persistentVolumeClaim" in volume
        if source := volume.get("persistentVolumeClaim"):
            claim = await client.get(claims.path(pod["metadata"]["namespace"], source["claimName"]))
            directory = root / "claims" / claim["metadata"]["uid"]
        elif not writable and not directory.exists():
            files = await inputs.files(client, pod, volume)
            _fill(directory, files, next(v for k, v in volume.items() if k != "name"))
        bind = "--bind" if writable and not mount.get("readOnly") else "--ro-bind"
        options += [bind, str(_sub_path(directory, mount.get("subPath", ""))), mount["mountPath"]]
    return options


def _fill(directory: Path, files: dict[str, bytes], source: Json) -> None:
    modes = dict.fromkeys(files, int(source["defaultMode"]))
    modes |= {item["path"]: item["mode"] for item in source.get("items", ()) if "mode" in item}
    for name, content in files.items():
        file = directory / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        file.chmod(modes[name])


def _sub_path(directory: Path, sub_path: str) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    target = (directory / sub_path).resolve()
    if not target.is_relative_to(directory.resolve()):  # A container may have left a link there.
        raise inputs.misconfigured(f"subPath {sub_path} leads out of its volume")
    if not target.exists():
        target.mkdir(parents=True)
    return target
