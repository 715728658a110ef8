"""Builds the manifest of a step's pod, in the stages that `_STAGES` lists."""

import math
from collections.abc import Callable
from typing import Any

from podwake.controllers.workflow.engine import (
    argo_variables,
    container_sets,
    helpers,
    http_requests,
    limit_ranges,
    lock_holders,
    meter,
    names,
    pod_patch,
    resources,
    wrapping,
)
from podwake.controllers.workflow.engine.artifacts import transfers
from podwake.controllers.workflow.engine.cluster_state import run_number
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.pod_draft import PodDraft, mount
from podwake.controllers.workflow.engine.spec import Json, Spec, Template
from podwake.kinds.base import INSTANCE_LABEL

_STAGING = {"name": "argo-staging", "mountPath": "/argo/staging"}
# The downward API delivers a script as it is, and needs no helper image to do so.
_SCRIPT_VOLUME = {
    "name": _STAGING["name"],
    "downwardAPI": {
        "defaultMode": 0o755,
        "items": [
            {"path": "script", "fieldRef": {"fieldPath": f"metadata.annotations['{names.SCRIPT}']"}}
        ],
    },
}


def build(evaluator: Evaluator, execution: Execution, seconds_left: float) -> Json:
    template, scope, frame = execution.target.template, execution.scope, execution.call.frame
    parent = frame.resolved.template if frame else template
    spec = scope.render(_placement(evaluator.spec, template, parent))
    spec |= {"restartPolicy": "Never", "containers": [], "initContainers": [], "volumes": []}
    if template.active_deadline_seconds is not None:
        own = scope.integer(template.active_deadline_seconds, "activeDeadlineSeconds")
        if own <= 0:
            raise Invalid("activeDeadlineSeconds must be positive")
        seconds_left = min(seconds_left, own)
    if seconds_left < 2**31:
        spec["activeDeadlineSeconds"] = max(1, math.ceil(seconds_left))
    pod = PodDraft(evaluator, execution, _metadata(evaluator, execution), spec)
    for stage in _STAGES:
        stage(pod)
    spec = {field: value for field, value in pod.spec.items() if value != []}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": pod.metadata, "spec": spec}


def _metadata(evaluator: Evaluator, execution: Execution) -> Json:
    node, call, target, scope, _ = execution
    template = target.template
    workflow, shared = evaluator.metadata, evaluator.spec.pod_metadata
    # podwake identifies its pods by these labels, so they override the template's.
    labels = scope.render(shared.labels | template.metadata.labels) | {
        names.WORKFLOW: workflow["name"],
        names.COMPLETED: "false",
        names.ON_EXIT: "true" if call.in_handler else None,
        names.RUN: str(run_number(workflow["annotations"])),
        INSTANCE_LABEL: workflow["labels"].get(INSTANCE_LABEL),
    }
    annotations = {
        "kubectl.kubernetes.io/default-container": names.MAIN,
        **scope.render(shared.annotations | template.metadata.annotations),
        names.NODE_ID: node.id,
        names.NODE_NAME: node.name,
        names.OUTPUTS: None,
    }
    return {
        "name": names.pod_name(workflow["name"], node.id, node.template),
        "namespace": workflow["namespace"],
        "labels": _without_none(**labels),
        "annotations": _without_none(**annotations),
        "ownerReferences": [names.owner_reference("Workflow", workflow)],
    }


def _placement(spec: Spec, template: Template, parent: Template) -> Json:
    automount = template.automount_service_account_token
    return _without_none(
        nodeSelector=template.node_selector or parent.node_selector or spec.node_selector,
        affinity=template.affinity or parent.affinity or spec.affinity,
        tolerations=template.tolerations or parent.tolerations or spec.tolerations,
        schedulerName=template.scheduler_name or spec.scheduler_name,
        priorityClassName=template.priority_class_name or spec.pod_priority_class_name,
        serviceAccountName=template.service_account_name or spec.service_account_name,
        securityContext=template.security_context or spec.security_context,
        automountServiceAccountToken=(
            spec.automount_service_account_token if automount is None else automount
        ),
        hostAliases=(spec.host_aliases + template.host_aliases) or None,
        imagePullSecrets=spec.image_pull_secrets,
        hostNetwork=spec.host_network,
        dnsPolicy=spec.dns_policy,
        dnsConfig=spec.dns_config,
    )


