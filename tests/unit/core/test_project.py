import base64
import gzip
import json

import pytest

from podwake.kinds.base import Requirement
from podwake.kinds.event import project_event
from podwake.kinds.node import project_node
from podwake.kinds.pod import Container, project_pod
from podwake.kinds.workflow import project_workflow
from podwake.kinds.workload import REPLICATION_CONTROLLER, project_workload
from podwake.log.codec import Codec
from podwake.log.topics import MAX_RECORD
from podwake.model.entries import Entry

T1, T2 = "1970-01-01T00:01:00Z", "1970-01-01T00:02:00Z"


def data(metadata=None, **rest):
    meta = {"name": "n", "uid": "u", "resourceVersion": "7", **(metadata or {})}
    return json.dumps({"metadata": meta, **rest}).encode()


@pytest.mark.parametrize(
    ("text", "cost"),
    [
        ("5", 5),
        ("-5", -5),
        ("0", 0),
        ("+1", 0),
        ("01", 0),
        ("1.5", 0),
        ("x", 0),
        ("٣", 0),
        ("2147483647", 2**31 - 1),
        ("2147483648", 0),
        ("-2147483648", -(2**31)),
    ],
)
def test_deletion_cost(text, cost):
    notes = {"controller.kubernetes.io/pod-deletion-cost": text}
    assert project_pod(data({"annotations": notes})).deletion_cost == cost


def test_a_pod():
    owners = [{"uid": "other"}, {"kind": "ReplicaSet", "uid": "rs", "controller": True}]
    ended = {"terminated": {"exitCode": 3, "reason": "Error", "startedAt": T1, "finishedAt": T2}}
    pod = project_pod(
        data(
            {"ownerReferences": owners, "deletionTimestamp": T2},
            spec={"initContainers": [{"name": "i"}, {"name": "s", "restartPolicy": "Always"}]},
            status={
                "conditions": [
                    {"type": "Ready", "status": "True", "lastTransitionTime": T1},
                    {"type": "DisruptionTarget", "status": "False", "reason": "Old"},
                ],
                "initContainerStatuses": [
                    {"name": "i", "restartCount": 9},
                    {"name": "s", "restartCount": 2},
                ],
                "containerStatuses": [{"name": "c", "restartCount": 1, "state": ended}],
            },
        )
    )
    assert (pod.revision, pod.owner_uid, pod.deletion_at) == (7, "rs", 120)
    assert (pod.ready, pod.ready_at, pod.disruption_reason) == (True, 60, "")
    assert (pod.restarts, pod.sidecar_restarts, pod.finished_at) == (1, 2, 120)
    assert pod.containers[-1] == Container("c", False, "terminated", "Error", 3, 60, 120, 1, False)


@pytest.mark.parametrize(
    ("message", "pods"),
    [
        ("Deleted pod: web-1", ("web-1",)),
        ("Created pods: a, b.c and 3 more", ("a", "b.c")),
        ("delete Pod db-0 in StatefulSet db successful", ("db-0",)),
        ("create Claim data-db-0 Pod db-0", ()),
    ],
)
def test_an_event_keeps_only_the_pods_that_its_message_names(message, pods):
    assert project_event(data(reason="SuccessfulDelete", message=message)).pods == pods


def test_an_event_of_another_reason_is_not_kept():
    assert project_event(data(reason="Unhealthy", message="probe said: secret")) is None


def test_a_replication_controllers_selector_is_a_label_map():
    spec = {"selector": {"matchLabels": "odd"}}
    found = project_workload(REPLICATION_CONTROLLER, data(spec=spec))
    assert found.selector == (Requirement("matchLabels", "In", ("odd",)),)


def test_compressed_workflow_nodes_are_read():
    packed = gzip.compress(json.dumps({"id": {"type": "Pod", "message": "pod deleted"}}).encode())
    status = {"compressedNodes": base64.b64encode(packed).decode()}
    (node,) = project_workflow(data(status=status)).nodes
    assert (node.id, node.pod_deleted) == ("id", True)


def test_compressed_nodes_with_too_many_values_are_not_decoded():
    packed = gzip.compress(b'{"id":{"children":[' + b'"ab",' * 2_000_000 + b'"ab"]}}', 1)
    status = {"phase": "Running", "compressedNodes": base64.b64encode(packed).decode()}
    workflow = project_workflow(data(status=status))
    assert workflow.set_aside and not workflow.node_count


@pytest.mark.parametrize("status", [{"nodes": 3}, {"compressedNodes": "AAAA"}, {"startedAt": "x"}])
def test_a_malformed_workflow_keeps_its_identity(status):
    assert project_workflow(data(status=status)).uid == "u"


@pytest.mark.parametrize("time", ["0000-01-01T00:00:00Z", "0001-01-01T00:00:00", "soon", ""])
def test_a_time_that_makes_no_sense_counts_as_unset(time):
    assert project_node(data(spec={"taints": [{"timeAdded": time}]})).taints[0].added_at == 0
    assert project_event(data(reason="Evicted", lastTimestamp=time)).last_at == 0
    assert project_workflow(data(status={"startedAt": time})).started_at == 0


def test_a_reference_cannot_outgrow_an_index():
    owner = {"uid": "x" * 5000, "controller": True}
    event = project_event(
        data({"ownerReferences": [owner]}, reason="Evicted", involvedObject=owner)
    )
    assert len(event.owner_uid) == len(event.subject_uid) == 256


def test_a_workflow_of_very_many_edges_still_fits_a_record():
    ids = [f"{'w' * 60}-{n}" for n in range(300)]
    found = project_workflow(data(status={"nodes": {n: {"children": ids} for n in ids}}))
    assert found.node_count == 300 and found.nodes
    assert len(Codec().encode(Entry(1, 1, "CHANGED", found))) < MAX_RECORD
