"""Pod templates, and which of their parts changed.

Env and args may hold secrets, so the log has neither them nor a hash of them. Instead, ingest keeps
a hash of each part in its own memory, and records only the names of the parts that differ.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import structs

from podwake.kinds import shapes
from podwake.kinds.base import Value, Writer
from podwake.kinds.pod_spec import PodSpec
from podwake.kinds.pod_spec_projection import Spec, project_spec
from podwake.kinds.projection import Data
from podwake.kinds.sharing import text
from podwake.kinds.writers import writers

TEMPLATE = ("spec", "template")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_MOST_PARTS = 64
_MOST_HASHES = 500_000
"""Those of about 20,000 templates. Beyond that, those that changed longest ago are dropped."""
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class TemplateChange(Value, frozen=True):
    """The latest change to a template."""

    generation: int
    """The object's generation that made it."""
    parts: tuple[str, ...] | None = None
    """Such as volumes, containers/app/env, metadata/labels, or restart for `kubectl rollout
    restart`. Null if ingest had not seen the earlier template: it may not have changed at all."""
    writer: Writer | None = None
    """The field manager that made it, if managedFields tell."""


class Template(Value, frozen=True):
    """A pod template."""

    spec: PodSpec
    """Its spec."""
    writers: tuple[Writer, ...] = ()
    """The field managers that own a part of it, the latest first."""
    change: TemplateChange | None = None
    """Null until ingest has seen it change."""


class PodTemplate(shapes.Shape, frozen=True):
    metadata: shapes.Meta = shapes.Meta()
    spec: Spec = Spec()


def project_template(
    given: PodTemplate, meta: shapes.ManagedMeta, path: tuple[str, ...] = TEMPLATE
) -> Template:
    return Template(project_spec(given.spec, given.metadata.annotations), writers(meta, *path))


def images(template: Template | None) -> str | None:
    """As a trait, such as `image web:2`."""
    if template is None:
        return None
    named = [container.image for container in template.spec.containers if container.image]
    return f"image {', '.join(named)}" if named else ""


class TemplateChanges:
    """Fills in `template.change` for the records of one kind."""

    def __init__(self, path: tuple[str, ...]) -> None:
        self._path = path
        self._hashes: dict[str, dict[int, dict[str, int]]] = {}
        """By UID, generation and part. A list can be a generation ahead of the watch."""
        self._count = 0

    def compared(self, logged: Any, new: Any, data: Data) -> Any:
        """`new`, which was projected from `data`, with what changed since the `logged` record."""
        if new.template is None:
            return new
        known = self._remember(new, data, since=(logged or new).generation)
        if logged is None or logged.template is None:
            return new
        change = logged.template.change
        if new.generation > logged.generation:
            parts = None
            if before := known.get(logged.generation):
                differing = {part for part, _ in before.items() ^ known[new.generation].items()}
                parts = tuple(sorted(differing)[:_MOST_PARTS])
            if parts != ():
                # A manager's entry is unchanged by a write that only removes fields.
                active = (w for w in new.template.writers if w not in logged.template.writers)
                change = TemplateChange(new.generation, parts, next(active, None))
        return structs.replace(new, template=structs.replace(new.template, change=change))

    def _forget(self, uid: str) -> None:
        self._count -= sum(map(len, self._hashes.pop(uid, {}).values()))

    def _remember(self, new: Any, data: Data, since: int) -> dict[int, dict[str, int]]:
        known = self._hashes.get(new.uid, {})
        if new.generation not in known:
            self._forget(new.uid)
            known = {generation: one for generation, one in known.items() if generation >= since}
            for name in self._path:
                data = _members(data).get(name, b"{}")
            parts = _parts(msgspec.json.decode(data))
            known[new.generation] = {text(k): hash(msgspec.json.encode(v)) for k, v in parts}
            self._hashes[new.uid] = known
            self._count += sum(map(len, known.values()))
            while self._count > _MOST_HASHES:
                self._forget(next(iter(self._hashes)))
        return known


def _parts(template: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The names are those of the API's fields and of containers, so none is free text."""
    meta = template.get("metadata", {})
    notes = meta.get("annotations", {})
    yield "restart", notes.pop(_RESTARTED_AT, None)
    yield "metadata/annotations", notes
    yield "metadata/labels", meta.get("labels")
    for field, value in template.get("spec", {}).items():
        if field in ("containers", "initContainers"):
            yield field, [container.get("name") for container in value or ()]
            for container in value or ():
                for key, part in container.items():
                    yield f"{field}/{container.get('name')}/{key}", part
        else:
            yield field, value
