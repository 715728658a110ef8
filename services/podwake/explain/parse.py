"""Reads kinds, names, selectors and times as people type them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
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
_CLOCK = re.compile(
    r"(?:(today|yesterday|\d{4}-\d\d-\d\d)[ t])?(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)?"
    r" ?(am|pm)? ?(z|utc|[-+]\d\d(?::?\d\d)?)?(?: utc)?"
)
_UNIT_WORDS = re.compile(r"(?<=[\d ])(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?\b")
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
    for term in re.split(r",(?![^(]*\))", text):
        if not (match := _TERM.fullmatch(term)):
            raise PodwakeError(
                f"{term!r} is not a label selector: give key=value, key!=value, "
                "key in (a,b), key or !key"
            )
        absent, key, sign, value, word, values = match.groups()
        if not sign and not word:
            found.append(Requirement(absent or key, "DoesNotExist" if absent else "Exists"))
            continue
        operator = "NotIn" if sign == "!=" or word == "notin" else "In"
        found.append(Requirement(key, operator, (*map(str.strip, (values or value).split(",")),)))
    return tuple(found)


def time(text: str, now: float) -> float:
    """A time that has passed. Without a zone it is local, and without a day the latest such."""
    plain = " ".join(text.lower().split())
    try:
        at = now if plain == "now" else _ago(plain, now) or _on_the_clock(plain, now)
    except (ValueError, OverflowError) as error:
        raise PodwakeError(f"cannot read the time {text!r}: {error}") from None
    if at > now + 1:
        raise PodwakeError(f"{text!r} is in the future: check its date and its time zone")
    return max(at, 1)


def time_if_given(text: str | None, now: float) -> float | None:
    return None if text is None else time(text, now)


def period(since: str | None, until: str | None, now: float) -> tuple[float, float | None]:
    start, end = time(since or "30m", now), time_if_given(until or None, now)
    if end is not None and end <= start:
        raise PodwakeError(f"the end {until!r} is not after the start {since!r}: give both")
    return start, end


def _either(kinds: tuple[type[Object], ...]) -> str:
    return " or ".join(cls.kind for cls in kinds)


def _ago(text: str, now: float) -> float | None:
    amount = _UNIT_WORDS.sub(r"\1\2\3\4", text.removeprefix("-").removesuffix(" ago"))
    if amount.endswith(tuple("smhd")):
        with suppress(ValueError):
            return now - duration(amount)
    return None


def _on_the_clock(text: str, now: float) -> float:
    if re.fullmatch(r"today|yesterday|\d{4}-\d\d-\d\d", text):
        text += " 00:00"
    match = _CLOCK.fullmatch(text)
    if not match or not (match[3] or match[4]):
        raise ValueError(_TIME_FORMS)
    day, hours, rest, half, zone = match.groups("")
    if half and not 1 <= int(hours) <= 12:
        raise ValueError(f"an hour with {half} is from 1 to 12")
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    offset = "Z" if zone in ("z", "utc") else zone
    clock = datetime.fromisoformat(f"2000-01-01T{hour:02}{rest}{offset}").timetz()
    if day[:1].isdigit():
        at = datetime.combine(date.fromisoformat(day), clock)
    else:
        at = datetime.combine(datetime.fromtimestamp(now, clock.tzinfo).date(), clock)
        if day == "yesterday" or (not day and at.timestamp() > now):
            at -= timedelta(days=1)
    if at.timestamp() != at.replace(fold=1).timestamp():
        raise ValueError("the clocks changed just then, so add its offset, such as +01:00")
    return at.timestamp()
