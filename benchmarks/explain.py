"""Times each command and console page on a generated history of a large cluster."""

import os
import re
import statistics
import subprocess
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from podwake.explain import causes
from podwake.kinds.times import stamp
from podwake.sandbox import services
from podwake.sandbox.process import Process, free_port
from podwake.sandbox.stack import Stack
from podwake.settings import Settings
from podwake.store import cause_queue
from podwake.store.database import Database

RUNS = 5
ENDINGS = 200
LOADING = {"fsync": "off", "full_page_writes": "off", "max_wal_size": "4GB"}

Connection = psycopg.Connection[Any]


def generate(db: Connection, pods: int) -> None:
    sizes = {"deployments": pods // 20, "nodes": pods // 30, "end": int(time.time())}
    script = Path(__file__).with_suffix(".sql").read_text()
    with db.transaction():
        db.execute("SET LOCAL work_mem = '512MB'; SET LOCAL jit = off")
        psycopg.ClientCursor(db).execute(script, sizes | {"log_id": uuid.uuid4().hex[:16]})
    db.execute("VACUUM ANALYZE")


def questions(db: Connection) -> tuple[list[str], list[str]]:
    """The commands and the pages. Their objects are in the largest namespace where there is one."""

    def one(query: str) -> Any:
        return db.execute(query).fetchone()

    (end,) = one("SELECT extract(epoch FROM max(at))::float FROM changes")
    uid, name = one(
        "SELECT uid, name FROM objects WHERE kind = 'Pod' AND namespace = 'big'"
        " AND deleted_at IS NOT NULL ORDER BY deleted_at DESC LIMIT 1"
    )
    (node,) = one(
        "SELECT node FROM objects WHERE name LIKE 'app3-%' AND kind = 'Pod' AND deleted_at IS NULL"
    )
    node_uid, workflow_uid, deployment_uid = (
        one(f"SELECT uid FROM objects WHERE name = '{named}' AND kind <> 'PodDisruptionBudget'")[0]
        for named in (node, "report", "app10")
    )
    recent, hour, week = stamp(end - 1800), stamp(end - 3600), stamp(end - 7 * 86400)
    commands = [
        "--help",
        f"why pod big/{name}",
        f"why pod big/{name[:-1]}z",
        f"why drain {node}",
        f"why drain {node} --at {week}",
        "why drain -l pool=pool-1",
        "why replicas deploy/app10",
        "why ds/agent",
        "why job/hourly-1",
        "why cronjob/hourly",
        f"why node {node}",
        "why node node-0",
        "why workflow big/report",
        f"gone --since {hour}",
        "gone --since 15d",
        "gone --since 15d -n big",
        "gone --since 15d deploy/app10",
        "gone --since 15d -l app=app10",
        f"gone --since 15d --node {node}",
        "gone --since 15d --cause oom-killed",
        f"report --since {hour}",
        f"report --since {stamp(end - 86400)} -n big",
        f"report --since {week} --node {node}",
        "get pods",
        f"get pods -n big --at {week}",
        "get pods -l app=app10",
        "get pods --limit 0",
        f"timeline --since {recent}",
        f"timeline -n big --since {week}",
        "timeline --since 15d deploy/app10",
        "timeline --since 15d -l app=app10",
        "timeline --since 15d nodes",
        "findings",
        f"replay --since {hour}",
        "replay -n team-1",
        "replay",
    ]
    pages = [
        "/",
        "/?q=app10",
        f"/?q={name[-5:]}",
        f"/?q={name[:-1]}z",
        *(f"/object/{one}" for one in (uid, node_uid, deployment_uid, workflow_uid)),
        f"/timeline?namespace=big&since={recent}",
        f"/timeline?namespace=big&since={week}",
        "/drain?selector=pool%3Dpool-1",
        "/findings",
        "/health",
    ]
    return commands, pages


def cpu(servers: Sequence[Process]) -> float:
    """Of the commands that have ended, and of the servers with their children, ended or not."""
    family = [psutil.Process(server.pid) for server in servers]
    family += [child for parent in family for child in parent.children()]
    total = sum(os.times()[2:4])
    for process in family:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def measure(
    db: Connection, servers: Sequence[Process], label: str, ask: Callable[[], object]
) -> None:
    """Prints the median and the longest time, and the mean CPU time, Postgres's included."""
    times, before = [], cpu(servers)
    while len(times) < RUNS and sum(times) < 10:
        db.execute("UPDATE partitions SET fresh_at = now()")
        started = time.perf_counter()
        ask()
        times.append(time.perf_counter() - started)
    used = (cpu(servers) - before) / len(times)
    median = statistics.median(times)
    figures = " ".join(f"{seconds * 1000:7.0f}" for seconds in (median, max(times), used))
    print(f"{figures}  {label}", flush=True)


def store_causes(db: Connection, stack: Stack) -> None:
    """Has the latest endings examined again, as history would."""
    db.execute(
        "INSERT INTO cause_queue (uid, since, at, examined)"
        " SELECT uid, at, at, true FROM causes ORDER BY at DESC LIMIT %s",
        [ENDINGS],
    )
    db.execute("UPDATE partitions SET fresh_at = now() + interval '1 hour'")
    database = Database(Settings(database_url=stack.database_url))
    started, before = time.perf_counter(), cpu([stack.database]) + time.process_time()
    while cause_queue.work(database, causes.examiner):
        pass
    took = time.perf_counter() - started
    used = cpu([stack.database]) + time.process_time() - before
    print(f"Examining an ending: {took / ENDINGS * 1000:.0f} ms, CPU {used / ENDINGS * 1000:.0f}")


def command(line: str, env: Mapping[str, str]) -> None:
    done = subprocess.run([*services.PODWAKE, *line.split()], env=env, capture_output=True)
    answered = (
        done.returncode in (0, 3) or b"is blocked" in done.stdout or b"near matches" in done.stderr
    )
    assert answered, done.stdout + done.stderr


def main(data_dir: Path | None = None, pods: int = 150_000, only: str = "") -> None:
    """Each command and page on a generated history, which --data-dir keeps for the next run.

    --only is a regular expression that selects among them.
    """
    with ExitStack() as running:
        directory = data_dir or Path(running.enter_context(tempfile.TemporaryDirectory()))
        stack = running.enter_context(Stack(directory, postgres_settings=LOADING))
        address = f"127.0.0.1:{free_port()}"
        env = {name: "" if name.startswith("PODWAKE_") else v for name, v in os.environ.items()}
        env |= stack.env | {"PODWAKE_CONSOLE_ADDRESS": address}
        services.migrate(env)
        db = running.enter_context(psycopg.connect(stack.database_url, autocommit=True))
        if not db.execute("SELECT 1 FROM changes LIMIT 1").fetchone():
            generate(db, pods)
        pods, changes, size = db.execute(
            "SELECT (SELECT count(*) FROM objects WHERE kind = 'Pod' AND deleted_at IS NULL),"
            " (SELECT count(*) FROM changes), pg_total_relation_size('changes')"
            " + pg_total_relation_size('parts')"
            " + pg_total_relation_size('objects') + pg_total_relation_size('owners')"
        ).fetchone()
        print(f"{pods:,} live pods; {changes:,} changes of {size // changes} bytes, with indexes")
        serving = [*services.PODWAKE, "run", "console"]
        console = Process("console", serving, directory / "console.log", ready="listening", env=env)
        running.callback(console.stop)
        console.start()
        servers = stack.database, console
        commands, pages = questions(db)
        print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores. Times in ms:")
        print(" median longest     CPU")
        for page in filter(re.compile(only).search, pages):
            url = f"http://{address}{page}"
            measure(db, servers, page, lambda url=url: urllib.request.urlopen(url).read())
        for line in filter(re.compile(only).search, commands):
            measure(db, servers, f"podwake {line}", lambda line=line: command(line, env))
        store_causes(db, stack)
        print(f"Load average {os.getloadavg()[0]:.1f}.")
