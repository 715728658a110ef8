"""Words for the parsed messages of the kubelet. Each result continues a sentence, or is empty."""

from collections import defaultdict

from podwake.kinds.base import Detail

_CONTAINER = {
    "missing-key": "the {kind} {name} lacks a key that it uses",
    "missing-secret": "the Secret {name} does not exist",
    "missing-config-map": "the ConfigMap {name} does not exist",
    "runs-as-root": "it would run as root, which runAsNonRoot forbids",
    "image-not-present": "the node does not have it, and the pull policy is Never",
    "image-name": "its name is not valid",
    "image-platform": "it is not built for the node's platform",
    "image-rate-limit": "the pull was rate-limited",
    "image-denied": "the registry denies access",
    "image-not-found": "the registry does not have it",
    "image-certificate": "the registry's certificate is not trusted",
    "registry-unreachable": "the registry cannot be reached",
    "disk-full": "the node's disk is full",
    "command-not-found": "its command is not in the image",
    "command-not-executable": "its command is not executable",
}
_VOLUME = {
    "mount-missing": "volume {volume} needs the {kind} {name}, which does not exist",
    "mount-failed": "volume {volume} cannot be mounted",
    "multi-attach": "volume {volume} is still attached to another node",
    "attach-failed": "volume {volume} cannot be attached",
}
_PROBE = {
    "probe-status": "HTTP {status}",
    "probe-refused": "connection refused",
    "probe-timeout": "timed out",
}


def filled(texts: dict[str, str], detail: Detail | None) -> str:
    """The text for the detail's category, with its names and numbers put in."""
    if detail is None:
        return ""
    values = defaultdict[str, object](lambda: "?", {**detail.names, **detail.numbers})
    return texts.get(detail.category, "").format_map(values)


def container_problem(detail: Detail | None) -> str:
    return f": {text}" if (text := filled(_CONTAINER, detail)) else ""


def volume_problem(detail: Detail) -> str:
    return filled(_VOLUME, detail) or "a volume cannot be attached or mounted"


def probe_failure(detail: Detail) -> str:
    return f" ({text})" if (text := filled(_PROBE, detail)) else ""
