"""Failover, a hang and a restart, on Postgres servers of this module's own."""

import os
import signal
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import psycopg
import pytest
import urllib3
from sqlalchemy import text

from podwake.sandbox.process import free_port
from podwake.sandbox.stack import Stack
from podwake.settings import Settings
from podwake.store.database import Database
from tests.support.installation import Worker
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Two migrated servers that take the same password."""
    with ExitStack() as running:
        started = []
        for _ in range(2):
            directory = tmp_path_factory.mktemp("postgres")
            (directory / "postgres.password").write_text("secret")
            stack = Stack(directory, kafka=False, postgres_settings={"fsync": "off"})
            started.append(running.enter_context(stack).database)
            database = Database(Settings(database_url=stack.database_url))
            database.migrate()
            database.engine.dispose()
        yield started


def sql(server, query):
    with psycopg.connect(server.url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


def set_read_only(server, value):
    sql(server, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
    sql(server, "SELECT pg_reload_conf()")
    eventually(lambda: sql(server, "SHOW transaction_read_only"), [(value,)])


@contextmanager
def frozen(server):
    backends = sql(server, "SELECT pid FROM pg_stat_activity WHERE application_name = 'podwake'")
    pids = [server.pid, *(pid for (pid,) in backends)]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def test_a_users_options_add_to_the_safeguards(servers):
    url = f"{servers[0].url}?options={quote('-c work_mem=7MB')}"
    database = Database(Settings(database_url=url))
    with database.statement() as connection:
        names = "work_mem", "idle_in_transaction_session_timeout"
        assert [connection.scalar(text(f"SHOW {name}")) for name in names] == ["7MB", "5s"]
        connection.execute(text("SELECT pg_sleep(2.5)"))  # a slow query is no hung server
    database.engine.dispose()


def test_the_console_survives_a_restart_and_says_when_postgres_hangs(servers, tmp_path):
    server, address = servers[0], f"127.0.0.1:{free_port()}"
    env = {"PODWAKE_DATABASE_URL": server.url, "PODWAKE_CONSOLE_ADDRESS": address}

    def page():
        return urllib3.request("GET", f"http://{address}/findings", timeout=40, retries=False)

    console = Worker(["console"], env, tmp_path / "log")
    try:
        eventually(lambda: "listening" in console.output())
        assert page().status == 200
        server.stop()
        server.start()
        assert page().status == 200
        with frozen(server):
            answer = page()
        assert answer.status == 503 and b"stopped answering" in answer.data
        assert page().status == 200
    finally:
        console.stop()


def test_workers_follow_a_failover_that_leaves_the_old_server_up(servers, install):
    old, new = servers
    both = f"{old.url.rpartition('/')[0]},{new.url.rpartition('@')[2]}"
    podwake = install()
    set_read_only(new, "on")
    worker = podwake.start("ingest", "history", database_url=both)
    serving = "SELECT count(*) FROM partitions WHERE mode = 'observing'"
    eventually(lambda: sql(old, serving), [(2,)])

    set_read_only(old, "on")
    set_read_only(new, "off")
    eventually(lambda: sql(new, serving), [(2,)])
    eventually(lambda: podwake.cli("status", database_url=both).returncode, 0)
    assert worker.poll() is None
