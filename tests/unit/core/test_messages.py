"""Messages as their components write them, and what is kept of each."""

import json

import pytest

from podwake.kinds.event import project_event
from podwake.kinds.pod import project_pod
from tests.support.real_node.recording import recorded

FORBIDDEN = 'Error creating: pods "web-x1" is forbidden: '


def told(details):
    """Such as `insufficient resource=cpu count=2; cordoned count=1`."""
    return "; ".join(
        " ".join([d.category, *(f"{k}={v}" for k, v in (d.names | d.numbers).items())])
        for d in details
        if d
    )


def event(reason, message="", kind="Pod", **more):
    about = {"metadata": {}, "involvedObject": {"kind": kind}}
    return project_event(json.dumps(about | {"reason": reason, "message": message} | more).encode())


@pytest.mark.parametrize(
    ("scenario", "wanted"),
    [
        ("empty-dir-limit", "empty-dir-limit volume=scratch limit=1Mi"),
        ("memory-pressure", "node-pressure resource=memory threshold="),
        ("deadline", "deadline"),
        ("out-of-cpu", "out-of-resource resource=cpu requested=2000000"),
        ("missing-config-map", "missing-config-map name=absent"),
        ("missing-image", "image-not-found"),
        ("crash-loop", "back-off delay=10s"),
    ],
)
def test_what_a_real_kubelet_wrote_in_a_status(scenario, wanted):
    pods = [project_pod(json.dumps(one).encode()) for one in recorded(scenario).versions]
    assert wanted in told(
        d for pod in pods for d in (pod.detail, *(c.detail for c in pod.containers))
    )


@pytest.mark.parametrize(
    ("scenario", "wanted"),
    [
        ("liveness", "probe-restart container=app probe=liveness"),
        ("liveness", "probe-status probe=Liveness status=404"),
        ("startup", "probe-refused probe=Startup"),
        ("container-storage-limit", "pod-storage-limit limit=1Mi"),
        ("evicted-before-start", "mount-missing volume=scratch kind=configmap name=absent"),
    ],
)
def test_what_a_real_kubelet_wrote_in_events(scenario, wanted):
    events = [project_event(json.dumps(one).encode()) for one in recorded(scenario).events]
    assert wanted in [told(one.details) for one in events if one]


def test_a_real_oom_kill_is_in_the_last_termination():
    pods = [project_pod(json.dumps(one).encode()) for one in recorded("oom-restart").versions]
    pod = next(pod for pod in pods if pod.containers and pod.containers[0].last)
    (app,) = pod.containers
    assert (app.restarts, app.last.reason, app.last.exit_code) == (1, "OOMKilled", 137)
    assert pod.spec.container("app").limits["memory"]


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        (
            "0/6 nodes are available: 1 node(s) had untolerated taint {example.com/gpu: a}, "
            "2 Insufficient nvidia.com/gpu, 3 node(s) were unschedulable. preemption: 0/6 nodes "
            "are available: 6 Preemption is not helpful for scheduling.",
            "nodes total=6; taint taint=example.com/gpu count=1; "
            "insufficient resource=nvidia.com/gpu count=2; cordoned count=3",
        ),
        (
            "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s).",
            "nodes total=2; insufficient resource=cpu count=1; taint count=1",
        ),
        (
            '0/1 nodes are available: persistentvolumeclaim "data.1" not found. preemption: x',
            "nodes total=1; missing-claim claim=data.1",
        ),
        ("0/3 nodes are available: 3 s3cret, s3cret.", "nodes total=3; other count=3"),
        ("no nodes available to schedule pods", "no-nodes"),
        ("s3cret", ""),
    ],
)
def test_the_schedulers_counts(message, wanted):
    assert told(event("FailedScheduling", message).details) == wanted


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        (
            f"{FORBIDDEN}exceeded quota: compute, requested: requests.cpu=2,pods=1, "
            "used: requests.cpu=500m,pods=1, limited: requests.cpu=1,pods=1",
            "quota quota=compute resource=requests.cpu requested=2 used=500m limit=1",
        ),
        (
            'create Pod db-0 in StatefulSet db failed error: admission webhook "check.example.com" '
            'denied the request: secret "s3cret" not found',
            "webhook-denied webhook=check.example.com",
        ),
        (
            f'(combined from similar events): {FORBIDDEN}violates PodSecurity "restricted:v1": x',
            "pod-security level=restricted",
        ),
        ("Scaled up replica set web-5d to 3 from 2", "scaled replica_set=web-5d new=3 old=2"),
        ("Scaled down replica set web-5d from 3 to 0", "scaled replica_set=web-5d old=3 new=0"),
        (
            "Scaled up ReplicaSet web-5d (revision 2) from 0 to 1",
            "scaled replica_set=web-5d old=0 new=1",
        ),
        (
            "New size: 4; reason: cpu resource utilization (percentage of request) above target",
            "rescaled-for-resource resource=cpu new=4",
        ),
        (
            "New size: 2; reason: external metric s3cret(nil) above target",
            "rescaled-for-metric new=2",
        ),
        ("Deleted job nightly-29", "deleted-job job=nightly-29"),
        ("Evicted pod: Underutilized", "evicted reason=Underutilized"),
        ("Disrupting Node: Drifted/Replace", "disrupting reason=Drifted/Replace"),
        ("deleting pod for node scale down", "scale-down"),
        ("Pod was evicted by VPA Updater to apply resource recommendation.", "vertical-scaling"),
        ("pod evicted from n1 node by sigs.k8s.io/descheduler", "descheduled node=n1"),
        ("Liveness probe failed: s3cret", "probe-failed probe=Liveness"),
        ('s3cret: secret "s3cret" not found', ""),
    ],
)
def test_an_events_message(message, wanted):
    assert told(event("Any", message).details) == wanted


@pytest.mark.parametrize(
    ("reason", "message", "kind", "disruptive"),
    [
        ("Victim", "chosen for termination", "Pod", True),
        ("SpotInterruption", "", "Node", True),
        ("Reaped", "", "Pod", False),
        ("Unhealthy", "Liveness probe failed: killed", "Pod", False),
        ("DrainStarted", "", "Machine", True),
        ("Reconciled", "", "Machine", None),
        ("Pulled", "", "Pod", None),
        ("token=s3cret", "", "Pod", None),
    ],
)
def test_which_events_are_kept(reason, message, kind, disruptive):
    kept = event(reason, message, kind)
    assert (kept and kept.disruptive) is disruptive
