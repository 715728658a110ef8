"""The comparison of answers notices what matters, and only that."""

import pytest

from tests.upgrade.answers import changes

FACT = {"text": "it was gone", "at": "10:00"}
OLD = {
    "cause": "eviction",
    "conclusion": "Evicted.",
    "evidence": [FACT],
    "items": [{"reason": "A"}],
}


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        ({"conclusion": "It was evicted.", "actor": "alice"}, False),
        ({"evidence": [{"text": "new"}, FACT | {"text": "it went"}]}, False),
        ({"items": [{"reason": "A", "added": 1}]}, False),
        ({"cause": "taint"}, True),
        ({"conclusion": None}, True),
        ({"evidence": [FACT | {"at": "10:01"}]}, True),
        ({"items": [{"reason": "B"}]}, True),
        ({"items": [{}]}, True),
        ({"items": []}, True),
    ],
)
def test_changes(edit, changed):
    old = {"question": ["why"], "exit_code": 0, "answer": OLD}
    assert bool(changes(old, old | {"answer": OLD | edit})) == changed
