"""A real kubelet still does what its recordings say. PODWAKE_TEST_RECORD=1 writes them anew."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pprint import pformat
from threading import Barrier, Thread

import pytest

from tests.support.api import Api
from tests.support.real_node.images import Image
from tests.support.real_node.node import HOST
from tests.support.real_node.outline import outline
from tests.support.real_node.recording import Recorder, Recording, recorded, without_heartbeats
from tests.support.real_node.scenarios import PRESSURE, SCENARIOS, SHUTDOWN, play
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

_RECORDING = bool(os.environ.get("PODWAKE_TEST_RECORD"))
_ATTEMPTS = 12  # At recording an eviction in which the kubelet sees the exit code; see `Scenario`.


def test_the_scenarios_end_as_recorded(new_cluster, real_node):
    cluster = new_cluster(audited=False)
    api, recorder = Api(cluster), Recorder(cluster)
    node = real_node(cluster)

    all_running = Barrier(len(SHUTDOWN), action=node.shut_down, timeout=300)

    def wait_out_pressure(since):
        """Until the pressure is over, the node rejects pods."""

        def statuses():
            versions = recorder.versions[node.name][since:]
            conditions = (c for version in versions for c in version["status"]["conditions"])
            return [c["status"] for c in conditions if c["type"] == "MemoryPressure"]

        eventually(lambda: "True" in statuses() and statuses()[-1] == "False", timeout=300)

    def run(name):
        for _ in range(_ATTEMPTS if _RECORDING else 1):
            since = len(recorder.versions[node.name])
            recording = play(name, api, recorder, node.name, all_running.wait, timeout=300)
            if name in PRESSURE:
                wait_out_pressure(since)
            if not _exit_went_unread(name, outline(recording)):
                break
        if _RECORDING:
            recording.save(name)
        return name, outline(recording)

    with ThreadPoolExecutor(4) as pool:
        outlines = dict(pool.map(run, [n for n in SCENARIOS if n not in PRESSURE + SHUTDOWN]))
        outlines.update(map(run, PRESSURE))
        outlines.update(pool.map(run, SHUTDOWN))
    eventually(lambda: api.condition("Node", node.name, "Ready")["status"], "False", 300)

    if _RECORDING:
        versions = without_heartbeats(recorder.versions[node.name])
        Recording(versions, recorder.events(node.name)).save("node")
    differences = {
        (name, part): (found[part], wanted)
        for name, found in outlines.items()
        for part, wanted in outline(recorded(name)).items()
        if found[part] != wanted and (part == "events" or not _exit_went_unread(name, found))
    }
    assert not differences, pformat(differences)


def _exit_went_unread(name, found):
    """A busy kubelet nearly always ends such a pod as Failed. Its Events are the same."""
    return SCENARIOS[name].exits_0_when_evicted and found["reason"][0] == "Evicted"


def test_a_pod_of_an_added_image_reaches_a_forwarded_port(
    new_cluster, real_node, busybox, tmp_path
):
    (tmp_path / "greeting").write_text("hello")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        cluster, port = new_cluster(audited=False, scheduler=True), server.server_port
        wget = Image({"/bin/wget": busybox}, entrypoint=["wget", "-qO-"])
        real_node(cluster, images={"example.test/wget:1": wget}, ports=[port])
        api, url = Api(cluster), f"http://{HOST}:{port}/greeting"
        fetch = {"name": "app", "image": "example.test/wget:1", "args": [url]}
        api.pod("fetch", spec={"containers": [fetch], "restartPolicy": "Never"})
        eventually(lambda: api.status("Pod", "fetch", "phase"), ("Succeeded",), 120)
        assert cluster.kubectl("logs", "fetch") == "hello"
        server.shutdown()
