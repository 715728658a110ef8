"""Runs containers' commands under wrapper.sh, where something must happen before or after them."""

from podwake.controllers.workflow.engine import entrypoints, helpers, limits, names, outputs
from podwake.controllers.workflow.engine.pod_draft import PodDraft, Wrapping, is_on, mount
from podwake.controllers.workflow.engine.spec import Json

_POD_MESSAGE_BYTES = 12 * 1024
_MESSAGE_BYTES = 4096
"""The kubelet keeps this much of a termination message, or an equal share of the pod's total."""
_INJECTED = 10
"""How many containers webhooks may add to a pod before an output can be lost."""
_POINTER_BYTES = 90


def wrap(pod: PodDraft) -> None:
    declared = pod.execution.node.outputs
    if (main := pod.mains.get(names.MAIN)) and declared:
        main.result = main.result or pod.execution.call.result
        main.files = [*outputs.paths(declared.parameters).values()]
        if main.report == "never" and (main.result or main.files or main.artifacts):
            main.report = "always"
        if main.report != "never":
            pod.metadata["annotations"][names.OUTPUTS] = "true"
        _await_peers(pod, main)
    wrapped = {name: wrapping for name, wrapping in pod.mains.items() if wrapping != Wrapping()}
    entrypoints.provide(pod, [pod.container(name) for name in wrapped])
    parts = (pod.spec["containers"], pod.spec["initContainers"], pod.before, pod.beside)
    for name, wrapping in wrapped.items():
        container = pod.container(name)
        container["command"] = command(container, wrapping, 1 + sum(map(len, parts)))
        mount(container, helpers.BIN_MOUNT, helpers.STATE_MOUNT)


def _await_peers(pod: PodDraft, main: Wrapping) -> None:
    """In a container set, any container can write an output that is on a volume."""
    paths = [*main.files, *(f"{directory}/{base}" for _, directory, base, _ in main.artifacts)]
    volumes = pod.container(names.MAIN).get("volumeMounts", [])
    if any(not path.startswith("/") or is_on(path, volumes) for path in paths if volumes):
        main.peers = [name for name in pod.mains if name != names.MAIN]
        for name in main.peers:
            pod.mains[name].awaited = True


def command(container: Json, wrapping: Wrapping, containers: int) -> list[str]:
    """The container's command, under the wrapper. `containers` is the pod's count."""

    def room(count: int) -> int:
        share = min(_MESSAGE_BYTES, _POD_MESSAGE_BYTES // count) - _POINTER_BYTES
        return 0 if wrapping.only_in_log else share

    settings = [
        helpers.BUSYBOX,
        helpers.STATE,
        container["name"],
        container.get("terminationMessagePath") or "/dev/termination-log",
        wrapping.report,
        room(containers),
        room(containers + _INJECTED),
        # One byte more is for a trailing newline, which is dropped, and one shows a larger output.
        limits.OUTPUT_BYTES + 2,
        int(wrapping.result),
        int(wrapping.log),
        " ".join(wrapping.after),
        wrapping.retries,
        wrapping.pause,
        len(wrapping.files),
        len(wrapping.artifacts),
        " ".join(wrapping.peers),
        *wrapping.files,
        *(word for artifact in wrapping.artifacts for word in artifact),
    ]
    words = map(helpers.literal, [helpers.script("wrapper"), "podwake", *map(str, settings)])
    return [helpers.BUSYBOX, "sh", "-c", *words, *container.get("command", ())]
