"""The verdicts, advice and warnings of `why drain`."""

import pytest

from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.kinds.autoscaler import Autoscaler
from podwake.kinds.base import Condition, Owner, Requirement
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.node import Node, Taint
from podwake.kinds.pod import Container
from podwake.kinds.pod_spec import Toleration
from podwake.kinds.template import Template
from podwake.kinds.volume import Volume, VolumeClaim
from podwake.kinds.workload import ReplicaSet, StatefulSet
from podwake.model.audit import RefusedEvictions
from tests.support.objects import NOW, make
from tests.unit.drain.world import World, app, outcome, spec, spread, term, two_nodes

CRASHING = {"ready": False, "containers": (Container("app", reason="CrashLoopBackOff"),)}
PRIMARY = (Requirement("role", "In", ("primary",)),)
UNREACHABLE = "node.kubernetes.io/unreachable"
PAIR = ["n1", "n1"]


@pytest.fixture
def world():
    return two_nodes()


def test_pods_go_in_turn_if_their_replacements_have_somewhere_to_go(world):
    world.workload("web", PAIR, budget=1)
    assert outcome(world.drain()) == ("paced", "paced") and world.drain().goes_through
    assert outcome(world.drain("n1", "n2")) == ("blocked", "no-room")
    assert world.drain("n1", "n2", surge=1).verdict == "paced"


@pytest.mark.parametrize(
    ("pod", "why"),
    [
        (spec(node_selector={HOSTNAME: "n1"}), "1 outside its node selector or affinity"),
        (spec(2000), "1 short of cpu"),
        (spec(pod_anti_affinity=term("db")), "1 ruled out by pod anti-affinity"),
    ],
)
def test_a_replacement_that_fits_nowhere_blocks(world, pod, why):
    world.workload("db", ["n2"], spec(3000))
    world.workload("web", PAIR, pod, budget=1)
    answer = world.drain()
    assert outcome(answer) == ("blocked", "no-room") and not answer.goes_through
    assert why in answer.obstacles[0].explanation
    assert answer.obstacles[0].workloads == ["ReplicaSet web"]


def test_a_pass_does_not_depend_on_who_takes_the_last_room(world):
    world.workload("db", ["n2"], spec(2500))
    world.workload("web", PAIR, spec(1000), budget=1)
    assert world.drain().verdict == "paced"
    world.workload("cache", ["n1"], spec(1000))
    assert outcome(world.drain()) == ("uncertain", "tight")
    assert world.drain(surge=1).verdict == "paced"


@pytest.mark.parametrize(
    ("pod", "named"),
    [
        (spec(scheduler="volcano"), "another scheduler, volcano"),
        (spec(resource_claims=("gpu",)), "claims devices"),
        (spec(claims=("data",)), "not bound"),
        (spec(ephemeral_claims=1), "needs a new volume"),
        (spec(vertically_scaled=True), "Vertical Pod Autoscaler"),
        (spec(2000, priority=9), "preempt"),
    ],
)
def test_what_cannot_be_judged_is_named(world, pod, named):
    world.workload("db", ["n2"], spec(3000))
    world.workload("web", PAIR, pod, budget=1)
    answer = world.drain()
    assert (answer.verdict, answer.confidence) == ("uncertain", "unknown")
    assert named in answer.conclusion and not answer.goes_through


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"template": Template(spec(gates=("quota",)))}, "scheduling gate quota"),
        ({"template": Template(spec(node_selector={"a": "b"}))}, "template of ReplicaSet web"),
        ({"template_labels": {}}, "does not give to a new pod"),
        ({"failure": "FailedCreate"}, "FailedCreate"),
        ({"deletion_at": NOW}, "being deleted"),
    ],
)
def test_a_replacement_that_may_differ_or_never_come_is_a_doubt(world, changes, named):
    world.put(world.workload("web", PAIR, budget=1), **changes)
    assert world.drain().verdict == "uncertain" and named in world.drain().conclusion


