"""Node-cleanup, enforcing on a bare API server. No kubelet ever finishes a deletion here."""

import time

import pytest

from podwake.kinds.times import parse, stamp
from podwake.log.topics import partition_of
from tests.support.api import POD_SPEC, Api
from tests.support.waiting import eventually, stays

HOLD = ["x.test/hold"]
THRESHOLD = 10
DAY = 86400


@pytest.fixture(scope="module")
def podwake(install_for_module, cluster, proxy):
    cluster.install_crds()
    podwake = install_for_module(
        enforce="node-cleanup",
        kubeconfig=proxy.kubeconfig,
        stale_after="5m",
        node_quarantine="3s",
        finished_pod_threshold=THRESHOLD,
        finished_pod_max_age="1d",
    )
    podwake.start("ingest")
    podwake.run("node-cleanup")
    return podwake


@pytest.fixture
def api(api, podwake):
    """The threshold is the whole cluster's, so each test takes its finished pods with it."""
    yield api
    api.call("DELETE", api.path("Pod"), gracePeriodSeconds=0)
    eventually(lambda: podwake.sql("SELECT name FROM finished_pods"), [])


def terminating(api, name, node, grace=600, **metadata):
    api.pod(name, node=node, ready=bool(node), **metadata)
    return api.delete("Pod", name, gracePeriodSeconds=grace)


def finished(api, name, ago, reason=None, **given):
    api.pod(name, **given)
    api.finish(name, "Failed" if reason else "Succeeded", time.time() - ago, reason)


def deletes(api):
    return sorted(request.name for request in api.writes("delete", "pods"))


def deleted_at(api, name):
    calls = eventually(lambda: [call for call in api.writes("delete") if call.name == name])
    return calls[0].time.timestamp()


def test_a_terminating_pod_with_no_node_is_force_deleted_once(api, podwake):
    terminating(api, "held", None, finalizers=HOLD)
    eventually(lambda: deletes(api), ["held"])
    stays(lambda: deletes(api), ["held"])
    pod = api.get("Pod", "held")
    assert (pod["status"]["phase"], pod["metadata"]["finalizers"]) == ("Failed", HOLD)
    query = "SELECT rule, enforced FROM decisions WHERE namespace = %s"
    assert podwake.sql(query, api.namespace) == [("unscheduled", True)]


def lose_a_node(api, quarantine):
    """Return how long after it was due each pod went."""
    node = api.node()
    api.pod("running", node=node, ready=True, finalizers=HOLD)
    terminating(api, "patient", node)
    hasty = terminating(api, "hasty", node, grace=2)
    due = dict.fromkeys(("running", "patient"), time.time() + quarantine)
    due["hasty"] = parse(hasty["metadata"]["deletionTimestamp"])
    api.delete("Node", node)
    eventually(api.names, ["running"], quarantine + 40)
    late = {name: deleted_at(api, name) - at for name, at in due.items()}
    assert min(late.values()) >= 0
    assert api.get("Pod", "running")["status"]["phase"] == "Failed"
    assert api.condition("Pod", "running", "DisruptionTarget")["reason"] == "DeletionByPodGC"
    return late


def test_the_pods_of_a_deleted_node_go_after_their_wait(api):
    lose_a_node(api, 3)


@pytest.mark.long
def test_the_pods_of_a_deleted_node_go_after_forty_seconds(new_cluster, install):
    cluster = new_cluster()
    install(cluster, base={}, enforce="node-cleanup").run("ingest", "node-cleanup")
    api = Api(cluster).fresh_namespace()
    print("seconds late:", lose_a_node(api, 40))
    assert deleted_at(api, "hasty") < deleted_at(api, "patient") - 20


def test_a_node_that_the_log_has_yet_to_show_keeps_its_pods(api, proxy):
    with proxy.holding("nodes"):
        node = api.node()
        terminating(api, "web", node, grace=1)
        eventually(lambda: ("GET", api.path("Node", node)) in proxy.seen)
        stays(api.names, ["web"], 0.5)
    assert not api.writes()


def test_only_kubelets_before_1_1_need_help(api):
    for name, version in {"eks": "v1.10.0-eks-1", "custom": "custom", "old": "v1.0.7"}.items():
        terminating(api, name, api.node(version=version))
    eventually(api.names, ["custom", "eks"])
    stays(api.names, ["custom", "eks"], 0.5)


def test_a_mirror_pod_that_keeps_coming_back_gets_the_whole_wait_each_time(api):
    def mirror():
        notes = {"kubernetes.io/config.mirror": "hash"}
        return api.pod("static", node="unregistered", annotations=notes)["metadata"]

    api.pod("anchor", node="unregistered", finalizers=HOLD)  # the node stays known as missing
    mirror()
    eventually(api.names, ["anchor"])
    again = parse(mirror()["creationTimestamp"])
    eventually(lambda: deletes(api), ["anchor", "static", "static"])
    assert api.writes("delete")[-1].time.timestamp() >= again + 3


