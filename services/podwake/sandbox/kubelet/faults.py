"""The failures that a pod's annotations ask for, and what a real kubelet says of each."""

import math
from dataclasses import dataclass
from enum import StrEnum

from podwake.kinds.api_json import Json
from podwake.sandbox.kubelet.runtime import MISCONFIGURED, CannotStart, annotation, number

FAIL = "sandbox.podwake.io/fail"
FAIL_SECONDS = "sandbox.podwake.io/fail-seconds"
FAIL_TIMES = "sandbox.podwake.io/fail-times"
BACKOFF_SECONDS = "sandbox.podwake.io/backoff-seconds"


class Fault(StrEnum):
    NONE = ""
    OOM = "oom"
    CRASH = "crash"
    LIVENESS = "liveness"
    STARTUP = "startup"
    READINESS = "readiness"
    STORAGE = "storage"
    PRESSURE = "pressure"
    IMAGE = "image"
    CONFIG = "config"
    MOUNT = "mount"


@dataclass(frozen=True, slots=True)
class Faults:
    """One container's. `fault` happens `times` times, each `seconds` after a start."""

    fault: Fault = Fault.NONE
    seconds: float = 0
    times: float = math.inf
    backoff_seconds: float = 10


def faults_of(pod: Json, spec: Json) -> Faults:
    try:
        fault = Fault(annotation(pod, spec, FAIL))
    except ValueError:
        known = ", ".join(filter(None, Fault))
        raise CannotStart(MISCONFIGURED, f"{FAIL} must be one of {known}") from None
    return Faults(
        fault,
        number(pod, spec, FAIL_SECONDS, 0.2),
        number(pod, spec, FAIL_TIMES, math.inf),
        number(pod, spec, BACKOFF_SECONDS, 10.0),
    )


def probe_failure(spec: Json, fault: Fault) -> str:
    probe, output = spec.get(f"{fault}Probe", {}), "HTTP probe failed with statuscode: 500"
    if "exec" in probe:
        output = ""
    elif "tcpSocket" in probe:
        output = f"dial tcp 127.0.0.1:{probe['tcpSocket']['port']}: connect: connection refused"
    return f"{fault.title()} probe failed: {output}"


def pull_failure(image: str) -> str:
    return (
        f'rpc error: code = NotFound desc = failed to pull and unpack image "{image}": '
        f'failed to resolve reference "{image}": {image}: not found'
    )


def config_failure(spec: Json) -> str:
    names = (s["configMapRef"]["name"] for s in spec.get("envFrom", ()) if "configMapRef" in s)
    return f'configmap "{next(names, "config")}" not found'


def mount_failure(pod: Json) -> str:
    volumes = (v for v in pod["spec"].get("volumes", ()) if "configMap" in v)
    volume: Json = next(volumes, {"name": "config", "configMap": {"name": "config"}})
    missing = f'configmap "{volume["configMap"]["name"]}" not found'
    return f'MountVolume.SetUp failed for volume "{volume["name"]}" : {missing}'
