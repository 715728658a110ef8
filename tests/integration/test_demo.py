"""`podwake demo`, `up`, `stack` and `cluster`, run as a user runs them."""

import os
import re
import signal
import subprocess
import time
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest

from podwake import settings
from podwake.kube import kubeconfig as kubeconfigs
from podwake.sandbox.process import end, is_free, spawn
from podwake.sandbox.services import PODWAKE, variables


def environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith("PODWAKE_")} | more


def podwake(*args, **env):
    return subprocess.run([*PODWAKE, *args], env=environment(**env), capture_output=True, text=True)


@contextmanager
def in_background(*args, **env):
    child = spawn([*PODWAKE, *args], env=environment(**env))
    try:
        yield child
    finally:
        end(child)


def wait_for(child, probe):
    while not probe():
        assert child.poll() is None
        time.sleep(0.2)


def read_env(child, directory):
    wait_for(child, (directory / "env").exists)
    return dict(line.split("=", 1) for line in (directory / "env").read_text().splitlines())


def stop(child, how):
    family = psutil.Process(child.pid).children()
    child.send_signal(how)
    assert child.wait(120) == 0
    assert family and not any(process.is_running() for process in family)


def test_the_demo_narrates_every_reaction_and_ignores_the_users_settings(tmp_path):
    own = tmp_path / "kubeconfig"
    own.write_text("not: [a kubeconfig")
    done = podwake("demo", "--exit", KUBECONFIG=str(own), PODWAKE_CONTEXT="x", TMPDIR=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    _, rollout, relabel, loss, drain, workflow, _, answers = re.split(r"\n\d\. ", done.stdout)
    assert "postgres replica:" in rollout and "4 of 4 healthy, 1 may be evicted" in rollout
    assert "postgres replica:" in relabel and "has no owner now, and is still Running" in relabel
    assert "postgres node-cleanup:" in loss and "0 may be evicted" in loss
    assert "postgres disruption:" in drain and "drained" in drain
    assert "postgres workflow:" in workflow
    assert "step crunch: Error pod deleted" in workflow and "workflow report: Failed" in workflow
    assert "decisions again: no difference" in answers and "not checked" not in answers
    assert all(f"of {service}" in answers for service in ("replica", "node-cleanup", "disruption"))
    assert "node-missing (observed)" in answers
    assert "was evicted through the Eviction API by admin while" in answers
    assert "container web was OOM-killed, with a memory limit of 128Mi" in answers
    assert own.read_text() == "not: [a kubeconfig"
    assert list(tmp_path.iterdir()) == [own]


def test_stack_publishes_its_addresses_until_interrupted(tmp_path):
    with in_background("stack", "--data-dir", tmp_path) as child:
        env = read_env(child, tmp_path)
        assert podwake("migrate", "--partitions=1", **env).returncode == 0
        assert (tmp_path / "env").stat().st_mode & 0o077 == 0
        stop(child, signal.SIGINT)
    assert not (tmp_path / "env").exists()
    assert is_free(urlsplit(env["PODWAKE_DATABASE_URL"]).port)


def test_a_restarted_cluster_keeps_its_address(tmp_path):
    """A running podwake takes new credentials only for the server that it began with."""
    published, servers = tmp_path / "kubeconfig", set()
    for enforce in "none", "replica":
        with in_background("cluster", "--data-dir", tmp_path, "--enforce", enforce) as child:
            wait_for(child, published.exists)
            servers.add(kubeconfigs.choose([published], None).cluster["server"])
            stop(child, signal.SIGTERM)
    assert len(servers) == 1


def test_up_starts_only_the_server_that_it_lacks_and_observes(api_server, kafka, tmp_path):
    flags = "--kafka", kafka, "--topic-prefix", uuid.uuid4().hex, "--partitions=2"
    kubeconfig = str(api_server.kubeconfig)
    with in_background("up", "--data-dir", tmp_path, *flags, KUBECONFIG=kubeconfig) as child:
        env = read_env(child, tmp_path)
        assert list(env) == ["PODWAKE_DATABASE_URL"]
        wait_for(child, lambda: podwake("status", *flags[:4], **env).returncode == 0)
        with psycopg.connect(env["PODWAKE_DATABASE_URL"], autocommit=True) as connection:
            query = "SELECT DISTINCT service FROM partitions WHERE mode = 'observing'"
            wanted = set(settings.CONTROLLERS)
            wait_for(child, lambda: wanted <= {name for (name,) in connection.execute(query)})
        stop(child, signal.SIGTERM)


def test_up_without_a_cluster_says_so_before_starting_anything(tmp_path):
    done = podwake("up", "--data-dir", tmp_path / "data", KUBECONFIG=str(tmp_path / "none"))
    assert done.returncode and re.fullmatch(r"podwake: no kubeconfig .*\n", done.stderr)
    assert not (tmp_path / "data").exists()


def test_stack_in_an_unusable_directory_says_so(tmp_path):
    (tmp_path / "file").touch()
    done = podwake("stack", "--data-dir", tmp_path / "file")
    assert done.returncode and re.fullmatch(r"podwake: cannot use .*--data-dir\n", done.stderr)


@pytest.mark.parametrize(
    "flags", [{}, {"enforce": "all", "workflow_instance": "none", "twin_wait": "250ms"}]
)
def test_settings_reach_a_child_unchanged(flags):
    given = settings.load({}, flags)
    assert vars(settings.load(variables(given))) == vars(given)