def test_a_node_that_is_not_ready_keeps_its_pods_until_it_is_out_of_service(api):
    node = api.node(ready=False)
    api.pod("running", node=node, ready=True)
    terminating(api, "stuck", node, grace=1)
    stays(api.names, ["running", "stuck"], 1.5)
    api.out_of_service(node)
    eventually(api.names, ["running"])


def dead_node(api):
    """An out-of-service node that the log has shown."""
    node = api.node(ready=False)
    api.out_of_service(node)
    terminating(api, "first", node)
    eventually(api.names, [])
    return node


def test_a_node_that_has_recovered_unseen_keeps_its_pods(api, proxy):
    node = dead_node(api)
    with proxy.holding("nodes"):
        api.set_node_ready(node, True)
        proxy.seen.clear()
        terminating(api, "web", node)
        eventually(lambda: ("GET", api.path("Node", node)) in proxy.seen)
        stays(api.names, ["web"], 0.5)
    assert api.get("Pod", "web")["status"]["phase"] == "Running"


@pytest.mark.parametrize("method", ["GET", "PATCH", "DELETE"])
def test_a_namesake_survives_a_call_meant_for_its_predecessor(api, proxy, method):
    async def replace(request, forward):
        api.delete("Pod", "db-0", gracePeriodSeconds=0)
        api.pod("db-0", node=node, ready=True)
        return await forward()

    node, where = dead_node(api), api.path("Pod", "db-0")
    done = proxy.once(lambda r: r.method == method and r.path.startswith(where), replace)
    terminating(api, "db-0", node)
    assert done.wait(30)
    stays(api.active, ["db-0"], 0.5)


def test_an_outcome_that_the_log_has_yet_to_show_is_not_overwritten(api, proxy):
    async def succeed(request, forward):
        api.finish("job")

    node = dead_node(api)
    proxy.once(lambda request: request.path == api.path("Pod", "job", "status"), succeed)
    terminating(api, "job", node, finalizers=HOLD)
    eventually(lambda: deletes(api), ["first", "job"])
    assert api.get("Pod", "job")["status"]["phase"] == "Succeeded"


def test_finished_pods_held_by_a_finalizer_do_not_block_the_rest(api):
    held, free = [f"held-{n:03}" for n in range(100)], [f"free-{n:03}" for n in range(50)]
    for n, name in enumerate(held + free):
        finished(api, name, 9000 - 50 * n, finalizers=HOLD if name in held else [])
    eventually(api.names, free[-THRESHOLD:] + held)
    eventually(lambda: deletes(api), free[:-THRESHOLD] + held)
    stays(lambda: deletes(api), free[:-THRESHOLD] + held, 1.5)


def test_the_earliest_to_finish_goes_whoever_has_its_partition(api, podwake):
    other = api.fresh_namespace()
    while partition_of(other.namespace, 2) == partition_of(api.namespace, 2):
        other = api.fresh_namespace()
    second = podwake.run("node-cleanup")
    api.pod("oldest")
    time.sleep(1)  # creation times are whole seconds
    finished(api, "evicted", 5, "Evicted")
    for n in range(THRESHOLD + 1):
        finished((api, other)[n % 2], f"pod-{n:02}", 1000 - n)
    api.finish("oldest")
    eventually(lambda: (deletes(api), deletes(other)), (["evicted", "pod-00"], ["pod-01"]))
    stays(lambda: len(api.names() + other.names()), THRESHOLD, 1.5)
    other.call("DELETE", other.path("Pod"))
    second.stop()
    podwake.wait_for("node-cleanup", "enforcing", podwake.workers[1])


def test_the_age_limit_spares_the_pods_of_unfinished_jobs_and_workflows(api):
    template = {"spec": {**POD_SPEC, "restartPolicy": "Never"}}
    jobs = [api.create("Job", name, {"template": template}) for name in ("job", "done-job")]
    flows = [api.create("Workflow", name, {"entrypoint": "a"}) for name in ("flow", "done-flow")]
    now = stamp(time.time())
    ended = [{"type": kind, "status": "True"} for kind in ("FailureTarget", "Failed")]
    api.patch("Job", "done-job", {"status": {"conditions": ended, "startTime": now}}, "status")
    outcome = {"status": {"phase": "Succeeded", "finishedAt": now}}
    api.patch("Workflow", "done-flow", outcome, merge=True)
    for owner in (*jobs, *flows):
        finished(api, owner["metadata"]["name"], 2 * DAY, owner=owner)
    finished(api, "young", DAY - 600)
    finished(api, "ageing", DAY - 2)
    finished(api, "stranded", 2 * DAY, owner=jobs[0], node="lost")  # other rules still apply
    eventually(api.names, ["flow", "job", "young"])
    stays(api.names, ["flow", "job", "young"], 0.5)
