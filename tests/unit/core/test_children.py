"""When a child's crashes count as a problem."""

import pytest

from podwake.runtime.children import Crashes


@pytest.mark.parametrize(
    ("ends", "now", "told"),
    [
        ([], 0, False),
        ([0, 6], 7, False),
        ([0, 6, 12], 13, True),
        ([0, 6, 12], 200, False),
        ([0, 1000, 2000], 2001, False),
        ([0, 1000, 1006, 1012], 1013, True),
    ],
)
def test_only_repeated_and_recent_crashes_are_a_problem(ends, now, told):
    crashes = Crashes("it")
    for at in ends:
        crashes.ended(1, at)
    assert crashes.problem(now) == ("it keeps ending, last with exit code 1: see its log" * told)
