"""`status`, `/readyz`, the metrics and `findings` while parts of an installation come and go."""

import json
import re

import urllib3

from podwake.sandbox.process import free_port
from tests.support.waiting import eventually, stays


def status(podwake):
    done = podwake.cli("status", "-o", "json")
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["healthy"] else 1)
    return report | {"services": {one["service"]: one for one in report["services"]}}


def get(address, path):
    answer = urllib3.request("GET", f"http://{address}/{path}", timeout=60)
    return answer.status, answer.data.decode()


def test_enforcers_keep_every_partition_and_their_absence_fails(install, api):
    podwake, address = install(enforce="replica"), f"127.0.0.1:{free_port()}"
    del podwake.given["enforce"]  # the roles are bound; `status` must find out by itself
    podwake.start("ingest")
    first = podwake.run("replica", metrics_address=address)
    enforcer = podwake.run("replica", enforce="replica")
    second = podwake.start("replica")
    eventually(lambda: "standing by" in second.output())
    modes = "SELECT DISTINCT mode, token IS NOT NULL FROM partitions"
    stays(lambda: podwake.sql(modes), [("enforcing", True)])
    owner = api.workload("web", 2)
    eventually(lambda: len(api.active(owner)), 2)
    eventually(lambda: status(podwake)["problems"], [])
    assert get(address, "readyz") == (200, "ok\n")
    second.stop()

    enforcer.stop()
    assert not status(podwake)["healthy"]
    podwake.wait_for("replica", "observing", first)
    gone = "replica: the workers that enforced are gone"
    eventually(lambda: [p[: len(gone)] for p in status(podwake)["problems"]], [gone])
    nobody = "replica: no worker that is told to enforce is running\n"
    eventually(lambda: get(address, "readyz"), (503, nobody))
    eventually(lambda: get(address, "readyz?exclude=enforcing"), (200, "ok\n"))
    gauge = r'podwake_should_enforce\{cluster="cluster-\w{8}",service="replica"\} 1.0'
    assert re.search(gauge, get(address, "metrics")[1])

    podwake.start("replica")  # as the manual says: restarted without the setting
    eventually(lambda: status(podwake)["problems"], [])
    eventually(lambda: get(address, "readyz"), (200, "ok\n"))


def test_the_one_thing_that_is_down_is_named(install):
    podwake = install(history_retention="4s")
    ingest = podwake.start("ingest")
    controllers = podwake.run("replica", "disruption")
    eventually(lambda: status(podwake)["problems"], [])
    assert status(podwake)["never_started"] == ["history", "node-cleanup", "workflow"]
    assert "node-cleanup, workflow (never started)" in podwake.cli("findings").stderr

    podwake.sql("INSERT INTO rejects VALUES ('log', 'pods', 0, 0, now() - interval '1h', 'old')")
    eventually(lambda: podwake.sql("SELECT * FROM rejects"), [])  # pruned, though history never ran

    ingest.stop()
    eventually(lambda: status(podwake)["problems"], ["ingest: no worker is running"])
    eventually(lambda: status(podwake)["services"]["replica"]["state"], "waiting")
    assert status(podwake)["services"]["ingest"]["owners"] == {}

    controllers.stop()
    eventually(lambda: "Nothing is checking" in podwake.cli("findings").stderr)
