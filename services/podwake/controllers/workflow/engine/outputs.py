"""A pod's outputs: wraps its command in wrapper.sh, and parses what that script reports.

The wrapper makes a payload of comma-separated fields: stdout, then each file. A field is base64,
or `-` for what is absent. The termination message is `podwake1:<payload>.` when that fits.
Otherwise the payload goes to the end of the log in lines that start with `podwake1>`, and the
message is `podwake1:log <lines> <sha256>.`.
"""

import base64
import hashlib
import re
from pathlib import Path

from msgspec import structs

from podwake.controllers.workflow.engine import limits, names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import Values
from podwake.controllers.workflow.engine.spec import Json, Parameter

PREFIX = "podwake1:"
MOUNT = {"name": "podwake", "mountPath": "/podwake"}

_BUSYBOX = "/podwake/busybox"
_SCRIPT = re.sub(r"(?m)^ *(#.*\n)?", "", Path(__file__).with_name("wrapper.sh").read_text())
_INLINE = re.compile(PREFIX + r"([-A-Za-z0-9+/=,]*)\.")
_IN_LOG = re.compile(PREFIX + r"log (\d{1,5}) [0-9a-f]{64}\.")
_LOG_LINE = re.compile(rb"podwake1>([-A-Za-z0-9+/=,]+)")
_NOBODY = 65534


def wrap(main: Json, result: bool, files: list[str], containers: int) -> list[str]:
    """The command that runs `main`'s command under wrapper.sh. `containers` counts the pod's."""
    # The kubelet keeps 4 KiB of a termination message, and 12 KiB of all of a pod's together.
    room = min(4096, 12288 // containers) - len(PREFIX) - 1
    message = main.get("terminationMessagePath") or "/dev/termination-log"
    # Keep two bytes past the limit: one for a trailing newline, which is dropped, and one to detect
    # an output that is too large.
    keep = limits.OUTPUT_BYTES + 2
    settings = [MOUNT["mountPath"], message, room, keep, int(result), len(files)]
    return [_BUSYBOX, "sh", "-c", _SCRIPT, "podwake", *map(str, settings), *files, *main["command"]]


def busybox_init_container(image: str, main: Json, pod_security: Json) -> Json:
    """The init container that copies busybox into the pod for the wrapper.

    It takes `main`'s security context and resources, so that a policy or quota that admits `main`
    also admits it.
    """
    security = dict(main.get("securityContext", {}))
    effective = pod_security | security
    if effective.get("runAsNonRoot") and "runAsUser" not in effective:
        security["runAsUser"] = _NOBODY
    return {
        "name": names.INIT,
        "image": image,
        "command": ["cp", "/bin/busybox", _BUSYBOX],
        "volumeMounts": [MOUNT],
        "securityContext": security,
        "resources": main.get("resources", {}),
    }


def lines_in_log(message: str) -> int:
    """How many lines of the pod's log hold its outputs."""
    return int(pointer[1]) if (pointer := _IN_LOG.fullmatch(message)) else 0


def find_in_log(message: str, log: bytes) -> str | None:
    """The payload from the pod's log, or None if its checksum shows that part is missing."""
    payload = b"".join(_LOG_LINE.findall(log)[-lines_in_log(message) :])
    whole = message.endswith(f" {hashlib.sha256(payload).hexdigest()}.")
    return payload.decode() if whole else None


def paths(declared: list[Parameter]) -> dict[str, str]:
    """The file of each output parameter that is read from one, by parameter name."""
    return {p.name: p.value_from.path for p in declared if p.value_from and p.value_from.path}


def read(declared: list[Parameter], message: str, log: bytes | None) -> Values:
    """The outputs that a wrapper sent. A parameter whose file is absent has no value."""
    result, *fields = _payload(message, log).split(",")
    if len(fields) != len(paths(declared)):
        raise Invalid("the pod's outputs do not match those that its template declares")
    sent = dict(zip(paths(declared), fields, strict=True))
    parameters = [
        structs.replace(p, value=_decode(sent[p.name], f"outputs.parameters.{p.name}"))
        if p.name in sent
        else p
        for p in declared
    ]
    return Values(parameters, _decode(result, "outputs.result"))


def _payload(message: str, log: bytes | None) -> str:
    if inline := _INLINE.fullmatch(message):
        return inline[1]
    if not lines_in_log(message):
        raise Invalid("the pod ended without reporting its outputs")
    if log is None:
        raise Invalid("the outputs are in the pod's log, which is gone or cannot be read")
    if (payload := find_in_log(message, log)) is None:
        raise Invalid("the outputs in the pod's log are incomplete; it may have been rotated")
    return payload


def _decode(field: str, what: str) -> str | None:
    if field == "-":
        return None
    try:
        data = base64.b64decode(field, validate=True).removesuffix(b"\n")
        if len(data) > limits.OUTPUT_BYTES:
            raise Invalid(f"{what} is larger than the limit of {limits.OUTPUT_BYTES >> 10} KiB")
        return data.decode()
    except ValueError:
        raise Invalid(f"{what} is not UTF-8 text") from None
