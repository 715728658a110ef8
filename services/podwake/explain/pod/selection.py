"""Selects pods by their workload or their node."""

from podwake.kinds.base import Object
from podwake.kinds.cron_job import CronJob
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.job import Job
from podwake.kinds.node import NODE, Node
from podwake.kinds.pod import POD, Pod
from podwake.kinds.registry import TYPES
from podwake.kinds.workflow import Workflow
from podwake.kinds.workload import WORKLOAD_KINDS, ReplicaSet
from podwake.model.past import Known, Past, Where

CONTROLLERS: tuple[type[Object], ...] = (
    *(TYPES[kind] for kind in WORKLOAD_KINDS),
    DaemonSet,
    Job,
    CronJob,
    Workflow,
)
WITH_PODS: tuple[type[Object], ...] = (Pod, Node, *CONTROLLERS)


def pods_of(past: Past, namesakes: list[Known]) -> Where[Pod]:
    """The pods that these objects of one name are, have hosted or have ever controlled."""
    first, uids = namesakes[0], [one.uid for one in namesakes]
    if first.kind == NODE:
        return Where(Pod, nodes=[first.name])
    if first.kind == POD:
        return Where(Pod, [first.namespace], uids=uids)
    between = past.known(Where((ReplicaSet, Job), [first.namespace], owners=uids))
    return Where(Pod, [first.namespace], owners=[*uids, *(one.uid for one in between)])
