"""The expression language, against the answers of the Go libraries that Argo uses."""

import json
import random
import re
from pathlib import Path

import pytest

from podwake.controllers.workflow.engine import expr, limits
from podwake.controllers.workflow.engine.errors import Abort, Invalid
from podwake.controllers.workflow.engine.expr import values
from podwake.controllers.workflow.engine.expr.functions import FUNCTIONS
from podwake.controllers.workflow.engine.substitution import Scope

LINES = Path(__file__).with_name("expressions.tsv").read_text().splitlines()
CASES = [line.split("\t") for line in LINES if "\t" in line]
PEOPLE = [{"name": "Ann", "age": 43, "tags": ["a"]}, {"name": "Bo", "age": 20, "ok": True}]
DOCUMENT = {"a": 1, "f": 1.5, "s": "x", "n": None, "a-b": {"c d": 2}, "l": [3, 1, 2], "e": []}
VARIABLES = {"v.s": "text", "v.n": "7", "v.m.a-b": "1"}
SCOPE = Scope((VARIABLES | {"doc": json.dumps(DOCUMENT | {"people": PEOPLE})}).get, 1_700_000_000)


@pytest.mark.parametrize(("source", "expected"), CASES, ids=[case[0] for case in CASES])
def test_agrees_with_go(source, expected):
    if expected == "ERROR":
        with pytest.raises(Invalid):
            SCOPE.evaluate(source)
    else:
        assert values.to_json(SCOPE.evaluate(source)) == expected


def test_any_arguments_give_a_value_or_a_clear_error():
    samples = "nil true 0 -1 3 2.5 1/0 0/0 9223372036854775807 '' 'a' '%' '$..*' '1' '(' [] [1,'a']"
    samples = [*samples.split(), "[[1],[]]", "{}", "{a:1}", "now()", "duration('1h')", "#"]
    signs = re.findall(r"\S+", "+ - * / % ** .. < == in matches contains ?? &&")
    rng = random.Random(1)
    sources = [f"({a}) {rng.choice(signs)} ({b})" for a in samples for b in samples]
    sources += [f"({a})[{b}]" for a in samples for b in samples]
    sources += [
        f"{name}({', '.join(rng.choices(samples, k=len(function.parameters) or 2))})"
        for name, function in FUNCTIONS.items()
        for _ in range(25)
    ]
    answered = 0
    for source in sources:
        try:
            answered += isinstance(expr.as_text(source, SCOPE.evaluate(source)), str)
        except (Invalid, Abort):
            continue
    assert answered > 500


DOUBLED = "reduce(1..60, [#acc, #acc], 0)"


@pytest.mark.parametrize(
    "source",
    [
        "1..9999999999",
        "repeat('a', 9999999999)",
        "reduce(1..60, #acc + #acc, 'a')",
        "let a = repeat('a', 99999); replace(a, '', a)",
        "let a = repeat('a', 99999); join(map(1..9999, a))",
        "let a = repeat('a', 9999); sprig.regexReplaceAll('a', a, a)",
        "sprig.indent(9999999999, 'a')",
        "sprig.until(9999999999)",
        "len(map(1..9999, 1..9999))",
        "let a = repeat('a', 99999); len(sort(map(1..999, a)))",
        "len(repeat('😀', 400000))",
        *(f"{function}({DOUBLED})" for function in ("toJson", "string", "flatten", "max")),
        f"jsonpath({DOUBLED}, '$..*')",
    ],
)
def test_memory_is_bounded(source, monkeypatch):
    monkeypatch.setattr(limits, "PASS_BYTES", 1 << 20)
    with pytest.raises(Abort, match="MiB"):
        SCOPE.evaluate(source)


@pytest.mark.parametrize(
    "source", [f"{DOUBLED} == {DOUBLED}", "let a = 1..9999; all(a, all(a, all(a, true)))"]
)
def test_time_is_bounded(source, monkeypatch):
    monkeypatch.setattr(limits, "PASS_SECONDS", 0.05)
    with pytest.raises(Abort, match="CPU time"):
        SCOPE.evaluate(source)


@pytest.mark.parametrize(
    "source", ["repeat('a', 9000000)", "let a = repeat('<', 5000000); toJson([a, a])"]
)
def test_no_string_is_so_long_that_one_call_on_it_holds_up_other_passes(source):
    with pytest.raises(Invalid, match="a string would have over 8388608 characters"):
        SCOPE.evaluate(source)


def test_a_search_from_the_end_does_not_take_quadratic_time():
    source = "let a = repeat('a', 500000); lastIndexOf(repeat(a, 8), a + 'b' + a)"
    assert SCOPE.evaluate(source) == -1


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("false ? sprig.uuidv4() : 1", "the function sprig.uuidv4 is not supported by podwake"),
        ("now().Zone()", "the method Zone is not supported by podwake"),
        ("trim()", "not enough arguments to call trim"),
        ("1 + * 2", "cannot parse it at column 5"),
        ("1" * 70_000, "longer than"),
    ],
    ids=range(5),
)
def test_check_names_the_problem(source, problem):
    with pytest.raises(Invalid, match=f"^here: .*{problem}"):
        expr.check(source, "here")


def test_deep_nesting_is_an_error():
    with pytest.raises(Invalid, match="nested too deeply"):
        SCOPE.evaluate("[" * 5000 + "]" * 5000)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("sprig.divf(1, 0)", "sprig.divf: division by zero"),
        ("sprig.chunk(0, [1])", "the size is not positive"),
        ("fromPairs([['a']])", "each pair must have a key and a value"),
        ("date('soon', '2006-01-02')", "'soon' is not a time in the layout '2006-01-02'"),
        ("timezone(repeat('a/', 99999) + 'a')", "the time zone 'a/a/.*' is not known"),
        ("repeat('a', 1000) matches repeat('(a?)', 1000)", "too complex for so long a text"),
    ],
)
def test_an_error_names_its_cause(source, problem):
    with pytest.raises(Invalid, match=problem):
        SCOPE.evaluate(source)
