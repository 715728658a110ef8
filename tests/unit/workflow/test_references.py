from podwake.controllers.workflow.references import Defaults
from podwake.errors import Unreachable
from podwake.runtime.api import Outcome

ABSENT = Outcome(None, None, 0, 0)


def test_a_read_serves_the_workflows_that_arrived_before_it_and_no_later_one():
    defaults = Defaults("argo")
    first, second = defaults.arrive(), defaults.arrive()
    reads = defaults.reads("ns", first)
    assert len(reads) == 2 and reads == defaults.reads("ns", second)
    late = defaults.arrive()
    assert not set(reads) & set(defaults.reads("ns", late))
    for read in reads:
        defaults.after(read, ABSENT)
    assert list(defaults.known("ns", second).values()) == [None, None]
    assert not defaults.reads("ns", second)
    assert not defaults.known("ns", late)
    assert [read.ref.namespace for read in defaults.reads("other", second)] == [""]


def test_a_read_with_no_answer_proves_nothing():
    defaults = Defaults("")
    arrival = defaults.arrive()
    [read] = defaults.reads("ns", arrival)
    defaults.after(read, Outcome(None, Unreachable("no answer"), 0, 0))
    assert not defaults.known("ns", arrival)
