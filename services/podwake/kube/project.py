"""The allowlist: turns the API's JSON into records. What is not copied here is never kept."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from podwake.kube import shapes, times
from podwake.model import records
from podwake.model.records import Container, Requirement
from podwake.model.sharing import text

Data = bytes | msgspec.Raw

EVENT_REASONS = frozenset(
    {
        "SuccessfulCreate",
        "SuccessfulDelete",
        "FailedCreate",
        "FailedDelete",
        "ScalingReplicaSet",
        "FailedScheduling",
        "Preempted",
        "Preempting",
        "Evicted",
        "TaintManagerEviction",
        "NodeNotReady",
        "NodeNotSchedulable",
        "RemovingNode",
        "NotDeleted",
        "CalculateExpectedPodCountFailed",
        "UnmanagedPods",
        "MultiplePodDisruptionBudgets",
    }
)
OUTPUTS_PREFIX = "podwake1:"

_NAME = r"[a-z0-9][-a-z0-9.]*"
_COMBINED = r"(?:\(combined from similar events\): )?"
_NAMED_PODS = re.compile(rf"{_COMBINED}(?i:(?:creat|delet)ed? pods?):? ({_NAME}(?:, {_NAME})*)")
_COST = re.compile(r"0|-?[1-9][0-9]{0,9}|-0[0-9]{0,9}")
_LAST_TIME = 2**37
_LONGEST_UID = 256
"""A reference's UID is free text to the API server, and an index key to Postgres."""
_NO_OWNER = shapes.Reference()
_NO_CONDITION = shapes.Condition()

_pod = msgspec.json.Decoder(shapes.Pod).decode
_node = msgspec.json.Decoder(shapes.Node).decode
_budget = msgspec.json.Decoder(shapes.Budget).decode
_workload = msgspec.json.Decoder(shapes.Workload).decode
_event = msgspec.json.Decoder(shapes.Event).decode


@lru_cache(maxsize=4096)
def seconds(time: shapes.Time) -> int:
    """A time that makes no sense counts as unset."""
    try:
        return min(max(0, int(times.parse(time))), _LAST_TIME) if time else 0
    except (ValueError, OverflowError):
        return 0


def common(meta: shapes.Meta) -> dict[str, Any]:
    """The fields of every record."""
    owner = _NO_OWNER
    for reference in meta.ownerReferences:
        if reference.controller:
            owner = reference
    return {
        "namespace": text(meta.namespace),
        "name": meta.name,
        "uid": meta.uid,
        "revision": int(meta.resourceVersion),
        "created_at": seconds(meta.creationTimestamp),
        "deletion_at": seconds(meta.deletionTimestamp),
        "labels": _labels(*meta.labels, *meta.labels.values()),
        "finalizers": meta.finalizers,
        "owner_api": text(owner.apiVersion),
        "owner_kind": text(owner.kind),
        "owner_name": text(owner.name),
        "owner_uid": text(owner.uid[:_LONGEST_UID]),
    }


def pod(data: Data, instance: str | None = None) -> records.Pod:
    """Outputs are copied only for steps of the workflow instance `instance`."""
    shape = _pod(data)
    meta, status, notes = shape.metadata, shape.status, shape.metadata.annotations
    ready = _condition(status.conditions, "Ready")
    target = _condition(status.conditions, "DisruptionTarget")
    if target.status != "True":
        target = _NO_CONDITION
    containers = []
    restarts = sidecar_restarts = 0
    for c in status.initContainerStatuses:
        containers.append(_container(c, True))
        if c.restartCount and shapes.InitContainer(c.name, "Always") in shape.spec.initContainers:
            sidecar_restarts = max(sidecar_restarts, c.restartCount)
    for c in status.containerStatuses:
        containers.append(_container(c, False))
        restarts = max(restarts, c.restartCount)
    ours = notes.outputs == "true" and meta.labels.get(records.INSTANCE_LABEL, "") == instance
    return records.Pod(
        **common(meta),
        deletion_grace=meta.deletionGracePeriodSeconds,
        node=text(shape.spec.nodeName),
        phase=text(status.phase),
        reason=status.reason,
        ready=ready.status == "True",
        ready_at=seconds(ready.lastTransitionTime),
        restarts=restarts,
        sidecar_restarts=sidecar_restarts,
        deletion_cost=_cost(notes.deletion_cost) if notes.deletion_cost else 0,
        mirror=notes.mirror is not None,
        disruption_reason=target.reason or target.type,
        disruption_at=seconds(target.lastTransitionTime),
        pod_ip=status.podIP,
        containers=tuple(containers),
        workflow_node=notes.workflow_node,
        outputs=_outputs(status) if ours else "",
    )


def node(data: Data) -> records.Node:
    shape = _node(data)
    conditions = shape.status.conditions
    ready = _condition(conditions, "Ready")
    return records.Node(
        **common(shape.metadata),
        ready=ready.status == "True",
        ready_at=seconds(ready.lastTransitionTime),
        unschedulable=shape.spec.unschedulable,
        taints=tuple(
            records.Taint(t.key, t.effect, seconds(t.timeAdded)) for t in shape.spec.taints
        ),
        pressures=tuple(
            c.type for c in conditions if c.status == "True" and c.type.endswith("Pressure")
        ),
        kubelet_version=shape.status.nodeInfo.kubeletVersion,
    )


