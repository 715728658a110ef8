import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from podwake.controllers.workflow.engine import depends, loops, names, times, when
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec import Sequence, Step, Task
from podwake.controllers.workflow.engine.substitution import Scope


def scope(values):
    return Scope(values.get)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("heads == heads", True),
        ("heads != heads", False),
        ("'a b' == \"a b\"", True),
        ("1 == 1.0", True),
        ("1 == '1'", False),
        ("1 == true", False),
        ("9 < 10", True),
        ("'9' < '10'", False),
        ("1 + 2 * 3 == 7 && 7 % 4 == 3 && 2 ** 3 == 8 && -1 < 0", True),
        ("true || false && false", True),
        ("!(a == b) && ( x == y ||\n z == z )", True),
        ("false && 1 / 0 == 1", False),
        ("heads =~ hea", True),
        ("heads !~ '^t.*s$'", True),
        ("b in (a, b)", True),
        ("inner == inner", True),
        ("1 > 2 ? true : false", False),
        ("a + 1 == a1", True),
        (f"'{'a' * 5000}!' =~ '^(a+)+$'", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_when(expression, expected):
    assert when.holds(expression) is expected


@pytest.mark.parametrize(
    "expression",
    [
        *("", "heads", " == heads", "a == b c", "1 < a", "1 / 0 == 1", "a =~ '('", "9**999 > 1"),
        *("__import__('os').getpid() == 1", "!" * 5000 + "true", "a" * 70_000 + " == a"),
    ],
    ids=lambda value: value[:40],
)
def test_when_refuses(expression):
    with pytest.raises(Invalid, match="Invalid 'when' expression"):
        when.holds(expression)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a", True),
        ("a && b-2", False),
        ("b-2 && b-2 || a", True),
        ("b-2 && (b-2 || a)", False),
        ("!b-2 && b-2.Failed", True),
        ("!(a.Succeeded || b-2.Errored)", False),
    ],
)
def test_depends(expression, expected):
    results = {("a", None), ("a", "Succeeded"), ("b-2", "Failed")}
    task = Task(name="t", depends=expression)
    assert depends.satisfied(task, lambda *term: term in results) is expected


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.text() | st.sampled_from(["{{item}}", '","x":"', "\\1", "{{= 1 }}"]))
def test_a_value_stays_data(value):
    rendered = scope({"item": value}).render({"args": ["<{{ item }}>", "{{ .Other }}"], "n": 1})
    assert rendered == {"args": [f"<{value}>", "{{ .Other }}"], "n": 1}


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [
        (Sequence(count="2"), ["0", "1"]),
        (Sequence(count=0), []),
        (Sequence(start="5", end=3), ["5", "4", "3"]),
        (Sequence(start=9, count=2, format="u%02X"), ["u09", "u0A"]),
    ],
)
def test_sequences(sequence, expected):
    assert loops.items(Step(name="s", with_sequence=sequence), scope({})) == expected


@pytest.mark.parametrize(
    "sequence",
    [
        Sequence(),
        Sequence(count=10**12),
        Sequence(count="x"),
        Sequence(count=1, format="%9999999d"),
    ],
)
def test_bad_sequences(sequence):
    with pytest.raises(Invalid):
        loops.items(Step(name="s", with_sequence=sequence), scope({}))


def test_names_are_those_that_the_cli_computes():
    node = names.node_id("wf", "wf[0].a")
    assert node == "wf-3986212215"
    assert names.pod_name("wf", node, "say") == "wf-say-3986212215"
    assert names.pod_name("wf", node, "") == node
    assert names.pod_name("wf", names.node_id("wf", "wf"), "say") == "wf"
    assert len(names.pod_name("wf", node, "t" * 300)) == 253
    assert loops.suffix(1, {"b": "f(x)", "a": 1}) == "(1:a:1,b:fx)"


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1m30s", 90), ("1.5h", 5400)])
def test_durations(text, seconds):
    assert times.parse_duration(text, "field") == seconds
