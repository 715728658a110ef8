"""What `status` concludes from the workers' rows and ingest's progress."""

import pytest

from podwake.kinds.registry import KINDS
from podwake.log.topics import Layout
from podwake.model.entries import KindProgress, Progress
from podwake.model.roster import Partition, Roster, Worker
from podwake.runtime.health import Log, assess
from podwake.settings import Settings
from podwake.store.health import Recorded

NOW = 1_000_000.0
TWIN = "the built-in controller is active"


def worker(name="a:1", enforce=True, started=100, seen=1, clock=0, stopped=False, problem=""):
    """Times are in seconds ago."""
    return Worker(name, enforce, NOW - started, NOW - seen, NOW - seen + clock, stopped, problem)


def part(name="a:1", mode="enforcing", note=None, seen=1, age=1, token="token"):
    return Partition(0, name, token, NOW - seen, "log", {}, NOW - age, mode, note)


def report(partitions, workers, ingest_age=1, ingest_runs=True, enforce=(), own_clock=0, skew=0):
    at = NOW - ingest_age
    kinds = {kind: KindProgress(proven_at=at) for kind in KINDS}
    progress = Progress(1, at, "log", "", "i:1", kinds, {}, clock_skew=skew)
    log = Log(Layout("log", 2, {}), {}, progress, ingest_runs)
    recorded = Recorded({"replica": Roster(NOW, partitions, workers)}, [], [], own_clock)
    return assess(Settings(enforce=frozenset(enforce)), log, recorded, NOW + own_clock)


OBSERVED = [part("b:1", "observing")] * 2
OBSERVER = worker("b:1", enforce=False)
CASES = {
    "enforcing": ([part()] * 2, [worker(), OBSERVER], ""),
    "observing": (OBSERVED, [OBSERVER], ""),
    "a twin": ([part(mode="observing", note=TWIN)] * 2, [worker()], TWIN),
    "an enforcer stopped": ([part(token=None)] * 2, [worker(stopped=True)], "nothing enforces"),
    "an enforcer of 0.1.0 stopped": ([part(token=None)] * 2, [], "nothing enforces"),
    "an observer stopped": (
        [part(mode="observing", token=None)] * 2,
        [worker(enforce=False, stopped=True)],
        "",
    ),
    "a worker died": ([part(), part("c:1", seen=60, age=60)], [worker()], "1 of 2 partitions"),
    "an observer of 0.1.0": ([part(), OBSERVED[0]], [worker()], "b:1 only observes"),
    "a stray observer is left": (OBSERVED, [worker(seen=50), OBSERVER], "enforced are gone"),
    "turned off": (OBSERVED, [worker(seen=50), worker("b:1", False, started=49)], ""),
    "failing writes": ([part()] * 2, [worker(problem="cannot close")], "cannot close"),
    "a wrong clock": ([part()] * 2, [worker(), worker("c:1", clock=-60)], "of c is 60s behind"),
    "a proof from the future": ([part(age=-60)] * 2, [worker()], "behind the log"),
    "behind": ([part(age=20)] * 2, [worker()], "behind the log"),
}


@pytest.mark.parametrize(("partitions", "workers", "cause"), CASES.values(), ids=CASES)
def test_each_trouble_is_one_problem(partitions, workers, cause):
    found = report(partitions, workers)
    assert found.healthy == (not cause)
    assert [cause in problem for problem in found.problems] == ([True] if cause else [])


def test_a_service_that_waits_for_ingest_is_not_blamed():
    stale = [part(mode="observing", note="the log is stale", age=60)] * 2
    found = report(stale, [worker()], ingest_age=60, ingest_runs=False)
    assert found.problems == ["ingest: no worker is running"] and not found.fresh
    rows = [(service.state, service.owners) for service in found.services]
    assert rows == [("stale", {}), ("waiting", {"a:1": 2})]


def test_the_askers_settings_say_what_should_enforce():
    assert report(OBSERVED, [OBSERVER], enforce=("replica", "workflow")).problems == [
        "replica: named in PODWAKE_ENFORCE, but its workers only observe",
        "workflow: named in PODWAKE_ENFORCE, but never started",
    ]


@pytest.mark.parametrize("own_clock", [-3600, 3600])
def test_the_askers_clock_does_not_matter(own_clock):
    assert report([part()] * 2, [worker()], own_clock=own_clock).healthy
    assert not report([part(age=60)] * 2, [worker()], own_clock=own_clock).healthy


def test_an_ingest_whose_clock_is_ahead_is_named():
    (problem,) = report([part()] * 2, [worker()], ingest_age=-3600).problems
    assert problem.startswith("ingest: the clock of i is 3600s ahead")


def test_an_ingest_whose_clock_is_behind_is_named_and_not_taken_for_late():
    (problem,) = report([part(age=60)] * 2, [worker()], ingest_age=60, skew=-59).problems
    assert problem.startswith("ingest: the clock of i is 59s behind the API server's")


def test_an_observer_stands_by_for_an_enforcer_of_the_previous_release():
    assert Roster(NOW, [part(), OBSERVED[0]], [OBSERVER]).has_enforcer()
    assert not Roster(NOW, [part(seen=60), OBSERVED[0]], [OBSERVER]).has_enforcer()
