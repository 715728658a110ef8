"""An installation of podwake, run through its command line as users run it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from confluent_kafka.admin import AdminClient
from psycopg.rows import namedtuple_row

from podwake import settings
from podwake.log.reader import Reader, Tap
from podwake.log.topics import AUDIT, TOPICS, Topics
from tests.support.servers import fresh_database
from tests.support.waiting import eventually

RBAC = Path(__file__).parents[2] / "deploy" / "rbac.yaml"
EVERYTHING = ("ingest", "history", *settings.CONTROLLERS)
QUICK = {"partitions": 2, "watch_time": "1s", "twin_wait": "0.5s", "finding_after": "2s"}
"""Settings that shorten podwake's long waits."""


def grant(cluster, controllers=(), user="podwake", namespace="default"):
    """Give a user exactly the roles in deploy/ for observing, and for enforcing `controllers`."""

    def binding(kind, role, **metadata):
        return {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": f"{user}-{role}", **metadata},
            "subjects": [{"kind": "User", "name": user}],
            "roleRef": {"kind": "ClusterRole", "name": f"podwake-{role}"},
        }

    bindings = [binding("ClusterRoleBinding", role) for role in ("observe", *controllers)]
    bindings += [binding("RoleBinding", f"{c}-lock", namespace=namespace) for c in controllers]
    documents = "\n---\n".join([RBAC.read_text(), *map(json.dumps, bindings)])
    cluster.kubectl("apply", "--server-side", "--validate=false", "-f", "-", stdin=documents)


class Worker(subprocess.Popen):
    """One `podwake run`."""

    def __init__(self, services, env, log, podwake=(sys.executable, "-m", "podwake")):
        self.services, self.log = services, log
        with log.open("ab") as out:
            super().__init__([*podwake, "run", *services], env=env, stdout=out, stderr=out)

    def stop(self, how=signal.SIGTERM):
        self.send_signal(how)
        self.send_signal(signal.SIGCONT)
        return self.wait(30)

    def output(self):
        return self.log.read_text()

    def wait_until_started(self):
        def started():
            assert self.poll() is None, self.output()
            return self.output().count("event=started") == len(self.services)

        eventually(started, timeout=120)


class Installation:
    """An installation with its own topics and database.

    Keyword arguments are settings that override `base`.
    """

    def __init__(self, kafka, postgres, cluster, directory, user="podwake", base=QUICK, **given):
        self.cluster, self.directory, self._postgres = cluster, directory, postgres
        self.workers = []
        self.given = {
            "kafka": kafka,
            "database_url": fresh_database(postgres),
            "topic_prefix": f"test-{uuid.uuid4().hex[:8]}",
            "kubeconfig": cluster and cluster.kubeconfig_for(user),
            **base,
            **given,
        }
        if cluster:
            grant(cluster, self.settings.enforce, user, self.settings.own_namespace)

    def __enter__(self):
        self.migrate()
        return self

    def __exit__(self, failed, *_):
        crashed = [worker for worker in self.workers if (worker.poll() or 0) > 0]
        for worker in self.workers:
            worker.stop(signal.SIGKILL)
            if failed or "PYTEST_CURRENT_TEST" in os.environ:
                print(f"--- {' '.join(worker.services)}\n{worker.output()[-6000:]}")
        self.delete_topics()
        with psycopg.connect(self._postgres, autocommit=True) as connection:
            database = self.given["database_url"].rpartition("/")[2]
            connection.execute(f"DROP DATABASE {database} WITH (FORCE)")
        assert not crashed, crashed[0].output()[-2000:]

    @property
    def settings(self):
        return settings.load(self.env())

    def env(self, **given):
        own = {settings.variable(name): str(value) for name, value in (self.given | given).items()}
        return {k: v for k, v in os.environ.items() if not k.startswith("PODWAKE_")} | own

    def cli(self, *args, **given):
        command = [sys.executable, "-m", "podwake", *args]
        env = self.env(**given)
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    def migrate(self):
        done = self.cli("migrate")
        assert done.returncode == 0, done.stderr

    def start(self, *services, **given):
        log = self.directory / f"{self.given['topic_prefix']}-{len(self.workers)}.log"
        self.workers.append(Worker(services, self.env(**given), log))
        return self.workers[-1]

    def run(self, *services, **given):
        """Start a worker, and wait until its services are in the mode that was asked for."""
        worker = self.start(*services, **given)
        enforce = settings.load(self.env(**given)).enforce
        for service in set(services) - {"ingest", "console"}:
            self.wait_for(service, "enforcing" if service in enforce else "observing", worker)
        return worker

    def wait_for(self, service, mode, worker=None, timeout=60):
        """Wait until every partition is in that mode and, if a worker is given, it owns some."""

        def reached():
            assert worker is None or worker.poll() is None, worker.output()
            rows = self.sql(
                "SELECT worker FROM partitions WHERE service = %s AND mode = %s"
                " AND token IS NOT NULL AND seen_at > now() - interval '2.5s'",
                service,
                mode,
            )
            owns = worker is None or any(row.worker.endswith(f":{worker.pid}") for row in rows)
            return len(rows) == self.settings.partitions and owns

        eventually(reached, timeout=timeout)

    def catch_up(self):
        """Wait until the running services have read all that has happened, and committed."""
        read = "SELECT bool_and(fresh_at IS NOT NULL AND fresh_at > %s) FROM partitions"
        now = datetime.now(UTC)
        eventually(lambda: self.sql(f"{read} WHERE token IS NOT NULL", now), [(True,)])

    def sql(self, query, *params):
        url = self.given["database_url"]
        with psycopg.connect(url, autocommit=True, row_factory=namedtuple_row) as connection:
            cursor = connection.execute(query, params or None)
            return cursor.fetchall() if cursor.description else None

    def versions(self, obj):
        """An API object's rows in history, oldest first."""
        query = "SELECT * FROM versions WHERE uid = %s ORDER BY at, revision"
        return self.sql(query, obj["metadata"]["uid"])

    def findings(self, namespace):
        """The open findings, as (rule, name)."""
        query = "SELECT rule, name FROM findings WHERE namespace = %s AND closed_at IS NULL"
        return sorted(map(tuple, self.sql(query, namespace)))

    def records(self, *topics):
        """Every record of these topics, or of all, decoded; in order within each partition."""
        log = Topics(self.settings)
        streams = [stream for topic in topics or TOPICS for stream in log.layout().streams(topic)]
        found = []

        async def read():
            starts = log.starts(streams)
            taps = {s: Tap(starts[s], lambda record, _: found.append(record)) for s in streams}
            async with Reader(log) as reader:
                await reader.read_until(taps, log.ends(streams))

        asyncio.run(read())
        return found

    def rewind(self):
        """Revoke every worker's token, and have the next owners read the log from the start."""
        self.sql(
            "UPDATE partitions SET token = 'rewound', offsets = (SELECT jsonb_object_agg(topic,"
            " jsonb_build_object('next', 0, 'restore', 0)) FROM jsonb_object_keys(offsets) topic)"
        )

    def delete_topics(self):
        admin = AdminClient({"bootstrap.servers": self.given["kafka"], "log_level": 0})
        names = [f"{self.given['topic_prefix']}.{topic}" for topic in (*TOPICS, AUDIT)]
        for deleted in admin.delete_topics(names, request_timeout=10).values():
            deleted.exception()
