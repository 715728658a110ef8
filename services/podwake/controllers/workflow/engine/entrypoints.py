"""Finds the command of a wrapped container that gives none.

Argo's list of images is asked first. Otherwise the pod itself asks the image's registry, with its
own pull secrets, so podwake makes no call to a host that a workflow names.
"""

import re

from msgspec import Struct

from podwake.controllers.workflow.engine import argo_config, helpers, names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.helpers import Helper
from podwake.controllers.workflow.engine.pod_draft import PodDraft
from podwake.controllers.workflow.engine.spec import Json, parse


class _Image(Struct):
    entrypoint: list[str] = []
    cmd: list[str] = []


def provide(pod: PodDraft, wrapped: list[Json]) -> None:
    unknown = []
    for container in wrapped:
        if container.get("command"):
            continue
        if listed := argo_config.section(pod.evaluator.cluster, "images").get(container["image"]):
            image = parse(listed, _Image, f"{argo_config.CONFIG_MAP}: images")
            words = image.entrypoint + ([] if container.get("args") else image.cmd)
            container["command"] = [*map(helpers.literal, words)]
        else:
            unknown.append(container)
    if unknown:
        _look_up(pod, unknown)


def registry(image: str) -> str:
    host, slash, _ = image.partition("/")
    return host if slash and re.search(r"[.:A-Z]|^localhost$", host) else "docker.io"


def _look_up(pod: PodDraft, containers: list[Json]) -> None:
    crane, jq = (
        Helper(names.HELPER + program, program, ["entrypoint"], mounts=[helpers.STATE_MOUNT])
        for program in ("crane", "jq")
    )
    logins = _mount_pull_secrets(pod, crane)
    for container in containers:
        image, state = container["image"], f"{helpers.STATE}/{container['name']}"
        if registry(image) not in pod.evaluator.cluster.step_settings.registries:
            raise Invalid(
                f"{pod.execution.target.where} needs a command: the entrypoint of {image} cannot be"
                f" looked up, as {registry(image)} is not in PODWAKE_WORKFLOW_REGISTRIES"
            )
        subject = f"cannot look up the entrypoint of {image}, so give a command"
        crane.about(subject, [["read_config", image, f"{state}.image", *logins]])
        defaults = "false" if container.get("args") else "true"
        jq.about(subject, [["write_words", f"{state}.image", defaults, f"{state}.entrypoint"]])
    pod.before += crane, jq


def _mount_pull_secrets(pod: PodDraft, crane: Helper) -> list[str]:
    items = [{"key": ".dockerconfigjson", "path": "config.json"}]
    directories = []
    for index, secret in enumerate(pod.spec.get("imagePullSecrets", ())):
        name, directory = f"{names.HELPER}login-{index}", f"/podwake/logins/{index}"
        source = {"secretName": secret.get("name"), "optional": True, "items": items}
        pod.spec["volumes"].append({"name": name, "secret": source})
        crane.mounts.append({"name": name, "mountPath": directory, "readOnly": True})
        directories.append(directory)
    return directories
