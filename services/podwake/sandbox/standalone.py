"""A sandbox cluster by itself, which keeps its objects from one run to the next."""

import json
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from podwake.kube import kubeconfig, route
from podwake.sandbox.cluster import COMPANIONS, TWINS_OF, Cluster
from podwake.sandbox.foreground import supervise, until_interrupted
from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import SandboxError
from podwake.sandbox.stack import lock_directory, saved_ports
from podwake.sandbox.tools import tool

_NODES = ("node-1", "node-2", "node-3")
_SAMPLE = Path(__file__).parent / "demo" / "web.yaml"


def run(directory: Path, enforce: Collection[str], port: int, host: str, bind: str) -> None:
    """`directory/kubeconfig` exists only while the cluster answers."""
    if bind not in ("127.0.0.1", "0.0.0.0"):  # The scheduler and nodes connect over loopback.
        raise SandboxError(f"--bind cannot be {bind!r}: give 127.0.0.1 or 0.0.0.0")
    twins = [twin for name, some in TWINS_OF.items() if name not in enforce for twin in some]
    published = directory / "kubeconfig"
    with until_interrupted(), ExitStack() as running:
        lock_directory(directory, running)
        published.unlink(missing_ok=True)  # Left by a run that was killed.
        _link_kubectl(directory / "bin")
        cluster = Cluster(
            directory,
            scheduler=True,
            controllers=[*COMPANIONS, *twins],
            api_flags=[f"--bind-address={bind}"],
            port=port or saved_ports(directory / "api-port.json", 1)[0],
        )
        running.enter_context(cluster).install_crds()
        running.enter_context(Nodes(cluster.kubeconfig_for("kubelet"), _NODES))
        if not (seeded := directory / "seeded").exists():
            cluster.kubectl("apply", "--validate=false", "-f", _SAMPLE)
            seeded.touch()
        running.callback(published.unlink, missing_ok=True)
        _publish(cluster, f"https://{host}:{cluster.port}", published)
        print(f"The cluster is ready; Ctrl-C stops it. Its kubeconfig: {published}", flush=True)
        supervise(cluster.servers)


def _link_kubectl(programs: Path) -> None:
    programs.mkdir(exist_ok=True)
    (programs / "kubectl").unlink(missing_ok=True)
    (programs / "kubectl").symlink_to(tool("kubectl"))


def _publish(cluster: Cluster, server: str, file: Path) -> None:
    admin = kubeconfig.choose([cluster.kubeconfig], None)
    config = kubeconfig.of(route.cluster_entry(admin, server), admin.user, "sandbox")
    draft = file.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text(json.dumps(config))
    draft.replace(file)
