"""Checks the containers of a template."""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from podwake.controllers.workflow.engine import meter, names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.spec import Json, Template, parse, unsupported

_CONTAINER_FIELDS = frozenset(
    """name image command args workingDir ports envFrom env resources resizePolicy volumeMounts
    volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath
    terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce tty""".split()  # noqa: SIM905
)
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class _Named(msgspec.Struct):
    name: str


class _Mount(_Named, rename="camel"):
    mount_path: str


class _Resources(msgspec.Struct):
    requests: Json = {}
    limits: Json = {}


class _Container(msgspec.Struct, rename="camel"):
    """The fields that podwake itself reads. The API server checks the others."""

    image: str = ""
    name: str = ""
    command: list[str] = []
    args: list[str] = []
    source: str = ""
    env: list[_Named] = []
    resources: _Resources | None = None
    security_context: Json = {}
    volume_mounts: list[_Mount] = []
    volume_devices: list[_Named] = []
    dependencies: list[str] = []


class _PodSpec(msgspec.Struct, rename="camel"):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    volumes: list[_Named] = []
    image_pull_secrets: list[_Named] = []
    security_context: Json = {}
    os: Json = {}


class ContainerChecks(Feature):
    def check_template(self, resolved: ResolvedTemplate) -> None:
        template, spec = resolved.template, self.evaluator.spec
        patched = bool(template.pod_spec_patch or spec.pod_spec_patch)  # it can supply an image
        used: Counter[str] = Counter()
        for place, container, extra in _containers(template):
            place = f"{resolved.where}.{place}"
            for field in sorted(container.keys() - _CONTAINER_FIELDS - extra):
                raise unsupported(f"{place}.{field}")
            parsed = parse(container, _Container, place)
            if not parsed.image and not patched:
                raise Invalid(f"{place} needs an image")
            meter.tick()
            used[parsed.name] += 1
            if used[parsed.name] > 1 or parsed.name.startswith(names.HELPER):
                raise Invalid(f"{place}: the name '{parsed.name}' is taken")
            if "{{" not in parsed.name and not _NAME.fullmatch(parsed.name):
                raise Invalid(f"{place} needs a name of lowercase letters, digits and hyphens")


def check_patched(pod_spec: Json) -> None:
    parse(pod_spec, _PodSpec, "podSpecPatch")


def _containers(template: Template) -> Iterator[tuple[str, Json, set[str]]]:
    """Each container with its path in the template, and the fields that Argo adds to it."""
    if template.script is not None:
        yield "script", template.script | {"name": names.MAIN}, {"source"}
    if template.container is not None:
        yield "container", template.container | {"name": names.MAIN}, set()
    if members := template.container_set:
        for index, container in enumerate(members.containers):
            own = parse(container, _Container, f"containerSet.containers[{index}]").volume_mounts
            mounts = [*members.volume_mounts, *(container["volumeMounts"] if own else ())]
            place = f"containerSet.containers[{index}]"
            yield place, container | {"volumeMounts": mounts}, {"dependencies"}
    for index, container in enumerate(template.sidecars):
        yield f"sidecars[{index}]", container, {"mirrorVolumeMounts"}
    for index, container in enumerate(template.init_containers):
        extra = {"mirrorVolumeMounts", "restartPolicy", "restartPolicyRules"}
        yield f"initContainers[{index}]", container, extra