def test_other_doubts_about_replacements(world):
    world.workload("web", PAIR, spec(claims=("data",)), budget=1)
    world.put(make(Volume, "pv", namespace=""))
    claim = world.put(make(VolumeClaim, "data", volume="pv", access_modes=("ReadWriteMany",)))
    assert world.drain().verdict == "paced"
    world.put(claim, access_modes=("ReadWriteOnce",))
    assert "share the claim data" in world.drain().conclusion
    world.workload("web", PAIR, spec(tolerations=(Toleration(operator="Exists"),)))
    world.node("n3", ready=False, taints=(Taint(UNREACHABLE, "NoSchedule"),))
    assert "put on n3, which is not ready" in world.drain().conclusion


def test_an_autoscaler_is_named_and_not_counted_on(world):
    world.change("n2", Node, unschedulable=True, labels={"karpenter.sh/nodepool": "x"})
    world.workload("web", PAIR, budget=1)
    assert "Karpenter may add a node" in world.drain().conclusion
    assert (world.drain().verdict, world.drain(surge=1).verdict) == ("uncertain", "paced")


def test_records_from_before_placement_was_recorded_do_not_pass_a_paced_drain(world):
    world.workload("web", ["n1", "n2"], budget=1)
    world.change("web-0", spec=None)
    assert world.drain().verdict == "clear"
    world.change("web-1", node="n1", spec=None)
    assert world.drain().verdict == "uncertain" and "not recorded" in world.drain().conclusion


def test_an_eviction_that_no_budget_refused_points_to_a_webhook(world):
    world.workload("web", ["n1"])
    world.refused = [RefusedEvictions("shop", "web-0", "ops", "", 429, "", "kubectl", 3, 1.0, NOW)]
    assert world.drain().verdict == "uncertain" and "webhook" in world.drain().conclusion
    assert world.drain(disable_eviction=True).verdict == "clear"


def test_stale_history_passes_nothing(world):
    world.fresh_at = NOW - 60
    answer = world.drain()
    assert (answer.goes_through, answer.confidence) == (False, "unknown")
    assert "cannot tell" in answer.conclusion and "would go through" not in answer.conclusion


def test_flags_mean_what_they_mean_to_kubectl(world):
    world.pod("agent", "n1", world.put(make(DaemonSet, "agent")), spec=spec(empty_dir=True))
    world.pod("static", "n1", mirror=True)
    world.pod("done", "n1", phase="Succeeded", spec=spec(empty_dir=True))
    assert world.drain(ignore_daemonsets=True).verdict == "clear"
    assert [one.name for one in world.drain().evictions] == ["done"]
    assert "for want of --ignore-daemonsets" in world.drain(force=True).conclusion
    world.workload("cache", ["n1"], spec(empty_dir=True), budget=0)
    assert "want of --delete-emptydir-data" in world.drain(ignore_daemonsets=True).conclusion
    assert world.drain(ignore_daemonsets=True, pod_selector="app!=cache").verdict == "clear"
    world.pod("orphan", "n1", make(DaemonSet, "gone"))
    answer = world.drain(disable_eviction=True)
    assert answer.flags == ["--ignore-daemonsets", "--delete-emptydir-data", "--force"]
    assert answer.goes_through and " ".join(answer.flags) in answer.conclusion


def test_what_a_drain_that_goes_through_still_costs(world):
    world.workload("single", ["n1"])
    world.workload("cache", ["n1", "n2"], spec(empty_dir=True))
    world.workload("pinned", ["n1", "n2"], spec(node_selector={HOSTNAME: "n1"}))
    world.workload("sticky", ["n1", "n2"], spec(tolerations=(Toleration(operator="Exists"),)))
    world.pod("bare", "n1")
    for kind in "Job", "Workflow":
        world.pod(kind.lower(), "n1", owner_kind=kind, owner_name="nightly", owner_uid=kind)
    answer = world.drain()
    assert answer.verdict == "clear"
    assert {cost.kind: cost.workload for cost in answer.costs} == {
        "bare-pod": "pod bare",
        "downtime": "ReplicaSet single",
        "empty-dir": "ReplicaSet cache",
        "job": "Job nightly",
        "returns": "ReplicaSet sticky",
        "stranded": "ReplicaSet pinned",
        "workflow-step": "Workflow nightly",
    }


