"""How a container reaches the API server that the host's kubeconfig names."""

from base64 import b64encode
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from podwake.kube.kubeconfig import Choice

HOST = "host.docker.internal"

_KEPT = ("certificate-authority-data", "insecure-skip-tls-verify", "proxy-url", "tls-server-name")


@dataclass(frozen=True)
class Route:
    server: str
    network: str = ""
    """The Docker network to join."""


def from_container(choice: Choice) -> Route:
    """kind, k3d and minikube run the server in a container, on a network of their own."""
    server, name = choice.cluster["server"], choice.cluster_name
    if "proxy-url" in choice.cluster:
        return Route(server)
    if not _is_local(server):
        on_docker = name == "minikube" and urlsplit(server).hostname == "192.168.49.2"
        return Route(server, "minikube" if on_docker else "")
    if name.startswith("kind-"):
        return Route(f"https://{name.removeprefix('kind-')}-control-plane:6443", "kind")
    if name.startswith("k3d-"):
        return Route(f"https://{name}-server-0:6443", name)
    return Route(_on_host(server))


def cluster_entry(choice: Choice, server: str) -> dict[str, Any]:
    """The cluster's entry for another URL, with its CA inline and its TLS name unchanged."""
    old = choice.cluster
    entry = {key: old[key] for key in _KEPT if key in old} | {"server": server}
    if "certificate-authority" in old and "certificate-authority-data" not in old:
        authority = Path(old["certificate-authority"]).read_bytes()
        entry["certificate-authority-data"] = b64encode(authority).decode()
    if server != old["server"]:
        entry.setdefault("tls-server-name", urlsplit(old["server"]).hostname)
    if _is_local(entry.get("proxy-url", "")):
        entry["proxy-url"] = _on_host(entry["proxy-url"])
    return entry


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host in ("localhost", "kubernetes.docker.internal")


def _on_host(url: str) -> str:
    parts = urlsplit(url)
    login, at, _ = parts.netloc.rpartition("@")
    port = f":{parts.port}" if parts.port else ""
    return parts._replace(netloc=f"{login}{at}{HOST}{port}").geturl()
