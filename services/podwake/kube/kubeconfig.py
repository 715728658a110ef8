"""Chooses a cluster and a user from kubeconfig files, by kubectl's rules."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from podwake.errors import PodwakeError

_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_CHECK = "check it with `kubectl config view`"


@dataclass(frozen=True, repr=False)
class Choice:
    """A context's cluster and user, with their paths made absolute."""

    context: str | None
    cluster_name: str
    cluster: dict[str, Any]
    user: dict[str, Any]


def choose(files: list[Path], context: str | None) -> Choice:
    """The first file to set the current context, or to define a name, wins."""
    named: dict[str, dict[str, dict[str, Any]]] = {"context": {}, "cluster": {}, "user": {}}
    for file in files:
        try:
            config = yaml.safe_load(file.read_bytes()) or {}
            context = context or config.get("current-context")
            for kind, known in named.items():
                for entry in config.get(f"{kind}s") or ():
                    known.setdefault(
                        entry["name"], _with_absolute_paths(entry.get(kind) or {}, file)
                    )
        except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            # A parser's message quotes the file, which can hold a token.
            cause = error.strerror if isinstance(error, OSError) else "it is malformed"
            raise PodwakeError(f"cannot use the kubeconfig {file} ({cause}): {_CHECK}") from None

    def find(kind: str, name: str | None) -> dict[str, Any]:
        if name not in named[kind]:
            wanted = f"{kind} {name!r}" if name else f"current {kind}"
            known = ", ".join(map(str, named[kind])) or "none"
            fix = "choose one with --context" if kind == "context" else _CHECK
            raise PodwakeError(f"the kubeconfig has no {wanted} (it has {known}): {fix}")
        return named[kind][name]

    chosen = find("context", context)
    cluster = find("cluster", chosen.get("cluster"))
    if not cluster.get("server"):
        raise PodwakeError(f"the kubeconfig's cluster {chosen['cluster']} has no server: {_CHECK}")
    user = find("user", chosen["user"]) if chosen.get("user") else {}
    return Choice(context, chosen["cluster"], cluster, user)


def of(cluster: dict[str, Any], user: dict[str, Any], name: str = "podwake") -> dict[str, Any]:
    """A whole kubeconfig with one context."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }


def _with_absolute_paths(entry: dict[str, Any], file: Path) -> dict[str, Any]:
    home = file.absolute().parent
    entry = {
        key: str(home / value) if key in _FILES else value for key, value in entry.items() if value
    }
    if "/" in entry.get("exec", {}).get("command", ""):
        entry["exec"]["command"] = str(home / entry["exec"]["command"])
    return entry
