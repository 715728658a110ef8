"""A real API server's audit webhook and log file, through the receiver and `audit import`."""

import gzip
import http.client
import json
import signal
import subprocess
import sys
import time

import pytest

from podwake.audit.service import MAX_BODY, MAX_UNPACKED
from podwake.explain import actors
from podwake.explain.pod.why import WhyPod
from podwake.kinds.budget import Budget
from podwake.kinds.workload import Deployment
from podwake.model.past import FOREVER, Where
from podwake.sandbox.process import free_port
from tests.support import audit_logs
from tests.support.api import POD_SPEC, Api, Refused
from tests.support.audit_logs import event, lines
from tests.support.cluster import Cluster
from tests.support.past import ask, caught_up
from tests.support.waiting import eventually

TOKEN = "a-token-of-some-length"
SECRET = "planted-hunter2"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, port):
    """It logs bodies in the namespace `bodies`, and only metadata elsewhere."""
    directory = tmp_path_factory.mktemp("cluster")
    webhook = {
        "clusters": [{"name": "p", "cluster": {"server": f"http://api:{TOKEN}@127.0.0.1:{port}"}}],
        "contexts": [{"name": "p", "context": {"cluster": "p"}}],
        "current-context": "p",
    }
    (directory / "webhook").write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | webhook))
    flags = (
        f"--audit-webhook-config-file={directory / 'webhook'}",
        "--audit-webhook-batch-max-wait=200ms",
        "--audit-webhook-initial-backoff=200ms",
    )
    made = Cluster(directory, api_flags=flags)
    file = directory / "audit-policy.json"
    policy = json.loads(file.read_text()) | {"omitStages": []}
    policy["rules"].insert(1, {"level": "RequestResponse", "namespaces": ["bodies"]})
    file.write_text(json.dumps(policy))
    with made:
        yield made


@pytest.fixture(scope="module")
def podwake(install_for_module, port):
    podwake = install_for_module(audit_address=f"127.0.0.1:{port}", audit_token=TOKEN)
    worker = podwake.start("ingest", "history", "audit")
    podwake.wait_for("history", "observing", worker)
    eventually(lambda: podwake.sql("SELECT 1 FROM audit_minutes"))
    return podwake


@pytest.fixture(scope="module", params=["metadata", "bodies"])
def api(request, cluster, podwake):
    api = Api(cluster).fresh_namespace(request.param)
    grant = "create", "rolebinding", "alice", "--clusterrole=cluster-admin", "--user=alice"
    cluster.kubectl(*grant, "-n", api.namespace)
    review = {"user": "alice", "resourceAttributes": {"namespace": api.namespace, "verb": "get"}}
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: api.call("POST", reviews, {"spec": review})["status"]["allowed"])
    return api


def as_alice(api, *args):
    api.cluster.kubectl(*args, "-n", api.namespace, "--as=alice")


def pod(api, name):
    env = [{"name": "PASSWORD", "value": SECRET}]
    spec = {"nodeName": "n1", "containers": [POD_SPEC["containers"][0] | {"env": env}]}
    api.create("Pod", name, spec, labels={"app": name})
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    api.patch("Pod", name, {"status": ready}, "status")


def evict(api, name):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    api.call("POST", api.path("Pod", name, "eviction"), body)


def test_deletions_name_their_callers(podwake, api):
    for name in "deleted", "forced", "evicted", "collected":
        pod(api, name)
    if api.namespace == "bodies":  # only its body shows that it is a dry run
        api.delete("Pod", "deleted", dryRun=["All"])
    as_alice(api, "delete", "pod", "deleted", "--wait=false")
    api.delete("Pod", "forced", gracePeriodSeconds=0)
    evict(api, "evicted")
    time.sleep(1)  # in the same second, the selector could have been meant for the other pods
    api.call("DELETE", api.path("Pod"), labelSelector="app=collected")
    # The webhook sends batches side by side, so the last call can be stored before the others.
    stored = "SELECT DISTINCT name FROM audit_calls WHERE namespace = %s AND kind = 'Pod'"
    eventually(lambda: len(podwake.sql(stored, api.namespace)), 4)
    context = caught_up(podwake)

    def why(name):
        answer = ask(context, WhyPod(name, api.namespace))
        who = answer.caller
        return answer.cause, who.confidence, who.username, who.impersonated, who.verb

    assert why("deleted") == ("direct-delete", "observed", "admin", "alice", "delete")
    assert why("forced") == ("direct-delete", "observed", "admin", "", "delete")
    assert why("evicted") == ("eviction", "observed", "admin", "", "evict")
    assert why("collected")[1:] == ("inferred", "admin", "", "deletecollection")
    shown = podwake.cli("why", "pod", "deleted", "-n", api.namespace).stdout
    assert "was deleted directly by admin (as alice)" in shown and "using kubectl/" in shown


def test_a_scale_and_a_refused_eviction_name_their_callers(podwake, api):
    api.workload("web", 1, "Deployment")
    seen = "SELECT 1 FROM objects WHERE namespace = %s AND kind = 'Deployment'"
    eventually(lambda: podwake.sql(seen, api.namespace))
    as_alice(api, "scale", "deployment/web", "--replicas=3")
    pod(api, "guarded")
    selector = {"matchLabels": {"app": "guarded"}}
    api.create("PodDisruptionBudget", "guard", {"minAvailable": 1, "selector": selector})
    status = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
    api.patch("PodDisruptionBudget", "guard", {"status": status}, "status")
    with pytest.raises(Refused, match="429"):
        evict(api, "guarded")
    past = caught_up(podwake).past
    (budget,) = past.states(Where(Budget, [api.namespace]))
    (refused,) = eventually(lambda: actors.refused_evictions(past, budget, 0, FOREVER))
    assert (refused.name, refused.username, refused.code) == ("guarded", "admin", 429)
    (track,) = past.tracks(Where(Deployment, [api.namespace]))
    eventually(lambda: actors.who_wrote(past, None, track.versions[0]).actor, "admin")
    eventually(lambda: actors.who_wrote(past, *track.versions[-2:]).actor == "admin (as alice)")