def budget(data: Data) -> records.Budget:
    shape = _budget(data)
    spec, status = shape.spec, shape.status
    condition = _condition(status.conditions, "DisruptionAllowed")
    return records.Budget(
        **_selecting(shape.metadata, spec.selector, status.observedGeneration),
        min_available=spec.minAvailable,
        max_unavailable=spec.maxUnavailable,
        unhealthy_policy=spec.unhealthyPodEvictionPolicy,
        expected_pods=status.expectedPods,
        desired_healthy=status.desiredHealthy,
        current_healthy=status.currentHealthy,
        disruptions_allowed=status.disruptionsAllowed,
        disrupted_pods={name: seconds(at) for name, at in status.disruptedPods.items()},
        condition_reason=condition.reason,
        condition_generation=condition.observedGeneration,
    )


def workload(kind: str, data: Data) -> records.Workload:
    shape = _workload(data)
    spec, status = shape.spec, shape.status
    given = spec.selector
    if given and kind == records.REPLICATION_CONTROLLER:
        given = {"matchLabels": given}
    selector = None if given is None else msgspec.convert(given, shapes.Selector)
    cls = records.TYPES[kind]
    assert issubclass(cls, records.Workload)
    return cls(
        **_selecting(shape.metadata, selector, status.observedGeneration),
        replicas=spec.replicas,
        min_ready_seconds=spec.minReadySeconds,
        template_labels=spec.template.metadata.labels,
        rollout=shape.metadata.annotations.rollout[:20],
        status_replicas=status.replicas,
        fully_labeled_replicas=status.fullyLabeledReplicas,
        ready_replicas=status.readyReplicas,
        available_replicas=status.availableReplicas,
        terminating_replicas=status.terminatingReplicas,
        failure=_condition(status.conditions, "ReplicaFailure").reason,
    )


def event(data: Data) -> records.Event | None:
    """None for a reason that is not kept. Of the message, only pod names are copied."""
    shape = _event(data)
    if shape.reason not in EVENT_REASONS:
        return None
    named = _NAMED_PODS.match(shape.message) if shape.reason.startswith("Successful") else None
    subject, related = shape.involvedObject, shape.related
    return records.Event(
        **common(shape.metadata),
        reason=shape.reason,
        warning=shape.type == "Warning",
        source=shape.source.component or shape.reportingComponent,
        count=shape.series.count or shape.count or 1,
        last_at=seconds(shape.series.lastObservedTime or shape.lastTimestamp or shape.eventTime),
        subject_kind=subject.kind,
        subject_name=subject.name,
        subject_uid=subject.uid[:_LONGEST_UID],
        related_kind=related.kind,
        related_name=related.name,
        related_uid=related.uid,
        pods=tuple(named[1].split(", ")) if named else (),
    )


@lru_cache(maxsize=20_000)
def _labels(*keys_then_values: str) -> dict[str, str]:
    """Siblings share one."""
    half = len(keys_then_values) // 2
    return dict(zip(keys_then_values[:half], keys_then_values[half:], strict=True))


def _condition(conditions: tuple[shapes.Condition, ...], wanted: str) -> shapes.Condition:
    for condition in conditions:
        if condition.type == wanted:
            return condition
    return _NO_CONDITION


def _container(status: shapes.ContainerStatus, init: bool) -> Container:
    name, state = text(status.name), status.state
    if run := state.running:
        return Container(name, init, "running", "", 0, seconds(run.startedAt))
    if run := state.terminated:
        times = seconds(run.startedAt), seconds(run.finishedAt)
        return Container(name, init, "terminated", run.reason, run.exitCode, *times)
    return Container(name, init, "waiting", state.waiting.reason if state.waiting else "")


def _cost(given: str) -> int:
    cost = int(given) if _COST.fullmatch(given) else 0
    return cost if -(2**31) <= cost < 2**31 else 0


def _outputs(status: shapes.PodStatus) -> str:
    for c in status.containerStatuses:
        ended = c.state.terminated
        if c.name == "main" and ended and ended.message.startswith(OUTPUTS_PREFIX):
            return ended.message
    return ""


def _selecting(
    meta: shapes.ManagedMeta, selector: shapes.Selector | None, observed_generation: int
) -> dict[str, Any]:
    requirements = None
    if selector is not None:
        requirements = (
            *(Requirement(key, "In", (value,)) for key, value in selector.matchLabels.items()),
            *(Requirement(e.key, e.operator, e.values) for e in selector.matchExpressions),
        )
    builtin = (
        seconds(entry.time)
        for entry in meta.managedFields
        if entry.subresource == "status" and entry.manager == "kube-controller-manager"
    )
    return common(meta) | {
        "generation": meta.generation,
        "observed_generation": observed_generation,
        "selector": requirements,
        "builtin_wrote_at": max(builtin, default=0),
    }
