"""Every kind that podwake records."""

from podwake.kinds.base import Object
from podwake.kinds.budget import Budget
from podwake.kinds.event import Event
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow
from podwake.kinds.workload import Deployment, ReplicaSet, ReplicationController, StatefulSet

TYPES: dict[str, type[Object]] = {
    cls.kind: cls
    for cls in (
        Pod,
        Node,
        Budget,
        ReplicaSet,
        ReplicationController,
        Deployment,
        StatefulSet,
        Workflow,
        Event,
    )
}
