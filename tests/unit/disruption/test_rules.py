import pytest

from podwake.controllers.disruption import rules
from podwake.controllers.disruption.index import Index
from podwake.controllers.disruption.rules import Given, Status
from podwake.controllers.disruption.scale import DENIED, GONE, Reading
from podwake.kinds.base import Owner, Requirement
from podwake.kinds.budget import Budget
from podwake.kinds.workload import Deployment, ReplicaSet
from tests.support.objects import NOW, SELECTS_WEB, Cluster, make, pod

PARENT = make(Deployment, "parent", replicas=7)
OWNER = make(ReplicaSet, "web", PARENT, replicas=4)
ABOVE = Owner("apps/v1", "Deployment", "parent", "parent")
SEVEN = [pod(f"p{n}", OWNER, ready=True) for n in range(7)]


def assess(objects, given=None, now=NOW, **spec):
    index = Cluster(Index, *objects, make(Budget, "b", **{"selector": SELECTS_WEB, **spec})).index
    return rules.assess(index, index.tallies["b"], Given(120, **given or {}), now)


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({"min_available": 5}, (6, 5, 6, 1)),
        ({"min_available": 9}, (6, 9, 6, 0)),
        ({"min_available": "50%"}, (7, 4, 6, 2)),
        ({"min_available": "100%"}, (7, 7, 6, 0)),
        ({"min_available": "1%"}, (7, 1, 6, 5)),
        ({"max_unavailable": 2}, (7, 5, 6, 1)),
        ({"max_unavailable": 0}, (7, 7, 6, 0)),
        ({"max_unavailable": 9}, (7, 0, 6, 6)),
        ({"max_unavailable": "50%"}, (7, 3, 6, 3)),
        ({}, (0, 0, 6, 0)),
        ({"max_unavailable": 1, "selector": None}, (0, 0, 0, 0)),
    ],
)
def test_each_form(spec, status):
    assert assess([PARENT, OWNER, *SEVEN[:6]], **spec).status == Status(*status)


def test_a_percentage_is_exact_where_floats_are_not():
    assert rules.desired_healthy(make(Budget, "b", min_available="7%"), 100) == 7


@pytest.mark.parametrize(
    "spec",
    [
        {"min_available": "5"},
        {"max_unavailable": "x%"},
        {"max_unavailable": "1.5%"},
        {"min_available": 1, "selector": (Requirement("app", "In"),)},
    ],
)
def test_an_error_closes_the_budget_and_keeps_its_other_numbers(spec):
    said = {"expected_pods": 3, "current_healthy": 2, "disruptions_allowed": 1}
    status = assess([PARENT, OWNER, *SEVEN], **spec, **said).status
    assert status.error and status == Status(3, 0, 2, 0, {}, status.error)


@pytest.mark.parametrize(
    ("logged", "readings", "ending", "outcome"),
    [
        ([PARENT, OWNER], {"parent": Reading(9)}, 0, 9),
        ([OWNER], {}, 0, (ABOVE,)),
        ([OWNER], {"parent": Reading(problem=GONE)}, 0, 4),
        ([OWNER], {"parent": Reading(problem=DENIED)}, 0, "Deployment parent may not be read"),
        ([PARENT], {"web": Reading(0, ABOVE, GONE)}, NOW, 7),
        ([PARENT], {"web": Reading(0, ABOVE, GONE)}, 0, "ReplicaSet web is gone"),
        ([PARENT], {"web": Reading(problem=GONE)}, NOW, "ReplicaSet web is gone"),
        (
            [],
            {"web": Reading(0, ABOVE, GONE), "parent": Reading(problem=GONE)},
            NOW,
            "ReplicaSet web is gone",
        ),
    ],
)
def test_owners_that_are_read_live(logged, readings, ending, outcome):
    objects = [*logged, pod("p", OWNER, deletion_at=ending)]
    status, unread, *_ = assess(objects, {"readings": readings}, max_unavailable=1)
    assert (unread or status.error or status.expected) == outcome


@pytest.mark.parametrize(
    ("evicted", "given", "later", "kept", "healthy"),
    [
        ({}, {}, 1, True, 0),
        ({}, {"fresh_at": NOW + 500}, 500, True, 0),  # overdue, but not yet read live
        ({}, {"present": ("a",)}, 119, True, 0),
        ({}, {"present": ("a",)}, 120, False, 1),
        ({"deletion_at": NOW + 30, "deletion_grace": 30}, {}, 1, False, 0),
        # It began to end before the eviction, so it may be an earlier namesake.
        ({"deletion_at": NOW + 20, "deletion_grace": 30}, {}, 1, True, 0),
        ({"created_at": NOW + 1}, {}, 1, False, 1),
        (None, {"fresh_at": NOW}, 500, True, 0),
        (None, {"fresh_at": NOW + 2}, 2, False, 0),
    ],
)
def test_when_an_eviction_stops_being_charged(evicted, given, later, kept, healthy):
    pods = [] if evicted is None else [pod("a", ready=True, **evicted)]
    found = assess(pods, given, NOW + later, min_available=0, disrupted_pods={"a": NOW})
    assert (bool(found.status.disrupted), found.status.healthy) == (kept, healthy)
    assert (found.wake_at is not None) == kept


def reporting(expected, desired, healthy, allowed, **fields):
    said = {"expected_pods": expected, "desired_healthy": desired, "current_healthy": healthy}
    return make(Budget, "b", disruptions_allowed=allowed, **said, **fields)


@pytest.mark.parametrize(
    ("budget", "status", "loosens", "found"),
    [
        (reporting(3, 2, 3, 1), Status(3, 2, 3, 1), False, []),
        (reporting(3, 2, 3, 1, generation=1), Status(3, 2, 3, 1), True, []),
        (reporting(3, 2, 3, 1), Status(3, 2, 2, 0), False, ["budget-too-open"]),
        (reporting(3, 2, 3, 1), Status(3, 2, 3, 0, error="x"), False, ["budget-too-open"]),
        (reporting(3, 2, 3, 0), Status(3, 2, 3, 0, error="x"), False, ["budget-broken"]),
        (reporting(3, 2, 2, 0), Status(3, 2, 3, 1), True, ["budget-status"]),
        (reporting(3, 2, 1, 0), Status(3, 2, 2, 0), True, ["budget-status"]),
        (reporting(5, 4, 1, 0), Status(3, 2, 1, 0), True, ["budget-status"]),
    ],
)
def test_a_status_against_the_reported_one(budget, status, loosens, found):
    assert rules.loosens(budget, status) == loosens
    assert [finding.rule for finding in rules.findings(budget, status)] == found


@pytest.mark.parametrize(
    ("fields", "at"),
    [
        ({}, NOW + 120),
        ({"disruption_reason": ""}, None),
        ({"disruption_reason": "TerminationByKubelet"}, None),
        ({"deletion_at": NOW}, None),
        ({"phase": "Failed"}, None),
    ],
)
def test_when_a_disruption_target_is_stale(fields, at):
    marked = {"disruption_reason": "PreemptionByScheduler", "disruption_at": NOW}
    assert rules.target_expires_at(pod("a", **marked | fields), 120) == at
