"""Parses the outputs that scripts/wrapper.sh reports.

The wrapper makes a payload of comma-separated fields: stdout, each file, then each artifact. The
first two are base64. An artifact's field is empty, or `/` if it could not be archived. Any field is
`-` for what is absent.

A short payload is the termination message: `podwake1:<payload>.`. A longer one goes to the end of
the log in lines that start with `podwake1>`, and the message is `podwake1:log <lines> <sha256>.`.
Between the two sizes the kubelet may or may not cut the message, so both are done, and the message
is `podwake1:log <lines> <sha256> <payload>.`.
"""

import base64
import hashlib
import re

from msgspec import structs

from podwake.controllers.workflow.engine import helpers, limits
from podwake.controllers.workflow.engine.artifacts import repository
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import Values
from podwake.controllers.workflow.engine.spec import Parameter
from podwake.controllers.workflow.engine.spec.artifacts import Location
from podwake.kinds.pod import OUTPUTS_PREFIX

_INLINE = re.compile(OUTPUTS_PREFIX + r"(?:log \d+ \w+ )?([-A-Za-z0-9+/=,]*)\.")
_IN_LOG = re.compile(OUTPUTS_PREFIX + r"log (\d{1,5}) ([0-9a-f]{64})[ .]")
_LOG_LINE = re.compile(rb"podwake1>([-A-Za-z0-9+/=,]+)")


def lines_in_log(message: str) -> int:
    """How many lines of the pod's log must be read for its outputs."""
    pointer = None if _INLINE.fullmatch(message) else _IN_LOG.match(message)
    return int(pointer[1]) if pointer else 0


def find_in_log(message: str, log: bytes) -> str | None:
    """The payload from the pod's log, or None if its checksum shows that part is missing."""
    payload = b"".join(_LOG_LINE.findall(log)[-lines_in_log(message) :])
    whole = hashlib.sha256(payload).hexdigest() in message
    return payload.decode() if whole else None


def paths(declared: list[Parameter]) -> dict[str, str]:
    """The file of each output parameter that is read from one, by parameter name."""
    return {
        p.name: source.path or f"{helpers.STATE}/_query-{index}"
        for index, p in enumerate(declared)
        if (source := p.value_from) and (source.path or source.json_path or source.jq_filter)
    }


def read(declared: Values, message: str, log: bytes | None) -> Values:
    """The outputs that a wrapper sent. What was absent has no value, or no place."""
    result, *fields = _payload(message, log).split(",")
    files, archived = paths(declared.parameters), [a.name for a in declared.artifacts if a.path]
    if len(fields) != len(files) + len(archived):
        raise Invalid("the pod's outputs do not match those that its template declares")
    sent = dict(zip(files, fields, strict=False))
    parameters = [
        structs.replace(p, value=_decode(sent[p.name], f"outputs.parameters.{p.name}"))
        if p.name in sent
        else p
        for p in declared.parameters
    ]
    states = dict(zip(archived, fields[len(files) :], strict=True))
    for name, state in states.items():
        if state not in ("", "-"):
            raise Invalid(f"outputs.artifacts.{name} could not be archived; see the pod's log")
    artifacts = [
        repository.at(a, Location()) if states.get(a.name) else a for a in declared.artifacts
    ]
    return Values(parameters, _decode(result, "outputs.result"), artifacts=artifacts)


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
