"""Times the drain commands on generated rows of a large cluster."""

import os
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from random import Random

import psycopg

from benchmarks.explain import LOADING, measure
from benchmarks.stored import store
from podwake.explain import queries
from podwake.explain.drain.board import DrainBoard
from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.kinds.base import Object, Requirement
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.kinds.pod import Container, Pod
from podwake.kinds.pod_spec import ContainerSpec, PodSpec, PodTerm, Spread, Toleration
from podwake.kinds.template import Template
from podwake.kinds.workload import Deployment, ReplicaSet
from podwake.sandbox import services
from podwake.sandbox.stack import Stack
from podwake.settings import Settings
from podwake.store.database import Database
from podwake.store.past import snapshot

REPLICAS = 20
POOLS = 10
TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{key}", "Exists", "", "NoExecute", 300)
    for key in ("not-ready", "unreachable")
)


def objects(pods: int, born: int) -> Iterator[Object]:
    """30 pods to a node, in 3 zones and 10 pools, with about 60% of the CPU requested.

    Each Deployment has 20 pods and a budget. A quarter have anti-affinity, a quarter spread over
    zones, and a quarter stay in one pool. One in ten has two pods to a node, so that its budget
    paces a drain, and one in fifty has an unready pod, which closes its budget, outside pool-0.
    """
    random, nodes = Random(0), pods // 30
    for n in range(nodes):
        labels = {HOSTNAME: f"node-{n}", ZONE: f"zone-{n % 3}", "pool": f"pool-{n % POOLS}"}
        room = {"cpu": 16_000, "memory": 64 << 30, "pods": 110}
        yield Node(name=f"node-{n}", uid=f"node-{n}", labels=labels, ready=True, allocatable=room)
    for d in range(pods // REPLICAS):
        name, namespace = f"app{d}", "big" if d % 10 == 0 else f"team-{d // 30}"
        labels, selector = {"app": name, "team": namespace}, (Requirement("app", "In", (name,)),)
        sick, pool = d % 50 == 3, random.randrange(d % 50 == 3, POOLS)
        wanted = {"cpu": random.randrange(50, 600, 50), "memory": random.choice([1, 2, 4, 8]) << 28}
        rule = [
            {},
            {"pod_anti_affinity": (PodTerm(HOSTNAME, selector),)},
            {"spread": (Spread(ZONE, 1, selector),)},
            {"node_selector": {"pool": f"pool-{pool}"}},
        ][3 if sick else d % 4]
        containers = (ContainerSpec("app", f"example.com/{name}:1", requests=wanted),)
        spec = PodSpec(containers=containers, tolerations=TOLERATIONS, **rule)
        common = {"namespace": namespace, "name": name, "created_at": born, "selector": selector}
        workload = common | {"replicas": REPLICAS, "template_labels": labels}
        workload |= {"template": Template(spec), "ready_replicas": REPLICAS - sick}
        owned = {"owner_api": "apps/v1", "owner_name": name}
        yield Deployment(uid=name, **workload)
        yield ReplicaSet(
            uid=f"rs-{d}", owner_kind="Deployment", owner_uid=name, **owned, **workload
        )
        status = {"expected_pods": REPLICAS, "desired_healthy": REPLICAS - 1, "condition_at": born}
        status |= {"current_healthy": REPLICAS - sick, "disruptions_allowed": 1 - sick}
        yield Budget(uid=f"pdb-{d}", max_unavailable=1, **common, **status)
        if "node_selector" in rule:
            homes = random.sample(range(pool, nodes, POOLS), REPLICAS)
        else:
            homes = [
                n * 3 + i % 3 for i, n in enumerate(random.sample(range(nodes // 3), REPLICAS))
            ]
        if d % 10 == 0:
            homes[3] = homes[0]
        for slot, home in enumerate(homes):
            yield Pod(
                namespace=namespace,
                name=f"{name}-{slot}",
                uid=str(uuid.UUID(int=random.getrandbits(128))),
                created_at=born,
                labels=labels,
                node=f"node-{home}",
                phase="Running",
                ready=not (sick and slot == 0),
                ready_at=born + 20,
                containers=(Container("app", state="running", started_at=born + 5, ready=True),),
                spec=spec,
                owner_kind="ReplicaSet",
                owner_uid=f"rs-{d}",
                **owned,
            )


def main(data_dir: Path | None = None, pods: int = 150_000) -> None:
    """`why drain`, `plan drain`, `check budgets` and the board. --data-dir keeps the rows."""
    with ExitStack() as running:
        directory = data_dir or Path(running.enter_context(tempfile.TemporaryDirectory()))
        stack = running.enter_context(Stack(directory, kafka=False, postgres_settings=LOADING))
        database = Database(Settings(database_url=stack.database_url))
        database.migrate()
        env = {name: "" if name.startswith("PODWAKE_") else v for name, v in os.environ.items()}
        env["PODWAKE_DATABASE_URL"] = stack.database_url
        db = running.enter_context(psycopg.connect(stack.database_url, autocommit=True))
        if not db.execute("SELECT 1 FROM objects LIMIT 1").fetchone():
            born = int(time.time()) - 86400
            store(database, ((one, born, False) for one in objects(pods, born)))
            db.execute("VACUUM ANALYZE")
        (node,) = db.execute(
            "SELECT node FROM objects WHERE namespace = 'big' AND node LIKE '%0'"
            " GROUP BY node, split_part(name, '-', 1) HAVING count(*) > 1 ORDER BY 1"
        ).fetchone()
        said: dict[str, str] = {}

        def command(line: str) -> None:
            words = [*services.PODWAKE, *line.split()]
            done = subprocess.run(words, env=env, capture_output=True, text=True)
            assert done.returncode in (0, 1), done.stdout[:2000] + done.stderr
            said[line] = done.stdout.partition("\n")[0]

        def board() -> None:
            with snapshot(database) as past:
                answer = queries.ask(queries.new_context(past, time.time(), 300), DrainBoard())
            said["board"] = f"{answer.totals}, and {answer.unranked} not ranked"

        print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores. Times in ms:")
        print(" median longest     CPU")
        for line in (
            f"why drain {node}",
            "check budgets",
            "plan drain -l pool=pool-0",
            "plan drain -l pool=pool-0 --surge 25",
        ):
            measure(db, [stack.database], f"podwake {line}", lambda c=line: command(c))
        before = time.process_time()
        measure(db, [stack.database], "the board of all nodes, with only Postgres's CPU", board)
        print(f"The board's runs took {time.process_time() - before:.1f} s of CPU in this process.")
        print(*said.values(), sep="\n")
