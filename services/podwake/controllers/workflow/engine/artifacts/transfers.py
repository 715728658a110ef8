"""Adds the helpers that fetch a pod's input artifacts and store its outputs.

Inputs are fetched by init containers. An output is archived by the wrapper, which alone can read
the step's files, and stored by a container beside it. Only helpers are given credentials.
"""

import posixpath

from podwake.controllers.workflow.engine import helpers, meter, names
from podwake.controllers.workflow.engine.artifacts import stores
from podwake.controllers.workflow.engine.artifacts.binding import LOGS, repository_of
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.helpers import Command, Helper
from podwake.controllers.workflow.engine.pod_draft import PodDraft, is_on, mount
from podwake.controllers.workflow.engine.spec import Json
from podwake.controllers.workflow.engine.spec.artifacts import Artifact, Place

_INPUTS = {"name": "podwake-inputs", "mountPath": "/podwake/inputs"}
_STEP_ROOT = "/podwake/step"
"""Below this, a helper sees the step's own volumes."""


def load_inputs(pod: PodDraft) -> None:
    node = pod.execution.node
    artifacts = [one for one in (node.inputs.artifacts if node.inputs else ()) if one.place]
    volumes = pod.main.get("volumeMounts", [])
    loaders: dict[str, Helper] = {}
    for index, artifact in enumerate(artifacts):
        place = _place(pod, artifact)
        program = stores.program_for(place)
        if (helper := loaders.get(program)) is None:
            scripts = ["unpack"] if program == "busybox" else ["unpack", program]
            name = names.LOADER + ("raw" if program == "busybox" else program)
            helper = loaders[program] = Helper(name, program, scripts, mounts=[_INPUTS])
        target = _target(pod, artifact, helper, volumes)
        work = f"{_INPUTS['mountPath']}/.{index}"
        commands = [
            ["begin", work, str(int(artifact.optional))],
            *stores.fetch(place, helper, f"{work}/item"),
            *_install(artifact, f"{work}/item", target),
        ]
        helper.about(f"inputs.artifacts.{artifact.name}", commands)
    pod.before += loaders.values()


def _target(pod: PodDraft, artifact: Artifact, helper: Helper, volumes: list[Json]) -> str:
    """Where the helper must put an input, so that the step finds it at its path."""
    path = posixpath.normpath("/" + _checked(artifact).lstrip("/"))
    if is_on(path, volumes):
        inner = (one | {"mountPath": _STEP_ROOT + one["mountPath"]} for one in volumes)
        helper.mounts = [_INPUTS, *inner]
        return _STEP_ROOT + path
    for name in pod.mains:
        mount(pod.container(name), _INPUTS | {"mountPath": path, "subPath": artifact.name})
    return f"{_INPUTS['mountPath']}/{artifact.name}"


def _install(artifact: Artifact, item: str, target: str) -> list[Command]:
    commands: list[Command] = []
    archive = artifact.archive
    if not archive or archive.none is None:
        form = "tar" if archive and archive.tar else "detect"
        commands.append(["unpack", "zip" if archive and archive.zip is not None else form])
    if artifact.mode is not None:
        chmod = ["chmod", "-R"] if artifact.recurse_mode else ["chmod"]
        commands.append(["run", *chmod, f"{artifact.mode:o}", item])
    return [*commands, ["place", target]]


def save_outputs(pod: PodDraft) -> None:
    declared = pod.execution.node.outputs
    savers: dict[str, Helper] = {}
    # Logs go first, as they are most needed when something else fails.
    artifacts = sorted(declared.artifacts if declared else (), key=lambda one: bool(one.path))
    for index, artifact in enumerate(artifacts):
        place = _place(pod, artifact)
        program = stores.program_for(place)
        if (helper := savers.get(program)) is None:
            wait: Command = ["wait_for", *(f"{helpers.STATE}/{name}" for name in pod.mains)]
            helper = Helper(
                names.SAVER + program, program, [program], [wait], [helpers.STATE_MOUNT]
            )
            savers[program] = helper
        if artifact.path:
            commands = _save_file(pod, artifact, place, helper, f"{helpers.STATE}/_{index}")
        else:
            container = artifact.name.removesuffix(LOGS)
            pod.mains[container].log = True
            log = f"{helpers.STATE}/{container}.log"
            commands = [["only_if", log], *stores.store(place, helper, log)]
        helper.about(f"outputs.artifacts.{artifact.name}", commands)
    for wrapping in pod.mains.values() if savers else ():
        wrapping.awaited = True
    pod.beside += savers.values()


def _save_file(
    pod: PodDraft, artifact: Artifact, place: Place, helper: Helper, staged: str
) -> list[Command]:
    directory, base = posixpath.split(posixpath.normpath(_checked(artifact)))
    archive, path = artifact.archive, staged
    commands: list[Command] = [["only_if", f"{staged}.ready"]]
    if archive and archive.none is not None:
        form, path = "none", posixpath.normpath(f"{staged}.d/{base}")
    elif archive and archive.zip is not None:
        if helper.program != "rclone":
            raise Invalid(f"outputs.artifacts.{artifact.name}: only a bucket can take a zip")
        form, path = "none", f"{staged}.zip"
        commands.append(["no_links", f"{staged}.d"])
        # Without --metadata, directories get a mode that lets only root enter them.
        commands.append(["run", "rclone", "archive", "create", "--metadata", f"{staged}.d", path])
    else:
        level = archive.tar.compression_level if archive and archive.tar else None
        form = str(6 if level in (None, -1) else max(level or 0, 1))
    directory = directory if directory.startswith("/") else f"./{directory}"
    pod.mains[names.MAIN].artifacts.append((form, directory, base, staged))
    return [*commands, ["no_links", path], *stores.store(place, helper, path)]


def _place(pod: PodDraft, artifact: Artifact) -> Place:
    meter.charge_for(artifact)
    place = repository_of(pod.evaluator).complete(artifact).place
    assert place
    return place


def _checked(artifact: Artifact) -> str:
    if ".." in artifact.path.split("/") or not artifact.path.strip("/"):
        raise Invalid(f"artifacts.{artifact.name}: the path cannot be '{artifact.path}'")
    return artifact.path