def test_waiting_helps_while_the_pod_elsewhere_starts_but_not_once_it_crashes(world):
    world.workload("web", ["n1", "n2"], budget=1)
    world.change("web-1", ready=False, created_at=NOW - 10)
    assert outcome(world.drain()) == ("waiting", "starting")
    ran = (Container("app", state="running", started_at=NOW - 9),)
    world.change("web-1", containers=ran, ready_at=NOW)
    assert outcome(world.drain()) == ("blocked", "unhealthy")
    world.change("web-1", ready_at=0, **CRASHING)
    (obstacle,) = world.drain().obstacles
    assert [(pod.name, pod.node) for pod in obstacle.unhealthy] == [("web-1", "n2")]
    assert (obstacle.pods, obstacle.fix) == (["web-0"], "get web-1 ready")


@pytest.mark.parametrize(
    ("kind", "seconds", "verdict"),
    [
        (ReplicaSet, 300, "waiting"),
        (ReplicaSet, 60, "blocked"),
        (ReplicaSet, None, "blocked"),
        (StatefulSet, 300, "blocked"),
    ],
)
def test_a_pod_on_a_dead_node_is_waited_for_until_its_toleration_ends(
    world, kind, seconds, verdict
):
    died = NOW - 240
    world.node("n3", ready=False, ready_at=died, taints=(Taint(UNREACHABLE, "NoExecute", died),))
    pod = spec(tolerations=(Toleration(UNREACHABLE, "Exists", "", "NoExecute", seconds),))
    world.workload("web", ["n1", "n3"], pod, kind, budget=1)
    world.change("web-1", ready=False)
    (obstacle,) = world.drain().obstacles
    assert obstacle.verdict == verdict
    assert obstacle.explanation.endswith("in 1m") if verdict == "waiting" else "n3" in obstacle.fix


@pytest.mark.parametrize("limit", [{"min_available": 1}, {"max_unavailable": 1}])
def test_a_budget_over_only_the_primary_and_one_that_an_operator_owns(world, limit):
    world.workload("db", ["n1", "n2", "n2"], kind=StatefulSet)
    world.change("db-0", labels={"app": "db", "role": "primary"})
    budget = world.budget("db", selector=PRIMARY, **limit)
    (obstacle,) = world.drain().obstacles
    assert "covers 1 of its owner's 3 pods" in obstacle.explanation
    assert obstacle.problem == "partial" and "missing" not in obstacle.fix
    world.put(budget, owners=(Owner("postgresql.cnpg.io/v1", "Cluster", "db", "x"),))
    answer = world.drain()
    assert outcome(answer) == ("uncertain", "operator") and not answer.obstacles[0].command
    assert "Cluster db owns it, and may move" in answer.conclusion
    told = " ".join(fact.text for _, facts in answer.sections() for fact in facts)
    assert "will not help" not in told


def test_no_fix_edits_a_budget_that_a_controller_owns(world):
    world.workload("web", PAIR, spec(node_selector={HOSTNAME: "n1"}))
    world.budget("web", max_unavailable=1, owner_kind="Kafka", owner_name="k", owner_uid="k")
    (obstacle,) = world.drain().obstacles
    assert not obstacle.command and "Kafka k owns the budget" in obstacle.fix
    world.budget("extra", selector=app("web"), max_unavailable=1)
    assert world.drain().obstacles[0].command == "kubectl -n shop delete pdb/extra"


