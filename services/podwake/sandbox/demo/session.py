"""Starts the servers that the demo needs, runs it, and stops them."""

import os
import shutil
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path
from shlex import quote

from podwake.sandbox import services
from podwake.sandbox.cluster import COMPANIONS, Cluster
from podwake.sandbox.demo import story
from podwake.sandbox.demo.narrator import Narrator
from podwake.sandbox.foreground import supervise, until_interrupted
from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import Process, SandboxError, in_parallel
from podwake.sandbox.stack import Stack
from podwake.sandbox.tools import tool
from podwake.settings import Settings
from podwake.store.database import Database


def run(*, stay: bool) -> None:
    directory = Path(tempfile.mkdtemp(prefix="podwake-demo-"))
    try:
        with until_interrupted(), ExitStack() as running:
            _start_and_play(directory, running, stay)
    except SandboxError as error:
        if str(directory) in str(error):
            raise
        raise SandboxError(f"{error}; the logs are in {directory}") from error
    shutil.rmtree(directory)


def _start_and_play(directory: Path, running: ExitStack, stay: bool) -> None:
    print("Starting Kafka, Postgres and a throwaway Kubernetes cluster", flush=True)
    stack = Stack(directory)
    audit_log = directory / "audit.log"
    auditing = f"--audit-policy-file={story.AUDIT_POLICY}", f"--audit-log-path={audit_log}"
    cluster = Cluster(
        directory, scheduler=True, controllers=COMPANIONS, api_flags=auditing, users=["podwake"]
    )

    def start_cluster() -> None:
        running.enter_context(cluster).install_crds()
        rights = "--clusterrole=cluster-admin", "--user=podwake"
        cluster.kubectl("create", "clusterrolebinding", "podwake", *rights)

    in_parallel(lambda: running.enter_context(stack), start_cluster)
    nodes = running.enter_context(Nodes(cluster.kubeconfig_for("kubelet"), story.NODES))

    # The user's own settings are blanked: they could point at a real cluster.
    env = {name: "" for name in os.environ if name.startswith("PODWAKE_")} | stack.env
    env |= {
        "PODWAKE_KUBECONFIG": str(cluster.kubeconfig_for("podwake")),
        "PODWAKE_ENFORCE": "all",
        "PODWAKE_CONSOLE_ADDRESS": services.console_address(),
        "PODWAKE_NODE_QUARANTINE": str(story.QUARANTINE_SECONDS),
    }
    services.migrate(os.environ | env)
    podwake = Process("the services", services.RUN_ALL, directory / "podwake.log", env=env)
    running.callback(podwake.stop)
    podwake.start()

    servers = [*stack.servers, *cluster.servers, podwake]
    database = Database(Settings(database_url=stack.database_url))
    running.callback(database.engine.dispose)
    tell = Narrator(cluster, database, servers, os.environ | env)
    story.play(tell, nodes, audit_log)
    if stay:
        tell.scene(f"The console is at http://{env['PODWAKE_CONSOLE_ADDRESS']}/")
        tell.scene("The cluster stays up until Ctrl-C. To use it in another shell:")
        programs = f"{sysconfig.get_path('scripts')}:{tool('kubectl').parent}"
        print(f"  {stack.export_command} KUBECONFIG={quote(str(cluster.kubeconfig))}")
        print(f'  export PATH={quote(programs)}:"$PATH"')
        print(
            "  kubectl get pods -o wide\n  podwake timeline\n  podwake why drain node-1", flush=True
        )
        supervise(servers)
