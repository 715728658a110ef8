"""Which Events are recorded."""

import re

from podwake.kinds.projection import identifier

_BY_COMPONENT = {
    "ReplicaSet, StatefulSet and DaemonSet": """
        SuccessfulCreate SuccessfulDelete FailedCreate FailedDelete FailedUpdate FailedDaemonPod
        FailedPlacement RecreatingFailedPod RecreatingTerminatedPod SelectingAll""",
    "Deployment": "ScalingReplicaSet ReplicaSetCreateError DeploymentRollback",
    "Job": """
        BackoffLimitExceeded DeadlineExceeded PodFailurePolicy MaxFailedIndexesExceeded
        FailedIndexes Completed Suspended Resumed TooManyActivePods TooManySucceededPods""",
    "CronJob": """
        SawCompletedJob MissSchedule TooManyMissedTimes JobAlreadyActive MissingJob UnexpectedJob
        UnparseableSchedule InvalidSchedule UnknownTimeZone FailedNeedsStart""",
    "disruption": """
        NotDeleted CalculateExpectedPodCountFailed UnmanagedPods MultiplePodDisruptionBudgets""",
    "scheduler": "FailedScheduling Preempted Preempting",
    "volumes": "FailedBinding ProvisioningFailed ClaimLost",
    "node lifecycle": "TaintManagerEviction NodeNotReady NodeNotSchedulable RemovingNode Evicted",
    "HPA": """
        SuccessfulRescale FailedRescale FailedGetScale FailedComputeMetricsReplicas
        FailedGetResourceMetric FailedGetExternalMetric FailedGetPodsMetric AmbiguousSelector""",
    "Karpenter": "Unconsolidatable InsufficientCapacityError",
    "cluster-autoscaler": "ScaledUpGroup FailedToScaleUpGroup",
    "Argo Rollouts": """
        RolloutUpdated RolloutAborted RolloutPaused RolloutResumed RolloutCompleted
        RolloutStepCompleted NewReplicaSetCreated""",
}
EVENT_REASONS = frozenset(" ".join(_BY_COMPONENT.values()).split())
"""Kept whatever the Event is about."""

ROUTINE_REASONS = frozenset(
    """
    Scheduled Pulling Pulled Created Started SuccessfulAttachVolume SuccessfulMountVolume
    AddedInterface IPAllocated SecurityGroupRequested ResourceAllocated LoadBalancerNegNotReady
    LoadBalancerNegTimeout DNSConfigForming PolicyApplied PolicyViolation PolicySkipped
    NodeHasSufficientMemory NodeHasNoDiskPressure NodeHasSufficientPID NodeAllocatableEnforced
    RegisteredNode Synced
    """.split()  # noqa: SIM905
)
"""Frequent Events about pods and nodes, which explain no disruption."""

DISRUPTIVE = re.compile(
    r"evict|kill|delet|terminat|drain|cordon|disrupt|preempt|deschedul|restart|reboot|shutdown"
    r"|interrupt|rebalanc|scale-?down|consolidat",
    re.IGNORECASE,
)


def is_kept(reason: str, subject_kind: str) -> bool:
    """Actors that podwake has not heard of have reasons of their own, so no list is enough.

    Of an Event about a pod or node, any one-word reason is kept unless it is routine. That covers
    the kubelet, and whatever evicts pods or removes nodes. About other objects, a reason that is
    not listed is kept if it speaks of a disruption.
    """
    if reason in EVENT_REASONS:
        return True
    if reason in ROUTINE_REASONS or not identifier(reason):
        return False
    return subject_kind in ("Pod", "Node") or DISRUPTIVE.search(reason) is not None