@pytest.mark.parametrize(
    ("limit", "fix"),
    [
        ({"min_available": 2}, "scale ReplicaSet web up to 3"),
        ({"min_available": "100%"}, "replace minAvailable 100% by maxUnavailable: 1"),
        ({"max_unavailable": 0}, "replace maxUnavailable 0 by maxUnavailable: 1"),
    ],
)
def test_a_budget_that_can_never_allow(world, limit, fix):
    world.workload("web", ["n1", "n2"])
    world.budget("web", **limit)
    answer = world.drain()
    assert outcome(answer) == ("blocked", "never") and answer.obstacles[0].fix.startswith(fix)
    world.put(make(Autoscaler, "web", target_kind="ReplicaSet", target_name="web"))
    assert "maxUnavailable: 1" in world.drain().obstacles[0].fix


@pytest.mark.parametrize("limit", [1, "50%"])
def test_a_budget_that_needs_a_controller_where_there_is_none(world, limit):
    world.pod("bare", "n1", labels={"app": "bare"})
    world.budget("bare", max_unavailable=limit)
    (obstacle,) = world.drain().obstacles
    assert obstacle.problem == "unmanaged" and "by minAvailable: 0" in obstacle.fix


@pytest.mark.parametrize("nodes", [["n1"], PAIR])
def test_pods_that_never_turn_ready_need_no_more_replicas(world, nodes):
    world.workload("web", nodes)
    for number in range(len(nodes)):
        world.change(f"web-{number}", **CRASHING)
    world.budget("web", min_available=1)
    (obstacle,) = world.drain().obstacles
    assert obstacle.fix.startswith("get web-0") and "AlwaysAllow" in obstacle.command


def test_a_closed_budget_is_not_called_blocked_if_the_drain_may_place_its_pending_pod():
    def with_pending(**rules):
        world = World()
        world.node("n1", cpu=1000)
        world.node("n2", cpu=rules.pop("room"), zone="b")
        world.workload("db", ["n1"])
        world.workload("web", ["n1", ""], spec(600, **rules), budget=1)
        waits = {"phase": "Pending", "ready": False, "unscheduled": Condition("PodScheduled")}
        world.change("web-1", **waits)
        return world

    assert outcome(with_pending(room=500).drain()) == ("blocked", "unhealthy")
    assert outcome(with_pending(room=500).drain(surge=1)) == ("uncertain", "unhealthy")
    follower = with_pending(room=2000, pod_affinity=term("db")).drain()
    assert outcome(follower) == ("uncertain", "unhealthy")
    assert "web-1 may find a node" in follower.conclusion
    assert with_pending(room=500, pod_affinity=term("db")).drain().verdict == "blocked"


def test_a_budget_that_allows_one_has_all_its_other_pods_on_nodes():
    world = World()
    for name, zone in ("n1", "a"), ("n2", "b"), ("n3", "a"), ("n4", "b"):
        world.node(name, zone=zone)
    # Were the pod of zone a on no node, the spread would keep the others out of zone b.
    for name, node, zone in ("a", "n1", "a"), ("b", "n2", "b"), ("c", "n2", "b"):
        pod = spec(node_selector={ZONE: zone}, spread=spread("web", honors_affinity=False))
        owner = world.workload(name, [node], pod)
        world.put(owner, template_labels={"app": "web"})
        world.change(f"{name}-0", labels={"app": "web"})
    world.budget("web", min_available=2)
    assert world.drain("n1", "n2").verdict == "paced"


def test_nodes_are_drained_in_the_order_given():
    world = World()
    world.node("n1", cpu=1000)
    world.node("n2", cpu=2000)
    world.node("spare", cpu=1000)
    world.workload("db", ["n1"], spec(1000))
    world.workload("large", ["n2"], spec(2000))
    world.budget("both", selector=(), min_available=1)
    assert world.drain("n1", "n2").verdict == "paced"
    assert not world.drain("n2", "n1").goes_through
    world.workload("leaving", ["n2"], spec(1000), StatefulSet)
    world.change("leaving-0", deletion_at=NOW + 10)
    assert not world.drain("n1", "n2").goes_through
