"""Reads kinds, names, selectors and times as people type them."""

import difflib
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from podwake.errors import PodwakeError
from podwake.kinds import registry
from podwake.kinds.base import Object, Requirement
from podwake.model.selectors import Selector
from podwake.settings import duration, suggest

KINDS: dict[str, type[Object]] = {
    word: declared.record
    for declared in registry.KINDS.values()
    for word in (declared.name.lower(), declared.plural, *declared.short_names)
}
_KEY, _VALUE = r"([\w./-]+)", r"[\w.-]*"
_TERM = re.compile(
    rf"\s*(?:!\s*{_KEY}|{_KEY}(?:\s*(==?|!=)\s*({_VALUE})|\s+(in|notin)\s*\(([\w., -]+)\))?)\s*"
)
_COMPARISON = re.compile(rf"\s*{_KEY}\s*([<>])\s*([0-9]{{1,18}})\s*")
_CLOCK = re.compile(
    r"(?:(today|yesterday|\d{4}-\d\d-\d\d)[ t])?(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)?"
    r" ?(am|pm)? ?(z|[a-z]{3,5}|[-+]\d\d(?::?\d\d)?)?(?: (?<=\d )[a-z]{3,5})?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_DAY = re.compile(rf"({'|'.join(_MONTHS)})[a-z]* (\d\d?),?(?: (\d{{4}}),?)?( .*)?")
_UNIX = re.compile(r"@?(\d{10}(?:\.\d+)?)|(\d{13})")
_ZONES = {
    **dict.fromkeys(("z", "utc", "gmt", "wet"), 0),
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "sgt": 8,
    "hkt": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "edt": -4,
    "est": -5,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
}
"""Hours east of UTC. Names such as CST, IST and BST stand for several zones, so are left out."""
_DEFAULT_PERIOD = 1800
_JUST_AHEAD = 3600
_UNIT_WORDS = re.compile(r"(?<=[\d ])(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay|(w)eek)s?\b")
_TIME_FORMS = "give a time such as 10m, 03:12, 2027-01-31 03:12 or 2027-01-31T03:12:00Z"


class Target(NamedTuple):
    kinds: tuple[type[Object], ...]
    namespace: str | None
    name: str


def clean(text: str) -> str:
    """Kubernetes names are lower case, and pasted ones often bring spaces along."""
    if not (text := text.strip()).isprintable():
        raise PodwakeError(f"{text!r} has characters that no name has")
    return text.lower()


def resembling(typed: str, names: Collection[str]) -> list[str]:
    """Those that a slip of the hand could have turned into `typed`, the nearest first."""
    return difflib.get_close_matches(typed, names, len(names) or 1, 0.75)


def kind(text: str) -> type[Object]:
    word = clean(text).partition(".")[0]
    if "," in text:
        raise PodwakeError(f"{text!r} names several kinds: ask for one at a time")
    if word not in KINDS:
        known = [declared.plural for declared in registry.KINDS.values()]
        raise PodwakeError(f"podwake keeps no kind {text!r}: {suggest(word, known)}")
    return KINDS[word]


def target(given: list[str], kinds: tuple[type[Object], ...], namespace: str | None) -> Target:
    """From NAME, with NS/ and KIND/ before it in either order. A space can stand for a slash."""
    text = "/".join(given)
    *prefixes, name = map(clean, text.split("/"))
    for prefix in prefixes:
        if (named := KINDS.get(prefix.partition(".")[0])) in kinds:
            kinds = (named,)
            prefixes.remove(prefix)
            break
    if not name or len(prefixes) > 1 or "" in prefixes:
        raise PodwakeError(
            f"{text!r} is not the name of a {_either(kinds)}: give NAME, NS/NAME or KIND/NAME"
        )
    namespace = clean(namespace) if namespace else None
    if prefixes and namespace not in (None, prefixes[0]):
        raise PodwakeError(f"{text!r} and -n {namespace} disagree: is it a {_either(kinds)}?")
    return Target(kinds, prefixes[0] if prefixes else namespace, name)


def selector(text: str) -> Selector:
    found = []
    for term in re.split(r",(?![^(]*\))", text.rstrip().removesuffix(",")):
        if compared := _COMPARISON.fullmatch(term):
            key, sign, number = compared.groups()
            found.append(Requirement(key, "Gt" if sign == ">" else "Lt", (number,)))
            continue
        if not (match := _TERM.fullmatch(term)):
            raise PodwakeError(
                f"{term!r} is not a label selector: give key=value, key!=value, "
                "key in (a,b), key>1, key or !key"
            )
        absent, key, sign, value, word, values = match.groups()
        if not sign and not word:
            found.append(Requirement(absent or key, "DoesNotExist" if absent else "Exists"))
            continue
        operator = "NotIn" if sign == "!=" or word == "notin" else "In"
        found.append(Requirement(key, operator, (*map(str.strip, (values or value).split(",")),)))
    return tuple(found)


def time(text: str, now: float, ahead: float = 0) -> float:
    """A time that has passed, or is up to `ahead` seconds away.

    Without a zone it is local, and without a day or a year the latest such.
    """
    plain = " ".join(text.lower().split())
    try:
        at = _unix(plain) or _ago(plain, now) or _on_the_clock(plain, now, now + ahead)
    except (ValueError, OverflowError) as error:
        raise PodwakeError(f"cannot read the time {text!r}: {error}") from None
    if at > now + ahead + 1:
        raise PodwakeError(f"{text!r} is in the future: check its date and its time zone")
    return max(at, 1)


def time_if_given(text: str | None, now: float) -> float | None:
    return None if text is None else time(text, now)


def period(since: str | None, until: str | None, now: float) -> tuple[float, float | None]:
    """Without a start it lasts 30 minutes. An end that is missing or just ahead is None: now."""
    start = time(since, now) if since else None
    end = time(until, now, _JUST_AHEAD) if until else None
    if until and end and end > now:
        end = None
        with suppress(PodwakeError):  # a time of day can also be yesterday's
            end = earlier if start and (earlier := time(until, now)) > start else None
    if start is None:
        return max((end or now) - _DEFAULT_PERIOD, 1), end
    if end is not None and end <= start:
        raise PodwakeError(f"the end {until!r} is not after the start {since!r}")
    return start, end


def _either(kinds: tuple[type[Object], ...]) -> str:
    return " or ".join(cls.kind for cls in kinds)


def _unix(text: str) -> float | None:
    match = _UNIX.fullmatch(text)
    return match and (float(match[1]) if match[1] else int(match[2]) / 1000)


def _ago(text: str, now: float) -> float | None:
    if text == "now":
        return now
    amount = re.sub(r"^(now ?)?- ?| ago$", "", text)
    amount = _UNIT_WORDS.sub(r"\1\2\3\4\5", amount)
    if amount.endswith(tuple("smhdw")):
        with suppress(ValueError):
            return now - duration(amount)
    return None


def _on_the_clock(text: str, now: float, latest: float) -> float:
    if named := _MONTH_DAY.fullmatch(text):
        month, day, year, rest = named.groups("")
        after_year = f"-{_MONTHS.index(month) + 1:02}-{int(day):02}{rest}"
        if year:
            return _on_the_clock(year + after_year, now, latest)
        this_year = datetime.fromtimestamp(latest, UTC).astimezone().year
        at = _on_the_clock(f"{this_year}{after_year}", now, latest)
        # Tomorrow's date is a mistake, where December's in January is last year's.
        if at > latest + 30 * 86400:
            return _on_the_clock(f"{this_year - 1}{after_year}", now, latest)
        return at
    return _time_of_day(text, now, latest)


def _time_of_day(text: str, now: float, latest: float) -> float:
    if re.fullmatch(r"today|yesterday|\d{4}-\d\d-\d\d", text):
        text += " 00:00"
    match = _CLOCK.fullmatch(text)
    if not match or not (match[3] or match[4]):
        raise ValueError(_TIME_FORMS)
    day, hours, rest, half, zone = match.groups("")
    if half and not 1 <= int(hours) <= 12:
        raise ValueError(f"an hour with {half} is from 1 to 12")
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    offset = "" if zone.isalpha() else zone
    clock = datetime.fromisoformat(f"2000-01-01T{hour:02}{rest}{offset}").timetz()
    if zone.isalpha():
        clock = clock.replace(tzinfo=_zone(zone, now))
    if day[:1].isdigit():
        at = datetime.combine(date.fromisoformat(day), clock)
    else:
        today = datetime.fromtimestamp(now if day else latest, clock.tzinfo).date()
        at = datetime.combine(today, clock)
        if day == "yesterday" or (not day and at.timestamp() > latest):
            at -= timedelta(days=1)
    if at.timestamp() != at.replace(fold=1).timestamp():
        raise ValueError("the clocks changed just then, so add its offset, such as +01:00")
    return at.timestamp()


def _zone(name: str, now: float) -> tzinfo:
    """The names of the local zone come first, in summer and in winter."""
    for days in 0, 91, 182, 273:
        local = datetime.fromtimestamp(now - days * 86400, UTC).astimezone()
        if local.tzinfo and (local.tzname() or "").lower() == name:
            return local.tzinfo
    if name not in _ZONES:
        raise ValueError(f"give an offset such as +01:00 in place of {name.upper()}")
    return timezone(timedelta(hours=_ZONES[name]))
