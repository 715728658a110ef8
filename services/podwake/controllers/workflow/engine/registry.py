"""What the evaluator is made of. Each entry has a module of its own."""

from collections.abc import Mapping

from podwake.controllers.workflow.engine import attempts, dag, pod_nodes, steps, suspension
from podwake.controllers.workflow.engine.artifacts.binding import Artifacts
from podwake.controllers.workflow.engine.claims import Claims
from podwake.controllers.workflow.engine.container_sets import ContainerSets
from podwake.controllers.workflow.engine.containers import ContainerChecks
from podwake.controllers.workflow.engine.daemons import Daemons
from podwake.controllers.workflow.engine.evaluator import Runner
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.http_requests import HttpRequests
from podwake.controllers.workflow.engine.late_arguments import LateArguments
from podwake.controllers.workflow.engine.locks import Locks
from podwake.controllers.workflow.engine.memoize import Memoize
from podwake.controllers.workflow.engine.metrics import CustomMetrics
from podwake.controllers.workflow.engine.resources import Resources

RUNNERS: Mapping[str, Runner] = {
    "DAG": dag.evaluate,
    "Pod": pod_nodes.evaluate,
    "Retry": attempts.evaluate,
    "Steps": steps.evaluate,
    "Suspend": suspension.evaluate,
}
"""By node type."""

FEATURES: tuple[type[Feature], ...] = (
    # They are called in this order.
    attempts.LastRetry,
    LateArguments,
    CustomMetrics,
    ContainerChecks,
    Locks,
    Claims,
    Memoize,
    Artifacts,
    Resources,
    HttpRequests,
    ContainerSets,
    Daemons,
)
