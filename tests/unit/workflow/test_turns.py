"""Passes take turns at checkpoints, so one that holds a lock there can stop them all for good."""

from concurrent.futures import ThreadPoolExecutor

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.advance import advance
from podwake.controllers.workflow.engine.cluster_state import ClusterState
from tests.unit.workflow.world import START, World, say


def test_another_pass_can_run_at_each_checkpoint(monkeypatch):
    monkeypatch.setattr(meter, "_CHECK_EVERY", 0)
    step = say("{{= 1 + 1 }}", name="a", when="a == a")
    given = World({"steps": [[step]]}).workflow, ClusterState("busybox"), START
    with ThreadPoolExecutor(1) as other:
        plan = advance(*given, lambda: other.submit(advance, *given).result(timeout=20))
    assert len(plan.pod_requests) == 1
