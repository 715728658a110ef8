"""An installation that is being upgraded, its cluster, and what must hold throughout."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner

from podwake.cli.main import app
from podwake.kinds.paths import path
from podwake.settings import CONTROLLERS
from tests.faults.churn import GUARDED
from tests.faults.world import PARTITIONS
from tests.support.api import Api
from tests.support.cluster import Cluster
from tests.support.installation import Installation, Worker
from tests.support.waiting import eventually

CONSUMERS = ("history", *CONTROLLERS)
SETTINGS = {"enforce": "all", "partitions": PARTITIONS, "node_quarantine": "1s"}


def new_cluster(directory, controllers=()):
    """With no watch cache and no compaction, a watch can start from any earlier revision."""
    flags = "--watch-cache=false", "--etcd-compaction-interval=0"
    flags += ("--storage-media-type=application/json",)  # so that a dump of etcd is readable
    cluster = Cluster(directory, scheduler=True, controllers=controllers, api_flags=flags)
    cluster.etcd.command.append("--unsafe-no-fsync")
    return cluster


class Release:
    """Runs a released podwake's executable with an installation's settings."""

    def __init__(self, executable, installation):
        self._executable, self._installation = Path(executable), installation

    def apply_roles(self):
        script = "import importlib.resources as r; print(r.files('podwake') / 'deploy/rbac.yaml')"
        python = self._executable.with_name("python")
        roles = subprocess.check_output([python, "-P", "-c", script], text=True).strip()
        self._installation.cluster.kubectl("apply", "--server-side", "-f", roles)

    def cli(self, *args):
        command, env = [self._executable, *args], self._installation.env()
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    def ask(self, *args):
        done = self.cli(*args, "-o", "json")
        assert done.stdout, done.stderr
        return {"question": args, "exit_code": done.returncode, "answer": json.loads(done.stdout)}

    def start(self, *services, **given):
        owner = self._installation
        log = owner.directory / f"released-{len(owner.workers)}.log"
        owner.workers.append(Worker(services, owner.env(**given), log, [self._executable]))
        return owner.workers[-1]


@contextmanager
def unmigrated(*args, **settings):
    """An `Installation` with an empty database and no topics."""
    with ExitStack() as cleanup:
        yield cleanup.push(Installation(*args, **SETTINGS | settings))


@dataclass
class World:
    cluster: Cluster
    podwake: Installation

    def __post_init__(self):
        self.api = Api(self.cluster)

    def ask(self, *args):
        """Ask today's podwake. It runs in this process, which saves a second for each question."""
        done = CliRunner().invoke(
            app, [*args, "-o", "json"], env=self._variables(), catch_exceptions=False
        )
        return {"question": args, "exit_code": done.exit_code, "answer": json.loads(done.stdout)}

    def wait_until_enforcing(self, worker):
        for service in CONTROLLERS:
            self.podwake.wait_for(service, "enforcing", worker, timeout=120)
        self.podwake.wait_for("history", "observing", worker, timeout=120)

    def check_record(self):
        """There is no gap, all is fresh, and every decision, old or new, can be derived again."""
        eventually(lambda: self.ask("status")["exit_code"], 0)
        assert self.podwake.sql("SELECT * FROM gaps") == []
        assert self.podwake.sql("SELECT * FROM rejects") == []
        stored = "SELECT service, count(*) FROM decisions WHERE service != 'workflow' GROUP BY 1"

        def unchecked():
            replay = self.ask("replay")["answer"]
            assert replay["differences"] == []
            counts = dict(self.podwake.sql(stored))
            return None if replay["checked"] == counts else (replay, counts)

        eventually(unchecked, None)

    def closed_budgets(self, since):
        """The churn's budgets always have healthy pods, so a count of none means closed."""
        watch = f"{path('PodDisruptionBudget')}?watch=1&resourceVersion={since}&timeoutSeconds=2"
        events = self.cluster.kubectl("get", "--raw", watch).splitlines()
        budgets = [json.loads(event)["object"] for event in events]
        guarded = [budget for budget in budgets if budget["metadata"]["name"] in GUARDED]
        assert guarded, "the churn changed no budget"
        return [budget for budget in guarded if not budget["status"]["currentHealthy"]]

    def revision(self):
        return self.api.call("GET", path("Node"))["metadata"]["resourceVersion"]

    def _variables(self):
        unset = {name: None for name in os.environ if name.startswith("PODWAKE_")}
        return unset | self.podwake.env()
