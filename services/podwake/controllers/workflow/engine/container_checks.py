"""Checks the containers of a template."""

import msgspec

from podwake.controllers.workflow.engine import meter, outputs
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.spec import Json, Step, parse, unsupported

_CONTAINER_FIELDS = frozenset(
    """name image command args workingDir ports envFrom env resources resizePolicy volumeMounts
    volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath
    terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce tty""".split()  # noqa: SIM905
)


class _Mount(msgspec.Struct):
    name: str


class _Container(msgspec.Struct, rename="camel"):
    """The fields that podwake itself reads. The API server checks the others."""

    image: str
    command: list[str] = []
    args: list[str] = []
    source: str = ""
    security_context: Json = {}
    volume_mounts: list[_Mount] = []
    volume_devices: list[_Mount] = []


class ContainerChecks(Feature):
    def check_step(
        self, step: Step, caller: ResolvedTemplate, target: ResolvedTemplate | None
    ) -> None:
        # As in Argo, a step with `when` may never run, so its command is checked only if it does.
        if target and not step.when:
            needs_wrapper(target, caller.uses_result_of(step))

    def check_template(self, resolved: ResolvedTemplate) -> None:
        template, where = resolved.template, resolved.where
        if template.type != "Pod":
            return
        body = "script" if template.script else "container"
        extra = "source" if template.script else ""
        containers = [(f"{where}.{body}", template.main, extra)] + [
            (f"{where}.initContainers[{index}]", container, "mirrorVolumeMounts")
            for index, container in enumerate(template.init_containers)
        ]
        volumes = [str(v.get("name")) for v in (*self.evaluator.spec.volumes, *template.volumes)]
        for place, container, extra in containers:
            for field in sorted(container.keys() - _CONTAINER_FIELDS - {extra}):
                raise unsupported(f"{place}.{field}")
            parsed = parse(container, _Container, place)
            for mount in (*parsed.volume_mounts, *parsed.volume_devices):
                meter.tick()
                if mount.name not in volumes and "{{" not in mount.name + "".join(volumes):
                    raise Invalid(f"{place}: volume '{mount.name}' not found in workflow spec")


def needs_wrapper(resolved: ResolvedTemplate, result: bool) -> bool:
    """Whether the template's command must run under the wrapper that captures outputs.

    Raises `Invalid` if so and it has no `command`: the wrapper cannot see the image's entrypoint.
    """
    template = resolved.template
    wrapped = template.type == "Pod" and (
        result or bool(outputs.paths(template.outputs.parameters))
    )
    if wrapped and not template.main.get("command"):
        raise Invalid(f"{resolved.where} needs a command, because its outputs are used")
    return wrapped
