"""Names, selectors and times, as people type them."""

import time
from datetime import datetime

import pytest

from podwake.errors import PodwakeError
from podwake.explain import parse
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.kinds.workload import Deployment, ReplicaSet
from podwake.model import selectors

NOW = datetime.fromisoformat("2027-11-02T09:00:00+01:00").timestamp()


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("meant", "forms"),
    [
        ("02T08:50", ["10m", "-10m", " 10M ", "10 min", "10 minutes ago", "600s", "8:50"]),
        ("02T07:30", ["1h30m", "1.5h", "1 hour 30 mins ago", "today 7:30", "7:30 AM"]),
        ("02T03:12", ["03:12", "3:12", "03:12:00", "02:12Z", "02:12 UTC", "2027-11-02 03:12"]),
        ("02T03:12", ["2027-11-02T02:12:00Z", "2027-11-02t04:12:00.000000000+02:00"]),
        ("02T03:12", ["2027-11-02 02:12:00 +0000 UTC"]),
        ("01T23:00", ["23:00", "11pm", "yesterday 23:00", "22:00z"]),
        ("02T00:00", ["2027-11-02", "today", "12am"]),
        ("02T09:00", ["now", "0s"]),
        ("02T08:58", ["now-2m", "now - 2 min", "1825142280", "1825142280000", "1825142280.0"]),
        ("02T08:37:11", ["Nov 02 08:37:11", "nov 2, 2027 8:37:11", "November 2 07:37:11 UTC"]),
        ("02T08:41", ["08:41 CET", "9:41 cest", "2:41 AM EST", "2027-11-02 08:41:00 +0100 CET"]),
    ],
)
def test_times(meant, forms):
    at = datetime.fromisoformat(f"2027-11-{meant}+01:00").timestamp()
    assert {form: parse.time(form, NOW) for form in forms} == dict.fromkeys(forms, at)


def test_weeks():
    assert {parse.time(form, NOW) for form in ("2w", "now-2w", "2 weeks ago")} == {NOW - 14 * 86400}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        *((text, "give a time such as") for text in ("10", "", "01/02/2027", "1y")),
        ("3:12 CST", "give an offset"),
        ("Nov 03 08:00", "in the future"),
        ("25:00", "hour must be in"),
        ("13pm", "from 1 to 12"),
        ("2027-02-30", "out of range|must be in range"),
        ("2027-11-03", "in the future"),
        ("2027-10-31 02:30", "add its offset"),
    ],
)
def test_a_time_that_is_unclear_is_refused(text, said):
    with pytest.raises(PodwakeError, match=said):
        parse.time(text, NOW)


@pytest.mark.parametrize(
    ("given", "flag", "namespace"),
    [
        ("deploy/web", None, None),
        ("deploy web", "shop", "shop"),
        ("Deployment.apps/Web", " shop", "shop"),
        ("deployments/shop/web", "shop", "shop"),
        ("shop/deploy/web", None, "shop"),
    ],
)
def test_targets(given, flag, namespace):
    found = parse.target(given.split(), (ReplicaSet, Deployment), flag)
    assert found == ((Deployment,), namespace, "web")


def test_a_word_for_another_kind_is_a_namespace():
    assert parse.target(["deploy/web"], (Pod,), None) == ((Pod,), "deploy", "web")


@pytest.mark.parametrize("given", ["", "shop/", "/web", "a/b/c", "bank/web", "we\x00b"])
def test_a_name_that_is_unclear_is_refused(given):
    with pytest.raises(PodwakeError):
        parse.target([given], (Pod,), "shop")


def test_a_day_without_a_year_can_be_last_years():
    assert parse.time("Dec 31 23:00", NOW) == parse.time("2026-12-31 23:00", NOW)


@pytest.mark.parametrize(
    ("since", "until", "minutes_ago"),
    [
        (None, None, (30, None)),
        ("", "1h", (90, 60)),
        (None, "09:05", (30, None)),
        ("08:00", "09:05", (60, None)),
        ("08:00", "2027-11-02 09:01", (60, None)),
        ("yesterday 09:00", "09:05", (1440, 1435)),
    ],
)
def test_periods(since, until, minutes_ago):
    assert tuple(at and (NOW - at) / 60 for at in parse.period(since, until, NOW)) == minutes_ago


def test_a_period_cannot_end_before_it_starts():
    with pytest.raises(PodwakeError, match="not after the start"):
        parse.period("10m", "03:00", NOW)


def test_kinds():
    assert {parse.kind(word) for word in ("pdb", "PodDisruptionBudgets.policy")} == {Budget}
    with pytest.raises(PodwakeError, match="did you mean deployments"):
        parse.kind("deploymnts")


def test_selectors():
    found = parse.selector("a=1, b == 2,c!=3,d in (x, y),e notin (z,w),k8s.io/f,!g,h=")
    assert selectors.render(found) == "a=1,b=2,c!=3,d in (x,y),e notin (z,w),k8s.io/f,!g,h="
    for text in "", ",", "a>x", "a=1 b=2", "a in x", "a: 1":
        with pytest.raises(PodwakeError, match="not a label selector"):
            parse.selector(text)
