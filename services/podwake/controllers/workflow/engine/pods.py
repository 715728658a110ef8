"""Builds the manifest of the pod that runs a container or script template."""

import math
from dataclasses import dataclass
from typing import Any

from podwake.controllers.workflow.engine import meter, names, outputs
from podwake.controllers.workflow.engine.cluster_state import run_number
from podwake.controllers.workflow.engine.container_checks import needs_wrapper
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import Node
from podwake.controllers.workflow.engine.spec import Json, Spec, Template
from podwake.controllers.workflow.engine.substitution import Scope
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


@dataclass(frozen=True, slots=True)
class PodBuilder:
    workflow: Json
    """The workflow's `metadata`."""
    spec: Spec
    busybox_image: str

    def build(
        self,
        node: Node,
        target: ResolvedTemplate,
        scope: Scope,
        *,
        parent: Template | None,
        result: bool,
        in_handler: bool,
        seconds_left: float,
    ) -> Json:
        template = target.template
        metadata = self._metadata(node, template, scope, in_handler)
        main = scope.render(template.main) | {"name": names.MAIN}
        mounts = main.get("volumeMounts", [])
        inits = [_mirror(init, mounts) for init in scope.render(template.init_containers)]
        volumes = self._volumes(template, scope, [main, *inits])
        pod = scope.render(self._placement(template, parent or template))
        if template.script is not None:
            metadata["annotations"][names.SCRIPT] = main.pop("source", "")
            main["args"] = [*main.get("args", ()), f"{_STAGING['mountPath']}/script"]
            mounts = [*mounts, _STAGING]
            volumes.append(_SCRIPT_VOLUME)
        if needs_wrapper(target, result):
            metadata["annotations"][names.OUTPUTS] = "true"
            inits.insert(
                0,
                outputs.busybox_init_container(
                    self.busybox_image, main, pod.get("securityContext", {})
                ),
            )
            files = outputs.paths(node.outputs.parameters if node.outputs else [])
            main["command"] = outputs.wrap(main, result, [*files.values()], 1 + len(inits))
            mounts = [*mounts, outputs.MOUNT]
            volumes.append({"name": outputs.MOUNT["name"], "emptyDir": {}})
        if template.active_deadline_seconds is not None:
            own = scope.integer(template.active_deadline_seconds, "activeDeadlineSeconds")
            if own <= 0:
                raise Invalid("activeDeadlineSeconds must be positive")
            seconds_left = min(seconds_left, own)
        if seconds_left < 2**31:
            pod["activeDeadlineSeconds"] = max(1, math.ceil(seconds_left))
        pod |= _without_none(
            restartPolicy="Never",
            containers=[main | _without_none(volumeMounts=mounts or None)],
            initContainers=inits or None,
            volumes=volumes or None,
        )
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}

    def _metadata(self, node: Node, template: Template, scope: Scope, in_handler: bool) -> Json:
        workflow, shared = self.workflow, self.spec.pod_metadata
        # podwake identifies its pods by these labels, so they override the template's.
        labels = scope.render(shared.labels | template.metadata.labels) | {
            names.WORKFLOW: workflow["name"],
            names.COMPLETED: "false",
            names.ON_EXIT: "true" if in_handler else None,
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
        owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "controller": True}
        return {
            "name": names.pod_name(workflow["name"], node.id, node.template),
            "namespace": workflow["namespace"],
            "labels": _without_none(**labels),
            "annotations": _without_none(**annotations),
            "ownerReferences": [
                owner
                | {"name": workflow["name"], "uid": workflow["uid"], "blockOwnerDeletion": True}
            ],
        }

    def _placement(self, template: Template, parent: Template) -> Json:
        spec = self.spec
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

    def _volumes(self, template: Template, scope: Scope, containers: list[Json]) -> list[Json]:
        """Only the volumes that are mounted, so that the pod does not wait for an unused PVC."""
        offered = {scope.text(v.get("name")): v for v in (*self.spec.volumes, *template.volumes)}
        used = {
            mount["name"]
            for container in containers
            for field in ("volumeMounts", "volumeDevices")
            for mount in container.get(field, ())
        }
        return [scope.render(volume) for name, volume in offered.items() if name in used]


def _mirror(init: Json, mounts: list[Json]) -> Json:
    if init.pop("mirrorVolumeMounts", False):
        meter.charge_for(mounts)
        init["volumeMounts"] = [*init.get("volumeMounts", ()), *mounts]
    return init


def _without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
