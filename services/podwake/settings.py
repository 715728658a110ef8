"""Every setting, defined once. Each is both a flag and a PODWAKE_* variable."""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from ipaddress import ip_address
from typing import Any

from podwake.errors import PodwakeError

CONTROLLERS = ("replica", "node-cleanup", "disruption", "workflow")

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_TERM = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)")
_KAFKA_PREFIX = "PODWAKE_KAFKA_"
# Kubernetes gives each pod such variables for every Service whose name starts with "podwake".
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_|_PORT=(tcp|udp)://")


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word, known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def duration(text: str) -> float:
    """Seconds, from forms such as `90`, `1.5s`, `10m` and `1h30m`."""
    text = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    if not text or _DURATION_TERM.sub("", text).strip():
        raise ValueError("give a duration such as 30s, 10m or 14d")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _DURATION_TERM.findall(text))
    if math.isinf(seconds):
        raise ValueError("give a shorter duration")
    return seconds


def _duration_at_least(least: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if (seconds := duration(text)) < duration(least):
            raise ValueError(f"give at least {least}")
        return seconds

    return parse


def _integer(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ValueError(f"give a whole number from {least} to {most}")
        return int(text)

    return parse


def _choice(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(suggest(text.lower(), choices))
        return text.lower()

    return parse


def _matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"give {wanted}")
        return text

    return parse


def _enforce(text: str) -> frozenset[str]:
    names = set(map(_choice(*CONTROLLERS, "all", "none"), text.replace(",", " ").split()))
    return frozenset(CONTROLLERS if "all" in names else names - {"none"})


def _instance(text: str) -> str:
    return "" if text == "none" else _matching(r"[-\w.]{0,63}", "a label value, or none")(text)


_ADDRESS = _matching(r"(\S*:\d{1,5})?", "host:port, such as 127.0.0.1:9090")


def _setting(default: str, meaning: str, parse: Callable[[str], Any] = str) -> Any:
    about = {"default": default, "help": meaning, "parse": parse}
    return field(default=parse(default), metadata=about)


@dataclass(frozen=True, repr=False)
class Settings:
    kafka: str = _setting("", "Kafka's bootstrap servers, as a comma-separated list of host:port.")
    database_url: str = _setting("", "Postgres, as postgresql://user:password@host/database.")
    kubeconfig: str = _setting(
        "", "The kubeconfig file. If unset, it is found as kubectl finds it."
    )
    context: str = _setting("", "The kubeconfig context. If unset, the current one.")
    cluster_name: str = _setting(
        "",
        "The cluster's name in answers, pages and metrics. If unset, cluster- and its UID's start.",
        _matching(r"[-A-Za-z0-9_.:/@]{0,253}", "letters, digits and any of -_.:/@"),
    )
    server: str = _setting(
        "", "The console's URL. Commands then ask its API, and need no database."
    )
    token: str = _setting("", "The bearer token that commands give to that server.")
    enforce: frozenset[str] = _setting(
        "",
        "The controllers that write to the cluster, comma-separated, or all. The rest observe.",
        _enforce,
    )
    own_namespace: str = _setting(
        "default",
        "The namespace in which an enforcing controller keeps its Lease and canary.",
        _matching(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "a namespace's name"),
    )
    topic_prefix: str = _setting(
        "podwake",
        "The prefix of every topic and consumer group name.",
        _matching(r"[-A-Za-z0-9_.]{1,200}", "letters, digits, '.', '_' and '-'"),
    )
    partitions: int = _setting(
        "16", "Partitions per topic, when migrate creates the topics.", _integer(1, 256)
    )
    log_retention: float = _setting(
        "3d",
        "How long Kafka keeps records, when migrate creates the topics.",
        _duration_at_least("2h"),
    )
    history_retention: float = _setting(
        "14d", "How long Postgres keeps history.", _duration_at_least("1s")
    )
    watch_time: float = _setting(
        "5s",
        "How often ingest renews each watch and proves the log fresh.",
        _duration_at_least("1s"),
    )
    relist_every: float = _setting(
        "1h",
        "How often ingest lists every kind, to find changes that a watch missed.",
        _duration_at_least("1s"),
    )
    stale_after: float = _setting(
        "30s",
        "When the log is older than this, enforcing stops and enforced budgets allow no evictions.",
        _duration_at_least("3s"),
    )
    twin_wait: float = _setting(
        "3s",
        "How long to wait for a built-in controller to write to the canary before enforcing.",
        _duration_at_least("0.2s"),
    )
    finding_after: float = _setting(
        "30s",
        "How long the cluster must disagree with a controller before a finding opens.",
        duration,
    )
    stuck_after: float = _setting(
        "15m", "How long a budget's fault or a stuck drain lasts before a finding opens.", duration
    )
    node_quarantine: float = _setting(
        "40s", "How long to keep the pods of a deleted node, in case the node comes back.", duration
    )
    finished_pod_threshold: int = _setting(
        "12500", "How many finished pods the cluster keeps; 0 for no limit.", _integer(0, 10**9)
    )
    finished_pod_max_age: float = _setting(
        "0", "How long a finished pod is kept; 0 for no limit.", duration
    )
    disruption_timeout: float = _setting(
        "120s", "How long an eviction may take to delete its pod.", _duration_at_least("1s")
    )
    workflow_instance: str = _setting(
        "podwake", "The instance id of the workflows to run, or none.", _instance
    )
    workflow_busybox_image: str = _setting(
        "busybox:1.37.0-musl", "An image with a static /bin/busybox, to collect steps' outputs."
    )
    workflow_rclone_image: str = _setting(
        "rclone/rclone:1.73.3", "An image with rclone, for artifacts in object stores."
    )
    workflow_git_image: str = _setting(
        "alpine/git:v2.49.1", "An image with git and ssh, for git artifacts."
    )
    workflow_curl_image: str = _setting(
        "alpine/curl:8.14.1", "An image with curl, for HTTP artifacts and templates."
    )
    workflow_kubectl_image: str = _setting(
        "alpine/k8s:1.34.1", "An image with kubectl and jq, for resource templates."
    )
    workflow_crane_image: str = _setting(
        "gcr.io/go-containerregistry/crane:v0.20.6", "An image with crane, to look up entrypoints."
    )
    workflow_jq_image: str = _setting(
        "ghcr.io/jqlang/jq:1.8.1", "An image with jq, to look up entrypoints."
    )
    workflow_registries: str = _setting(
        "docker.io,gcr.io,ghcr.io,mcr.microsoft.com,public.ecr.aws,quay.io,registry.k8s.io",
        "The registries at which a step's pod may look up its image's entrypoint.",
    )
    workflow_argo_namespace: str = _setting(
        "argo", "The namespace of Argo's ConfigMaps, for the default artifact repository."
    )
    workflow_transient_pattern: str = _setting(
        "", "A regular expression for further messages that OnTransientError retries."
    )
    metrics_address: str = _setting(
        "", "Where to serve /metrics, /healthz and /readyz, as host:port.", _ADDRESS
    )
    console_address: str = _setting(
        "127.0.0.1:8080",
        "Where the console listens. Any address but loopback needs a token or sign-in.",
        _matching(r"\S*:\d{1,5}", "host:port, such as 127.0.0.1:8080"),
    )
    console_token: str = _setting(
        "", "The secret that the console requires, as a password or bearer token."
    )
    console_auth: str = _setting(
        "token",
        "token, or kubernetes to sign callers in and show each what its roles allow.",
        _choice("token", "kubernetes"),
    )
    console_proxy_secret: str = _setting(
        "", "The secret with which a single-sign-on proxy proves that its headers are its own."
    )
    console_proxy_user_header: str = _setting(
        "X-Forwarded-User",
        "The header in which that proxy names the user.",
        _matching(r"[-A-Za-z0-9]+", "a header's name"),
    )
    console_proxy_prefix: str = _setting(
        "", "What role bindings put before that proxy's users and groups, such as oidc:."
    )
    console_timeout: float = _setting(
        "20s", "How long a page or an API call may read history.", _duration_at_least("0.1s")
    )
    audit_address: str = _setting(
        "127.0.0.1:8081",
        "Where `run audit` receives audit events.",
        _matching(r"\S*:\d{1,5}", "host:port, such as 127.0.0.1:8081"),
    )
    audit_token: str = _setting("", "The secret that `run audit` requires of senders.")
    audit_cluster: str = _setting(
        "", "The provider's name for this cluster. Audit entries that name another are skipped."
    )
    log_level: str = _setting(
        "info", "debug, info, warning or error.", _choice("debug", "info", "warning", "error")
    )
    log_format: str = _setting("text", "text (logfmt) or json.", _choice("text", "json"))
    kafka_properties: Mapping[str, str] = field(default_factory=dict)
    """From PODWAKE_KAFKA_*: PODWAKE_KAFKA_SASL_USERNAME sets librdkafka's sasl.username."""

    def __post_init__(self) -> None:
        # Below these bounds, a healthy log would count as stale, or Kafka would hold no snapshot to
        # restore a view from.
        for name, least, basis in (
            ("stale_after", self.watch_time + 2, "watch_time"),
            ("log_retention", self.relist_every * 1.5, "relist_every"),
        ):
            if getattr(self, name) < least:
                raise PodwakeError(
                    f"{variable(name)} must exceed {least:g}s, given {variable(basis)}: "
                    "raise the one or lower the other"
                )

    @property
    def fresh_within(self) -> float:
        """The greatest age of a healthy log, allowing for one failed watch."""
        return min(2 * self.watch_time + 3, self.stale_after)

    def required(self, name: str) -> str:
        if not (value := getattr(self, name)):
            raise PodwakeError(
                f"{variable(name)} is not set: set it, or run the `export` line "
                "that `podwake up` or `podwake stack` printed"
            )
        return str(value)


DEFINED = {f.name: f.metadata for f in fields(Settings) if f.metadata}


def variable(name: str) -> str:
    return f"PODWAKE_{name.upper()}"


def _unquoted(text: str) -> str:
    """`kubectl --from-env-file` and `docker --env-file` keep the quotes that a shell removes."""
    text = text.strip()
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1].strip() if quoted else text


def load(environ: Mapping[str, str], flags: Mapping[str, str | None] | None = None) -> Settings:
    """Flags win over variables. An empty variable counts as unset."""
    names = {variable(name): name for name in DEFINED}
    given: dict[str, tuple[str, str]] = {}
    properties = {}
    for key, typed in environ.items():
        if not key.startswith("PODWAKE_") or not (text := _unquoted(typed)):
            continue
        if key in names:
            given[names[key]] = (key, text)
        elif key.startswith("PODWAKE_TEST_") or _SERVICE_LINK.search(f"{key}={text}"):
            continue
        elif key.startswith(_KAFKA_PREFIX):
            properties[key.removeprefix(_KAFKA_PREFIX).lower().replace("_", ".")] = text
        else:
            raise PodwakeError(f"{key} is not a setting: {suggest(key, names)}")
    for name, flag in (flags or {}).items():
        if flag is not None:
            given[name] = (f"--{name.replace('_', '-')}", _unquoted(flag))
    values = {}
    for name, (source, text) in given.items():
        try:
            values[name] = DEFINED[name]["parse"](text)
        except ValueError as error:
            raise PodwakeError(f"{source} cannot be {text!r}: {error}") from None
    return Settings(**values, kafka_properties=properties)