def test_the_log_file_gives_what_the_webhook_gave_and_no_secret(podwake, api, cluster):
    pod(api, "filed")
    api.delete("Pod", "filed")
    rows = "SELECT * FROM audit_calls WHERE namespace = %s ORDER BY at", api.namespace
    eventually(lambda: "filed" in [row.name for row in podwake.sql(*rows)])
    received = podwake.sql(*rows)
    podwake.sql("DELETE FROM audit_calls")
    log = cluster.audit_log.read_bytes()
    command = [sys.executable, "-m", "podwake", "audit", "import", "-", cluster.audit_log]
    env = podwake.env(kafka="", kubeconfig="")
    done = subprocess.run(command, env=env, input=gzip.compress(log), capture_output=True)
    piped, again, covers = done.stdout.decode().splitlines()
    assert (done.returncode, done.stderr) == (0, b"")
    assert "(0 new)" not in piped and "(0 new)" in again and "The audit log covers" in covers
    assert podwake.sql(*rows) == received
    assert SECRET not in str(received) and (SECRET.encode() in log or api.namespace != "bodies")


def test_status_shows_the_coverage(podwake):
    assert "The audit log covers" in podwake.cli("status").stdout


def test_import_refuses_one_file_and_reads_the_rest(podwake, tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n")
    clusters = [audit_logs.subscription([event(name=name)], name) for name in ("prod", "test")]
    (tmp_path / "b.json").write_text(lines(clusters))
    done = podwake.cli("audit", "import", *(tmp_path / name for name in ("a.csv", "no", "b.json")))
    assert done.returncode == 2 and "a.csv: it is no audit log: it is CSV" in done.stderr
    assert "no: No such file" in done.stderr and "mixes the clusters prod, test" in done.stdout
    done = podwake.cli("audit", "import", tmp_path / "b.json", "--audit-cluster=prod")
    assert "1 of other clusters skipped" in done.stdout and "mixes" not in done.stdout


def post(port, body, headers=BEARER, path="/"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def test_the_receiver_takes_a_token_as_each_sender_gives_it(podwake, port):
    firehose = {"X-Amz-Firehose-Access-Key": TOKEN, "X-Amz-Firehose-Request-Id": "r1"}
    body = gzip.compress(lines([audit_logs.firehose([event(name="sent-1")])]).encode())
    status, answer = post(port, body, firehose | {"Content-Encoding": "gzip"})
    assert (status, answer["requestId"]) == (200, "r1")
    assert post(port, lines([event(name="sent-2")]), {}, f"/?token={TOKEN}")[0] == 200
    for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic é"}:
        assert post(port, lines([event(name="sent-0")]), headers, "/?token=")[0] == 401
    assert post(port, lines([event(name="sent-3")]))[0] == 200
    sent = "SELECT name FROM audit_calls WHERE starts_with(name, 'sent-') ORDER BY name"
    eventually(lambda: [row.name for row in podwake.sql(sent)] == ["sent-1", "sent-2", "sent-3"])


def test_what_was_acknowledged_survives_postgres_and_a_crash(install):
    port = free_port()
    podwake = install(None, audit_address=f"127.0.0.1:{port}", audit_token=TOKEN)
    worker = podwake.start("audit")
    eventually(lambda: "listening" in worker.output())
    podwake.sql("ALTER TABLE audit_calls RENAME TO away")
    assert post(port, lines([event()]))[0] == 200
    eventually(lambda: "outage" in worker.output())
    worker.stop(signal.SIGKILL)
    podwake.sql("ALTER TABLE away RENAME TO audit_calls")
    worker = podwake.start("audit")
    eventually(lambda: podwake.sql("SELECT 1 FROM audit_calls"))
    assert worker.stop() == 0


@pytest.mark.long
def test_nothing_is_acknowledged_that_kafka_has_not_taken(install):
    port = free_port()
    podwake = install(None, audit_address=f"127.0.0.1:{port}", audit_token=TOKEN)
    worker = podwake.start("audit")
    eventually(lambda: "listening" in worker.output())
    podwake.delete_topics()
    eventually(lambda: post(port, lines([event()]))[0] == 503)
    podwake.migrate()
    eventually(lambda: post(port, lines([event(name="later")]))[0] == 200)
    eventually(lambda: podwake.sql("SELECT 1 FROM audit_calls WHERE name = 'later'"), timeout=90)


def test_the_receiver_refuses_what_is_past_its_limits(podwake, port):
    assert post(port, b"", BEARER | {"Content-Length": str(MAX_BODY + 1)})[0] == 413
    assert post(port, gzip.compress(b" " * (1 << 20)) * ((MAX_UNPACKED >> 20) + 1))[0] == 413
    assert post(port, b"a,b,c\n")[0] == 400
    refused = podwake.cli("run", "audit", audit_token="")
    assert refused.returncode == 2 and "PODWAKE_AUDIT_TOKEN" in refused.stderr
