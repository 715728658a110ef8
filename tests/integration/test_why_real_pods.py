"""`why pod` on what a real kubelet wrote: as recorded, and in a long run as it happens."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import structs

from podwake.explain.pod.why import WhyPod
from podwake.kinds.event import Event, project_event
from podwake.kinds.pod import Pod, project_pod
from tests.support.api import Api
from tests.support.past import ask, caught_up, new_story
from tests.support.real_node.recording import Recorder, recorded
from tests.support.real_node.scenarios import play

EXPECTED = {
    "oom-restart": ("oom-killed", "container app was OOM-killed, with a memory limit of 32Mi"),
    "oom-never-restart": ("oom-killed", "failed: container app was OOM-killed"),
    "liveness": ("liveness-probe", "because it failed its liveness probe (HTTP 404)"),
    "startup": ("startup-probe", "because it failed its startup probe (connection refused)"),
    "readiness": ("readiness-probe", "is not ready: container app fails its readiness probe"),
    "crash-loop": ("container-failed", "container app exited with 1. It has restarted 2 times"),
    "init-crash-loop": ("container-failed", "is Pending: init container init exited with 1"),
    "init-fails": ("container-failed", "failed: init container init exited with 1"),
    "missing-image": (
        "image-pull",
        "absent:1 of container app cannot be pulled: the registry does",
    ),
    "missing-config-map": ("container-config", "the ConfigMap absent does not exist"),
    "deadline": ("deadline", "running past its activeDeadlineSeconds of 40s"),
    "out-of-cpu": ("rejected", "(OutOfcpu): the node had too little cpu (2000 requested, 1 free)"),
    "empty-dir-limit": ("storage-limit", "its emptyDir volume scratch outgrew its limit of 1Mi"),
    "container-storage-limit": ("storage-limit", "storage limit of 1Mi"),
    "memory-pressure": ("node-pressure", "was low on memory"),
    "memory-pressure-exit-0": ("node-pressure", "was low on memory"),
    "shutdown": ("node-shutdown", "was shutting down"),
    "shutdown-exit-0": ("node-shutdown", "was shutting down"),
    "evicted-before-start": ("eviction", "was evicted through the Eviction API"),
    "evicted-during-init": ("eviction", "was evicted through the Eviction API"),
    "sidecar": ("live", "has finished successfully"),
}


@pytest.fixture(scope="module")
def story(postgres):
    with new_story(postgres) as made:
        yield made


def fields(record):
    return {k: v for k, v in structs.asdict(record).items() if k not in ("name", "uid")}


def tell(story, name, recording):
    """Feeds the recording to history, each version at the latest time that it holds."""
    first, *later = (project_pod(json.dumps(version).encode()) for version in recording.versions)
    story.now = first.created_at - 1
    node = story.node(name)
    pod = story.add(Pod, name, **fields(first) | {"node": name})
    for state in later:
        times = (at for c in state.containers for at in (c.started_at, c.finished_at))
        asked_at = state.deletion_at - state.deletion_grace
        story.now = max(story.now + 0.01, state.ready_at, state.disruption_at, asked_at, *times)
        story.change(pod, **fields(state) | {"node": name})
    for event in filter(None, (project_event(json.dumps(e).encode()) for e in recording.events)):
        story.now = max(story.now, event.last_at)
        story.add(Event, event.name, **fields(event) | {"subject_uid": pod.uid})
    story.wait(1)
    return pod, node


@pytest.mark.parametrize("name", EXPECTED)
def test_the_first_line_gives_the_cause(story, name):
    pod, _ = tell(story, name, recorded(name))
    answer, (label, words) = story.ask(WhyPod(pod.uid)), EXPECTED[name]
    assert (answer.label, answer.confidence) == (label, "observed")
    assert words in answer.conclusion


@pytest.mark.parametrize("name", ["shutdown", "shutdown-exit-0", "memory-pressure-exit-0"])
def test_the_first_cause_stays_the_cause_when_the_node_is_deleted(story, name):
    pod, node = tell(story, f"{name}-then-deleted", recorded(name))
    story.delete(node)
    story.wait(50)
    story.delete(pod)
    answer = story.ask(WhyPod(pod.uid))
    assert (answer.state, answer.cause) == ("deleted", EXPECTED[name][0])
    assert answer.removal[0].mechanism == "node-missing" and not answer.restarts


@pytest.mark.parametrize("name", ["delete-exit-0", "delete-exit-137", "delete-exit-143"])
def test_the_kubelets_last_call_is_no_force_deletion(story, name):
    pod, _ = tell(story, name, recorded(name))
    story.delete(pod)
    answer = story.ask(WhyPod(pod.uid))
    assert answer.cause == "direct-delete" and "force" not in answer.conclusion


def test_a_restart_gives_its_container_and_time(story):
    recording = recorded("oom-restart")
    pod, _ = tell(story, "restarted", recording)
    answer = story.ask(WhyPod(pod.uid))
    (restart,), (status,) = answer.restarts, recording.versions[-1]["status"]["containerStatuses"]
    assert (answer.state, answer.cause, restart.container) == ("live", None, "app")
    assert f"{restart.at:%Y-%m-%dT%H:%M:%SZ}" == status["lastState"]["terminated"]["finishedAt"]
    assert "has restarted once, " in answer.conclusion


def test_a_volume_that_cannot_be_mounted_is_named(story):
    recording = recorded("evicted-before-start")
    pod, _ = tell(story, "unmounted", type(recording)(recording.versions[:2], recording.events))
    answer = story.ask(WhyPod(pod.uid))
    assert answer.label == "volume" and "needs the configmap absent" in answer.conclusion


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_real_kubelets_pods_get_their_causes(install, new_cluster, real_node):
    cluster = new_cluster(audited=False)
    podwake, api, recorder = install(cluster), Api(cluster), Recorder(cluster)
    podwake.run("ingest", "history")
    node = real_node(cluster)

    def run(name):
        recording = play(name, api, recorder, node.name, node.shut_down, timeout=300)
        return name, recording.versions[0]["metadata"]["uid"]

    restarting = "oom-restart", "liveness"
    with ThreadPoolExecutor(5) as pool:
        uids = dict(pool.map(run, [*restarting, "deadline", "out-of-cpu", "empty-dir-limit"]))
    uids.update([run("memory-pressure-exit-0")])
    context = caught_up(podwake)
    for name, uid in uids.items():
        answer = ask(context, WhyPod(uid))
        cause = answer.restarts[0].cause if name in restarting else answer.chain[0]
        print(name, cause.mechanism, cause.confidence, cause.text, sep=" | ")
        assert (cause.mechanism, cause.confidence) == (EXPECTED[name][0], "observed")
        assert EXPECTED[name][1] in cause.text
