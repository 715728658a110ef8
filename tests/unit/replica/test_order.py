from itertools import combinations
from random import Random

import pytest

from podwake.controllers.replica.order import compare, victims
from tests.support.objects import NOW, pod

CROWDING = {"crowded": 3, "quiet": 1}
KEPT = {"node": "quiet", "ready": True, "ready_at": NOW - 900, "created_at": NOW - 900}
# In order of precedence, what makes a pod go before one that is KEPT.
FAULTS = [
    ("unscheduled", {"node": ""}),
    ("not running", {"phase": "Pending"}),
    ("not ready", {"ready": False}),
    ("lower deletion cost", {"deletion_cost": -1}),
    ("on a node with more replicas", {"node": "crowded"}),
    ("ready for less time", {"ready_at": NOW - 9}),
    ("more restarts", {"restarts": 1}),
    ("more restarts", {"sidecar_restarts": 1}),
    ("newer", {"created_at": NOW - 9}),
]


def goes_first(a, b, why):
    # The UIDs favour the other outcome.
    a, b = pod("z", **KEPT | a), pod("a", **KEPT | b)
    (step, told), (back, told_back) = compare(a, b, CROWDING, NOW), compare(b, a, CROWDING, NOW)
    assert (step < 0 < back, told, told_back) == (True, why, why)


@pytest.mark.parametrize(("first", "second"), list(combinations([*FAULTS, ("", {})], 2)))
def test_each_criterion_outranks_every_later_one(first, second):
    goes_first(first[1], second[1], first[0])


@pytest.mark.parametrize(
    ("a", "b", "why"),
    [
        ({"phase": ""}, {"phase": "Unknown"}, "not running"),
        ({"phase": "Unknown"}, {}, "not running"),
        ({"ready_at": 0}, {"ready_at": NOW}, "ready for less time"),
        ({"ready_at": NOW + 5}, {"ready_at": NOW - 1}, "ready for less time"),
        ({"ready": False, "restarts": 1}, {"ready": False, "ready_at": NOW}, "more restarts"),
        ({"created_at": 0}, {"created_at": NOW}, "newer"),
    ],
)
def test_edges(a, b, why):
    goes_first(a, b, why)


def test_unequal_ages_within_a_power_of_two_leave_it_to_the_uid():
    older = pod("a", **KEPT | {"ready_at": NOW - 1000})
    restarted = pod("z", **KEPT | {"restarts": 9})
    assert compare(older, restarted, {}, NOW) == (-1, "a tie")


def test_victims_do_not_depend_on_the_order_of_arrival():
    random = Random(1)
    pods = [
        pod(f"p{n}", ready=True, ready_at=NOW - random.randrange(9), restarts=random.randrange(3))
        for n in range(30)
    ]
    chosen = victims(pods, 10, (), NOW, ())
    assert all(victims(random.sample(pods, 30), 10, (), NOW, ()) == chosen for _ in range(20))


def test_a_pod_whose_deletion_may_yet_land_goes_first():
    tried, unscheduled = pod("tried", **KEPT), pod("unscheduled")
    assert victims([unscheduled, tried], 1, (), NOW, {"tried"}) == [tried]
