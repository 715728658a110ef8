"""Optional kinds: forbidden, granted, listed under a new projection, and on a recreated topic."""

import json
import time

import pytest
import yaml
from confluent_kafka.admin import AdminClient

from podwake.kinds.registry import KINDS
from podwake.kinds.times import stamp
from podwake.log.topics import Topics, partition_of
from tests.support.api import POD_SPEC, Api
from tests.support.installation import RBAC
from tests.support.past import caught_up
from tests.support.waiting import eventually

ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/podwake-observe"
OPTIONAL = {name: kind for name, kind in KINDS.items() if not kind.required}
JOB = {"template": {"spec": POD_SPEC | {"restartPolicy": "Never"}}}
NEXT_PROJECTION = """
from podwake.kinds.registry import KINDS
object.__setattr__(KINDS["Job"], "version", 2)
"""


def forbid_optional_kinds(api):
    """Leave the role as a release without these kinds had it."""
    role = api.call("GET", ROLE)
    plurals = {kind.plural for kind in OPTIONAL.values()}
    for rule in role["rules"]:
        rule["resources"] = sorted(set(rule["resources"]) - plurals) or ["nothing"]
    own = {"resources": ["namespaces"], "resourceNames": ["kube-system"]}
    role["rules"].append({"apiGroups": [""], "verbs": ["get"], **own})
    api.call("PUT", ROLE, role)


def grant_every_kind(api):
    rules = next(yaml.safe_load_all(RBAC.read_text()))["rules"]
    api.call("PUT", ROLE, api.call("GET", ROLE) | {"rules": rules})


@pytest.fixture(scope="module")
def podwake(install_for_module, cluster):
    podwake = install_for_module()
    forbid_optional_kinds(Api(cluster))
    podwake.start("history")
    podwake.start("ingest")
    podwake.wait_for("history", "observing")
    return podwake


def forbidden(podwake):
    latest = "SELECT DISTINCT ON (kind) kind, projection FROM recordings ORDER BY kind, since DESC"
    return {kind for kind, projection in podwake.sql(latest) if projection is None}


def timeline(podwake, api):
    return json.loads(podwake.cli("timeline", "-n", api.namespace, "-o", "json").stdout)


def test_a_forbidden_kind_stops_nothing_and_is_recorded_once_granted(api, podwake):
    job, pod = api.create("Job", "early", JOB), api.pod("web")
    eventually(lambda: podwake.versions(pod))
    eventually(lambda: forbidden(podwake), set(OPTIONAL))
    fix = "grant ingest get, list and watch on jobs.batch"
    eventually(lambda: podwake.cli("status").returncode, 0)
    assert f"Job is not recorded: {fix}" in podwake.cli("status").stdout
    refused = podwake.cli("get", "jobs")
    assert refused.returncode and fix in refused.stderr
    assert any(fix in fact["text"] for fact in timeline(podwake, api)["unrecorded"])

    before = stamp(time.time())
    grant_every_kind(api)
    eventually(lambda: forbidden(podwake), set())
    eventually(lambda: [version.since for version in podwake.versions(job)], [None])
    assert "not recorded" not in podwake.cli("status").stdout
    assert "Job was not recorded until" in podwake.cli("get", "jobs", "--at", before).stderr
    assert not podwake.sql("SELECT * FROM gaps")


