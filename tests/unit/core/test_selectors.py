import random

import pytest

from podwake.kinds.base import Requirement
from podwake.model import selectors

LABELS = {"app": "web", "tier": ""}


@pytest.mark.parametrize(
    ("requirement", "matches", "text"),
    [
        (("app", "In", ("web",)), True, "app=web"),
        (("app", "In", ("a", "b")), False, "app in (a,b)"),
        (("tier", "In", ("",)), True, "tier="),
        (("zone", "In", ("",)), False, "zone="),
        (("app", "NotIn", ("web",)), False, "app!=web"),
        (("zone", "NotIn", ("a", "b")), True, "zone notin (a,b)"),
        (("tier", "Exists"), True, "tier"),
        (("zone", "Exists"), False, "zone"),
        (("tier", "DoesNotExist"), False, "!tier"),
        (("zone", "DoesNotExist"), True, "!zone"),
    ],
)
def test_each_operator(requirement, matches, text):
    selector = (Requirement(*requirement),)
    assert selectors.valid(selector)
    assert selectors.matches(selector, LABELS) is matches
    assert selectors.render(selector) == text


def test_an_empty_selector_matches_all_and_a_missing_one_nothing():
    assert selectors.matches((), {})
    assert not selectors.matches(None, LABELS)


@pytest.mark.parametrize("bad", [("a", "In"), ("a", "Exists", ("b",)), ("a", "Gt", ("1",))])
def test_invalid_requirements(bad):
    assert not selectors.valid((Requirement(*bad),))


def random_requirement(rng):
    operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
    values = rng.choices("xyz", k=rng.randint(1, 3)) if "In" in operator else ()
    return Requirement(rng.choice("abc"), operator, tuple(values))


@pytest.mark.parametrize("seed", range(20))
def test_the_matcher_agrees_with_matching_everything_and_keeps_nothing(seed):
    rng = random.Random(seed)
    matcher, members, chosen = selectors.Matcher(), {}, {}
    for _ in range(300):
        name, namespace = str(rng.randrange(10)), rng.choice("mn")
        if rng.random() < 0.3:
            selector = tuple(random_requirement(rng) for _ in range(rng.randrange(3)))
            chosen[name] = namespace, rng.choice([selector, selector, None])
            matcher.select(name, *chosen[name])
        elif name in members:
            matcher.remove(name, *members.pop(name))
        else:
            members[name] = namespace, {k: rng.choice("xyz") for k in "abc" if rng.random() < 0.6}
            matcher.add(name, *members[name])
        pairs = sorted(
            (s, m)
            for s, (where, selector) in chosen.items()
            for m, (namespace, labels) in members.items()
            if where == namespace and selectors.matches(selector, labels)
        )
        assert sorted((s, m) for s in chosen for m in matcher.selected(s)) == pairs
        assert (
            sorted((s, m) for m in members for s in matcher.group(*members[m]).selected_by) == pairs
        )
    for name, member in members.items():
        matcher.remove(name, *member)
    for name in chosen:
        matcher.select(name, "m", None)
    assert not any(vars(matcher).values())
