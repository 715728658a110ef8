"""What differs between two pod templates, in words."""

from collections.abc import Collection, Iterator

from podwake.kinds.pod_spec import ContainerSpec, PodSpec
from podwake.kinds.quantities import written


def differences(old: PodSpec, new: PodSpec, parts: Collection[str] | None) -> list[str]:
    """Images and resources with their values, then which other `parts` changed but never how."""
    found = [
        text
        for container in new.containers
        if (before := old.container(container.name))
        for text in _changed_values(before, container)
    ]
    kept = {c.name for c in old.containers} & {c.name for c in new.containers}
    found += [f"container {c.name} added" for c in new.containers if c.name not in kept]
    found += [f"container {c.name} removed" for c in old.containers if c.name not in kept]
    for part in parts or ():
        match part.split("/"):
            case ["restart"]:
                found.append("a restart was requested")
            case ["containers" | "initContainers", name, field]:
                if name in kept and field not in ("image", "resources"):
                    found.append(f"{field} of {name} changed")
            case ["containers" | "initContainers"]:
                pass
            case _:
                found.append(f"{part.removeprefix('metadata/')} changed")
    return found


def _changed_values(old: ContainerSpec, new: ContainerSpec) -> Iterator[str]:
    if old.image != new.image:
        yield f"image of {new.name} {old.image or 'not recorded'} -> {new.image or 'not recorded'}"
    for what, before, after in (
        ("request", old.requests, new.requests),
        ("limit", old.limits, new.limits),
    ):
        for resource in sorted(before.keys() | after.keys()):
            a, b = (
                written(resource, s[resource]) if resource in s else "none" for s in (before, after)
            )
            if a != b:
                yield f"{resource} {what} of {new.name} {a} -> {b}"
