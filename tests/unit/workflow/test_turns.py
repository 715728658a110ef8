"""Passes take turns at checkpoints, so one that holds a lock there can stop them all for good."""

from concurrent.futures import ThreadPoolExecutor

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.advance import advance
from podwake.controllers.workflow.engine.cluster_state import ClusterState
from tests.unit.workflow.world import START, World, say


class Nothing(dict):
    """Says of every object that it does not exist."""

    def __contains__(self, ref):
        return True

    def __missing__(self, ref):
        return None


def test_another_pass_can_run_at_each_checkpoint(monkeypatch):
    monkeypatch.setattr(meter, "_CHECK_EVERY", 0)
    step = say("{{= 1 + 1 }}", name="a", when="a == a")
    cluster = ClusterState("busybox", resources=Nothing())
    given = World({"steps": [[step]]}).workflow, cluster, START
    with ThreadPoolExecutor(1) as other:
        plan = advance(*given, lambda: other.submit(advance, *given).result(timeout=20))
    assert len(plan.pod_requests) == 1