def test_get_and_timeline_show_the_optional_kinds(api, podwake):
    api.create("CronJob", "nightly", {"schedule": "0 3 * * *", "jobTemplate": {"spec": JOB}})
    api.patch("CronJob", "nightly", {"spec": {"suspend": True}})
    template = {"metadata": {"labels": {"app": "logs"}}, "spec": POD_SPEC}
    selector = {"matchLabels": {"app": "logs"}}
    api.create("DaemonSet", "logs", {"selector": selector, "template": template})
    api.patch("DaemonSet", "logs", {"status": {"desiredNumberScheduled": 3}}, "status")
    api.create("Job", "report", JOB)
    failing = {"type": "FailureTarget", "status": "True", "reason": "BackoffLimitExceeded"}
    status = {"failed": 2, "conditions": [failing | {"message": "s3cret"}]}
    api.patch("Job", "report", {"status": status}, "status")
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    api.create("HorizontalPodAutoscaler", "web", {"scaleTargetRef": target, "maxReplicas": 4})
    limited = {"type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas"}
    status = {"desiredReplicas": 4, "conditions": [limited]}
    api.patch("HorizontalPodAutoscaler", "web", {"status": status}, "status")
    api.delete("Namespace", api.namespace)
    told = {
        ("CronJob", "suspended"),
        ("DaemonSet", "wants 3"),
        ("HorizontalPodAutoscaler", "wants 4; limited by TooManyReplicas"),
        ("Job", "Failing (BackoffLimitExceeded); 2 failed"),
    }
    caught_up(podwake)
    assert told <= {(c["kind"], c["text"]) for c in timeline(podwake, api)["changes"]}
    rows = {"cj": "0 3 * * *", "ds": "0/3", "jobs": "Failing", "hpa": "deployment/web"}
    for word, row in rows.items():
        assert row in podwake.cli("get", word, "-n", api.namespace).stdout
    assert "Terminating" in podwake.cli("get", "ns", api.namespace).stdout
    placed = podwake.sql("SELECT name, partition FROM objects WHERE kind = 'Namespace'")
    assert all(partition == partition_of(name, 2) for name, partition in placed)
    assert "s3cret" not in repr(podwake.records("jobs"))


def test_a_new_projection_is_listed_without_a_gap(api, podwake, monkeypatch, tmp_path):
    quiet, busy = api.create("Job", "quiet", JOB), api.create("Job", "busy", JOB)
    eventually(lambda: podwake.versions(busy))
    podwake.workers[-1].stop()
    api.patch("Job", "busy", {"spec": {"suspend": True}})
    (tmp_path / "sitecustomize.py").write_text(NEXT_PROJECTION)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        ingest = podwake.start("ingest")
    eventually(lambda: ("Job",) in podwake.sql("SELECT kind FROM recordings WHERE projection = 2"))
    caught_up(podwake)  # recordings are stored with partition 0, and these Jobs may be in another
    stored = [(v.state.get("projection"), v.reprojected, v.since) for v in podwake.versions(quiet)]
    assert stored == [(None, None, None), (2, True, None)]
    changes = [(c["name"], c["text"]) for c in timeline(podwake, api)["changes"]]
    assert [change for change in changes if "created" not in change[1]] == [("busy", "Suspended")]
    assert not podwake.sql("SELECT * FROM gaps") and "had lost" not in ingest.output()


def test_a_kind_that_is_forbidden_later_keeps_its_objects(api, podwake):
    job = api.create("Job", "kept", JOB)
    eventually(lambda: podwake.versions(job))
    forbid_optional_kinds(api)
    eventually(lambda: forbidden(podwake), set(OPTIONAL))
    eventually(lambda: podwake.cli("status").returncode, 0)
    api.patch("Job", "kept", {"spec": {"suspend": True}})
    grant_every_kind(api)
    eventually(lambda: forbidden(podwake), set())
    eventually(lambda: [version.deleted for version in podwake.versions(job)], [False, False])


def test_recreating_a_later_topic_voids_only_its_own_offsets(api, podwake):
    job = api.create("Job", "gone", JOB)
    eventually(lambda: podwake.versions(job))
    log_id = Topics(podwake.settings).layout().id
    for worker in podwake.workers:
        worker.stop()
    admin = AdminClient({"bootstrap.servers": podwake.given["kafka"], "log_level": 0})
    for deleted in admin.delete_topics([f"{podwake.given['topic_prefix']}.jobs"]).values():
        deleted.result()
    api.delete("Job", "gone", propagationPolicy="Background")
    eventually(lambda: podwake.cli("migrate").returncode, 0)
    podwake.run("ingest", "history")
    assert eventually(lambda: [v for v in podwake.versions(job) if v.deleted])[0].since
    assert Topics(podwake.settings).layout().id == log_id
    caught_up(podwake)
    assert podwake.sql("SELECT DISTINCT kind FROM gaps") == [("Job",)]
    assert not podwake.sql(
        "SELECT * FROM objects WHERE kind = 'Namespace' AND deleted_at > 'epoch'"
    )