def _add_own_containers(pod: PodDraft) -> None:
    template, scope = pod.template, pod.execution.scope
    if template.container is not None or template.script is not None:
        main = scope.render(template.main) | {"name": names.MAIN}
        pod.add_main(main)
        if template.script is not None:
            pod.metadata["annotations"][names.SCRIPT] = main.pop("source", "")
            main["args"] = [*main.get("args", ()), f"{_STAGING['mountPath']}/script"]
            mount(main, _STAGING)
            pod.spec["volumes"].append(_SCRIPT_VOLUME)
    pod.spec["containers"] += scope.render(template.sidecars)
    pod.spec["initContainers"] += scope.render(template.init_containers)


def _add_volumes(pod: PodDraft) -> None:
    """Only the volumes that are mounted, so that the pod does not wait for an unused PVC."""
    scope, needed = pod.execution.scope, _unprovided(pod)
    offered = (*pod.evaluator.spec.volumes, *pod.template.volumes) if needed else ()
    by_name = {scope.text(volume.get("name")): volume for volume in offered}
    pod.spec["volumes"] += (scope.render(by_name[name]) for name in needed if name in by_name)


def _mirror_mounts(pod: PodDraft) -> None:
    mounts = pod.main.get("volumeMounts", [])
    for container in (*pod.spec["initContainers"], *pod.spec["containers"]):
        if container.pop("mirrorVolumeMounts", False):
            meter.charge_for(mounts)
            mount(container, *mounts)


def _add_helpers(pod: PodDraft) -> None:
    image = pod.evaluator.cluster.image
    before = [helper.container(image(helper.program)) for helper in pod.before]
    beside = [helper.container(image(helper.program)) for helper in pod.beside]
    if before or helpers.BIN_MOUNT["name"] in _unprovided(pod):
        before.insert(0, helpers.installer(image("busybox")))
    shared = helpers.admissible(pod.main, pod.security)
    for field, containers in (("initContainers", before), ("containers", beside)):
        for index, container in enumerate(containers):
            meter.charge_for(container)
            containers[index] = container | shared
            if container["name"] != names.INIT:
                containers[index] = limit_ranges.fit(containers[index], pod.evaluator.cluster)
            else:
                # These fit any LimitRange that main fits, and keep the pod's QoS class. An init
                # container's resources are not added to main's.
                containers[index]["resources"] = pod.main.get("resources", {})
            for patch in pod.helper_patches:
                if patch["name"] == pod_patch.ARGO_CONTAINERS[field]:
                    # The image and command would be those of Argo's executor.
                    own = {key: container[key] for key in ("name", "image", "command")}
                    containers[index] = pod_patch.merge(containers[index], patch) | own
    pod.spec["initContainers"][:0] = before
    pod.spec["containers"] += beside
    pod.spec["volumes"] += helpers.volumes(_unprovided(pod))


def _let_signals_through(pod: PodDraft) -> None:
    """Keep a command from being process 1, which ignores a SIGTERM that it does not handle.

    Not beside a helper, whose credentials the step could then read. The wrapper does it there.
    Nor for an image's own entrypoint, which may be an init system that runs only as process 1.
    """
    commanded = all(container.get("command") for container in pod.spec["containers"])
    if commanded and not (pod.beside or pod.spec.get("hostPID") or _is_windows(pod.spec)):
        pod.spec.setdefault("shareProcessNamespace", True)


def _check_volumes(pod: PodDraft) -> None:
    for name in _unprovided(pod):
        raise Invalid(f"volume '{name}' not found in workflow spec")


def _unprovided(pod: PodDraft) -> list[str]:
    """The volumes that a container uses and the pod does not have."""
    provided = {volume["name"] for volume in pod.spec["volumes"]}
    used = (
        one["name"]
        for container in (*pod.spec["containers"], *pod.spec["initContainers"])
        for field in ("volumeMounts", "volumeDevices")
        for one in container.get(field, ())
    )
    return [name for name in dict.fromkeys(used) if name not in provided]


def _is_windows(spec: Json) -> bool:
    selector = spec.get("nodeSelector")
    selected = isinstance(selector, dict) and selector.get("kubernetes.io/os")
    return "windows" in (selected, spec.get("os", {}).get("name"))


def _without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


_STAGES: tuple[Callable[[PodDraft], None], ...] = (
    container_sets.add_containers,
    resources.add_container,
    http_requests.add_container,
    _add_own_containers,
    _add_volumes,
    argo_variables.add,
    # A patch can change a command or mount a volume, so it comes before all that depends on those.
    pod_patch.apply,
    transfers.load_inputs,
    _mirror_mounts,
    transfers.save_outputs,
    wrapping.wrap,
    _add_helpers,
    _add_volumes,
    _check_volumes,
    _let_signals_through,
    lock_holders.mark,
)
